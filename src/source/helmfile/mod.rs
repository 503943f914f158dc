//! Asks the real helmfile which releases a helmfile has, and with which values. Helm renders them.
//!
//! helmfile's own switches do not make it safe: with all of them set, version 1.5 still runs hooks
//! and `helmBinary`, reads values from any path, and lets vals open files, hosts and programs. So it
//! never gets the repository's files as they are:
//!
//! - `template` takes out of each template the calls that reach beyond its data, and
//!   `answers` stands in for those that stay within the repository;
//! - `load` has it render each part to a mere text, which `document` reduces to descriptions;
//! - `program` gives it those, and copies of the files that they name, in an empty folder.

mod answers;
mod chart;
mod document;
mod doubt;
mod environment;
mod evaluate;
mod explain;
mod files;
mod flags;
mod load;
mod nested;
mod parts;
mod program;
mod release;
mod state;
mod template;
mod text;
mod values;
mod withheld;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

pub use self::{
    answers::AllowedVariables,
    files::FilesRead,
    flags::UpgradeFlags,
    release::{HelmfileRelease, ReleaseAction},
    text::is_like_a_helmfile,
};
use super::RenderContext;
use crate::{model::Finding, repo::Tree};

/// What helmfile looks for when it is given no file.
const FILE_NAMES: [&str; 2] = ["helmfile.yaml", "helmfile.yaml.gotmpl"];
const FOLDER_NAME: &str = "helmfile.d";

/// What `helmfile --file PATH --environment NAME` would deploy.
pub struct Helmfile<'a> {
    pub tree: &'a Arc<Tree>,
    /// A file, or a folder of them.
    pub path: &'a Path,
    /// `None` leaves it to helmfile.
    pub environment: Option<&'a str>,
    pub variables: &'a AllowedVariables,
}

/// What a helmfile comes to.
pub struct HelmfileOutcome {
    /// The releases of each state file. One stage is deployed before the next starts.
    pub stages: Vec<Vec<HelmfileRelease>>,
    /// Why releases may be missing, and remarks.
    pub findings: Vec<Finding>,
    pub files: FilesRead,
}

impl Helmfile<'_> {
    pub async fn evaluate(&self, context: &RenderContext<'_>) -> HelmfileOutcome {
        evaluate::evaluate(self, context).await
    }
}

/// The helmfile that `file` is, or the folder of them that it is in.
pub fn entry_of(file: &Path) -> Option<&Path> {
    if FILE_NAMES.iter().any(|name| file.ends_with(name)) {
        return Some(file);
    }
    let name = file.to_str()?.trim_end_matches(".gotmpl");
    let is_state_file = name.ends_with(".yaml") || name.ends_with(".yml");
    let folder = file.parent()?;
    (is_state_file && folder.ends_with(FOLDER_NAME)).then_some(folder)
}

/// What helmfile takes when it is started in `folder`.
pub fn entry_in(tree: &Tree, folder: &Path) -> Option<PathBuf> {
    let names = FILE_NAMES.iter().chain([&FOLDER_NAME]);
    let mut paths = names.map(|name| folder.join(name));
    paths.find(|path| tree.exists(path))
}
