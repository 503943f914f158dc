//! An object as the repository holds it, and where it came from.

use std::{
    collections::HashMap,
    ops::Range,
    sync::{Arc, Mutex},
};

use serde_json::Value;

use super::{FieldPath, Finding, Place, layout::Layout};

/// The text that manifests were read from.
#[derive(Debug, Default)]
pub struct SourceFile {
    /// As the user would type it.
    pub name: String,
    /// From the repository's root, if it is in one.
    pub repo_path: Option<String>,
    pub text: String,
    /// Those of its long documents that something was placed in, by their bytes.
    pub layouts: Mutex<HashMap<Range<usize>, Arc<Layout>>>,
}

impl SourceFile {
    /// The start of a line.
    pub fn place(&self, line: usize) -> Place {
        Place {
            file: self.name.clone(),
            repo_path: self.repo_path.clone(),
            line,
            column: 1,
            excerpt: None,
        }
    }
}

/// A document of a file. Positions of fields are not kept: the few that findings need are worked
/// out afterwards.
#[derive(Clone, Debug)]
pub struct Origin {
    pub file: Arc<SourceFile>,
    pub bytes: Range<usize>,
    pub first_line: usize,
    /// Where the object stands in the document, if that is a List.
    pub prefix: FieldPath,
}

impl Origin {
    /// The file as one document.
    pub fn whole(file: Arc<SourceFile>) -> Self {
        Self {
            bytes: 0..file.text.len(),
            file,
            first_line: 1,
            prefix: FieldPath::default(),
        }
    }

    pub fn text(&self) -> &str {
        &self.file.text[self.bytes.clone()]
    }
}

/// Why a manifest is part of the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It gets a result of its own.
    Check,
    /// Deployed with the rest, but unchanged: it can meet a need, and gets no result.
    Context,
    /// A Namespace that the deployer creates if it is missing.
    Implied,
    /// What the deployer stores for its own use. It gets a result only if it is in the way.
    Record,
}

/// What the merge base has in place of a manifest.
#[derive(Clone, Debug, PartialEq)]
pub enum Before {
    /// There is no merge base, or it could not be rendered.
    Unknown,
    Absent,
    Same,
    Other(Box<Value>),
}

/// One object to deploy.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub object: Value,
    /// `None` if no file holds it.
    pub origin: Option<Origin>,
    pub role: Role,
    pub before: Before,
    /// The deployer creates it without keeping track of it, as with a destination's Namespace, or
    /// what a chart has in `crds/`.
    pub is_never_deleted: bool,
    /// What reading or rendering it turned up.
    pub findings: Vec<Finding>,
}

impl Manifest {
    pub fn new(object: Value, origin: Option<Origin>) -> Self {
        Self {
            object,
            origin,
            role: Role::Check,
            before: Before::Unknown,
            is_never_deleted: false,
            findings: Vec::new(),
        }
    }

    /// Null if the merge base does not have the object, and `None` if that is not known.
    pub fn at_the_base(&self) -> Option<&Value> {
        match &self.before {
            Before::Unknown => None,
            Before::Absent => Some(&Value::Null),
            Before::Same => Some(&self.object),
            Before::Other(object) => Some(object),
        }
    }

    /// Whether a later manifest of the same object keeps this one from being pruned.
    pub fn is_kept_by(&self, later: &Self) -> bool {
        self.is_never_deleted || !later.is_never_deleted
    }
}

/// Stands for a value that lives in a Secret, or starts what does. It is valid as a name, a label
/// and base64.
pub const SECRET_PLACEHOLDER: &str = "kubevetplaceholder00";
