//! A snapshot knows the cluster's webhooks, but a sandbox cannot call them.

use k8s_openapi::api::core::v1::Pod;

use super::{Check, CheckContext, Findings};
use crate::{dry_run::UnaskedWebhooks, k8s::workload::Workload, model::Resource};

/// Names the webhooks of `--cluster-state` that an object or its Pods would meet.
pub struct InactiveWebhooks;

impl Check for InactiveWebhooks {
    fn run(&self, context: &CheckContext<'_>, findings: &mut Findings) {
        let configurations = context.inactive_webhooks;
        if configurations.is_empty() {
            return;
        }

        for (step, _) in context.admitted() {
            let Some(resource) = step.resource() else {
                continue;
            };
            let namespace = step
                .namespace()
                .map(|name| context.timeline.namespace_after(name));

            let mut webhooks = UnaskedWebhooks::none();
            webhooks.add_those_for(configurations, resource, step.object(), namespace.as_ref());
            if let Some(workload) = Workload::of(step.object()) {
                webhooks.add_those_for(
                    configurations,
                    &Resource::of::<Pod>(),
                    workload.template(),
                    namespace.as_ref(),
                );
            }

            if let Some(finding) = webhooks.finding() {
                findings.add(step, finding);
            }
        }
    }
}
