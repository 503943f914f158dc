//! A deployer that takes over another manager's fields removes those that the manifest omits. No
//! dry run of the apply shows that, so the object as it will be is predicted and asked about.

use serde_json::Value;

use super::{
    DryRunner,
    answer::{Answer, Refusal},
    evidence::Evidence,
    server::Question,
};
use crate::{
    deployer::{self, Takeover, Timing, Write},
    k8s::{diff, wording::Cause},
    model::{Checker, Finding, Object, Rule, list_some},
};

impl DryRunner<'_> {
    /// `plain` is the answer for the apply without the takeover.
    pub(super) async fn after_takeover(&self, question: Question<'_>, plain: Evidence) -> Evidence {
        let (Some(takeover), Some(live)) = (&question.write.takeover, question.live) else {
            return plain;
        };
        if let Some(why) = conflicts_that_stay(&plain.answer, question.write) {
            let by = Checker::Server;
            return Answer::Refused { by, why }.into();
        }
        if !leaves_outcome_open(&plain.answer, takeover) {
            return plain;
        }

        let predicted = Box::pin(self.ask_about_prediction(question, takeover, live)).await;
        if managers(takeover, live) == [&question.write.manager] && predicted.answer.is_admitted() {
            // What goes is what the deployer has set itself, and no longer sets.
            return predicted;
        }
        combine(takeover, live, plain, predicted)
    }

    async fn ask_about_prediction(
        &self,
        question: Question<'_>,
        takeover: &Takeover,
        live: &Value,
    ) -> Evidence {
        let Question {
            resource, write, ..
        } = question;
        let schema = match self.target.schema(resource).await {
            Ok(schema) => schema,
            Err(failure) => return Answer::failed(failure).into(),
        };

        let next = deployer::predict(write, takeover, live, schema.root());
        let request = deployer::transition(resource, live, &next, &write.manager);
        self.dry_run(&request, question).await.evidence
    }
}

/// An apply that is not forced still conflicts with every manager but the deployer's own.
fn conflicts_that_stay(plain: &Answer, write: &Write) -> Option<Refusal> {
    let mut denial = plain.denial()?.clone();
    let Cause::Conflict(fields) = &mut denial.cause else {
        return None;
    };
    fields.retain(|field| field.manager != write.manager).ok()?;
    Some(Refusal::of(denial, write))
}

fn leaves_outcome_open(plain: &Answer, takeover: &Takeover) -> bool {
    match plain.denial() {
        // The deployer never sends the apply that was refused.
        Some(denial) => takeover.timing == Timing::BeforeApply && !denial.stops_decoding(),
        None => plain.is_admitted(),
    }
}

fn combine(takeover: &Takeover, live: &Value, plain: Evidence, predicted: Evidence) -> Evidence {
    let taking = format!(
        "taking over from {}",
        managers(takeover, live).join(" and ")
    );

    match &predicted.answer {
        Answer::Unknown(doubt) if predicted.answer.lacks_a_right() => {
            let message = format!(
                "the effect of {taking} was not checked: {}",
                doubt.finding().message
            );
            plain
                .with([Finding::warning(Rule::PartlyChecked, message)
                    .hint("grant `patch` on this kind")])
        }
        Answer::Unknown(_) | Answer::NotSent(_) => predicted,
        Answer::Refused { why, .. } if takeover.timing == Timing::AfterApply => {
            let prefix = format!("the apply succeeds, but the one after {taking} fails");
            plain.with(
                why.as_warnings()
                    .mapped(|warning| warning.prefixed(&prefix)),
            )
        }
        Answer::Refused { .. } => {
            let message = format!(
                "judged as it will be after {taking}, without the fields that the manifest omits"
            );
            predicted.with([Finding::note(Rule::Assumed, message)])
        }
        Answer::Accepted { .. } | Answer::Excused { .. } => {
            let lost = lost_fields(live, plain.answer.stored(), predicted.answer.stored());
            if lost.is_empty() {
                return predicted;
            }
            let message = format!("{taking} removes or resets {}", list_some(&lost, 20));
            predicted.with([Finding::warning(Rule::FieldsRemoved, message)
                .hint("add to the manifest whatever must stay")])
        }
    }
}

fn managers<'a>(takeover: &Takeover, live: &'a Value) -> Vec<&'a str> {
    let entries = live.list("metadata.managedFields");
    let mut managers: Vec<_> = takeover
        .entries
        .iter()
        .map(|index| entries[*index].text("manager"))
        .collect();
    managers.dedup();
    managers
}

/// Against the plain answer where there is one, so that what any apply changes is not blamed on the
/// takeover. Against the live object, only what is gone counts.
fn lost_fields(live: &Value, plain: Option<&Value>, predicted: Option<&Value>) -> Vec<String> {
    let Some(predicted) = predicted else {
        return Vec::new();
    };

    let mut lost = Vec::new();
    for change in diff::changes(plain.unwrap_or(live), predicted) {
        if change.before.is_some() && (change.after.is_none() || plain.is_some()) {
            lost.push(change.field);
        }
    }
    lost
}
