//! A Pod whose account or class comes with the change is asked about without it. If that substitute
//! is denied, the denial may be about the very field that was left out.

use k8s_openapi::api::core::v1::ServiceAccount;
use serde_json::Value;

use super::{
    DryRunner,
    answer::{Doubt, Refusal},
    evidence::Evidence,
    follow_up::{Again, FollowUp},
    server::Question,
};
use crate::{
    k8s::{
        need::{Need, NeedKind},
        policy::{Blame, Substitution, blame},
        wording::{Cause, Denial},
    },
    model::{FieldPath, Finding, Object, Resource, Rule},
};

const ACCOUNT_FIELD: [&str; 2] = ["spec", "serviceAccountName"];

/// What a question leaves out of the real object.
pub enum Omission {
    /// The fields of a Pod that express a need.
    Need(Need),
    /// A field that is absent, or has its live value.
    Field(FieldPath),
}

/// All that the questions about one object have left out so far.
#[derive(Default)]
pub struct LeftOut {
    needs: Vec<Need>,
    fields: Vec<FieldPath>,
}

impl LeftOut {
    pub fn extend(&mut self, omission: Option<Omission>) {
        match omission {
            Some(Omission::Need(need)) => self.needs.push(need),
            Some(Omission::Field(field)) => self.fields.push(field),
            None => {}
        }
    }

    /// The answer is for an object without these, but the one that will be there has them.
    pub fn put_back(&self, real: &Value, evidence: &mut Evidence) {
        let Some(stored) = evidence.answer.stored_mut() else {
            return;
        };
        for field in self.pod_fields() {
            stored.unset(&["spec", field]);
            if let Some(value) = real["spec"].get(field) {
                stored.set(&["spec", field], value.clone());
            }
        }
        for field in &self.fields {
            field.copy(real, stored);
        }
    }

    fn pod_fields(&self) -> Vec<&'static str> {
        self.needs
            .iter()
            .flat_map(|need| need.kind.pod_fields())
            .copied()
            .collect()
    }
}

impl DryRunner<'_> {
    /// `None` if the denial of the substitute holds for the real Pod too.
    pub(super) async fn if_substitute_is_to_blame<'q>(
        &self,
        real: Question<'_>,
        substitute: Question<'_>,
        refusal: &Refusal,
        left_out: &LeftOut,
    ) -> Option<FollowUp<'q>> {
        let denial = refusal.denial.as_ref()?;
        let first_need = left_out.needs.first()?;

        match &denial.cause {
            // A policy can be read, so its words do not matter.
            Cause::Policy { policy, .. } => match self
                .blame_policy(policy, denial, real, substitute, left_out)
                .await
            {
                Blame::RealObject => None,
                Blame::OnlyTheSubstitution => {
                    Some(FollowUp::Excuse(only_the_substitute(first_need, denial)))
                }
                Blame::Undecided => Some(FollowUp::Undecidable(Doubt::UntilRehearsed(undecided(
                    first_need, denial,
                )))),
            },
            Cause::Webhook { .. } => {
                let need = left_out
                    .needs
                    .iter()
                    .find(|need| denial.speaks_of(need.kind))?;
                let again = self.with_another_account(need, substitute).await;
                Some(again.unwrap_or_else(|| {
                    FollowUp::Undecidable(Doubt::Undecidable(undecided(need, denial)))
                }))
            }
            _ => None,
        }
    }

    async fn blame_policy(
        &self,
        name: &str,
        denial: &Denial,
        real: Question<'_>,
        substitute: Question<'_>,
        left_out: &LeftOut,
    ) -> Blame {
        let Some(policy) = self.policy_named(name).await else {
            return Blame::Undecided;
        };

        let substitution = Substitution {
            real: &with_default_account(&real.write.object),
            asked: &with_default_account(&substitute.write.object),
            fields: &left_out.pod_fields(),
        };
        blame(&policy, denial, &substitution)
    }

    /// Many webhooks forbid only the `default` account, so any other one gets past them.
    async fn with_another_account<'q>(
        &self,
        need: &Need,
        substitute: Question<'_>,
    ) -> Option<FollowUp<'q>> {
        let pod = &substitute.write.object;
        if need.kind != NeedKind::ServiceAccount
            || pod.optional_text("spec.serviceAccountName").is_some()
        {
            return None;
        }

        // Without the list, the step stays unchecked.
        let accounts = self
            .target
            .list(&Resource::of::<ServiceAccount>(), pod.namespace())
            .await
            .ok()?;
        let name = accounts
            .iter()
            .map(Object::name)
            .find(|name| *name != "default")?;

        let mut write = substitute.write.clone();
        write.object.set(&ACCOUNT_FIELD, name);
        let message = format!("it was checked with the ServiceAccount {name} in place of its own");
        let assumptions = vec![Finding::note(Rule::Assumed, message)];
        Some(FollowUp::AskAgain(Box::new(Again {
            write,
            without: None,
            assumptions,
        })))
    }
}

/// The Pod as policies see it.
fn with_default_account(pod: &Value) -> Value {
    let named = pod
        .optional_text("spec.serviceAccountName")
        .or(pod.optional_text("spec.serviceAccount"));
    let name = named.unwrap_or("default");

    let mut pod = pod.clone();
    pod.set(&ACCOUNT_FIELD, name);
    pod.set(&["spec", "serviceAccount"], name);
    pod
}

fn only_the_substitute(need: &Need, denial: &Denial) -> Finding {
    let message = format!(
        "it is denied only when asked without its {}, and admission stopped there: {}",
        need.kind, denial.message
    );
    Finding::warning(Rule::PartlyChecked, message).hint(full_answer_hint(need))
}

fn undecided(need: &Need, denial: &Denial) -> Finding {
    let message = format!(
        "it is denied when asked without its {}, which may or may not be the reason: {}",
        need.kind, denial.message
    );
    Finding::unchecked(Rule::PartlyChecked, message).hint(full_answer_hint(need))
}

fn full_answer_hint(need: &Need) -> String {
    format!("deploy the {} first to get a full answer", need.kind)
}
