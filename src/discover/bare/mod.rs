//! The bare units: what the given paths hold, each deployed as the command line says unless
//! something turns out to declare it.

mod chart;
mod find;
mod kustomization;

use std::path::{Path, PathBuf};

use self::find::folder_draft;
pub use self::{
    chart::{CHART_FILE, CHART_FOLDERS, ChartOptions, ListedRelease, without_bystanders},
    find::{BareUnit, DeclaringFile, find},
};
use super::{Loader, walk::Candidate};
use crate::{deployer::UnitDraft, model::Finding, repo::Tree};

/// The kinds of folder that are a source. Of two that fit a folder, the first counts. Whatever is
/// in none of them is a plain file.
const FOLDER_KINDS: &[&dyn FolderKind] = &[&kustomization::Overlays, &chart::Charts];

/// A kind of source that a file in its folder gives away.
pub trait FolderKind: Sync {
    /// The names of that file, the usual one first.
    fn markers(&self) -> &'static [&'static str];

    fn extent(&self) -> FolderExtent;

    fn units(&self, loader: &Loader<'_>, found: &Candidate) -> Result<BareFolder, Box<Finding>>;
}

/// Which of the files below its folder are a source's own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FolderExtent {
    /// All, so the walk looks no further.
    WholeFolder,
    /// Those that it names. Other sources may lie below it.
    ListedFiles,
}

/// What a folder that nothing declares comes to.
#[derive(Default)]
pub struct BareFolder {
    /// There is none for a folder that has no objects.
    pub drafts: Vec<UnitDraft>,
    /// It uses itself, through others. None of those is then the outermost, so each is a unit.
    pub is_cyclic: bool,
    /// It cannot be built on its own, and so is no unit.
    pub is_only_a_part: bool,
}

pub fn is_marker(file: &Path) -> bool {
    let mut markers = FOLDER_KINDS.iter().flat_map(|kind| kind.markers());
    markers.any(|marker| file.ends_with(marker))
}

pub fn has_kustomization(tree: &Tree, folder: &Path) -> bool {
    marker_in(tree, folder, &kustomization::Overlays).is_some()
}

pub fn kind_of(tree: &Tree, folder: &Path) -> Option<&'static dyn FolderKind> {
    let mut kinds = FOLDER_KINDS.iter().copied();
    kinds.find(|kind| marker_in(tree, folder, *kind).is_some())
}

fn marker_in(tree: &Tree, folder: &Path, kind: &dyn FolderKind) -> Option<PathBuf> {
    let mut files = kind.markers().iter().map(|name| folder.join(name));
    files.find(|file| tree.is_file(file))
}

/// Reports list the units of each kind together.
fn rank_of(kind: &dyn FolderKind) -> Option<usize> {
    let mut kinds = FOLDER_KINDS.iter();
    kinds.position(|other| other.markers() == kind.markers())
}
