//! Waits for what was stored to take effect, by observing it.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use k8s_openapi::api::core::v1::PodTemplate;
use serde_json::{Value, json};

use super::Sandbox;
use crate::model::{Kinds, Object, Request, Resource, Verb};

const ADMISSION: &str = "admissionregistration.k8s.io";
const PATIENCE: Duration = Duration::from_secs(30);
const SENTINEL: &str = "kubevet-sentinel";

#[derive(Default)]
pub struct Unsettled {
    /// Kinds that a stored CRD serves.
    kinds: Vec<Resource>,
    validating_policies: bool,
    mutating_policies: bool,
}

impl Sandbox {
    fn unsettled(&self) -> std::sync::MutexGuard<'_, Unsettled> {
        self.unsettled
            .lock()
            .unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    pub(super) async fn note_stored(&self, request: &Request, stored: &Value) {
        match (stored.group(), stored.kind()) {
            _ if stored.is_crd() => {
                let served = stored
                    .list("spec.versions")
                    .iter()
                    .filter(|version| version.is_true("served"));
                self.unsettled().kinds.extend(
                    served.map(|version| Resource::defined_by(stored, version.text("name"))),
                );
            }
            (ADMISSION, kind) if kind.starts_with("Mutating") => {
                self.unsettled().mutating_policies = true
            }
            (ADMISSION, _) => self.unsettled().validating_policies = true,
            ("", "Namespace" | "LimitRange" | "ResourceQuota")
            | ("scheduling.k8s.io" | "node.k8s.io", _) => {
                self.writer.await_cache(request, stored).await;
            }
            _ => {}
        }
    }

    /// Returns the kinds that are served then.
    pub async fn settle(&self) -> Result<Kinds> {
        let pending = std::mem::take(&mut *self.unsettled());
        let kinds = observe("a CRD", async || {
            let kinds = self.writer.kinds().await.ok()?;
            pending
                .kinds
                .iter()
                .all(|it| kinds.named(&it.kind).contains(it))
                .then_some(kinds)
        })
        .await?;
        for (kind, stored) in [
            ("Validating", pending.validating_policies),
            ("Mutating", pending.mutating_policies),
        ] {
            if stored {
                self.await_policies(&kinds, kind).await?;
            }
        }
        Ok(kinds)
    }

    /// Policies are picked up in order, so when one more has taken effect, all before it have. The sentinel
    /// touches only its own dry run: it warns about it, or fails to mutate it, and either way its name shows.
    async fn await_policies(&self, kinds: &Kinds, family: &str) -> Result<()> {
        let name = format!(
            "{SENTINEL}-{}",
            &crate::system::files::random_token()?[..12]
        );
        let constraints = json!({"objectSelector": {"matchLabels": {SENTINEL: name}}, "resourceRules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["podtemplates"]}]});
        let (policy, binding) = match family {
            "Validating" => (
                json!({"matchConstraints": constraints, "validations": [{"expression": "false", "message": name}]}),
                json!({"policyName": name, "validationActions": ["Warn"]}),
            ),
            _ => (
                json!({
                    "matchConstraints": constraints,
                    "reinvocationPolicy": "Never",
                    "mutations": [{
                        "patchType": "JSONPatch",
                        "jsonPatch": {"expression": "[JSONPatch{op: 'remove', path: '/absent'}]"},
                    }],
                }),
                json!({"policyName": name}),
            ),
        };
        for (suffix, spec) in [("", policy), ("Binding", binding)] {
            let kind = format!("{family}AdmissionPolicy{suffix}");
            let resource = kinds
                .preferred(ADMISSION, &kind)
                .ok_or_else(|| anyhow!("the sandbox does not serve {kind}"))?;
            let object = json!({"apiVersion": resource.api_version(), "kind": kind, "metadata": {"name": name}, "spec": spec});
            self.writer
                .write(&Request::new(resource, Verb::Create, object, "kubevet"))
                .await
                .into_object()
                .map_err(anyhow::Error::msg)?;
        }
        let marked = json!({"apiVersion": "v1", "kind": "PodTemplate",
            "metadata": {"name": SENTINEL, "namespace": "kube-system", "labels": {SENTINEL: name}},
            "template": {"spec": {"containers": [{"name": "none", "image": "none"}]}}});
        let request = Request::new(
            &Resource::of::<PodTemplate>(),
            Verb::Create,
            marked,
            "kubevet",
        );
        observe("an admission policy", async || {
            let answer = self.dry_run(&request).await;
            answer
                .warnings
                .iter()
                .chain(answer.status().map(|status| &status.message))
                .any(|text| text.contains(&name))
                .then_some(())
        })
        .await
    }
}

async fn observe<T>(what: &str, look: impl AsyncFn() -> Option<T>) -> Result<T> {
    let started = Instant::now();
    loop {
        if let Some(seen) = look().await {
            return Ok(seen);
        }
        ensure!(
            started.elapsed() < PATIENCE,
            "{what} did not take effect in the sandbox"
        );
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}
