//! Files of the change that no unit is known to deploy.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use super::{Discovery, Holds, Node, Progress, node::inputs_of};
use crate::{
    discover::{bare::has_kustomization, walk::exclusions},
    model::{Effect, Finding, Rule, list_some},
    yaml,
};

const MOST_FILES_SHOWN: usize = 3;

/// Besides what starts with a dot, these are for people or for the forge, and no source reads them.
const DOCUMENT_EXTENSIONS: [&str; 7] = ["md", "rst", "adoc", "png", "jpg", "gif", "svg"];
const DOCUMENT_NAMES: [&str; 3] = ["LICENSE", "NOTICE", "CODEOWNERS"];

impl Discovery<'_> {
    pub(super) fn report_strays(&mut self, base: &Discovery<'_>) {
        let mut findings = self.new_files_that_nothing_lists(base);
        findings.extend(self.files_that_unread_sources_may_read(base));
        self.findings.extend(findings);
    }

    /// Whether the repository may declare units that are not known.
    pub(super) fn has_unread_sources(&self) -> bool {
        self.units().any(may_read_anything)
    }

    fn new_files_that_nothing_lists(&self, base: &Discovery<'_>) -> Vec<Finding> {
        let mut files = self.unlisted.clone();
        files.extend(self.files_beside_a_deployed_root());
        files.retain(|file| self.loader.is_changed(file) && !base.loader.tree.exists(file));

        let mut findings = Vec::new();
        for file in files {
            let message = "this file is new, but the source around it does not list it, \
                           so it is never deployed";
            let finding = Finding::warning(Rule::NotSent, message)
                .hint("add it to the kustomization's `resources`, or let the source recurse");
            findings.push(finding.at(self.loader.tree.place(&file)));
        }
        findings
    }

    /// A kustomization at the repository's root hides no file, since some are applied by hand.
    fn files_beside_a_deployed_root(&self) -> Vec<PathBuf> {
        let root = PathBuf::new();
        let is_deployed = self.units().any(|node| node.draft.folders.contains(&root));
        if !is_deployed || !has_kustomization(&self.loader.tree, &root) {
            return Vec::new();
        }

        let loose = self.units().filter(|node| node.is_plain_file());
        loose
            .filter(|node| node.preview.holds == Holds::Nothing)
            .filter_map(|node| node.bare_file().map(Path::to_owned))
            .collect()
    }

    /// "The change affects no object" can only be said if every source was read.
    fn files_that_unread_sources_may_read(&self, base: &Discovery<'_>) -> Vec<Finding> {
        // One that is selected says itself that it could not be read.
        let unread: Vec<_> = self
            .units()
            .filter(|node| !node.is_selected && may_read_anything(node))
            .collect();
        if unread.is_empty() {
            return Vec::new();
        }

        let files = self.changed_files_without_a_reader(base);
        if files.is_empty() {
            return Vec::new();
        }
        let files = list_some(&files, MOST_FILES_SHOWN);
        unread.iter().map(|node| may_read(node, &files)).collect()
    }

    fn changed_files_without_a_reader(&self, base: &Discovery<'_>) -> Vec<String> {
        let mut read = HashSet::new();
        for (_, node) in self.nodes.iter().chain(base.nodes.iter()) {
            read.extend(inputs_of(&node.draft));
            read.extend(node.draft.watched_paths().cloned());
            read.extend(node.draft.excluded.iter().cloned());
        }

        let exclusions = exclusions(&self.loader.options.excludes);
        let mut files = Vec::new();
        for file in self
            .loader
            .changed
            .iter()
            .flat_map(|changed| changed.all_files())
        {
            if !read.contains(file) && !is_document(file) && !exclusions.cover(file) {
                files.push(self.loader.tree.shown(file));
            }
        }
        files
    }
}

/// Its inputs are not known, or it may declare units that are not.
fn may_read_anything(node: &Node) -> bool {
    let hides_declarations = node.progress == Progress::Failed && node.may_declare();
    node.has_unknown_inputs || (hides_declarations && !node.is_plain_file())
}

fn may_read(node: &Node, files: &str) -> Finding {
    let unit = &node.draft.unit;
    let mut failures = node.draft.findings.iter();
    let failure = failures.find(|finding| finding.effect < Effect::Warning);
    let why = failure.map_or(&unit.label, |failure| &failure.message);

    let message =
        format!("no unit is known to read {files}, but one that could not be read may: {why}");
    let finding = Finding::unchecked(Rule::NotRendered, message)
        .hint("make that source readable, or --exclude the files that no deploy reads");
    let declared_at = unit.declared_at.as_ref();
    let place = declared_at.map(|origin| yaml::locate(origin, None));
    Finding {
        place: place.or_else(|| failure?.place.clone()),
        ..finding
    }
}

pub fn is_document(file: &Path) -> bool {
    let extension = file.extension().unwrap_or_default();
    file.to_string_lossy().starts_with('.')
        || DOCUMENT_EXTENSIONS.iter().any(|known| extension == *known)
        || DOCUMENT_NAMES.iter().any(|name| file.ends_with(name))
}
