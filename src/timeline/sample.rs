//! Small timelines for tests that need no control plane.

use std::sync::Arc;

use k8s_openapi::{
    api::{
        apps::v1::Deployment,
        batch::v1::Job,
        core::v1::{
            ConfigMap, LimitRange, Namespace, PersistentVolumeClaim, Pod, ResourceQuota, Secret,
            Service, ServiceAccount,
        },
        scheduling::v1::PriorityClass,
        storage::v1::StorageClass,
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use serde_json::{Value, json};

use super::{
    Ground, Timeline,
    delta::{Leaving, Loss, Stake},
};
use crate::{
    deployer::{Deployer, Removal, Unit, argocd::ArgoCd, flux::Flux, helm::HelmDeploy},
    model::{Fate, Kinds, Lookup, Manifest, Object, ObjectKey, Resource},
};

/// The only namespace that exists, and the one that objects are in.
pub const NAMESPACE: &str = "shop";

/// One unit, and the cluster that it is deployed to.
pub struct Sample {
    unit: Unit,
    losses: Vec<Loss>,
    kinds: Kinds,
    live: Vec<Value>,
}

pub fn object(kind: &str, name: &str) -> Value {
    let api_version = match kind {
        "Deployment" => "apps/v1",
        "CronJob" | "Job" => "batch/v1",
        "PriorityClass" => "scheduling.k8s.io/v1",
        "StorageClass" => "storage.k8s.io/v1",
        _ => "v1",
    };
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

pub fn with_spec(kind: &str, name: &str, spec: Value) -> Value {
    let mut object = object(kind, name);
    object.set(&["spec"], spec);
    object
}

/// It is named `a`, and its Pods have this spec.
pub fn workload(kind: &str, pod: Value) -> Value {
    with_spec(kind, "a", json!({"template": {"spec": pod}}))
}

pub fn in_wave(wave: i64, mut object: Value) -> Value {
    object.set_annotation("argocd.argoproj.io/sync-wave", wave.to_string());
    object
}

pub fn argocd() -> Arc<dyn Deployer> {
    Arc::new(ArgoCd::default())
}

pub fn argocd_with(option: &str) -> Arc<dyn Deployer> {
    Arc::new(ArgoCd {
        sync_options: vec![option.into()],
        ..ArgoCd::default()
    })
}

pub fn helm() -> Arc<dyn Deployer> {
    Arc::new(HelmDeploy::default())
}

pub fn flux() -> Arc<dyn Deployer> {
    Arc::new(Flux::default())
}

impl Sample {
    pub fn of(objects: impl IntoIterator<Item = Value>) -> Self {
        let mut kinds = Kinds::default();
        for resource in [
            Resource::of::<ConfigMap>(),
            Resource::of::<CustomResourceDefinition>(),
            Resource::of::<Deployment>(),
            Resource::of::<LimitRange>(),
            Resource::of::<Namespace>(),
            Resource::of::<Pod>(),
            Resource::of::<ResourceQuota>(),
            Resource::of::<Service>(),
            Resource::of::<Secret>(),
            Resource::of::<Job>(),
            Resource::of::<PersistentVolumeClaim>(),
            Resource::of::<PriorityClass>(),
            Resource::of::<StorageClass>(),
            Resource::of::<ServiceAccount>(),
        ] {
            kinds.add(resource);
        }

        let manifests = objects
            .into_iter()
            .map(|object| Manifest::new(object, None))
            .collect();
        Self {
            unit: Unit {
                manifests,
                ..Unit::default()
            },
            losses: Vec::new(),
            kinds,
            live: vec![object("Namespace", NAMESPACE)],
        }
    }

    pub fn deployed_by(mut self, deployer: Arc<dyn Deployer>) -> Self {
        self.unit.deployer = deployer;
        self
    }

    pub fn with_live(mut self, mut object: Value) -> Self {
        if self
            .kinds
            .of(&object)
            .is_some_and(|resource| resource.namespaced)
        {
            object.set(&["metadata", "namespace"], NAMESPACE);
        }
        self.live.push(object);
        self
    }

    /// The object is live, and leaves the unit, which must have its deployer by now.
    pub fn pruning(mut self, object: Value) -> Self {
        self.losses.push(Loss {
            refusal: None,
            unit: self.unit.without_manifests(),
            removal: Removal::FromItsUnit,
            fate: Fate::Deleted,
            objects: vec![Leaving {
                manifest: Manifest::new(object.clone(), None),
                heir: None,
                stake: Stake::Nothing,
            }],
        });
        self.with_live(object)
    }

    /// With every read made.
    pub fn timeline(&self) -> Timeline<'_> {
        let mut timeline = Timeline::new(
            vec![&self.unit],
            &self.losses,
            &self.kinds,
            NAMESPACE,
            Ground::Cluster,
        );

        let mut keys = Vec::new();
        for step in &timeline.steps {
            keys.push(step.key.clone());
            keys.extend(
                step.references()
                    .into_iter()
                    .map(|reference| reference.target),
            );
            keys.extend(step.namespace().map(ObjectKey::of_namespace));
        }
        keys.extend(
            timeline
                .deletions
                .iter()
                .map(|deletion| deletion.key.clone()),
        );
        for key in keys {
            if let Some(resource) = self.kinds.preferred(&key.group, &key.kind) {
                let lookup = match self
                    .live
                    .iter()
                    .rev()
                    .find(|live| ObjectKey::of(live) == key)
                {
                    Some(live) => Lookup::Found(serde_json::from_str(&live.to_string()).unwrap()),
                    None => Lookup::Absent,
                };
                timeline
                    .facts
                    .record_existence(&key, lookup.as_ref().map(|_| ()));
                timeline.facts.record_object(resource, &key, lookup);
            }
        }

        for resource in self.kinds.all() {
            let live = self.live.iter().filter(|live| live.kind() == resource.kind);
            for namespace in [None, Some(NAMESPACE)] {
                timeline.facts.record_list(
                    resource,
                    namespace,
                    Ok(live.clone().cloned().collect()),
                );
            }
        }
        timeline
    }
}
