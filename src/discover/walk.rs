//! Walks the given paths, and sorts what is there into plain files and folders that are sources.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::{
    Loader,
    bare::{CHART_FOLDERS, FolderExtent, FolderKind, is_marker, kind_of},
    plain::has_manifest_extension,
};
use crate::{
    deployer::{FILE_DECLARERS, FileDeclarer},
    model::Finding,
    repo::Listing,
};

/// A file or folder that may be a bare unit.
pub struct Candidate {
    pub path: PathBuf,
    pub naming: Naming,
}

/// Whether the command line names a path, or a walk came across it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Naming {
    /// The command line names it outright.
    Named,
    Walked,
}

/// A folder that is a source, such as a chart.
pub struct FolderCandidate {
    pub folder: Candidate,
    pub kind: &'static dyn FolderKind,
}

/// A file or folder that declares units without being a manifest, such as a helmfile.
pub struct DeclaringCandidate {
    pub file: Candidate,
    pub declarer: &'static dyn FileDeclarer,
}

/// What the paths of one run hold. Where they overlap, it holds things twice.
#[derive(Default)]
pub struct Candidates {
    pub files: Vec<Candidate>,
    pub folders: Vec<FolderCandidate>,
    pub declaring: Vec<DeclaringCandidate>,
    pub findings: Vec<Finding>,
}

impl Candidates {
    /// Adds a path of the command line.
    pub fn add(&mut self, loader: &Loader<'_>, path: &Path) {
        let tree = &loader.tree;
        let is_whole_repository = is_repository_root(path);
        // To name a Chart.yaml is to name its chart.
        let path = match path.parent() {
            Some(folder) if is_marker(path) => folder,
            _ => path,
        };
        let named = Candidate {
            path: path.into(),
            naming: Naming::Named,
        };

        if tree.is_file(path) {
            let mut declarers = FILE_DECLARERS.iter().copied();
            match declarers.find(|declarer| declarer.recognizes(tree, path)) {
                Some(declarer) => self.declaring.push(DeclaringCandidate {
                    file: named,
                    declarer,
                }),
                None => self.files.push(named),
            }
        } else if let Some(kind) = kind_of(tree, path)
            && !is_whole_repository
        {
            self.folders.push(FolderCandidate {
                folder: named,
                kind,
            });
            // Only that says how the folder is deployed.
            let mut files = deployable_files(loader, path);
            files.retain(|file| file.parent() == Some(path));
            self.take_declaring(&mut files);
        } else if tree.is_dir(path) {
            self.walk(loader, path);
        }
    }

    fn walk(&mut self, loader: &Loader<'_>, start: &Path) {
        let mut files = deployable_files(loader, start);
        self.take_declaring(&mut files);
        let sources: Vec<_> = files
            .iter()
            .filter_map(|file| source_marked_by(loader, file))
            .collect();

        // What is inside a chart is the chart's, be it a subchart or a template.
        let whole_folders = whole_folders(&sources);
        let is_inside_a_source = |path: &Path| {
            let mut above = path.ancestors().skip(1);
            above.any(|folder| whole_folders.contains(folder))
        };

        for source in sources {
            if !is_inside_a_source(&source.folder.path) {
                self.folders.push(source);
            }
        }
        for file in &files {
            if has_manifest_extension(file) && !is_marker(file) && !is_inside_a_source(file) {
                self.add_walked_file(loader, file);
            }
        }
    }

    fn take_declaring(&mut self, files: &mut Vec<PathBuf>) {
        for &declarer in FILE_DECLARERS {
            files.retain(|file| {
                let Some(path) = declarer.declaration_around(file) else {
                    return true;
                };
                let file = Candidate {
                    path: path.into(),
                    naming: Naming::Walked,
                };
                self.declaring.push(DeclaringCandidate { file, declarer });
                false
            });
        }
    }

    fn add_walked_file(&mut self, loader: &Loader<'_>, file: &Path) {
        let tree = &loader.tree;
        let naming = Naming::Walked;
        // The walk follows no link, so only the file itself can be one.
        if !tree.is_symlink(file) {
            let path = file.into();
            self.files.push(Candidate { path, naming });
            return;
        }

        match tree.resolve(Path::new(""), file) {
            Ok(resolved) => {
                let path = resolved.real;
                self.files.push(Candidate { path, naming });
            }
            Err(finding) if loader.is_changed(file) => {
                self.findings.push(finding.at(tree.place(file)));
            }
            Err(_) => {}
        }
    }
}

/// The folders that the walk does not look into.
fn whole_folders(sources: &[FolderCandidate]) -> HashSet<PathBuf> {
    let mut folders = HashSet::new();
    for FolderCandidate { folder, kind } in sources {
        if kind.extent() == FolderExtent::ListedFiles {
            continue;
        }
        if is_repository_root(&folder.path) {
            folders.extend(CHART_FOLDERS.iter().map(|name| folder.path.join(name)));
        } else {
            folders.insert(folder.path.clone());
        }
    }
    folders
}

/// A chart or kustomization there is one unit among others, and does not speak for the whole repository.
pub fn is_repository_root(folder: &Path) -> bool {
    folder.as_os_str().is_empty()
}

fn source_marked_by(loader: &Loader<'_>, file: &Path) -> Option<FolderCandidate> {
    if !is_marker(file) {
        return None;
    }
    let folder = file.parent()?;
    Some(FolderCandidate {
        kind: kind_of(&loader.tree, folder)?,
        folder: Candidate {
            path: folder.into(),
            naming: Naming::Walked,
        },
    })
}

/// Leaves out what is ignored or excluded, and kubevet's own files.
fn deployable_files(loader: &Loader<'_>, start: &Path) -> Vec<PathBuf> {
    let tree = &loader.tree;
    let exclusions = exclusions(&loader.options.excludes);

    let not_deployed = loader.options.not_deployed.iter();
    let not_deployed: Vec<_> = not_deployed
        .filter_map(|path| tree.holding(path))
        .filter(|path| !start.starts_with(path))
        .collect();

    let mut files = tree.list(start, Listing::Committable);
    files.retain(|file| {
        // A pattern may be meant from the repository's root, or from the path that is named.
        !exclusions.cover(file)
            && !file
                .strip_prefix(start)
                .is_ok_and(|inside| exclusions.cover(inside))
            && !file.ends_with(".kubevet.yaml")
            && !not_deployed.iter().any(|path| file.starts_with(path))
    });
    files
}

/// What `--exclude` leaves out.
pub struct Exclusions(Gitignore);

impl Exclusions {
    pub fn cover(&self, file: &Path) -> bool {
        self.0.matched_path_or_any_parents(file, false).is_ignore()
    }
}

/// The patterns are those of `.gitignore`, and have been checked with the options.
pub fn exclusions(patterns: &[String]) -> Exclusions {
    let mut builder = GitignoreBuilder::new("");
    for pattern in patterns {
        _ = builder.add_line(None, pattern.trim_start_matches("./"));
    }
    Exclusions(builder.build().unwrap_or_else(|_| Gitignore::empty()))
}
