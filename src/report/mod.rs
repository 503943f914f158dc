//! A report as text. Each format is a function of the report alone.
//!
//! Two steps come before any format: [`waivers`] marks what a team has decided to live with, and
//! [`mask`] takes out the values of Secrets. No format accepts a report that has not been there.

mod annotations;
mod code_quality;
mod diff;
mod groups;
mod headline;
mod human;
mod json;
mod junit;
mod markdown;
pub mod mask;
mod mention;
mod sarif;
mod text;
pub mod waivers;

pub use annotations::annotations;
pub use markdown::{CommentPage, DEFAULT_COMMENT_KEY, markdown, marker};

use self::mask::Masked;
use crate::model::Report;

/// The formats of `--format` and `--output`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Human,
    Json,
    Junit,
    Markdown,
    Sarif,
    GitlabCodequality,
}

/// How much the human format shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// Only what decides the outcome, and fallbacks.
    Quiet,
    Normal,
    /// Notes and every object too.
    Verbose,
}

/// Whether the human format has a terminal's colour codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Palette {
    Plain,
    Colored,
}

/// Where the human format will be shown.
#[derive(Clone, Copy)]
pub struct Terminal {
    pub palette: Palette,
    pub detail: Detail,
}

pub fn render(
    format: Format,
    report: &Masked<Report>,
    terminal: Terminal,
    page: &CommentPage,
) -> Masked<String> {
    report.formatted(|report| match format {
        Format::Human => human::human(report, terminal),
        Format::Json => json::json(report),
        Format::Junit => junit::junit(report),
        Format::Markdown => markdown(report, page),
        Format::Sarif => sarif::sarif(report),
        Format::GitlabCodequality => code_quality::code_quality(report),
    })
}

/// For a command that checks nothing, and so has no verdict to sum up.
pub fn findings_alone(report: &Masked<Report>, detail: Detail) -> Masked<String> {
    let terminal = Terminal {
        palette: Palette::Plain,
        detail,
    };
    report.formatted(|report| human::without_summary(report, terminal))
}
