//! A sandbox has none of the cluster's workloads. So it takes what the merge base deploys as its live
//! objects, and shows an immutable field and a true diff.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use crate::{
    deployer::{self, Unit},
    model::{Object, ObjectKey, Request, Role},
    timeline::{Ground, Step, Timeline},
};

/// What the merge base has deployed of the objects that the change bears on.
#[derive(Default)]
pub struct DeployedBase {
    /// They are there before all else, with their labels.
    pub namespaces: Vec<(Value, String)>,
    /// The names of the further ones that objects are in.
    pub other_namespaces: BTreeSet<String>,
    pub requests: Vec<Request>,
}

impl DeployedBase {
    /// `in_the_state` are the objects that the sandbox has started with, which stay as they are.
    pub fn of(base: &Timeline<'_>, head: &[Unit], in_the_state: &HashSet<ObjectKey>) -> Self {
        let checked = head
            .iter()
            .flat_map(|unit| &unit.manifests)
            .filter(|manifest| manifest.role == Role::Check);
        let checked: HashSet<_> = checked
            .map(|manifest| (manifest.object.kind(), manifest.object.name()))
            .collect();
        let kinds: HashSet<_> = checked.iter().map(|(kind, _)| *kind).collect();

        let mut steps: Vec<_> = base.steps.iter().collect();
        steps.retain(|step| {
            let defines_a_kind =
                step.object().is_crd() && kinds.contains(step.object().text("spec.names.kind"));
            step.is_checked()
                || defines_a_kind
                || checked.contains(&(&step.key.kind, &step.key.name))
        });
        steps.retain(|step| lasts(step) && !in_the_state.contains(&step.key));

        let mut deployed = Self::default();
        for step in steps {
            let write = step.write(None);
            if step.key.is("", "Namespace") {
                deployed.namespaces.push((write.object, write.manager));
                continue;
            }
            // Two units that have one key are for two clusters, which this one cannot both be.
            if let (Some(resource), 1) = (step.resource(), base.writing(&step.key).count())
                && let Ok(Some(request)) = deployer::request(&write, resource, None, None)
            {
                deployed.requests.push(request);
                if base.ground == Ground::Blank {
                    deployed.other_namespaces.extend(step.key.namespace.clone());
                }
            }
        }
        deployed
    }

    pub fn adds_kinds(&self) -> bool {
        self.requests.iter().any(|request| request.body.is_crd())
    }
}

/// A hook is made anew for each deploy, and Helm's record is its own business.
fn lasts(step: &Step<'_>) -> bool {
    let write = step.write(None);
    step.has_name()
        && step.manifest.role != Role::Record
        && write.stop.is_none()
        && !write.recreates
}
