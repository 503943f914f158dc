//! Loads objects into the sandbox as the state that a cluster already has.

use anyhow::Result;
use futures_util::future::join_all;
use k8s_openapi::api::rbac::v1::ClusterRole;
use serde_json::{Value, json};

use super::{Sandbox, controllers};
use crate::k8s::generated::without_generated;
use crate::model::{Kinds, Object, Request, Resource, Verb, bare_namespace};

/// An object as read from a cluster, without what another cluster would assign itself.
pub fn tidy(object: &Value) -> Value {
    let mut job_without_selector = object.clone();
    if object.is("batch", "Job") && !object.is_true("spec.manualSelector") {
        job_without_selector.unset(&["spec", "selector"]);
    }
    let mut tidy = without_generated(object.clone(), &[&job_without_selector]);
    tidy.unset(&["metadata", "deletionTimestamp"]);
    tidy.unset(&["metadata", "deletionGracePeriodSeconds"]);
    tidy
}

/// What could refuse an object comes last: the real cluster has that object whatever its rules say today.
fn stage(object: &Value) -> u8 {
    match (object.group(), object.kind()) {
        (_, "CustomResourceDefinition") => 0,
        (_, kind) if kind.ends_with("Class") || kind == "ServiceAccount" => 1,
        ("", "Namespace" | "LimitRange" | "ResourceQuota")
        | ("admissionregistration.k8s.io", _) => 3,
        _ => 2,
    }
}

impl Sandbox {
    /// Returns the index of each object that was refused, and why. `manager` owns what has no `managedFields`.
    pub async fn load(&self, objects: &[&Value], manager: &str) -> Result<Vec<(usize, String)>> {
        let mut kinds = self.settle().await?;
        let named = objects.iter().filter_map(|it| {
            if it.is("", "Namespace") {
                Some(it.name())
            } else {
                it.namespace()
            }
        });
        let namespaces: std::collections::BTreeSet<_> = named.collect();
        join_all(namespaces.iter().map(|name| self.ensure_namespace(name))).await;
        let mut refused = Vec::new();
        for current in 0..=3 {
            let batch: Vec<_> = objects
                .iter()
                .enumerate()
                .filter(|(_, object)| stage(object) == current)
                .collect();
            let results = join_all(
                batch
                    .iter()
                    .map(|(_, object)| self.load_one(object, objects, &kinds, manager)),
            )
            .await;
            refused.extend(
                batch
                    .iter()
                    .zip(results)
                    .filter_map(|((index, _), result)| Some((*index, result.err()?))),
            );
            if !batch.is_empty() && matches!(current, 0 | 3) {
                kinds = self.settle().await?;
            }
        }
        Ok(refused)
    }

    pub async fn ensure_namespace(&self, name: &str) {
        let namespace = bare_namespace(name);
        let resource = Resource::of::<k8s_openapi::api::core::v1::Namespace>();
        // The built-in namespaces exist already, but have no account either.
        if self
            .deploy(&Request::new(
                &resource,
                Verb::Create,
                namespace.clone(),
                "kube-apiserver",
            ))
            .await
            .object()
            .is_none()
        {
            self.writer
                .write(&controllers::default_account(&namespace))
                .await;
        }
    }

    async fn load_one(
        &self,
        object: &Value,
        all: &[&Value],
        kinds: &Kinds,
        manager: &str,
    ) -> Result<(), String> {
        // The same kind in another version is the best that a sandbox of another release can do.
        let resource = kinds
            .of(object)
            .or_else(|| kinds.preferred(object.group(), object.kind()));
        let resource = resource.ok_or_else(|| {
            format!(
                "the sandbox does not serve {} in {}",
                object.kind(),
                object.api_version()
            )
        })?;
        let mut body = tidy(object);
        body.set(&["apiVersion"], resource.api_version());
        if resource.namespaced && body.namespace().is_none() {
            self.ensure_namespace("default").await;
            body.set(&["metadata", "namespace"], "default");
        }
        let used = match object.at("status.used") {
            Value::Null if object.is("", "ResourceQuota") => {
                &controllers::usage_of(object, all, kinds)
            }
            given => given,
        };
        let request = Request::new(resource, Verb::Apply { force: true }, body, manager);
        self.deploy_with_usage(&request, used).await.into_object()?;
        if !object.list("metadata.managedFields").is_empty()
            && super::seal::storable(&request).is_some()
        {
            let body = json!({"metadata": {"managedFields": object.at("metadata.managedFields")}});
            self.writer
                .write(&Request {
                    verb: Verb::MergePatch,
                    body,
                    ..request
                })
                .await
                .into_object()?;
        }
        Ok(())
    }

    /// Matters only to a checker that `--as` makes someone else than the sandbox's administrator.
    pub async fn aggregate_roles(&self) {
        for _ in 0..4 {
            let roles = self
                .writer
                .list(&Resource::of::<ClusterRole>())
                .await
                .into_object()
                .unwrap_or_default();
            join_all(
                controllers::aggregate(roles.list("items"))
                    .iter()
                    .map(|request| self.writer.write(request)),
            )
            .await;
        }
    }
}
