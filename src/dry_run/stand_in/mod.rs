//! Objects of a namespace that is yet to be made: asked about in the stand-in, or else checked against the schema.

pub mod likeness;
use std::collections::BTreeSet;

use serde_json::Value;

use self::likeness::{Pair, namespace_to_be};
use super::{Trial, client, runner::Examiner};
use crate::{
    deployer::Write,
    model::{Checker, Finding, Lookup, Object, ObjectKey, Resource, Rule},
    timeline::change::Item,
};

impl Examiner<'_> {
    /// One that cannot be read is taken to exist, without labels.
    fn stand_in(&self) -> Option<Value> {
        let name = self
            .settings
            .checks
            .stand_in
            .as_ref()
            .filter(|name| !self.world.facts.lacks_namespace(name))?;
        Some(namespace_to_be(self.world, name))
    }

    async fn pair<'a>(&'a self, stand_in: &'a Value, namespace: &str) -> Pair<'a> {
        Pair {
            stand_in,
            new: namespace_to_be(self.world, namespace),
            admission: &self.admission().await.objects,
        }
    }

    pub async fn in_new_namespace(
        &self,
        item: &Item<'_>,
        resource: &Resource,
        intent: &Write,
    ) -> Trial {
        let namespace = item.key.namespace.as_deref().unwrap_or_default();
        let Some(stand_in) = self.stand_in() else {
            return self
                .on_client(item, resource, intent, client::new_namespace(namespace))
                .await;
        };
        let ask = async |intent: &Write| {
            self.ask_stand_in(item, resource, intent, &stand_in, false)
                .await
        };
        let trial = self
            .under_changed_crd(item, intent, None, ask(intent).await, ask)
            .await;
        match self.own_refusal(&trial, &stand_in, namespace).await {
            Some(why) => {
                self.on_client(
                    item,
                    resource,
                    intent,
                    client::fallback(
                        &why,
                        "use a stand-in without labels, quota or limits, or add --rehearse",
                    ),
                )
                .await
            }
            None => trial,
        }
    }

    pub async fn probe_in_stand_in(
        &self,
        item: &Item<'_>,
        resource: &Resource,
        pod: &Write,
    ) -> Trial {
        let (Some(stand_in), Some(namespace)) = (self.stand_in(), &item.key.namespace) else {
            return Trial::default();
        };
        let trial = self
            .ask_stand_in(item, resource, pod, &stand_in, true)
            .await;
        match self.own_refusal(&trial, &stand_in, namespace).await {
            Some(why) => Trial::settled(vec![
                Finding::warning(
                    Rule::PartlyChecked,
                    format!("its Pods were not probed: {why}"),
                )
                .hint("add --rehearse"),
            ]),
            None => trial,
        }
    }

    async fn own_refusal(
        &self,
        trial: &Trial,
        stand_in: &Value,
        namespace: &str,
    ) -> Option<String> {
        let refusal = trial.refusal.as_ref()?;
        let why = || {
            format!(
                "the stand-in {} refuses it for its own labels, quota or limits",
                stand_in.name()
            )
        };
        self.pair(stand_in, namespace)
            .await
            .is_to_blame(&refusal.cause)
            .then(why)
    }

    async fn ask_stand_in(
        &self,
        item: &Item<'_>,
        resource: &Resource,
        intent: &Write,
        stand_in: &Value,
        is_probe: bool,
    ) -> Trial {
        let (name, namespace) = (
            intent.object.name(),
            item.key.namespace.as_deref().unwrap_or_default(),
        );
        let is_taken = !name.is_empty()
            && !matches!(
                self.target
                    .exists(resource, Some(stand_in.name()), name)
                    .await,
                Lookup::Absent
            );
        let mut moved = intent.clone();
        moved
            .object
            .set(&["metadata", "namespace"], stand_in.name());
        if is_taken {
            moved
                .object
                .set(&["metadata", "name"], crate::deployer::spare_name(name));
        }
        let mut trial = self.ask(item, resource, &moved, None, is_probe).await;
        if let Some(object) = &mut trial.object {
            object.set(&["metadata", "namespace"], namespace);
            is_taken.then(|| object.set(&["metadata", "name"], name));
        }
        if let Some(refusal) = trial.refusal.as_mut().filter(|_| is_taken) {
            refusal.message = refusal.message.replace(moved.object.name(), name);
        }
        Trial {
            by: trial.by.map(|by| by.max(Checker::StandIn)),
            wants_rehearsal: true,
            ..trial
        }
    }

    pub async fn stand_in_findings(&self, rehearsed: bool) -> Vec<Finding> {
        let Some(name) = &self.settings.checks.stand_in else {
            return Vec::new();
        };
        let Some(stand_in) = self.stand_in() else {
            let finding = Finding::no_verdict(
                Rule::Usage,
                format!("the stand-in namespace {name} does not exist"),
            );
            return vec![finding.hint(format!(
                "create it once, with `kubectl create namespace {name}`"
            ))];
        };
        let is_new = |name: &&String| {
            self.world.facts.lacks_namespace(name)
                && self
                    .world
                    .change
                    .with_key(&ObjectKey::of_namespace(name))
                    .next()
                    .is_some()
        };
        let new: BTreeSet<_> = self
            .world
            .change
            .items
            .iter()
            .filter_map(|item| item.key.namespace.as_ref())
            .filter(is_new)
            .collect();
        let mut findings = Vec::new();
        for namespace in new {
            findings.extend(self.pair(&stand_in, namespace).await.differences(rehearsed));
        }
        findings
    }
}
