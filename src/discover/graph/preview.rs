//! What a unit's files give away before it is rendered. That decides whether it must be rendered
//! although the change leaves it alone.

use std::{collections::BTreeSet, sync::LazyLock};

use regex::bytes::{Regex, RegexBuilder};
use serde_json::Value;

use crate::{
    deployer::{DECLARERS, Declarer, UnitDraft},
    model::{Object, ObjectKey},
    source::Input,
    yaml::{self, Dialect},
};

/// The objects of a deployer among a unit's files.
#[derive(Default)]
pub struct Preview {
    pub holds: Holds,
    /// The names of those objects.
    pub names: BTreeSet<String>,
    /// The names by which they refer to others.
    references: BTreeSet<String>,
}

/// From the least that other units can depend on to the most.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holds {
    #[default]
    Nothing,
    /// Releases of remote charts and their sources, which lead to no file of the repository.
    Leaves,
    /// Declarations that may deploy files of the repository.
    Declarations,
    /// Projects, sources or settings, without which declarations cannot be followed.
    Settings,
}

impl Preview {
    pub fn of(draft: &UnitDraft) -> Self {
        static MARKS: LazyLock<Regex> = LazyLock::new(|| {
            let marks: Vec<_> = DECLARERS
                .iter()
                .map(|declarer| declarer.file_pattern())
                .collect();
            Regex::new(&marks.join("|")).expect("valid patterns")
        });

        let mut preview = Self::default();
        if draft.is_generated {
            preview.holds = Holds::Declarations;
        }
        for input in draft.inputs() {
            // An input may be a folder, or absent.
            let bytes = input.tree.read_bytes(input.path).unwrap_or_default();
            if MARKS.is_match(&bytes) {
                preview.add_file(input, &bytes);
            }
        }
        preview
    }

    /// What its leaves may look up, in whichever namespace.
    pub fn referents(&self) -> Vec<ObjectKey> {
        let declarers = DECLARERS.iter().filter(|declarer| declarer.goes_last());

        let mut keys = Vec::new();
        for kind in declarers.flat_map(|declarer| declarer.refers_to()) {
            for name in &self.references {
                keys.push(ObjectKey::new(kind.group, kind.kind, None, name));
            }
        }
        keys
    }

    fn add_file(&mut self, input: Input<'_>, bytes: &[u8]) {
        let contents = match input.tree.read(input.path) {
            Ok(file) => yaml::read_manifests(&file, Dialect::Kustomize),
            Err(finding) => (*finding).into(),
        };
        // A template or a kustomization may turn into anything.
        if contents.manifests.is_empty() || !contents.findings.is_empty() {
            self.holds = self.holds.max(Holds::by_text(bytes));
        }

        for manifest in &contents.manifests {
            let object = &manifest.object;
            self.holds = self.holds.max(Holds::by_object(object));
            self.names.insert(object.name().into());
            self.references.extend(references_of(object));
        }
    }
}

impl Holds {
    fn by_object(object: &Value) -> Self {
        let mut settings = first_declarers().flat_map(|declarer| declarer.refers_to());
        let mut declarers = DECLARERS.iter();

        if settings.any(|kind| kind.matches(object)) {
            Self::Settings
        } else if declarers
            .any(|declarer| declarer.kind().matches(object) && !declarer.is_leaf(object))
        {
            Self::Declarations
        } else {
            Self::Leaves
        }
    }

    fn by_text(bytes: &[u8]) -> Self {
        static SETTINGS: LazyLock<Regex> = LazyLock::new(|| {
            let kinds = first_declarers().flat_map(|declarer| declarer.refers_to());
            let names: Vec<_> = kinds.map(|kind| kind.label.unwrap_or(kind.kind)).collect();
            let mut pattern = RegexBuilder::new(&names.join("|"));
            pattern.case_insensitive(true).build().expect("plain words")
        });

        if SETTINGS.is_match(bytes) {
            Self::Settings
        } else {
            Self::Declarations
        }
    }
}

fn first_declarers() -> impl Iterator<Item = &'static dyn Declarer> {
    let declarers = DECLARERS.iter().copied();
    declarers.filter(|declarer| !declarer.goes_last())
}

/// Each `name` anywhere in the object's spec.
pub fn references_of(object: &Value) -> Vec<String> {
    let mut names = Vec::new();
    let mut open = vec![&object["spec"]];
    while let Some(value) = open.pop() {
        names.extend(value.optional_text("name").map(String::from));
        open.extend(value.entries("").map(|(_, inner)| inner));
        open.extend(value.list(""));
    }
    names
}
