//! A webhook that fails closed, and is asked about the Pods of its own server. Once none of those
//! runs, none can be created.

use serde_json::Value;

use super::{ClusterAfter, RolloutCheck};
use crate::{
    check::Findings,
    k8s::{
        admission::blocks_pods_while_down,
        service::selects_pod,
        workload::{Workload, pod_in},
    },
    model::{FieldPath, Finding, Object, ObjectKey, Rule},
    timeline::Step,
};

/// Finds webhooks that lock their server out. Both must be in the repository.
pub struct OwnWebhook;

impl RolloutCheck for OwnWebhook {
    fn run(&self, after: &ClusterAfter<'_>, findings: &mut Findings) {
        for (step, review) in after.changes() {
            if !step.key.kind.ends_with("WebhookConfiguration") {
                continue;
            }
            let live = after.updated_by(step, review).unwrap_or_default();

            for (index, webhook) in step.object().list("webhooks").iter().enumerate() {
                let mut old = live.list("webhooks").iter();
                let old = old.find(|old| old["name"] == webhook["name"]);
                if let Some(server) = locked_out_by(after, webhook)
                    && old.is_none_or(|old| locked_out_by(after, old).is_none())
                {
                    let field = FieldPath::of("webhooks").index(index);
                    findings.add(
                        step,
                        finding(webhook, &server.key)
                            .field(field)
                            .also(server.as_related()),
                    );
                }
            }
        }
    }
}

/// The workload behind the webhook's Service, if the webhook is asked about its Pods.
fn locked_out_by<'a>(after: &ClusterAfter<'a>, webhook: &Value) -> Option<&'a Step<'a>> {
    let address = webhook.at("clientConfig.service");
    let namespace = address.optional_text("namespace")?;
    let key = ObjectKey::new("", "Service", Some(namespace), address.text("name"));
    let service = after.timeline.writing(&key).last()?.object();

    let labels = after.timeline.namespace_after(namespace);
    let steps = after.steps_in(Some(namespace)).iter().copied();
    let mut workloads = steps.filter(|step| Workload::of(step.object()).is_some());
    workloads.find(|step| {
        pod_in(step.object()).is_some_and(|pod| {
            selects_pod(service, pod) && blocks_pods_while_down(webhook, pod, &labels)
        })
    })
}

fn finding(webhook: &Value, server: &ObjectKey) -> Finding {
    let message = format!(
        "the webhook {} fails closed and covers the Pods of its own server, {server}: while none \
         of those runs, each is refused with \"failed calling webhook\"",
        webhook.text("name")
    );
    Finding::warning(Rule::RolloutBlocked, message)
        .hint("leave them out by its `namespaceSelector` or `objectSelector`")
}
