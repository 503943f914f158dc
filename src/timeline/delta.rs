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
    let unknown: HashSet<_> = unknown.iter().map(UnitId::without_twin).collect();

    // A unit's successor is itself, or else one of its twins.
    let mut successors = HashMap::new();
    for unit in head {
        successors.entry(unit.id.without_twin()).or_insert(unit);
        successors.insert(unit.id.clone(), unit);
    }

    let mut kept: HashSet<(&ClusterRef, ObjectKey)> = HashSet::new();
    for unit in head {
        for manifest in &unit.manifests {
            kept.insert((&unit.id.cluster, unit.likely_key_of(&manifest.object)));
        }
    }

    let mut findings = Vec::new();
    for unit in base
        .iter()
        .filter(|unit| !unknown.contains(&unit.id.without_twin()))
    {
        for manifest in unit
            .manifests
            .iter()
            .filter(|manifest| manifest.role == Role::Check)
        {
            let key = unit.likely_key_of(&manifest.object);
            if !key.name.is_empty() && !kept.contains(&(&unit.id.cluster, key.clone())) {
                let successor = successors
                    .get(&unit.id)
                    .or_else(|| successors.get(&unit.id.without_twin()))
                    .copied();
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::{Provenance, Twin},
        timeline::sample::object,
    };

    fn application(twin: Option<Twin>) -> UnitId {
        let by = ObjectKey::new("argoproj.io", "Application", Some("argocd"), "shop");
        UnitId {
            cluster: ClusterRef::Default,
            provenance: Provenance::Declared { by, twin },
        }
    }

    fn deploying(id: UnitId, name: &str) -> Unit {
        Unit {
            id,
            manifests: vec![Manifest::new(object("ConfigMap", name), None)],
            ..Unit::default()
        }
    }

    #[test]
    fn an_object_that_no_unit_deploys_any_more_is_removed() {
        let base = [deploying(application(None), "old")];
        let head = [deploying(application(None), "new")];

        assert_eq!(removals(&base, &head, &[]).len(), 1);
    }

    #[test]
    fn an_object_that_moves_to_another_unit_is_not_removed() {
        let base = [deploying(application(None), "a")];
        let head = [deploying(UnitId::default(), "a")];

        assert_eq!(removals(&base, &head, &[]), []);
    }

    #[test]
    fn nothing_is_removed_that_an_unrendered_twin_may_still_deploy() {
        let base = [deploying(application(Some(Twin::default())), "a")];

        assert_eq!(removals(&base, &[], &[application(None)]), []);
    }
}
