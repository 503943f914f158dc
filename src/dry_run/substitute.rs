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
    model::{Finding, Lookup, Object, Resource, Rule},
};

const ACCOUNT_FIELD: [&str; 2] = ["spec", "serviceAccountName"];

/// The needs that a Pod is asked about without.
#[derive(Default)]
pub struct LeftOut(Vec<Need>);

impl LeftOut {
    pub fn extend(&mut self, need: Option<Need>) {
        self.0.extend(need);
    }

    /// The answer is for a Pod without these needs, but the Pod that will be there has them.
    pub fn put_back(&self, real: &Value, evidence: &mut Evidence) {
        let Some(stored) = evidence.answer.stored_mut() else {
            return;
        };
        for field in self.fields() {
            stored.unset(&["spec", field]);
            if let Some(value) = real["spec"].get(field) {
                stored.set(&["spec", field], value.clone());
            }
        }
    }

    fn fields(&self) -> Vec<&'static str> {
        self.0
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
        let first_need = left_out.0.first()?;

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
                let need = left_out.0.iter().find(|need| denial.speaks_of(need.kind))?;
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
        let Some(policies) = self
            .target
            .kinds
            .preferred("admissionregistration.k8s.io", "ValidatingAdmissionPolicy")
        else {
            return Blame::Undecided;
        };
        let Lookup::Found(policy) = self.target.read(policies, None, name).await else {
            return Blame::Undecided;
        };

        let substitution = Substitution {
            real: &with_default_account(&real.write.object),
            asked: &with_default_account(&substitute.write.object),
            fields: &left_out.fields(),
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
