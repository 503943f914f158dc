//! Picks the bare units from what the walk came across. A base, a patch or a values file that
//! another source uses is none.

use std::{
    collections::{BTreeSet, HashSet},
    path::{Path, PathBuf},
};

use super::{BareFolder, is_marker, marker_in, rank_of, without_bystanders};
use crate::{
    deployer::{DECLARERS, FileDeclarer, Unit, UnitDraft, clusters},
    discover::{
        Loader, Start, plain,
        walk::{
            Candidate, Candidates, DeclaringCandidate, FolderCandidate, Naming, is_repository_root,
        },
    },
    model::{ClusterRef, Finding, Provenance},
    source::files::PlainFile,
    yaml::Contents,
};

/// A folder, or a single plain file. The plain files become one unit at the end.
pub struct BareUnit {
    pub draft: UnitDraft,
    /// The plain file, or the one that marks the folder. A stream has none.
    pub file: Option<PathBuf>,
    pub naming: Naming,
}

/// A file or folder that declares units without being a manifest.
pub struct DeclaringFile {
    pub declarer: &'static dyn FileDeclarer,
    /// It has no source, and only stands above those units.
    pub root: BareUnit,
}

/// What the given paths hold.
pub struct BareUnits {
    pub units: Vec<BareUnit>,
    /// The outermost first, since it may include the others.
    pub declaring: Vec<DeclaringFile>,
    pub findings: Vec<Finding>,
    /// The files that are no manifests, or are not deployed.
    pub passed_over: usize,
    /// Those of them that hold manifests.
    pub unlisted: Vec<PathBuf>,
}

/// `label` is that of the plain files.
pub fn find(loader: &Loader<'_>, starts: &[Start], label: &str) -> BareUnits {
    let dialect = loader.options.bare.deployer.dialect();
    let mut units = Vec::new();
    let mut candidates = Candidates::default();
    for start in starts {
        match start {
            Start::Path(path) => candidates.add(loader, path),
            Start::Stream(file) => units.push(BareUnit {
                draft: plain_draft(loader, label, None, plain::read_named(file, dialect)),
                file: None,
                naming: Naming::Named,
            }),
        }
    }

    let folders = FolderUnits::of(loader, &mut candidates.folders);
    let files = folders.unused(candidates.files);
    let mut passed_over = 0;
    let mut unlisted = Vec::new();
    let all_contents = plain::read_all(&loader.tree, &files, dialect);
    for (file, contents) in files.into_iter().zip(all_contents) {
        let Some(contents) = contents else {
            passed_over += 1;
            continue;
        };
        if folders.hides(&file) && !stands_alone(&contents) {
            passed_over += 1;
            unlisted.push(file.path);
            continue;
        }
        units.push(BareUnit {
            draft: plain_draft(loader, label, Some(file.path.clone()), contents),
            file: Some(file.path),
            naming: file.naming,
        });
    }

    units.extend(folders.into_outermost());
    let mut declaring = declaring_files(loader, candidates.declaring);
    let roots = declaring.iter_mut().map(|file| &mut file.root);
    assign_clusters(loader, units.iter_mut().chain(roots).collect());
    BareUnits {
        units,
        declaring,
        findings: candidates.findings,
        passed_over,
        unlisted,
    }
}

fn declaring_files(
    loader: &Loader<'_>,
    mut candidates: Vec<DeclaringCandidate>,
) -> Vec<DeclaringFile> {
    candidates.sort_by_key(|one| (one.file.path.components().count(), one.file.path.clone()));
    candidates.dedup_by(|one, other| one.file.path == other.file.path);

    let declaring_file = |DeclaringCandidate { file, declarer }| DeclaringFile {
        declarer,
        root: BareUnit {
            draft: folder_draft(loader, &file.path),
            file: Some(file.path),
            naming: file.naming,
        },
    };
    candidates.into_iter().map(declaring_file).collect()
}

/// Whether the file has a declaration that needs no kustomization to list it.
fn stands_alone(contents: &Contents) -> bool {
    contents.manifests.iter().any(|manifest| {
        let object = &manifest.object;
        let mut declarers = DECLARERS.iter();
        declarers.any(|declarer| declarer.kind().matches(object) && declarer.stands_alone(object))
    })
}

/// The folders that are sources, and what they make of the files around them.
#[derive(Default)]
struct FolderUnits {
    units: Vec<FolderUnit>,
    /// The files that any of them reads, apart from its own marker.
    used: HashSet<PathBuf>,
    /// The folders in which a file that nothing lists is a leftover.
    claimed: HashSet<PathBuf>,
}

struct FolderUnit {
    bare: BareUnit,
    is_cyclic: bool,
}

impl FolderUnits {
    fn of(loader: &Loader<'_>, candidates: &mut [FolderCandidate]) -> Self {
        candidates.sort_by_key(|candidate| rank_of(candidate.kind));
        let named: HashSet<_> = candidates
            .iter()
            .filter(|candidate| candidate.folder.naming == Naming::Named)
            .map(|candidate| &candidate.folder.path)
            .collect();

        let mut folders = Self::default();
        let mut seen = HashSet::new();
        for candidate in &*candidates {
            let Candidate { path, naming } = &candidate.folder;
            let is_named_elsewhere = *naming == Naming::Walked && named.contains(path);
            if !is_named_elsewhere && seen.insert(path) {
                folders.add(loader, candidate);
            }
        }
        folders
    }

    fn add(&mut self, loader: &Loader<'_>, candidate: &FolderCandidate) {
        let folder = &candidate.folder.path;
        if !is_repository_root(folder) {
            self.claimed.insert(folder.clone());
        }

        let marker = marker_in(&loader.tree, folder, candidate.kind);
        let found = candidate
            .kind
            .units(loader, &candidate.folder)
            .unwrap_or_else(|finding| {
                let mut draft = folder_draft(loader, folder);
                draft.report(*finding);
                BareFolder {
                    drafts: vec![draft],
                    ..BareFolder::default()
                }
            });
        self.note_use(&found, marker.as_deref());
        if found.is_only_a_part {
            return;
        }

        for draft in found.drafts {
            let naming = match draft.unit.id.provenance {
                Provenance::Listed(..) => Naming::Named,
                _ => candidate.folder.naming,
            };
            let bare = BareUnit {
                draft,
                file: marker.clone(),
                naming,
            };
            let is_cyclic = found.is_cyclic;
            self.units.push(FolderUnit { bare, is_cyclic });
        }
    }

    fn note_use(&mut self, bare: &BareFolder, own_marker: Option<&Path>) {
        let inputs = bare.drafts.iter().flat_map(UnitDraft::inputs);
        let paths = inputs.map(|input| input.path.into()).collect();
        for path in without_bystanders(paths) {
            // Nothing may build a part, so the sources that it uses must stay units.
            let stays_a_unit = bare.is_only_a_part && is_marker(&path);
            if Some(path.as_path()) != own_marker && !stays_a_unit {
                self.used.insert(path);
            }
        }
    }

    /// Each once, without those that a source uses, unless they are named.
    fn unused(&self, mut files: Vec<Candidate>) -> Vec<Candidate> {
        let mut seen = HashSet::new();
        files.retain(|file| file.naming == Naming::Named || !self.used.contains(&file.path));
        files.retain(|file| seen.insert(file.path.clone()));
        files
    }

    /// What lies unlisted beside an overlay is an old patch or the like, and is never deployed.
    fn hides(&self, file: &Candidate) -> bool {
        let mut above = file.path.ancestors();
        file.naming == Naming::Walked && above.any(|folder| self.claimed.contains(folder))
    }

    /// Those that no other one uses, and those that are named.
    fn into_outermost(self) -> Vec<BareUnit> {
        let mut outermost = Vec::new();
        for FolderUnit { bare, is_cyclic } in self.units {
            let marker = bare.file.as_ref();
            let is_used = marker.is_some_and(|marker| self.used.contains(marker));
            if !is_used || is_cyclic || bare.naming == Naming::Named {
                outermost.push(bare);
            }
        }
        outermost
    }
}

/// It has no source yet.
pub(super) fn folder_draft(loader: &Loader<'_>, folder: &Path) -> UnitDraft {
    let tree = &loader.tree;
    let mut unit = loader.options.bare.clone();
    unit.id.provenance = Provenance::Folder(tree.in_checkout(folder));
    unit.label = if tree.git.is_none() || folder.as_os_str().is_empty() {
        tree.shown(folder)
    } else {
        folder.display().to_string()
    };
    UnitDraft::new(unit)
}

fn plain_draft(
    loader: &Loader<'_>,
    label: &str,
    path: Option<PathBuf>,
    contents: Contents,
) -> UnitDraft {
    let mut draft = UnitDraft::new(Unit {
        label: label.into(),
        ..loader.options.bare.clone()
    });
    draft.add_source(PlainFile::new(&loader.tree, path, contents));
    draft
}

fn assign_clusters(loader: &Loader<'_>, units: Vec<&mut BareUnit>) {
    let files = units.iter().filter_map(|unit| unit.file.as_deref());
    let cluster_folders: BTreeSet<_> = files.filter_map(clusters::folder_of).collect();
    let cluster_folders = Vec::from_iter(cluster_folders);

    let mappings = &loader.options.clusters;
    for BareUnit { draft, file, .. } in units {
        if let Some(file) = file
            && draft.unit.id.cluster == ClusterRef::Default
        {
            draft.unit.id.cluster = clusters::for_path(mappings, file, &cluster_folders);
        }
    }
}
