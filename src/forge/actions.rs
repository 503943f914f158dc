//! What a step of GitHub Actions leaves with its runner: annotations, outputs and a summary.

use std::io;

use super::variable;
use crate::{
    model::{Object, Report},
    report::{self, CommentPage, Format, mask::Masked},
    system::files,
};

pub fn in_github_actions() -> bool {
    variable("GITHUB_ACTIONS").as_deref() == Some("true")
}

/// `printed` is the format that goes to standard output.
pub fn tell_runner(report: &Masked<Report>, page: &CommentPage, printed: Format) -> io::Result<()> {
    // The runner reads both streams, and standard output may be on its way into a parser.
    let annotations = report::annotations(report);
    if printed == Format::Human {
        files::print(&annotations)?;
    } else {
        files::print_error(&annotations)?;
    }

    if let Some(path) = variable("GITHUB_OUTPUT") {
        files::append(path, &step_outputs(report)?)?;
    }
    if let Some(path) = variable("GITHUB_STEP_SUMMARY") {
        files::append(path, &report::markdown(report, page))?;
    }
    Ok(())
}

/// The outcome, and each number of the report's summary.
fn step_outputs(report: &Report) -> serde_json::Result<String> {
    let mut outputs = format!("outcome={}\n", report.outcome().name());

    let summary = serde_json::to_value(report.summary())?;
    for (name, number) in summary.entries("") {
        outputs += &format!("{}={number}\n", name.replace('_', "-"));
    }
    Ok(outputs)
}
