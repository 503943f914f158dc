//! Delivers a report: to standard output, to files, to the runner and as a comment.

use std::{
    io::{self, IsTerminal, Write},
    path::Path,
};

use anyhow::Result;
use clap::ColorChoice;

use super::delivery::Delivery;
use crate::{
    forge,
    model::{Outcome, Report},
    report::{
        self, Detail, Format, Palette, Terminal,
        mask::{self, Masked},
    },
    system::files,
};

/// The mode of a file that holds nothing secret.
pub const READABLE_BY_ALL: u32 = 0o644;

/// Each delivery is tried whatever became of the others. A comment that fails changes nothing.
pub async fn deliver(report: Report, delivery: &Delivery) -> Result<Outcome> {
    let report = &mask::report(report);
    let options = &delivery.options;
    let platform = delivery.platform.as_ref();
    let detail = delivery.detail;
    let page = forge::comment_page(platform, &options.comment_key);
    let render = |format: Format, palette: Palette| {
        report::render(format, report, Terminal { palette, detail }, &page)
    };

    let mut outcome = report.outcome();
    for file in options.report_files() {
        let text = render(file.format, Palette::Plain);
        if let Err(error) = delivery.write_file(&file.path, &text) {
            say_unwritten(&file.path, &error);
            // A pass cannot stand, since the pipeline would go on to read a stale report.
            outcome = outcome.max(Outcome::Undecided);
        }
    }

    let printed = files::print(&render(options.format, palette(options.color)));

    if forge::in_github_actions()
        && let Err(error) = forge::tell_runner(report, &page, options.format)
    {
        warn(&format!("cannot write the step summary: {error}"));
    }

    if options.comment {
        let text = report::markdown(report, &page);
        if let Err(why) = forge::post(platform, options.pr, &page.key, &text).await {
            warn(&format!("no comment was posted: {why}"));
        }
    }

    printed?;
    Ok(outcome)
}

fn say_unwritten(path: &Path, error: &io::Error) {
    let path = path.display();
    let message = format!("cannot write {path}: {error}; check the folder and its permissions");
    say("error", &message);
}

fn palette(choice: ColorChoice) -> Palette {
    let is_declined = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    match choice {
        ColorChoice::Always => Palette::Colored,
        ColorChoice::Auto if io::stdout().is_terminal() && !is_declined => Palette::Colored,
        ColorChoice::Auto | ColorChoice::Never => Palette::Plain,
    }
}

/// Progress is for someone who waits at a terminal, and has asked for neither less nor more.
pub fn shows_progress(detail: Detail) -> bool {
    io::stderr().is_terminal() && detail == Detail::Normal
}

pub fn warn(message: &str) {
    say("warning", message);
}

/// A line on standard error. Unlike `eprintln!`, this does not panic on a closed pipe.
pub fn say(label: &str, message: &str) {
    to_stderr(&mask::message(&format!("{label}: {message}\n")));
}

fn to_stderr(text: &Masked<String>) {
    let _ = files::print_error(text);
}

/// One event of the log. It is held back until it is whole, so that no value is masked by halves.
#[derive(Default)]
pub struct LogEvent(Vec<u8>);

impl Write for LogEvent {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for LogEvent {
    fn drop(&mut self) {
        to_stderr(&mask::message(&String::from_utf8_lossy(&self.0)));
    }
}
