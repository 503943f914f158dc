//! Walks the given paths for plain manifests, kustomizations and charts.

use std::{
    collections::{BTreeSet, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::{
    Loader,
    job::{Job, Recipe},
};
use crate::deployer::Unit;
use crate::source::helm::Values;
use crate::{
    deployer::clusters,
    model::{Finding, Object, Rule, SourceFile},
    repo::tree::{Tree, read_source},
    source::{
        helm::Helm,
        kustomize::{self, Kustomize, kustomization},
    },
    yaml::{self, Contents, Dialect},
};

/// Marks the files of a snapshot, which are the cluster's state and no part of a change. It must never change.
pub const SNAPSHOT_HEADER: &str = "# Written by `kubevet snapshot`, format 1.\n";

pub enum Start {
    /// Relative to the tree.
    Path(PathBuf),
    /// Standard input or a pipe, read already.
    Stream(Arc<SourceFile>),
}

pub fn read_stream(
    reader: std::io::Result<impl std::io::Read>,
    name: &str,
) -> Result<Arc<SourceFile>, Box<Finding>> {
    read_source(
        reader,
        SourceFile {
            name: name.into(),
            ..SourceFile::default()
        },
    )
}

#[derive(Default)]
pub struct Scan {
    pub jobs: Vec<Job>,
    pub findings: Vec<Finding>,
    pub passed_over: usize,
}

/// A file or folder, and whether the command line names it outright.
type Found = (PathBuf, bool);

#[derive(Default)]
struct Candidates {
    files: Vec<Found>,
    kustomizations: Vec<Found>,
    charts: Vec<Found>,
}

pub fn scan(loader: &Loader<'_>, starts: &[Start], name: &str) -> Scan {
    let (tree, bare) = (&loader.tree, &loader.options.bare);
    let dialect = bare.deployer.dialect();
    let (mut scan, mut candidates) = (Scan::default(), Candidates::default());
    for start in starts {
        match start {
            Start::Path(path) => candidates.add(loader, path, &mut scan),
            Start::Stream(file) => scan.jobs.push(Job {
                unit: Unit {
                    label: name.into(),
                    ..bare.clone()
                },
                recipes: vec![Recipe::Plain(PathBuf::new(), read_named(file, dialect))],
                ..Job::default()
            }),
        }
    }
    let rendered = candidates
        .kustomizations
        .iter()
        .map(|found| (found, bare_kustomization(loader, &found.0)));
    let rendered: Vec<_> = rendered
        .chain(
            candidates
                .charts
                .iter()
                .map(|found| (found, bare_chart(loader, &found.0))),
        )
        .collect();
    let used: HashSet<_> = rendered
        .iter()
        .flat_map(|(_, job)| job.iter())
        .flat_map(|job| {
            job.recipes
                .iter()
                .flat_map(Recipe::inputs)
                .filter(|input| Some(input) != job.found_as.as_ref())
        })
        .collect();
    let cycles = |job: &Job| matches!(&job.recipes[..], [Recipe::Kustomize(build)] if build.closure.is_cyclic);
    let is_unit = |named: bool, job: &Job| {
        named
            || cycles(job)
            || job
                .found_as
                .as_ref()
                .is_none_or(|file| !used.contains(file))
    };
    let units: Vec<_> = rendered
        .into_iter()
        .filter_map(|((_, named), job)| {
            job.filter(|job| is_unit(*named, job)).map(|job| Job {
                is_named: *named,
                ..job
            })
        })
        .collect();

    let mut seen = HashSet::new();
    let in_kustomization = |file: &Path| {
        candidates
            .kustomizations
            .iter()
            .any(|(folder, _)| file.starts_with(folder))
    };
    candidates
        .files
        .retain(|(file, named)| (*named || !used.contains(file)) && seen.insert(file.clone()));
    let (files, unlisted): (Vec<_>, Vec<_>) = candidates
        .files
        .iter()
        .cloned()
        .partition(|(file, named)| *named || !in_kustomization(file));
    scan.passed_over += unlisted.len();
    for ((file, named), contents) in files.iter().zip(read_all(tree, &files, dialect)) {
        match contents.filter(|contents| *named || !is_snapshot(contents)) {
            None => scan.passed_over += 1,
            Some(contents) => scan.jobs.push(Job {
                unit: Unit {
                    label: name.into(),
                    ..bare.clone()
                },
                recipes: vec![Recipe::Plain(file.clone(), contents)],
                found_as: Some(file.clone()),
                is_named: *named,
                ..Job::default()
            }),
        }
    }
    scan.jobs.extend(units);
    let folders: BTreeSet<_> = scan
        .jobs
        .iter()
        .filter_map(|job| clusters::folder_of(job.found_as.as_ref()?))
        .collect();
    let folders = Vec::from_iter(folders);
    for job in &mut scan.jobs {
        job.unit.id.cluster = job
            .found_as
            .as_ref()
            .map(|file| clusters::for_path(&loader.options.clusters, file, &folders))
            .unwrap_or_default();
    }
    scan
}

impl Candidates {
    fn add(&mut self, loader: &Loader<'_>, start: &Path, scan: &mut Scan) {
        let tree = &loader.tree;
        let is_marker = |file: &Path| {
            file.ends_with("Chart.yaml")
                || kustomization::FILE_NAMES
                    .iter()
                    .any(|name| file.ends_with(name))
        };
        let start = if is_marker(start) {
            start.parent().unwrap_or(start)
        } else {
            start
        };
        let is_whole_repository = tree.git.is_some() && start.as_os_str().is_empty();
        if tree.is_file(start) {
            return self.files.push((start.into(), true));
        } else if kustomize::file_in(tree, start).is_some() && !is_whole_repository {
            return self.kustomizations.push((start.into(), true));
        } else if tree.is_file(&start.join("Chart.yaml")) {
            return self.charts.push((start.into(), true));
        } else if !tree.is_dir(start) {
            return;
        }
        let excluded = exclusions(&loader.options.excludes);
        let is_excluded = |file: &Path| {
            [file, file.strip_prefix(start).unwrap_or(file)]
                .iter()
                .any(|it| excluded.matched_path_or_any_parents(it, false).is_ignore())
        };
        let mut files = tree.walk_committable(start, |_| {});
        let own: Vec<_> = loader
            .options
            .not_deployed
            .iter()
            .filter_map(|path| tree.holding(path))
            .filter(|path| !start.starts_with(path))
            .collect();
        files.retain(|file| {
            !is_excluded(file)
                && !file.ends_with(".kubevet.yaml")
                && !own.iter().any(|path| file.starts_with(path))
        });
        let has_kustomization = |folder: &Path| kustomize::file_in(tree, folder).is_some();
        let charts = files
            .iter()
            .filter(|file| file.ends_with("Chart.yaml"))
            .filter_map(|file| file.parent());
        let charts: Vec<_> = charts.filter(|folder| !has_kustomization(folder)).collect();
        for file in &files {
            let folder = file.parent().unwrap_or(start);
            let extension = file
                .extension()
                .and_then(|it| it.to_str())
                .unwrap_or_default();
            match charts.iter().filter(|chart| file.starts_with(chart)).min() {
                Some(chart) if *file == chart.join("Chart.yaml") => {
                    self.charts.push((folder.into(), false))
                }
                Some(_) => {}
                None if is_marker(file) && !file.ends_with("Chart.yaml") => {
                    self.kustomizations.push((folder.into(), false))
                }
                None if ["yaml", "yml", "json"].contains(&extension) => {
                    self.add_file(loader, file, scan)
                }
                None => {}
            }
        }
    }

    fn add_file(&mut self, loader: &Loader<'_>, file: &Path, scan: &mut Scan) {
        // The walk follows no link, so only the file itself can be one.
        if !loader.tree.root.join(file).is_symlink() {
            return self.files.push((file.into(), false));
        }
        match loader.tree.resolve(Path::new(""), file) {
            Ok(resolved) => self.files.push((resolved.real, false)),
            Err(finding) => scan.findings.extend(
                loader
                    .is_changed(file)
                    .then(|| finding.at(loader.tree.place(file))),
            ),
        }
    }
}

/// The patterns are those of `.gitignore`, and have been checked with the options.
fn exclusions(patterns: &[String]) -> Gitignore {
    let mut builder = GitignoreBuilder::new("");
    patterns
        .iter()
        .for_each(|pattern| _ = builder.add_line(None, pattern.trim_start_matches("./")));
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

fn bare_job(loader: &Loader<'_>, folder: &Path, file: PathBuf) -> Job {
    let name = if folder.as_os_str().is_empty() || loader.tree.git.is_none() {
        loader.tree.shown(folder)
    } else {
        folder.display().to_string()
    };
    Job {
        unit: Unit {
            label: name,
            id: crate::model::UnitId {
                provenance: crate::model::Provenance::Folder(loader.tree.in_checkout(folder)),
                ..Default::default()
            },
            ..loader.options.bare.clone()
        },
        found_as: Some(file),
        ..Job::default()
    }
}

/// `None` for a component, which cannot be built on its own.
fn bare_kustomization(loader: &Loader<'_>, folder: &Path) -> Option<Job> {
    let mut job = bare_job(loader, folder, kustomize::file_in(&loader.tree, folder)?);
    match kustomize::read(&loader.tree, folder) {
        Ok(file) if file.kind() == "Component" => return None,
        Ok(file) => job.recipes.push(Recipe::Kustomize(
            Kustomize::new(&loader.tree, folder, file, kustomize::Flags::BARE).into(),
        )),
        Err(finding) => job.report(*finding),
    }
    Some(job)
}

/// `None` for a library chart, which has no objects.
fn bare_chart(loader: &Loader<'_>, folder: &Path) -> Option<Job> {
    let mut job = bare_job(loader, folder, folder.join("Chart.yaml"));
    let chart = loader
        .tree
        .read_reference(folder, "Chart.yaml")
        .ok()
        .and_then(|file| yaml::read_value(&file.text).ok())
        .unwrap_or_default();
    job.recipes.push(Recipe::Helm(
        bare_release(loader, folder, chart.text("name")).into(),
    ));
    (chart.text("type") != "library").then_some(job)
}

fn is_snapshot(contents: &Contents) -> bool {
    contents
        .manifests
        .first()
        .and_then(|it| it.origin.as_ref())
        .is_some_and(|origin| origin.file.text.starts_with(SNAPSHOT_HEADER))
}

fn read_named(file: &Arc<SourceFile>, dialect: Dialect) -> Contents {
    let contents = yaml::read_manifests(file, dialect);
    if !contents.manifests.is_empty() || !contents.findings.is_empty() {
        return contents;
    }
    Finding::no_verdict(Rule::NoObjects, format!("{} holds no manifest", file.name))
        .hint("check what produced it, or leave it out")
        .at(file.place(1))
        .into()
}

/// `None` for a file that is plainly no manifest.
fn read_one(tree: &Tree, (path, named): &Found, dialect: Dialect) -> Option<Contents> {
    match tree.read(path) {
        Ok(file) if *named => Some(read_named(&file, dialect)),
        Ok(file) => crate::source::files::read_if_manifests(&file, dialect),
        Err(finding) => Some((*finding).into()),
    }
}

fn read_all(tree: &Tree, files: &[Found], dialect: Dialect) -> Vec<Option<Contents>> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        let read = |chunk: &[Found]| {
            chunk
                .iter()
                .map(|file| read_one(tree, file, dialect))
                .collect::<Vec<_>>()
        };
        let workers: Vec<_> = files
            .chunks(files.len().div_ceil(threads).max(16))
            .map(|chunk| scope.spawn(move || read(chunk)))
            .collect();
        workers
            .into_iter()
            .flat_map(|worker| {
                worker
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
            .collect()
    })
}

/// The manifests of a file or folder, with nothing rendered and no declaration followed.
pub fn read_plain(tree: &Tree, path: &Path) -> Contents {
    let is_manifest = |file: &PathBuf| {
        file.extension()
            .is_some_and(|it| it == "yaml" || it == "yml" || it == "json")
    };
    let named = tree.is_file(path);
    let mut all = Contents::default();
    for file in tree
        .walk(path, |_| {})
        .into_iter()
        .filter(|file| named || is_manifest(file))
    {
        match tree.resolve(Path::new(""), &file) {
            Ok(resolved) => all.extend(
                read_one(tree, &(resolved.real, named), Dialect::Kubectl).unwrap_or_default(),
            ),
            Err(finding) => all.findings.push(finding.at(tree.place(&file))),
        }
    }
    all
}

fn bare_release(loader: &Loader<'_>, folder: &Path, chart_name: &str) -> Helm {
    let options = loader.options;
    let release = match &options.release_name {
        Some(name) => name.clone(),
        None if chart_name.is_empty() => "release".into(),
        None => chart_name.to_lowercase().replace('_', "-"),
    };

    let mut helm = Helm::local(&loader.tree, folder, &release);
    for path in &options.values {
        helm.values.push(match loader.tree.holding(path) {
            Some(inside) => Values::File {
                tree: loader.tree.clone(),
                path: inside,
                optional: false,
            },
            None => Values::Trusted(path.clone()),
        });
    }
    for set in &options.sets {
        helm.flags.push(format!("--set={set}"));
    }
    helm
}
