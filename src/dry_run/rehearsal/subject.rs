//! Deploys one subject in the sandbox, probes its Pods there, and weighs the answers against the
//! target's.

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::Pod;
use serde_json::Value;

use super::{
    combine::{Circumstances, combine},
    performance::{MANAGER, Performance},
};
use crate::{
    deployer::{self, Conflicts, Method, Write},
    dry_run::{
        Review, UnaskedWebhooks,
        evidence::{Evidence, Purpose},
        probe::{self, Probe},
    },
    k8s::{
        data,
        generated::{LAST_APPLIED, without_generated},
        wording::Cause,
        workload::{Workload, controller_pod},
    },
    model::{Checker, Object, Request, Resource, Rule, Verb, secret::has_placeholder},
    timeline::{Ground, Step},
};

/// A subject after its deploy.
pub struct Deployed<'a> {
    pub step: &'a Step<'a>,
    pub review: Review,
    /// Its controller's write, if the sandbox has refused that.
    pub refused_pod: Option<Write>,
}

impl<'r, 'a> Performance<'r, 'a> {
    pub async fn deploy(&self, step: &'a Step<'a>, mut review: Review) -> Deployed<'a> {
        let planned = self.runner.plan(step);
        let has_copy = self.copied.contains(&step.key) && !review.evidence.is_recreated;
        let live = if has_copy {
            planned.live_object()
        } else {
            None
        };
        let Some(mut request) = self.request(&planned.write, live, &review.evidence).await else {
            // The target's answer stays, with the fallback that says what it lacks.
            return Deployed {
                step,
                review,
                refused_pod: None,
            };
        };

        if step.key.is("", "Secret") {
            keep_only_own_values(&mut request.body, step.object());
        }

        // A provider is there already, so its name is taken.
        let response = self.sandbox.deploy(&request).await;
        let evidence = Evidence::of_response(
            response,
            Checker::Sandbox,
            &planned.write,
            Purpose::Recreate,
        );
        let pod = evidence
            .answer
            .stored()
            .and_then(Workload::of)
            .map(controller_pod);
        self.merge(
            step,
            &request,
            &planned.write,
            &mut review.evidence,
            evidence,
        )
        .await;

        let mut refused_pod = None;
        if let (Some(pod), Some(probe)) = (pod, &mut review.probe) {
            refused_pod = self
                .probe(
                    step,
                    probe,
                    probe::controller_write(planned.write.conduct, pod),
                )
                .await;
        }
        Deployed {
            step,
            review,
            refused_pod,
        }
    }

    /// The sandbox has no webhooks, so it gets the object as the target's have mutated it, where
    /// that is known.
    async fn request(
        &self,
        write: &Write,
        live: Option<&Value>,
        target: &Evidence,
    ) -> Option<Request> {
        let resource = self.kinds.of(&write.object)?;
        if let Some(mutated) = target.answer.stored() {
            let mut given = vec![&write.object];
            given.extend(live);
            let next = without_generated(mutated.clone(), &given);
            return Some(match live {
                Some(live) => deployer::transition(resource, live, &next, MANAGER),
                None => Request::new(resource, Verb::Create, next, MANAGER),
            });
        }

        let mut write = write.clone();
        for lost in target
            .remarks
            .iter()
            .filter(|remark| remark.rule == Rule::UnknownField)
        {
            if let Some(field) = &lost.field {
                field.remove(&mut write.object);
            }
        }
        if write.is_server_side() {
            // Conflicts are the target's to find.
            write.method = Method::ServerSide(Conflicts::Force);
        }

        let mut request = self
            .runner
            .request_for(resource, &write, live)
            .await
            .ok()??;
        request.body.unset(&["metadata", "resourceVersion"]);
        Some(request)
    }

    /// Returns the Pod if it is refused, to be tried again at the end.
    async fn probe(&self, step: &Step<'_>, probe: &mut Probe, mut pod: Write) -> Option<Write> {
        if let Some(mutated) = probe.evidence.answer.stored() {
            pod.object = without_generated(mutated.clone(), &[]);
        }

        let evidence = self.dry_run_pod(&pod).await;
        if !evidence.answer.is_admitted() {
            return Some(pod);
        }
        self.settle_probe(step, probe, &pod, evidence).await;
        None
    }

    /// A controller keeps trying, so what came later in the change may have let this Pod in.
    pub async fn probe_again(&self, step: &Step<'_>, probe: &mut Probe, pod: &Write) {
        let evidence = self.dry_run_pod(pod).await;
        self.settle_probe(step, probe, pod, evidence).await;
    }

    async fn dry_run_pod(&self, pod: &Write) -> Evidence {
        let response = self.sandbox.dry_run(&create_pod(pod)).await;
        Evidence::of_response(response, Checker::Sandbox, pod, Purpose::Probe)
    }

    async fn settle_probe(
        &self,
        step: &Step<'_>,
        probe: &mut Probe,
        pod: &Write,
        sandbox: Evidence,
    ) {
        self.merge(step, &create_pod(pod), pod, &mut probe.evidence, sandbox)
            .await;
    }

    /// Combines the sandbox's answer for `request` with the target's.
    async fn merge(
        &self,
        step: &Step<'_>,
        request: &Request,
        write: &Write,
        target: &mut Evidence,
        sandbox: Evidence,
    ) {
        // What an empty sandbox lacks has been taken to exist.
        if self.runner.timeline.ground == Ground::Blank
            && matches!(sandbox.answer.cause(), Some(Cause::Missing(_)))
        {
            return;
        }

        let circumstances = Circumstances {
            webhooks: self.webhooks_for(step, request).await,
            alterations: &self
                .runner
                .alterations_for(step, write.conduct, &self.alterations),
        };
        combine(target, sandbox, &circumstances);
    }

    async fn webhooks_for(&self, step: &Step<'_>, request: &Request) -> UnaskedWebhooks<'r> {
        let admission = self.runner.admission().await;
        if admission
            .unread
            .iter()
            .any(|unread| unread.kind.ends_with("WebhookConfiguration"))
        {
            return UnaskedWebhooks::unknown();
        }

        // A patch lacks the labels that webhooks select by.
        let object = if request.verb == Verb::Create {
            &request.body
        } else {
            step.object()
        };
        let namespace = step
            .namespace()
            .map(|name| self.runner.timeline.namespace_after(name));

        let mut webhooks = UnaskedWebhooks::none();
        webhooks.add_those_for(
            &admission.objects,
            &request.resource,
            object,
            namespace.as_ref(),
        );
        webhooks
    }
}

/// The change's own policies run in the sandbox, and can quote what they see. So a value that a
/// Secret has from the cluster becomes `{}`, which is valid in a Secret of any type.
fn keep_only_own_values(secret: &mut Value, manifest: &Value) {
    let is_own =
        |key: &str| data::text_of(manifest, key).is_some_and(|text| !has_placeholder(&text));

    for (section, blank) in [
        ("data", BASE64_STANDARD.encode("{}")),
        ("stringData", "{}".into()),
    ] {
        let entries = secret.at_mut(section).and_then(Value::as_object_mut);
        for (key, value) in entries.into_iter().flatten() {
            if value.is_string() && !is_own(key) {
                *value = blank.clone().into();
            }
        }
    }
    secret.unset(&["metadata", "annotations", LAST_APPLIED]);
}

fn create_pod(pod: &Write) -> Request {
    Request::new(
        &Resource::of::<Pod>(),
        Verb::Create,
        pod.object.clone(),
        &pod.manager,
    )
}
