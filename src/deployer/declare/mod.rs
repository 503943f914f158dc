//! The seam between discovery and the deployers whose objects declare units.
//!
//! Discovery hands each rendered object to the [`Declarer`] of its kind, and gets drafts of units
//! back. It renders those in turn, and so follows an app-of-apps down to its leaves.

mod catalog;
mod context;
mod draft;
mod plan;
mod suspension;
pub(super) mod typed;

use std::path::Path;

use futures_util::future::LocalBoxFuture;
use serde_json::Value;

pub use self::{
    catalog::{Catalog, Holder},
    context::{Consulted, DeclareContext, Referent, Setup},
    draft::{Dependency, PostRender, UnitDraft},
    plan::{Plan, Planner},
    suspension::{HoldsBack, SuspendSwitch},
};
use crate::{
    cluster::rbac::DeclarationRead,
    model::{Manifest, Object, ObjectKey},
    repo::Tree,
};

/// Makes units of the objects of one kind, such as Argo CD's Applications.
pub trait Declarer: Sync {
    fn kind(&self) -> ObjectKind;

    /// The kinds that its objects refer to. The [`Catalog`] keeps the repository's objects of
    /// these.
    fn refers_to(&self) -> &'static [ObjectKind];

    /// A regular expression for the text of a file that may hold one of its objects, or one that
    /// decides what they declare. A source without such a file is rendered only if it is selected.
    fn file_pattern(&self) -> &'static str;

    /// The units that `manifest` declares. What keeps one from being rendered is among its
    /// findings.
    fn declare<'a>(
        &'a self,
        manifest: &'a Manifest,
        context: &'a DeclareContext<'a>,
    ) -> LocalBoxFuture<'a, Vec<UnitDraft>>;

    /// What it reads of the cluster outside the namespaces that are checked, for `kubevet rbac`.
    fn reads(&self) -> &'static [DeclarationRead] {
        &[]
    }

    /// Whether its objects wait for all other declarations, whose units may hold what they refer
    /// to.
    fn goes_last(&self) -> bool {
        false
    }

    /// Whether the object, before it is rendered, shows that it deploys no file of the repository.
    fn is_leaf(&self, _object: &Value) -> bool {
        false
    }

    /// Whether the object is followed even if the kustomization beside it does not list it. That
    /// takes a kind that is often applied by hand, and an object too complete to be a patch.
    fn stands_alone(&self, _object: &Value) -> bool {
        false
    }

    /// For a kind that `--apps-from-cluster` reads.
    fn in_cluster(&self) -> Option<LiveDeclarations> {
        None
    }
}

/// Makes units of a file that is no manifest, such as a helmfile.
pub trait FileDeclarer: Sync {
    /// For a file that a walk came across: the file or folder that declares units, if it is part of
    /// one.
    fn declaration_around<'a>(&self, file: &'a Path) -> Option<&'a Path>;

    /// Whether a file that the command line names is one of its own, whatever its name.
    fn recognizes(&self, tree: &Tree, file: &Path) -> bool;

    /// What stands for the declaration where an object's key is needed.
    fn key(&self, path: &Path) -> ObjectKey;

    fn declare<'a>(
        &'a self,
        path: &'a Path,
        context: &'a DeclareContext<'a>,
    ) -> LocalBoxFuture<'a, Vec<UnitDraft>>;
}

/// A kind of object, in whichever version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ObjectKind {
    pub group: &'static str,
    pub kind: &'static str,
    /// Only the objects that have this label count.
    pub label: Option<&'static str>,
}

impl ObjectKind {
    pub const CONFIG_MAP: Self = Self::new("", "ConfigMap");

    pub const fn new(group: &'static str, kind: &'static str) -> Self {
        Self {
            group,
            kind,
            label: None,
        }
    }

    pub const fn with_label(self, label: &'static str) -> Self {
        Self {
            label: Some(label),
            ..self
        }
    }

    pub fn matches(self, object: &Value) -> bool {
        object.is(self.group, self.kind)
            && self.label.is_none_or(|label| object.label(label).is_some())
    }
}

/// How to pick this repository's declarations from those of a cluster.
pub struct LiveDeclarations {
    /// The plural that RBAC knows them by.
    pub resource: &'static str,
    /// The URLs of the repositories that one of them deploys from.
    pub repositories: fn(&Value) -> Vec<&str>,
}
