//! Waits for what was stored to take effect, by observing it.
//!
//! The API server picks up a CRD or a policy some time after it has stored it. Until then it would
//! answer as if that did not exist.

use std::{
    mem,
    sync::{MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::PodTemplate;
use serde_json::{Value, json};

use super::{Sandbox, stored_object};
use crate::{
    model::{Failure, Kinds, Object, Request, Resource, Verb},
    system::files,
};

const ADMISSION: &str = "admissionregistration.k8s.io";
const PATIENCE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(25);

const SENTINEL: &str = "kubevet-sentinel";
const SENTINEL_RANDOM_DIGITS: usize = 12;

/// What has been stored and not yet seen to take effect.
#[derive(Default)]
pub struct Unsettled {
    /// The kinds that stored CRDs serve.
    kinds: Vec<Resource>,
    has_validating_policies: bool,
    has_mutating_policies: bool,
}

impl Sandbox {
    /// Returns once everything stored so far has taken effect, with the kinds that are served then.
    pub async fn settle(&self) -> Result<Kinds> {
        self.ensure_unbroken()?;

        let pending = mem::take(&mut *self.unsettled());
        let settled = self.wait_for(&pending).await;
        if let Err(error) = &settled {
            self.break_down(Failure::Unreachable(error.to_string()));
        }
        settled
    }

    pub(super) async fn note_stored(
        &self,
        request: &Request,
        stored: &Value,
    ) -> Result<(), Failure> {
        if stored.is_crd() {
            self.unsettled().kinds.extend(kinds_served_by(stored));
        } else if stored.group() == ADMISSION && stored.kind().starts_with("Mutating") {
            self.unsettled().has_mutating_policies = true;
        } else if stored.group() == ADMISSION {
            self.unsettled().has_validating_policies = true;
        } else if is_read_by_admission(stored) {
            self.writer.await_cache(request, stored).await?;
        }
        Ok(())
    }

    fn unsettled(&self) -> MutexGuard<'_, Unsettled> {
        self.unsettled
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    async fn wait_for(&self, pending: &Unsettled) -> Result<Kinds> {
        let kinds = self.wait_for_kinds(&pending.kinds).await?;
        if pending.has_validating_policies {
            self.wait_for_policies(&Sentinel::validating()?, &kinds)
                .await?;
        }
        if pending.has_mutating_policies {
            self.wait_for_policies(&Sentinel::mutating()?, &kinds)
                .await?;
        }
        Ok(kinds)
    }

    async fn wait_for_kinds(&self, wanted: &[Resource]) -> Result<Kinds> {
        let started = Instant::now();
        loop {
            if let Ok(kinds) = self.writer.kinds().await
                && wanted.iter().all(|resource| serves(&kinds, resource))
            {
                return Ok(kinds);
            }
            pause_or_give_up(started, "a CRD").await?;
        }
    }

    /// Policies are picked up in order, so when one more has taken effect, all before it have.
    async fn wait_for_policies(&self, sentinel: &Sentinel, kinds: &Kinds) -> Result<()> {
        for request in sentinel.installation(kinds)? {
            stored_object(self.writer.write(&request).await)?;
        }

        let trigger = sentinel.trigger();
        let started = Instant::now();
        loop {
            if self.writer.dry_run(&trigger).await.repeats(&sentinel.name) {
                return Ok(());
            }
            pause_or_give_up(started, "an admission policy").await?;
        }
    }
}

fn kinds_served_by(crd: &Value) -> impl Iterator<Item = Resource> {
    crd.list("spec.versions")
        .iter()
        .filter(|version| version.is_true("served"))
        .map(|version| Resource::defined_by(crd, version.text("name")))
}

fn serves(kinds: &Kinds, resource: &Resource) -> bool {
    kinds.named(&resource.kind).contains(resource)
}

/// The built-in admission plugins read these from a cache.
fn is_read_by_admission(object: &Value) -> bool {
    match object.group() {
        "" => matches!(object.kind(), "Namespace" | "LimitRange" | "ResourceQuota"),
        "scheduling.k8s.io" | "node.k8s.io" => true,
        _ => false,
    }
}

async fn pause_or_give_up(started: Instant, awaited: &str) -> Result<()> {
    if started.elapsed() >= PATIENCE {
        bail!("{awaited} did not take effect in the sandbox");
    }
    tokio::time::sleep(POLL).await;
    Ok(())
}

/// A policy that touches only a dry run of its own, and whose name then shows in the response.
struct Sentinel {
    name: String,
    policy_kind: &'static str,
    policy_spec: Value,
    binding_spec: Value,
}

impl Sentinel {
    /// It warns about its dry run.
    fn validating() -> Result<Self> {
        let name = Self::new_name()?;
        Ok(Self {
            policy_kind: "ValidatingAdmissionPolicy",
            policy_spec: json!({
                "matchConstraints": Self::constraints(&name),
                "validations": [{"expression": "false", "message": name}],
            }),
            binding_spec: json!({"policyName": name, "validationActions": ["Warn"]}),
            name,
        })
    }

    /// It fails to mutate its dry run.
    fn mutating() -> Result<Self> {
        let name = Self::new_name()?;
        Ok(Self {
            policy_kind: "MutatingAdmissionPolicy",
            policy_spec: json!({
                "matchConstraints": Self::constraints(&name),
                "reinvocationPolicy": "Never",
                "mutations": [{
                    "patchType": "JSONPatch",
                    "jsonPatch": {"expression": "[JSONPatch{op: 'remove', path: '/absent'}]"},
                }],
            }),
            binding_spec: json!({"policyName": name}),
            name,
        })
    }

    fn new_name() -> Result<String> {
        let token = files::random_token()?;
        Ok(format!("{SENTINEL}-{}", &token[..SENTINEL_RANDOM_DIGITS]))
    }

    fn constraints(name: &str) -> Value {
        json!({
            "objectSelector": {"matchLabels": {SENTINEL: name}},
            "resourceRules": [{
                "apiGroups": [""],
                "apiVersions": ["v1"],
                "operations": ["CREATE"],
                "resources": ["podtemplates"],
            }],
        })
    }

    /// The requests that create the policy and its binding.
    fn installation(&self, kinds: &Kinds) -> Result<[Request; 2]> {
        let binding_kind = format!("{}Binding", self.policy_kind);
        Ok([
            self.creation(self.policy_kind, &self.policy_spec, kinds)?,
            self.creation(&binding_kind, &self.binding_spec, kinds)?,
        ])
    }

    fn creation(&self, kind: &str, spec: &Value, kinds: &Kinds) -> Result<Request> {
        let Some(resource) = kinds.preferred(ADMISSION, kind) else {
            bail!("the sandbox does not serve {kind}");
        };
        let object = json!({
            "apiVersion": resource.api_version(),
            "kind": kind,
            "metadata": {"name": self.name},
            "spec": spec,
        });
        Ok(Request::new(resource, Verb::Create, object, "kubevet"))
    }

    /// The one request that the policy matches.
    fn trigger(&self) -> Request {
        let template = json!({
            "apiVersion": "v1",
            "kind": "PodTemplate",
            "metadata": {
                "name": SENTINEL,
                "namespace": "kube-system",
                "labels": {SENTINEL: self.name},
            },
            "template": {"spec": {"containers": [{"name": "none", "image": "none"}]}},
        });
        let resource = Resource::of::<PodTemplate>();
        Request::new(&resource, Verb::Create, template, "kubevet")
    }
}
