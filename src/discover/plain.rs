//! Reads plain files. One that is named outright must hold manifests; one that a walk came across
//! may be something else.

use std::{
    io::{self, Read},
    panic::resume_unwind,
    path::Path,
    sync::Arc,
    thread,
};

use super::walk::{Candidate, Naming};
use crate::{
    model::{Finding, Rule, SourceFile},
    repo::{Listing, Tree, read_source},
    source::files::read_if_manifests,
    yaml::{self, Contents, Dialect},
};

/// Marks the files of a snapshot, which are the cluster's state and no part of a change. It must
/// never change.
pub const SNAPSHOT_HEADER: &str = "# Written by `kubevet snapshot`, format 1.\n";

/// Fewer are not worth a thread.
const MIN_FILES_PER_THREAD: usize = 16;

/// Reads what is no file of a repository, within the same limits.
pub fn read_stream(
    reader: io::Result<impl Read>,
    name: &str,
) -> Result<Arc<SourceFile>, Box<Finding>> {
    let blank = SourceFile {
        name: name.into(),
        ..SourceFile::default()
    };
    read_source(reader, blank)
}

/// The manifests of a file or folder, with nothing rendered and no declaration followed.
pub fn read_plain(tree: &Tree, path: &Path) -> Contents {
    let naming = if tree.is_file(path) {
        Naming::Named
    } else {
        Naming::Walked
    };

    let mut all = Contents::default();
    for file in tree.list(path, Listing::All) {
        if naming == Naming::Walked && !has_manifest_extension(&file) {
            continue;
        }
        match tree.resolve(Path::new(""), &file) {
            Ok(resolved) => {
                let path = resolved.real;
                let contents = read_one(tree, &Candidate { path, naming }, Dialect::Kubectl);
                all.extend(contents.unwrap_or_default());
            }
            Err(finding) => all.findings.push(finding.at(tree.place(&file))),
        }
    }
    all
}

pub(super) fn has_manifest_extension(file: &Path) -> bool {
    let extension = file.extension().unwrap_or_default();
    extension == "yaml" || extension == "yml" || extension == "json"
}

/// In the order of `files`, with `None` for each that is no part of a change.
pub(super) fn read_all(
    tree: &Tree,
    files: &[Candidate],
    dialect: Dialect,
) -> Vec<Option<Contents>> {
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let share = files.len().div_ceil(threads).max(MIN_FILES_PER_THREAD);

    thread::scope(|scope| {
        let workers: Vec<_> = files
            .chunks(share)
            .map(|files| scope.spawn(move || read_each(tree, files, dialect)))
            .collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap_or_else(|panic| resume_unwind(panic)))
            .collect()
    })
}

fn read_each(tree: &Tree, files: &[Candidate], dialect: Dialect) -> Vec<Option<Contents>> {
    let mut all = Vec::new();
    for file in files {
        let mut contents = read_one(tree, file, dialect);
        if file.naming == Naming::Walked && contents.as_ref().is_some_and(is_snapshot) {
            contents = None;
        }
        all.push(contents);
    }
    all
}

fn read_one(tree: &Tree, candidate: &Candidate, dialect: Dialect) -> Option<Contents> {
    let file = match tree.read(&candidate.path) {
        Ok(file) => file,
        Err(finding) => return Some((*finding).into()),
    };
    match candidate.naming {
        Naming::Named => Some(read_named(&file, dialect)),
        Naming::Walked => read_if_manifests(&file, dialect),
    }
}

pub(super) fn read_named(file: &Arc<SourceFile>, dialect: Dialect) -> Contents {
    let contents = yaml::read_manifests(file, dialect);
    if !contents.manifests.is_empty() || !contents.findings.is_empty() {
        return contents;
    }
    Finding::no_verdict(Rule::NoObjects, format!("{} holds no manifest", file.name))
        .hint("check what produced it, or leave it out")
        .at(file.place(1))
        .into()
}

fn is_snapshot(contents: &Contents) -> bool {
    let first = contents.manifests.first();
    let origin = first.and_then(|manifest| manifest.origin.as_ref());
    origin.is_some_and(|origin| origin.file.text.starts_with(SNAPSHOT_HEADER))
}
