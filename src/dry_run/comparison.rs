//! A deployer that compares before it syncs can fail there, on an object that the sync itself would
//! get through. No order helps, since the comparison meets the cluster as it is now.

use super::{DryRunner, answer::Answer, server::Question};
use crate::{
    deployer::{Comparison, Conflicts, Differ, Method, Write},
    k8s::wording::{Cause, Denial},
    model::{Effect, Finding},
};

impl DryRunner<'_> {
    /// For a write that the sync gets through.
    pub(super) async fn comparison_findings(&self, question: Question<'_>) -> Vec<Finding> {
        let Some(comparison) = question.write.comparison else {
            return Vec::new();
        };
        if question.live.is_none() || self.has_been_asked(question) {
            return Vec::new();
        }

        let apply = Write {
            method: Method::ServerSide(Conflicts::Force),
            recreates: false,
            takeover: None,
            ..question.write.clone()
        };
        let sent = self
            .send(Question {
                write: &apply,
                ..question
            })
            .await;
        match sent.evidence.answer {
            Answer::Refused { why, .. }
                if why
                    .denial
                    .as_ref()
                    .is_some_and(|denial| ends(comparison, denial)) =>
            {
                let findings = why.findings.into_iter();
                findings
                    .map(|finding| failed(comparison, finding))
                    .collect()
            }
            Answer::Unknown(doubt) => vec![doubt.finding()],
            _ => Vec::new(),
        }
    }

    /// Whether the write's own dry run was the same request, under the same schema.
    fn has_been_asked(&self, question: Question<'_>) -> bool {
        let write = question.write;
        write.is_server_side()
            && !write.recreates
            && question.viewpoint(self.timeline).crd().is_none()
    }
}

fn ends(comparison: Comparison, denial: &Denial) -> bool {
    match comparison.differ {
        Differ::Schema => denial.stops_decoding(),
        // The other refusals have been asked about, and whatever lifts them does so for good.
        Differ::Server => matches!(denial.cause, Cause::Fields(_)),
    }
}

fn failed(comparison: Comparison, finding: Finding) -> Finding {
    let mut finding = if comparison.is_required {
        finding.prefixed("the comparison before the sync fails, so no automated sync starts")
    } else {
        finding
            .with_effect(Effect::Warning)
            .prefixed("the comparison before the sync fails")
    };
    if comparison.differ == Differ::Schema {
        finding = finding.hint("deploy the CRD in a change of its own first");
    }
    finding
}
