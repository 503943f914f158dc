//! Delivers a report: to standard output, to files, to the runner and as a comment.

use std::io::{IsTerminal, Write};

use anyhow::Result;
use clap::ColorChoice;

use super::options::Options;
use crate::{
    forge::{self, Platform},
    model::{Object, Outcome, Report},
    report::{self, Detail, Format, Terminal},
    system::files,
};

/// Each delivery is tried whatever became of the others. A report that could not be written turns a pass into no
/// verdict, since a pipeline would go on to read a stale one. A comment that fails changes nothing.
pub async fn deliver(
    report: &Report,
    options: &Options,
    platform: Option<&Platform>,
    detail: Detail,
) -> Result<Outcome> {
    let page = forge::page(platform, &options.comment_key);
    let mut outcome = report.outcome();
    let junit = options.junit.iter().map(|path| (Format::Junit, path));
    for (format, path) in junit.chain(options.outputs.iter().map(|(format, path)| (*format, path)))
    {
        let text = report::render(
            format,
            report,
            Terminal {
                color: false,
                detail,
            },
            &page,
        );
        if let Err(error) = files::replace(path, text.as_bytes(), 0o644) {
            say(
                "error",
                &format!(
                    "cannot write {}: {error}; check the folder and its permissions",
                    path.display()
                ),
            );
            outcome = outcome.max(Outcome::Undecided);
        }
    }
    let color = match options.color {
        ColorChoice::Auto => {
            std::io::stdout().is_terminal()
                && std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty())
        }
        choice => choice == ColorChoice::Always,
    };
    let printed = files::print(&report::render(
        options.format,
        report,
        Terminal { color, detail },
        &page,
    ));
    if forge::in_github_actions() {
        tell_runner(report, &page, options.format).unwrap_or_else(|error| {
            say(
                "warning",
                &format!("cannot write the step summary: {error}"),
            )
        });
    }
    if options.comment
        && let Err(why) = forge::post(
            platform,
            options.pr,
            &options.comment_key,
            &report::markdown(report, &page),
        )
        .await
    {
        say("warning", &format!("no comment was posted: {why}"));
    }
    Ok(printed.map(|()| outcome)?)
}

fn tell_runner(report: &Report, page: &report::Page, format: Format) -> std::io::Result<()> {
    let annotations = report::annotations(report);
    // The runner reads both streams, and standard output may be on its way into a parser.
    if format == Format::Human {
        files::print(&annotations)?
    } else {
        std::io::stderr().write_all(annotations.as_bytes())?
    }
    let summary = serde_json::to_value(report.summary())?;
    let counts = Object::entries(&summary, "")
        .map(|(name, count)| format!("{}={count}\n", name.replace('_', "-")));
    forge::append_for_runner(
        "GITHUB_OUTPUT",
        &format!(
            "outcome={}\n{}",
            report.outcome().name(),
            counts.collect::<String>()
        ),
    )?;
    forge::append_for_runner("GITHUB_STEP_SUMMARY", &report::markdown(report, page))
}

/// Unlike `eprintln!`, this does not panic on a closed pipe.
pub fn say(level: &str, message: &str) {
    _ = writeln!(std::io::stderr(), "{level}: {}", report::for_logs(message));
}
