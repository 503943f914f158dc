//! All that is known of each deployer: which units its objects declare, and what it sends for them.
//!
//! A [`Deployer`] turns one object into a [`Write`]. A [`Declarer`] turns one object, such as an
//! Application, into drafts of units.

mod annotations;
pub mod argocd;
pub mod auto;
pub mod clusters;
mod conduct;
mod declare;
pub mod flux;
mod go_template;
pub mod helm;
pub mod helmfile;
pub mod kubectl;
mod overrides;
mod precedence;
mod request;
pub mod spinnaker;
mod takeover;
mod unit;
mod write;

use std::fmt::Debug;

use serde_json::Value;

pub use self::{
    conduct::{Advice, Conduct, Duplicates, Position},
    declare::{
        Catalog, Consulted, DeclareContext, Declarer, Dependency, FileDeclarer, Holder, HoldsBack,
        LiveDeclarations, Plan, Planner, Setup, SuspendSwitch, UnitDraft,
    },
    overrides::Overrides,
    precedence::{Precedence, Predecessors},
    request::{as_create, body_for_create, needs_schema, request, spare_name, transition},
    takeover::predict,
    unit::{Requirement, Unit, implied_namespace},
    write::{
        Comparison, Conflicts, Differ, Health, Method, OnInvalid, Ownership, PatchBase, Sending,
        Takeover, Timing, UnknownFields, Write,
    },
};
use crate::{
    model::{Effect, Finding, Manifest, Role},
    yaml::Dialect,
};

/// Every kind of object that declares units.
pub const DECLARERS: &[&dyn Declarer] = &[
    &argocd::Applications,
    &argocd::ApplicationSets,
    &flux::Kustomizations,
    &flux::HelmReleases,
    &flux::ResourceSets,
];

/// Every kind of file that declares units without being a manifest.
pub const FILE_DECLARERS: &[&dyn FileDeclarer] = &[&helmfile::Helmfiles];

pub fn declares_units(object: &Value) -> bool {
    DECLARERS
        .iter()
        .any(|declarer| declarer.kind().matches(object))
}

/// Names the field manager of one manifest, so that several appliers can each own part of an
/// object.
pub const MANAGER_ANNOTATION: &str = "kubevet/field-manager";

/// A program that deploys a unit, with its options. Every method is pure.
pub trait Deployer: Debug + Send + Sync {
    fn conduct(&self) -> &'static Conduct;

    /// What it sends for one object, which has its final namespace already.
    fn write(&self, object: Value, context: &WriteContext<'_>) -> Write;

    /// The field manager of its ordinary writes.
    fn manager(&self) -> &'static str;

    /// When it sends an object, if that is not as its conduct says. `index` is as for that.
    fn position(&self, _object: &Value, _index: usize) -> Option<Position> {
        None
    }

    /// Whether an object that it has sent is still there when it gets to a `later` one.
    fn outlasts(&self, _object: &Value, _later: &Value) -> bool {
        true
    }

    /// Whether the object stays in the cluster when it leaves the repository, although the unit
    /// deletes others.
    fn spares(&self, _object: &Value, _removal: Removal) -> bool {
        false
    }

    /// Why a unit that prunes deploys nothing at all, once only these manifests are left of it.
    fn refusal_to_prune(&self, _remaining: &[Manifest]) -> Option<Finding> {
        None
    }

    /// What it means for the deploy if the cluster refuses a deletion. Without an effect, the
    /// cluster is not asked.
    fn on_refused_deletion(&self) -> Option<Effect> {
        None
    }

    /// When in a sync it deletes each of the objects that have left the unit.
    fn prune_positions(&self, objects: &[&Value]) -> Vec<Position> {
        vec![Position::LAST; objects.len()]
    }

    /// The objects that must be healthy for its unit to be ready, where the unit names them.
    fn health_checks(&self) -> &[Dependency] {
        &[]
    }

    /// How it reads plain files.
    fn dialect(&self) -> Dialect {
        Dialect::Kubectl
    }
}

/// What a write depends on besides the manifest.
pub struct WriteContext<'a> {
    pub live: Option<&'a Value>,
    pub role: Role,
    /// The namespace of the unit's destination.
    pub destination: Option<&'a str>,
}

/// How an object leaves the repository.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removal {
    FromItsUnit,
    WithItsUnit,
}
