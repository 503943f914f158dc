//! What a Pod probe means for its workload.

use serde_json::Value;

use crate::{
    dry_run::{Probe, World},
    k8s::{
        wording::{Cause, Need, Refusal},
        workload::Workload,
    },
    model::{Effect, Finding, Object, Rule, count},
    timeline::change::Item,
};

/// `Some(false)` asks for a probe whose refusal is only a warning. A change that leaves the Pods alone gets none.
pub fn starts_pods(workload: Workload<'_>, live: Option<Workload<'_>>) -> Option<bool> {
    let starts = workload.starts_pods(live);
    (starts || live.is_none_or(|live| live.template() != workload.template())).then_some(starts)
}

/// A namespace that is yet to be made will have only `default` and the accounts of the change.
pub fn account_missing_in_new_namespace(
    world: World<'_>,
    item: &Item<'_>,
    pod: &Value,
) -> Option<Refusal> {
    let name = pod
        .optional_text("spec.serviceAccountName")
        .or(pod.optional_text("spec.serviceAccount"))?;
    let need = Need {
        group: "",
        kind: "ServiceAccount",
        name: name.into(),
    };
    let provided = name == "default"
        || world
            .change
            .with_key(&need.key(item.key.namespace.as_deref()))
            .next()
            .is_some();
    (!provided).then(|| Refusal {
        cause: Cause::Missing(need),
        message: String::new(),
        code: 403,
    })
}

pub fn lacks_the_right(probe: &Probe) -> bool {
    probe
        .trial
        .refusal
        .as_ref()
        .is_some_and(|refusal| refusal.cause == Cause::NoAccess)
}

pub fn no_right_to_probe(workloads: usize) -> Finding {
    let message = format!(
        "the Pods of {} were not probed: the checker may not create Pods",
        count(workloads, "workload")
    );
    Finding::warning(Rule::NoAccess, message)
        .hint("grant `create` on pods, as `kubevet rbac` does, or pass --no-pod-probes")
}

pub fn conclude(probe: Probe, findings: &mut Vec<Finding>) {
    let forbidden = lacks_the_right(&probe);
    // The server's warnings about the Pod repeat those about the workload.
    findings.extend(
        probe
            .trial
            .findings
            .into_iter()
            .filter(|finding| finding.rule != Rule::ServerWarning),
    );
    let Some(refusal) = probe.trial.refusal.filter(|_| !forbidden) else {
        return;
    };
    if refusal.cause == Cause::PodSecurity {
        findings.retain(|finding| !finding.message.starts_with("would violate PodSecurity"));
    }
    findings.extend(refusal.findings(None).into_iter().map(|finding| {
        let finding = Finding {
            field: None,
            ..finding
        };
        let refused = Finding {
            rule: Rule::PodsRefused,
            ..finding.clone()
        };
        match (refusal.cause.is_inconclusive(), probe.starts_pods) {
            (true, true) if !matches!(refusal.cause, Cause::WebhookRefusesDryRun(_)) => {
                finding.prefixed("its Pods could not be probed")
            }
            (true, _) => finding
                .with_effect(Effect::Warning)
                .prefixed("its Pods could not be probed"),
            (false, true) => refused.prefixed("accepted, but its Pods would be refused"),
            (false, false) => refused
                .with_effect(Effect::Warning)
                .prefixed("it starts no Pod now, but its Pods would be refused"),
        }
    }));
}
