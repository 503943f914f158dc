//! What `init` makes out of a repository.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use serde_json::Value;

use crate::{
    cli::inventory::Inventory,
    deployer::{DECLARERS, Unit, clusters::is_same_server, declares_units},
    discover::CHART_FILE,
    model::{Object, Provenance},
    repo::Tree,
    source::{helmfile, kustomize},
};

/// All that the first configuration says.
#[derive(Default)]
pub struct Layout {
    /// The top folders that hold the first declarations. Without any, all is checked.
    pub roots: BTreeSet<PathBuf>,
    pub repo_urls: Vec<String>,
    pub clusters: Vec<FoundCluster>,
    /// Each with the renderer that it seems to wrap.
    pub plugins: BTreeMap<String, Option<&'static str>>,
}

/// A destination that is not the cluster of the current context.
pub struct FoundCluster {
    /// The key of a mapping that picks it: `server`, `name` or `paths`.
    pub key: &'static str,
    pub value: String,
    pub context: Option<String>,
}

impl Layout {
    /// `contexts` are the names and servers of the kubeconfig's.
    pub fn of(inventory: &Inventory, tree: &Tree, contexts: &[(String, String)]) -> Self {
        let clusters = inventory.unmapped_clusters().into_iter();
        Self {
            roots: roots_of(inventory, tree),
            repo_urls: Vec::new(),
            clusters: clusters
                .map(|name| FoundCluster::new(name, tree, contexts))
                .collect(),
            plugins: plugins_of(inventory, tree),
        }
    }
}

impl FoundCluster {
    fn new(destination: &str, tree: &Tree, contexts: &[(String, String)]) -> Self {
        let key = if destination.contains("://") {
            "server"
        } else if destination.contains('/') && is_folder(tree, destination) {
            "paths"
        } else {
            "name"
        };

        // A context of EKS ends in the cluster's name, after a slash, and one of GKE after `_`.
        let name = destination.rsplit('/').next().unwrap_or_default();
        let mut fitting = contexts.iter().filter(|(context, server)| {
            is_same_server(server, destination)
                || (key != "server" && context.rsplit(['/', '_']).next() == Some(name))
        });
        Self {
            key,
            value: destination.into(),
            context: fitting.next().map(|(context, _)| context.clone()),
        }
    }
}

/// In a fork or a mirror, no source names a remote of the clone. Then those URLs count, most of
/// whose paths are here.
pub fn urls_meant_as_own(
    inventory: &Inventory,
    tree: &Tree,
    is_own: impl Fn(&str) -> bool,
) -> Vec<String> {
    let mut folders = BTreeMap::<_, Vec<bool>>::new();
    for source in sources_of(inventory) {
        let patterns = source
            .list("directories")
            .iter()
            .chain(source.list("files"));
        let paths = patterns
            .chain([source])
            .map(|entry| fixed_part(entry.text("path")));
        let paths = paths.filter(|path| !["", "."].contains(path));
        folders
            .entry(source.text("repoURL"))
            .or_default()
            .extend(paths.map(|path| is_folder(tree, path)));
    }

    if folders.keys().any(|url| is_own(url)) {
        return Vec::new();
    }
    folders.retain(|url, found| {
        !url.contains("{{") && 2 * found.iter().filter(|is_here| **is_here).count() > found.len()
    });
    folders.into_keys().map(Into::into).collect()
}

/// The folders before the first wildcard or template.
fn fixed_part(path: &str) -> &str {
    match path.find(['*', '{']) {
        Some(open) => &path[..path[..open].rfind('/').unwrap_or(0)],
        None => path,
    }
}

fn is_folder(tree: &Tree, path: &str) -> bool {
    tree.resolve(Path::new(""), path)
        .is_ok_and(|path| tree.is_dir(&path.real))
}

/// Whatever names a repository within a declaration: a source, or a generator.
fn sources_of(inventory: &Inventory) -> Vec<&Value> {
    let mut sources = Vec::new();
    let mut open: Vec<_> = inventory
        .objects()
        .filter(|object| declares_units(object))
        .collect();
    while let Some(value) = open.pop() {
        if value["repoURL"].is_string() {
            sources.push(value);
        } else {
            open.extend(
                value
                    .entries("")
                    .map(|(_, inner)| inner)
                    .chain(value.list("")),
            );
        }
    }
    sources
}

fn plugins_of(inventory: &Inventory, tree: &Tree) -> BTreeMap<String, Option<&'static str>> {
    let mut plugins = BTreeMap::new();
    for source in sources_of(inventory) {
        if source["plugin"].is_object() {
            let name = source.optional_text("plugin.name").unwrap_or("*");
            let renderer = renderer_in(tree, source.text("path"));
            // One that does not fit all its sources is no mere wrapper of one renderer.
            let known = plugins.entry(name.into()).or_insert(renderer);
            if *known != renderer {
                *known = None;
            }
        }
    }
    plugins
}

fn renderer_in(tree: &Tree, folder: &str) -> Option<&'static str> {
    let folder = tree.resolve(Path::new(""), folder).ok()?.real;
    let has_a_chart = tree.is_file(&folder.join(CHART_FILE));

    match (
        helmfile::entry_in(tree, &folder),
        kustomize::file_in(tree, &folder),
        has_a_chart,
    ) {
        (Some(_), None, _) => Some("helmfile"),
        (None, Some(_), false) => Some("kustomize"),
        (None, None, true) => Some("helm"),
        _ => None,
    }
}

fn roots_of(inventory: &Inventory, tree: &Tree) -> BTreeSet<PathBuf> {
    let units = &inventory.0.units;
    let declared: BTreeSet<_> = units
        .iter()
        .filter(|unit| unit.is_declared())
        .map(|unit| &unit.id)
        .collect();
    if declared.is_empty() {
        return BTreeSet::new();
    }

    let mut paths = Vec::new();
    for unit in units {
        if !unit.is_declared() {
            paths.extend(where_it_sets_up_a_deployer(unit, tree));
        } else if unit
            .parent
            .as_ref()
            .is_none_or(|parent| !declared.contains(parent))
        {
            paths.extend(
                unit.declared_at
                    .as_ref()
                    .and_then(|origin| origin.file.repo_path.as_ref())
                    .map(PathBuf::from),
            );
        }
    }
    let tops = paths
        .iter()
        .map(|path| path.iter().next().unwrap_or(".".as_ref()));
    let roots: BTreeSet<_> = tops.map(PathBuf::from).collect();

    if roots.is_empty() || roots.contains(Path::new(".")) {
        return BTreeSet::from([".".into()]);
    }
    roots
}

/// The files or the folder with which a bare unit declares others, or has what those refer to.
fn where_it_sets_up_a_deployer(unit: &Unit, tree: &Tree) -> Vec<PathBuf> {
    let is_for_a_deployer = |object: &Value| {
        let mut kinds = DECLARERS.iter().flat_map(|declarer| declarer.refers_to());
        let is_any_config_map = object.is("", "ConfigMap")
            && object.label("app.kubernetes.io/part-of") != Some("argocd");
        declares_units(object) || (kinds.any(|kind| kind.matches(object)) && !is_any_config_map)
    };

    let manifests = unit
        .manifests
        .iter()
        .filter(|manifest| is_for_a_deployer(&manifest.object));
    let paths = manifests.filter_map(|manifest| match &unit.id.provenance {
        Provenance::Folder(folder) | Provenance::Listed(folder, _) => tree.holding(folder),
        _ => manifest
            .origin
            .as_ref()?
            .file
            .repo_path
            .as_ref()
            .map(PathBuf::from),
    });
    paths.collect()
}
