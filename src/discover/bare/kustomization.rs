//! A kustomization that nothing declares.

use std::{path::Path, rc::Rc};

use super::{BareSource, FolderExtent, FolderKind};
use crate::{
    discover::Loader,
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

    fn source(
        &self,
        loader: &Loader<'_>,
        folder: &Path,
    ) -> Result<Option<BareSource>, Box<Finding>> {
        let file = kustomize::read(&loader.tree, folder)?;
        let is_only_a_part = file.kind() == "Component";

        let build = Kustomize::new(&loader.tree, folder, file, Flags::BARE);
        Ok(Some(BareSource {
            is_cyclic: build.closure.is_cyclic,
            is_only_a_part,
            source: Rc::new(build),
        }))
    }
}
