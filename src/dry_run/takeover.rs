//! Fields that change hands, or go, when a deployer takes them over.

use serde_json::Value;

use super::Trial;
use crate::{
    deployer::{Takeover, Timing, Write},
    k8s::{diff, managed_fields::fields_taken, wording::Cause},
    model::{Effect, FieldPath, Finding, Object, Rule, list_some},
};

/// Whether the plain dry run leaves the outcome open.
pub fn needs_prediction(takeover: &Takeover, plain: &Trial) -> bool {
    plain.refusal.as_ref().is_none_or(|refusal| {
        takeover.timing == Timing::BeforeApply
            && !refusal.stops_decoding()
            && !refusal.cause.is_inconclusive()
    })
}

/// `predicted` is the server's answer for the object as it will be after the takeover.
pub fn judge(takeover: &Takeover, live: &Value, plain: Trial, mut predicted: Trial) -> Trial {
    let entries = live.list("metadata.managedFields");
    let mut managers: Vec<_> = takeover
        .entries
        .iter()
        .map(|index| entries[*index].text("manager"))
        .collect();
    managers.dedup();
    let taking = format!("taking over from {}", managers.join(" and "));
    match &predicted.refusal {
        Some(refusal) if refusal.cause == Cause::NoAccess => plain.after(vec![Finding::warning(
            Rule::PartlyChecked,
            format!(
                "the effect of {taking} was not checked: {}",
                refusal.message
            ),
        )]),
        Some(refusal)
            if takeover.timing == Timing::AfterApply && !refusal.cause.is_inconclusive() =>
        {
            let findings = refusal.findings(None).into_iter();
            plain.after(
                findings
                    .map(|it| {
                        it.with_effect(Effect::Warning).prefixed(&format!(
                            "the apply succeeds, but the one after {taking} fails"
                        ))
                    })
                    .collect(),
            )
        }
        Some(_) => predicted.after(vec![Finding::note(
            Rule::Assumed,
            format!(
                "judged as it will be after {taking}, without the fields that the manifest omits"
            ),
        )]),
        None => {
            // Against the plain answer where there is one, so that what any apply removes is not blamed on this.
            let before = plain.object.as_ref().unwrap_or(live);
            let changes = predicted
                .object
                .as_ref()
                .map(|after| diff::changes(before, after))
                .unwrap_or_default();
            let gone = changes.into_iter().filter(|change| {
                change.before.is_some() && (change.after.is_none() || plain.object.is_some())
            });
            let gone: Vec<_> = gone.map(|change| change.field).collect();
            predicted.findings.extend((!gone.is_empty()).then(|| {
                Finding::warning(
                    Rule::FieldsRemoved,
                    format!("{taking} removes or resets {}", list_some(&gone, 20)),
                )
                .hint("add to the manifest whatever must stay")
            }));
            predicted
        }
    }
}

pub fn taken_by_force(intent: &Write, live: &Value, result: &Value) -> Vec<Finding> {
    let finding = |(manager, fields): (String, Vec<FieldPath>)| {
        let names: Vec<_> = fields.iter().map(ToString::to_string).collect();
        Finding::warning(
            Rule::FieldTaken,
            format!("the forced apply takes {} from the field manager `{manager}`", list_some(&names, 10)),
        )
        .hint("if that manager should keep it, as an autoscaler should `replicas`, leave the field out of the manifest")
        .field(fields[0].clone())
    };
    fields_taken(
        &intent.object,
        &intent.manager,
        intent
            .takeover
            .as_ref()
            .map_or(&[], |takeover| &takeover.entries),
        live,
        result,
    )
    .into_iter()
    .map(finding)
    .collect()
}
