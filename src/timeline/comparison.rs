//! Tells each manifest at the head what it was at the merge base.

use std::collections::{HashMap, HashSet};

use crate::{
    deployer::Unit,
    model::{Before, Manifest, Provenance, Role, UnitId},
};

/// The units of the merge base, as far as they were read.
pub struct MergeBase<'a> {
    pub units: &'a [Unit],
    /// Those that were not or could not be rendered.
    pub unknown: &'a [UnitId],
    /// From the repository's root. Of plain files, `units` may have only these.
    pub changed_files: HashSet<String>,
}

impl MergeBase<'_> {
    pub fn compare(&self, head: &mut [Unit]) {
        let by_identity: HashMap<_, _> = self.units.iter().map(|unit| (&unit.id, unit)).collect();
        let unknown: HashSet<_> = self.unknown.iter().collect();

        for unit in head.iter_mut().filter(|unit| !unknown.contains(&unit.id)) {
            let mut old_objects = HashMap::new();
            if let Some(old) = by_identity.get(&unit.id) {
                unit.overrides.compare_with(&old.overrides);
                for Manifest { object, .. } in &old.manifests {
                    old_objects.insert(old.likely_key_of(object), object);
                }
            }

            for index in 0..unit.manifests.len() {
                let manifest = &unit.manifests[index];
                if manifest.role != Role::Check {
                    continue;
                }
                unit.manifests[index].before =
                    match old_objects.get(&unit.likely_key_of(&manifest.object)) {
                        Some(&old) if *old == manifest.object => Before::Same,
                        Some(&old) => Before::Other(Box::new(old.clone())),
                        None if unit.id.provenance == Provenance::LooseFiles
                            && !self.has_changed(manifest) =>
                        {
                            Before::Same
                        }
                        None => Before::Absent,
                    };
            }
        }
    }

    fn has_changed(&self, manifest: &Manifest) -> bool {
        let path = manifest
            .origin
            .as_ref()
            .and_then(|origin| origin.file.repo_path.as_ref());
        path.is_none_or(|path| self.changed_files.contains(path))
    }
}
