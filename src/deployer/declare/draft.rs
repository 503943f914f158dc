//! A unit that is known, but not yet rendered.

use std::{path::PathBuf, rc::Rc, slice};

use futures_util::future::LocalBoxFuture;
use serde_json::Value;

use super::{Consulted, DeclareContext, Planner};
use crate::{
    deployer::Unit,
    model::{FieldPath, Finding, ObjectKey, Provenance, Rule, UnitId},
    repo::Obstacle,
    source::{Input, Rendered, Source, not_rendered, source_missing},
    yaml,
};

/// A unit with the sources of its manifests, and all that decides whether a change selects it.
#[derive(Default)]
pub struct UnitDraft {
    pub unit: Unit,
    /// The units that it names, to be fully deployed before it starts.
    pub depends_on: Vec<UnitId>,
    pub sources: Vec<Rc<dyn Source>>,
    pub planner: Option<Box<dyn Planner>>,
    pub post_render: Option<Box<dyn PostRender>>,
    /// Why manifests may be missing, and remarks.
    pub findings: Vec<Finding>,
    /// Those that are about the run, but matter only if this unit is checked.
    pub remarks: Vec<Finding>,
    pub objections: Vec<Objection>,
    /// The `spec` that declares it. Drafts with one identity that say the same are one unit.
    pub spec: Option<Value>,
    pub consulted: Consulted,
    /// The declarations that must be ready before it starts.
    pub waits_for: Vec<Dependency>,

    /// The folders of its sources. What lies there is not checked again, as if nothing declared it.
    pub folders: Vec<PathBuf>,
    /// The files that its sources leave out on purpose. They are not checked either.
    pub excluded: Vec<PathBuf>,
    /// Files and folders that shape the unit without being inputs of a source. A change to one has
    /// the unit rendered.
    pub watched: Vec<PathBuf>,

    /// It may make objects that other declarations refer to, though no text of its files says so.
    pub may_configure_others: bool,
    /// Its objects come from its declaration and from no file. They may declare anything.
    pub is_generated: bool,
    /// Whatever depends on the unit that declares it, depends on it too.
    pub is_awaited_with_parent: bool,
}

/// What a deployer has against a declaration whose sources can still be read.
pub struct Objection {
    pub finding: Finding,
    /// It is about this object's absence, and lapses if a unit that is rendered later holds it.
    pub unless_defined: Option<ObjectKey>,
}

/// An object that a declaration waits for.
#[derive(Debug)]
pub struct Dependency {
    pub key: ObjectKey,
    /// Where the one that waits names it.
    pub field: FieldPath,
}

/// What a deployer does to a unit's manifests once they are rendered.
pub trait PostRender {
    /// The objects that it reads. A change to one of them has the unit rendered.
    fn reads(&self) -> Vec<ObjectKey>;

    fn apply<'a>(
        &'a self,
        rendered: &'a mut Rendered,
        context: &'a DeclareContext<'a>,
        consulted: &'a mut Consulted,
    ) -> LocalBoxFuture<'a, Result<(), Obstacle>>;
}

impl UnitDraft {
    pub fn new(unit: Unit) -> Self {
        Self {
            unit,
            ..Self::default()
        }
    }

    /// One spec may give two units, if each finds other values under the names that it refers to.
    pub fn says_the_same_as(&self, other: &Self) -> bool {
        self.spec.is_some()
            && self.spec == other.spec
            && self.consulted.agrees_with(&other.consulted)
    }

    /// The objects without which it deploys nothing.
    pub fn required(&self) -> impl Iterator<Item = &ObjectKey> {
        let Consulted {
            asked, optional, ..
        } = &self.consulted;
        let dependencies = self.waits_for.iter().map(|dependency| &dependency.key);
        asked.difference(optional).chain(dependencies)
    }

    pub fn add_source(&mut self, source: impl Source + 'static) {
        self.sources.push(Rc::new(source));
    }

    pub fn inputs(&self) -> impl Iterator<Item = Input<'_>> {
        self.sources.iter().flat_map(|source| source.inputs())
    }

    /// All that shapes the unit without being an input of a source.
    pub fn watched_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.watched.iter().chain(&self.consulted.files)
    }

    /// Records that a source gives nothing.
    pub fn obstruct(&mut self, obstacle: Obstacle) {
        self.report(match obstacle {
            Obstacle::Broken(why) => Finding::error(Rule::RenderError, why)
                .hint("the deployer fails on this too; correct the source"),
            Obstacle::Missing(why) => source_missing(why),
            Obstacle::Unsupported(why) => not_rendered(why),
        });
    }

    pub fn report(&mut self, finding: Finding) {
        self.findings.push(self.placed(finding));
    }

    pub fn object(&mut self, finding: Finding, unless_defined: Option<ObjectKey>) {
        let finding = self.placed(finding);
        self.objections.push(Objection {
            finding,
            unless_defined,
        });
    }

    /// A finding without a place gets that of the declaration. It names the unit, unless its place
    /// does.
    pub fn placed(&self, mut finding: Finding) -> Finding {
        let declared_at = self.unit.declared_at.as_ref();
        yaml::place_findings(slice::from_mut(&mut finding), declared_at);
        let is_one_of_several = matches!(self.unit.id.provenance, Provenance::Listed(..));
        if declared_at.is_some() || is_one_of_several || finding.place.is_none() {
            finding = finding.prefixed(&self.unit.label);
        }
        finding
    }
}
