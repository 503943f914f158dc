//! A forced apply takes fields from their managers without a word.

use super::{Check, CheckContext, Findings};
use crate::model::{Finding, Rule, list_some};

/// Finds fields that change both their value and their manager.
pub struct FieldsTaken;

impl Check for FieldsTaken {
    fn run(&self, context: &CheckContext<'_>, findings: &mut Findings) {
        for (step, review) in context.admitted() {
            for (manager, fields) in &review.impact.fields_taken {
                let names: Vec<_> = fields.iter().map(ToString::to_string).collect();
                let message = format!(
                    "the forced apply takes {} from the field manager `{manager}`",
                    list_some(&names, 10)
                );
                let finding = Finding::warning(Rule::FieldTaken, message).hint(
                    "if that manager should keep it, as an autoscaler should `replicas`, \
                     leave the field out of the manifest",
                );
                findings.add(
                    step,
                    Finding {
                        field: fields.first().cloned(),
                        ..finding
                    },
                );
            }
        }
    }
}
