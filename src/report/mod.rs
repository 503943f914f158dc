//! A report as text. Each format is a function of the report alone.

mod annotations;
mod code_quality;
mod diff;
mod groups;
mod human;
mod json;
mod junit;
mod markdown;
pub mod redact;
mod sarif;
mod text;
pub mod waivers;

pub use annotations::annotations;
pub use markdown::{Page, markdown, marker};
pub use text::for_logs;

use crate::model::Report;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Human,
    Json,
    Junit,
    Markdown,
    Sarif,
    GitlabCodequality,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Detail {
    /// Only what decides the outcome.
    Quiet,
    #[default]
    Normal,
    /// Notes and every object too.
    Verbose,
}

#[derive(Clone, Copy, Default)]
pub struct Terminal {
    pub color: bool,
    pub detail: Detail,
}

pub fn render(format: Format, report: &Report, terminal: Terminal, page: &Page) -> String {
    match format {
        Format::Human => human::human(report, terminal),
        Format::Json => json::json(report),
        Format::Junit => junit::junit(report),
        Format::Markdown => markdown(report, page),
        Format::Sarif => sarif::sarif(report),
        Format::GitlabCodequality => code_quality::code_quality(report),
    }
}
