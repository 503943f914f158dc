//! What a Pod probe means for its workload.

use serde_json::Value;

use super::{PodChange, Probe};
use crate::{
    dry_run::{
        Reviews,
        answer::{Answer, Doubt},
    },
    k8s::{
        wording::{Cause, ServerWarning},
        workload::Workload,
    },
    model::{Effect, Failure, Finding, Rule, count},
};

impl Probe {
    /// Without the server's warnings about the Pod, which repeat those about the workload.
    pub fn findings(&self, workload: &Value) -> Vec<Finding> {
        let mut findings = self.evidence.remarks.clone();
        match &self.evidence.answer {
            Answer::Accepted { .. } => {}
            Answer::Refused { why, .. } => {
                findings.extend(
                    why.findings
                        .iter()
                        .map(|finding| self.pods_refused(finding, workload)),
                );
            }
            Answer::Excused { excuse, .. } => findings.push(excuse.clone()),
            // Said once for the whole run.
            Answer::Unknown(Doubt::Failed(Failure::NoAccess(_))) => {}
            Answer::Unknown(doubt) => findings.push(self.not_probed(doubt)),
            // The workload's own fallback says as much.
            Answer::NotSent(finding) if finding.effect == Effect::Note => {}
            Answer::NotSent(finding) => findings.push(finding.clone()),
        }
        findings
    }

    /// Whether the probe's refusal says what this warning about its workload says.
    pub fn repeats(&self, warning: &ServerWarning) -> bool {
        let is_refused = matches!(
            self.evidence.answer.cause(),
            Some(Cause::PodSecurity { .. })
        );
        is_refused && matches!(warning, ServerWarning::PodSecurity { .. })
    }

    fn pods_refused(&self, finding: &Finding, workload: &Value) -> Finding {
        // The field is one of the Pod, or of a claim.
        let in_template = Workload::of(workload).zip(finding.field.as_ref());
        let mut field =
            in_template.map(|(workload, field)| workload.template_field().join(&field.0));
        field.take_if(|field| field.get(workload).is_none());

        let finding = Finding {
            rule: Rule::PodsRefused,
            field,
            ..finding.clone()
        };
        if self.change == PodChange::Starts {
            finding.prefixed("accepted, but its Pods would be refused")
        } else {
            finding
                .with_effect(Effect::Warning)
                .prefixed("it starts no Pod now, but its Pods would be refused")
        }
    }

    fn not_probed(&self, doubt: &Doubt) -> Finding {
        let finding = doubt.finding().prefixed("its Pods could not be probed");

        // A webhook that refuses dry runs does so for good, and the workload itself has passed.
        let can_never_be_probed =
            matches!(doubt, Doubt::Failed(Failure::WebhookRefusesDryRun { .. }));
        if can_never_be_probed || self.change != PodChange::Starts {
            return finding.with_effect(Effect::Warning);
        }
        finding
    }
}

/// One warning for all the workloads whose Pods the checker may not create.
pub fn missing_right(reviews: &Reviews<'_>) -> Option<Finding> {
    let probes = reviews.iter().filter_map(|review| review.probe.as_ref());
    let unprobed = probes
        .filter(|probe| probe.evidence.answer.lacks_a_right())
        .count();
    if unprobed == 0 {
        return None;
    }

    let message = format!(
        "the Pods of {} were not probed: the checker may not create Pods",
        count(unprobed, "workload")
    );
    let hint = "grant `create` on pods, as `kubevet rbac` does, or pass --no-pod-probes";
    Some(Finding::warning(Rule::NoAccess, message).hint(hint))
}
