//! Loads objects into the sandbox as the state that a cluster already has.

use std::collections::BTreeSet;

use anyhow::Result;
use futures_util::future::join_all;
use k8s_openapi::api::{core::v1::Namespace, rbac::v1::ClusterRole};
use serde_json::{Value, json};

use super::{Sandbox, controllers, seal, stored_object};
use crate::{
    k8s::generated::without_generated,
    model::{Kinds, Object, Request, Resource, Verb, bare_namespace},
};

/// One more than the depth of the built-in roles, where `admin` aggregates `edit`, and that `view`.
const AGGREGATION_ROUNDS: usize = 4;

/// An object that the sandbox refused to load.
pub struct NotLoaded {
    /// Its position among the objects that were given.
    pub index: usize,
    pub why: String,
}

/// The order in which objects are loaded.
#[derive(Clone, Copy, PartialEq, Eq)]
enum LoadStage {
    Crds,
    /// Classes and accounts, without which what names them is refused.
    Prerequisites,
    Ordinary,
    /// What could refuse an object comes last: the real cluster has that object whatever its rules
    /// say today.
    Rules,
}

impl LoadStage {
    const IN_ORDER: [Self; 4] = [Self::Crds, Self::Prerequisites, Self::Ordinary, Self::Rules];

    fn of(object: &Value) -> Self {
        match (object.group(), object.kind()) {
            (_, "CustomResourceDefinition") => Self::Crds,
            (_, kind) if kind.ends_with("Class") || kind == "ServiceAccount" => Self::Prerequisites,
            ("", "Namespace" | "LimitRange" | "ResourceQuota")
            | ("admissionregistration.k8s.io", _) => Self::Rules,
            _ => Self::Ordinary,
        }
    }

    fn takes_effect_later(self) -> bool {
        matches!(self, Self::Crds | Self::Rules)
    }
}

/// The objects of one call of [`Sandbox::load`], and the kinds that are served so far.
struct StateToLoad<'a> {
    objects: &'a [&'a Value],
    manager: &'a str,
    kinds: Kinds,
}

impl Sandbox {
    /// `manager` owns the fields of each object that has no `managedFields`.
    pub async fn load(&self, objects: &[&Value], manager: &str) -> Result<Vec<NotLoaded>> {
        let mut state = StateToLoad {
            objects,
            manager,
            kinds: self.settle().await?,
        };

        let namespaces: BTreeSet<&str> = objects.iter().copied().filter_map(namespace_of).collect();
        join_all(namespaces.iter().map(|name| self.ensure_namespace(name))).await;

        let mut not_loaded = Vec::new();
        for stage in LoadStage::IN_ORDER {
            let batch = state.positions_of(stage);
            let loads = batch
                .iter()
                .map(|index| self.load_one(objects[*index], &state));
            for (&index, result) in batch.iter().zip(join_all(loads).await) {
                if let Err(why) = result {
                    not_loaded.push(NotLoaded { index, why });
                }
            }

            if stage.takes_effect_later() && !batch.is_empty() {
                state.kinds = self.settle().await?;
            }
        }

        self.ensure_unbroken()?;
        Ok(not_loaded)
    }

    /// Really sends what a deployer has sent. An object that is refused stays absent, as it would in
    /// a cluster.
    pub async fn replay(&self, requests: &[Request]) -> Result<()> {
        for stage in LoadStage::IN_ORDER {
            let batch: Vec<_> = requests
                .iter()
                .filter(|request| LoadStage::of(&request.body) == stage)
                .collect();
            join_all(batch.iter().map(|request| self.deploy(request))).await;

            if stage.takes_effect_later() && !batch.is_empty() {
                self.settle().await?;
            }
        }
        self.ensure_unbroken()
    }

    /// A name that is refused shows later, in the refusal of each object that is sent there.
    pub async fn ensure_namespace(&self, name: &str) {
        let resource = Resource::of::<Namespace>();
        let request = Request::new(
            &resource,
            Verb::Create,
            bare_namespace(name),
            "kube-apiserver",
        );
        let is_created = self.deploy(&request).await.object().is_some();

        // The built-in namespaces exist already, but have no account either.
        if !is_created && let Err(failure) = self.create_default_account(name).await {
            self.break_down(failure);
        }
    }

    async fn load_one(&self, object: &Value, state: &StateToLoad<'_>) -> Result<(), String> {
        let resource = state.resource_of(object)?;

        let mut body = tidy(object);
        body.set(&["apiVersion"], resource.api_version());
        if resource.namespaced && body.namespace().is_none() {
            self.ensure_namespace("default").await;
            body.set(&["metadata", "namespace"], "default");
        }

        let request = Request::new(resource, Verb::Apply { force: true }, body, state.manager);
        let used = state.usage_of(object);
        self.deploy_with_usage(&request, &used)
            .await
            .into_object()?;

        self.restore_field_managers(object, request).await
    }

    /// Who owns a field decides whether an apply conflicts.
    async fn restore_field_managers(&self, object: &Value, applied: Request) -> Result<(), String> {
        let managed_fields = object.list("metadata.managedFields");
        if managed_fields.is_empty() || seal::calls_out(&applied.resource) {
            return Ok(());
        }

        let patch = Request {
            verb: Verb::MergePatch,
            body: json!({"metadata": {"managedFields": managed_fields}}),
            ..applied
        };
        self.writer.write(&patch).await.into_object()?;
        Ok(())
    }

    /// Matters only to a checker that `--as` makes someone else than the sandbox's administrator.
    pub async fn aggregate_roles(&self) -> Result<()> {
        for _ in 0..AGGREGATION_ROUNDS {
            let roles = stored_object(self.writer.list(&Resource::of::<ClusterRole>()).await)?;
            let patches = controllers::aggregate(roles.list("items"));
            if patches.is_empty() {
                break;
            }

            let writes = patches.iter().map(|patch| self.writer.write(patch));
            for response in join_all(writes).await {
                stored_object(response)?;
            }
        }
        Ok(())
    }
}

impl StateToLoad<'_> {
    fn positions_of(&self, stage: LoadStage) -> Vec<usize> {
        (0..self.objects.len())
            .filter(|index| LoadStage::of(self.objects[*index]) == stage)
            .collect()
    }

    /// The same kind in another version is the best that a sandbox of another release can do.
    fn resource_of(&self, object: &Value) -> Result<&Resource, String> {
        let kind = object.kind();
        let exact = self.kinds.of(object);
        match exact.or(self.kinds.preferred(object.group(), kind)) {
            Some(resource) => Ok(resource),
            None => Err(format!(
                "the sandbox does not serve {kind} in {}",
                object.api_version()
            )),
        }
    }

    /// A quota from a live cluster says what is used. For any other, the state is added up.
    fn usage_of(&self, object: &Value) -> Value {
        let recorded = object.at("status.used");
        if recorded.is_null() && object.is("", "ResourceQuota") {
            return controllers::usage_of(object, self.objects, &self.kinds);
        }
        recorded.clone()
    }
}

/// The namespace that an object is, or is in.
fn namespace_of(object: &Value) -> Option<&str> {
    if object.is("", "Namespace") {
        return Some(object.name());
    }
    object.namespace()
}

/// An object as read from a cluster, without what another cluster would assign itself.
pub fn tidy(object: &Value) -> Value {
    let mut as_written = object.clone();
    if object.is("batch", "Job") && !object.is_true("spec.manualSelector") {
        as_written.unset(&["spec", "selector"]);
    }

    let mut tidy = without_generated(object.clone(), &[&as_written]);
    // A node is the one kind that is created with its status.
    if object.is("", "Node") {
        let allocatable = object.at("status.allocatable").clone();
        tidy.set(&["status", "allocatable"], allocatable);
    }
    tidy.unset(&["metadata", "deletionTimestamp"]);
    tidy.unset(&["metadata", "deletionGracePeriodSeconds"]);
    tidy
}
