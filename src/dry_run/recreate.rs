//! A write that comes after the deletion of its live object. A dry run cannot delete, so the object
//! is asked about twice.

use serde_json::Value;

use super::{
    DryRunner,
    answer::Answer,
    evidence::{Evidence, Purpose},
    server::Question,
};
use crate::{
    deployer::{self, Method, OnInvalid, Write},
    k8s::wording::{Cause, Denial},
    model::{Finding, Object, Rule},
};

impl DryRunner<'_> {
    /// Under its real name it gets past admission and validation before the name is found to be
    /// taken, which is the verdict. Under a spare name the object comes back, and shows what only
    /// the deployer's own method refuses.
    pub(super) async fn ask_as_recreated(&self, question: Question<'_>, live: &Value) -> Evidence {
        let name = question.write.object.name();
        let mut spare = Write {
            recreates: false,
            on_invalid: OnInvalid::Fail,
            ..deployer::as_create(question.write, live)
        };
        let real = Write {
            object: deployer::body_for_create(&spare),
            method: Method::Create,
            ..spare.clone()
        };
        spare
            .object
            .set(&["metadata", "name"], deployer::spare_name(name));

        let as_new = |write| Question {
            write,
            live: None,
            purpose: Purpose::Recreate,
            ..question
        };
        let (real, mut spare, not_deleted) = tokio::join!(
            self.ask_server(as_new(&real)),
            self.ask_server(as_new(&spare)),
            self.refusal_to_make_way(question)
        );

        if let Some(stored) = spare.answer.stored_mut() {
            stored.set(&["metadata", "name"], name);
        }
        Evidence {
            is_recreated: true,
            ..combine(real, spare).with(Vec::from_iter(not_deleted))
        }
    }

    /// The deployer is told to force, and the server has refused its update.
    pub(super) async fn ask_as_forced(&self, question: Question<'_>, live: &Value) -> Evidence {
        let mut evidence = self.ask_as_recreated(question, live).await;

        // The deletion makes room in a quota.
        let is_lost = evidence
            .answer
            .cause()
            .is_some_and(|cause| !matches!(cause, Cause::QuotaExceeded { .. }));
        if is_lost {
            let message = "with force on, the deployer DELETES the live object over this error, \
                           and then fails to create it";
            evidence.add(
                Finding::warning(Rule::ForcedDelete, message)
                    .hint("do not merge until the error is fixed"),
            );
        }
        evidence
    }
}

fn combine(mut real: Evidence, mut spare: Evidence) -> Evidence {
    if spare.answer.denial().is_some_and(Denial::stops_decoding) {
        return spare;
    }
    // A right may be limited to the real name, but an outage leaves the question open.
    if real.answer.is_admitted()
        && matches!(spare.answer, Answer::Unknown(_))
        && !spare.answer.lacks_a_right()
    {
        return spare;
    }

    real.answer.set_stored(spare.answer.take_stored());
    real
}
