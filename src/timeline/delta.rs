//! The units at the merge base against the units at the head: what the change removes.

use std::collections::{HashMap, HashSet};

use crate::{
    deployer::{Removal, Unit},
    model::{ClusterRef, Finding, Manifest, Object, ObjectKey, Place, Role, Rule, UnitId},
    yaml,
};

/// An object that the merge base deploys and the head does not.
struct Removed<'a> {
    key: ObjectKey,
    manifest: &'a Manifest,
    unit: &'a Unit,
    /// The unit as it is at the head, if it is still there.
    successor: Option<&'a Unit>,
}

/// A finding for each removed object. `unknown` names the units whose contents at the head are not
/// known, since they were not or could not be rendered.
pub fn removals(base: &[Unit], head: &[Unit], unknown: &[UnitId]) -> Vec<Finding> {
    let successors: HashMap<_, _> = head.iter().map(|unit| (&unit.id, unit)).collect();
    let unknown: HashSet<_> = unknown.iter().collect();

    let mut kept: HashSet<(&ClusterRef, ObjectKey)> = HashSet::new();
    for unit in head {
        for manifest in &unit.manifests {
            kept.insert((&unit.id.cluster, key_in(unit, manifest)));
        }
    }

    let mut findings = Vec::new();
    for unit in base.iter().filter(|unit| !unknown.contains(&unit.id)) {
        for manifest in unit
            .manifests
            .iter()
            .filter(|manifest| manifest.role == Role::Check)
        {
            let key = key_in(unit, manifest);
            if !key.name.is_empty() && !kept.contains(&(&unit.id.cluster, key.clone())) {
                let successor = successors.get(&unit.id).copied();
                findings.push(
                    Removed {
                        key,
                        manifest,
                        unit,
                        successor,
                    }
                    .finding(),
                );
            }
        }
    }
    findings
}

/// No cluster is asked, so most cluster-scoped objects get their unit's namespace too. They do so
/// on both sides.
fn key_in(unit: &Unit, manifest: &Manifest) -> ObjectKey {
    let mut key = ObjectKey::of(&manifest.object);
    if manifest.object.is_crd() || key.kind == "Namespace" || key.kind.starts_with("Cluster") {
        key.namespace = None;
    } else if key.namespace.is_none() {
        key.namespace.clone_from(&unit.namespace);
    }
    key
}

impl Removed<'_> {
    fn finding(&self) -> Finding {
        let message = format!("{} {}", self.key, self.fate());
        let finding = if self.holds_data() {
            Finding::warning(Rule::Deletion, message)
                .hint("deleting it destroys all that it holds; make sure that this is meant")
        } else {
            Finding::note(Rule::Deletion, message)
        };

        let Some(origin) = &self.manifest.origin else {
            return finding;
        };
        // The line is one of the merge base, so quoting it could only mislead.
        finding.at(Place {
            excerpt: None,
            ..yaml::locate(origin, None)
        })
    }

    fn fate(&self) -> String {
        let label = &self.unit.label;
        if self.unit.declared_at.is_none() && self.unit.deployer.conduct().can_prune {
            "is removed, and will be deleted if its deployer prunes".into()
        } else if self.is_deleted() {
            format!("will be pruned from `{label}`")
        } else {
            format!("leaves `{label}`, but is left behind in the cluster, since it is not pruned")
        }
    }

    fn is_deleted(&self) -> bool {
        let (deletes, removal) = match self.successor {
            Some(successor) => (successor.prunes, Removal::FromItsUnit),
            None => (self.unit.cascades, Removal::WithItsUnit),
        };
        deletes && !self.unit.deployer.spares(&self.manifest.object, removal)
    }

    fn holds_data(&self) -> bool {
        self.manifest.object.is_crd()
            || self.key.is("", "Namespace")
            || self.key.is("", "PersistentVolumeClaim")
    }
}
