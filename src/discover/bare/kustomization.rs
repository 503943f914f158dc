//! A kustomization that nothing declares.

use super::{BareFolder, FolderExtent, FolderKind, folder_draft};
use crate::{
    discover::{Loader, walk::Candidate},
    model::{Finding, Object},
    source::kustomize::{self, Flags, Kustomize, kustomization::FILE_NAMES},
};

/// Folders with a kustomization.
pub struct Overlays;

impl FolderKind for Overlays {
    fn markers(&self) -> &'static [&'static str] {
        &FILE_NAMES
    }

    fn extent(&self) -> FolderExtent {
        FolderExtent::ListedFiles
    }

    fn units(&self, loader: &Loader<'_>, found: &Candidate) -> Result<BareFolder, Box<Finding>> {
        let folder = &found.path;
        let file = kustomize::read(&loader.tree, folder)?;
        let is_only_a_part = file.kind() == "Component";

        let build = Kustomize::new(&loader.tree, folder, file, Flags::BARE);
        let is_cyclic = build.closure.is_cyclic;
        let mut draft = folder_draft(loader, folder);
        draft.add_source(build);
        Ok(BareFolder {
            drafts: vec![draft],
            is_cyclic,
            is_only_a_part,
        })
    }
}
