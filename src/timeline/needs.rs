//! Objects that need each other. A refusal is excused only when another object of the change removes its cause.

use super::{change::Item, order::Order};
use crate::deployer::Conduct;
use crate::{
    dry_run::World,
    k8s::wording::{Cause, Need, Refusal},
    model::{Effect, Finding, ObjectKey, Rule},
};

/// What to say when `provider` does not come before the object that needs it.
pub fn order_finding(provider: &Item<'_>, order: Order) -> Option<Finding> {
    let key = &provider.key;
    Some(match order {
        Order::Before => return None,
        Order::Sibling => Finding::warning(
            Rule::ApplyOrder,
            format!("this needs {key}, which `{}` deploys at a time of its own", provider.unit.label),
        )
        .hint("deploy that one first; until then this fails"),
        Order::Retry => Finding::warning(
            Rule::ApplyOrder,
            format!("this needs {key}, which is applied later: the first attempt fails, and a retry gets through"),
        )
        .hint(format!("apply {key} first")),
        Order::Never => Finding::error(
            Rule::ApplyOrder,
            format!("this needs {key}, which the deployer applies only after this has succeeded"),
        )
        .hint(format!("apply {key} first: in an earlier wave, or in a Kustomization that this one depends on")),
    })
}

impl Need {
    pub fn key(&self, namespace: Option<&str>) -> ObjectKey {
        let namespaced = matches!(self.kind, "ServiceAccount" | "Role");
        ObjectKey::new(
            self.group,
            self.kind,
            namespace.filter(|_| namespaced),
            &self.name,
        )
    }

    /// The fields of a Pod's spec that express the need. A binding cannot be asked about without its role.
    pub fn pod_fields(&self) -> &'static [&'static str] {
        match self.kind {
            "ServiceAccount" => &["serviceAccountName", "serviceAccount"],
            "PriorityClass" => &["priorityClassName", "priority", "preemptionPolicy"],
            "RuntimeClass" => &["runtimeClassName", "overhead"],
            _ => &[],
        }
    }

    /// Whether a denial may be about the very field that was left out in order to ask.
    pub fn may_explain(&self, refusal: &Refusal) -> bool {
        let words = refusal.message.to_lowercase().replace([' ', '-'], "");
        matches!(refusal.cause, Cause::Webhook(_) | Cause::Policy { .. })
            && words.contains(&self.kind.to_lowercase())
    }
}

/// `None` if nothing meets the need. Controllers retry their Pods, so for a probe order is no error.
pub fn excuse(
    world: World<'_>,
    item: &Item<'_>,
    tool: &'static Conduct,
    need: &Need,
    is_probe: bool,
) -> Option<Vec<Finding>> {
    let key = need.key(item.key.namespace.as_deref());
    let Some((provider, order)) = world.change.provider(&key, item, tool) else {
        return world.blank.then(|| {
            vec![Finding::note(
                Rule::Assumed,
                format!("{key} is taken to exist in the real cluster"),
            )]
        });
    };
    let assumed = Finding::note(
        Rule::Assumed,
        format!("{key} comes with this change, so this was checked without it"),
    );
    let too_late = order_finding(provider, order).and_then(|finding| {
        match (is_probe, tool.waits_for_pods, order) {
            (false, ..) => Some(finding),
            // Argo CD waits for a hook or a wave to turn healthy, which without Pods it may never do.
            (true, true, Order::Never) => Some(finding.with_effect(Effect::Warning)),
            (true, ..) => None,
        }
    });
    Some([assumed].into_iter().chain(too_late).collect())
}
