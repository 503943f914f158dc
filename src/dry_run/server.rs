//! Sends the target an intent as dry runs, with the follow-up questions that its answers call for.

use std::borrow::Cow;

use serde_json::Value;

use super::{
    Trial, client,
    follow_up::{self, Next, Question},
    runner::Examiner,
    warnings,
};
use crate::cluster::Response;
use crate::{
    deployer::{Method, OnInvalid, Write},
    k8s::{
        schema::KindSchema,
        wording::{Cause, Need, Refusal},
    },
    model::{Checker, Object, Request, Resource},
    timeline::change::Item,
};

/// Each follow-up removes one obstacle, and an object has only a few.
const MAX_QUESTIONS: usize = 8;

impl Examiner<'_> {
    pub async fn ask(
        &self,
        item: &Item<'_>,
        resource: &Resource,
        first: &Write,
        live: Option<&Value>,
        is_probe: bool,
    ) -> Trial {
        if let (true, Some(live)) = (first.recreates, live) {
            return Box::pin(self.ask_as_create(item, resource, first, live)).await;
        }
        let (mut intent, mut said, mut left_out) =
            (Cow::Borrowed(first), Vec::new(), Vec::<Need>::new());
        let mut round = 0;
        loop {
            round += 1;
            let (mut trial, schema) = self.send(resource, &intent, live).await;
            let Some(refusal) = &trial.refusal else {
                put_back(&left_out, &first.object, trial.object.as_mut());
                return trial.after(said);
            };
            let question = Question {
                item,
                intent: &intent,
                exists: live.is_some(),
                is_probe,
                schema: schema.as_ref(),
            };
            let next = match left_out.iter().find(|need| need.may_explain(refusal)) {
                Some(need) => Next::Settled(vec![follow_up::inconclusive_without(need, refusal)]),
                None => follow_up::follow_up(self.world, &question, refusal),
            };
            match (next, live) {
                (
                    Next::Again {
                        intent: next,
                        without,
                        findings,
                    },
                    _,
                ) if round < MAX_QUESTIONS => {
                    intent = Cow::Owned(*next);
                    said.extend(findings);
                    left_out.extend(without);
                }
                (Next::Settled(findings), _) => {
                    return Trial {
                        by: trial.by,
                        wants_rehearsal: true,
                        ..Trial::settled(findings)
                    }
                    .after(said);
                }
                (Next::Client(why, findings), _) => {
                    return Box::pin(self.on_client(item, resource, first, why))
                        .await
                        .after(findings);
                }
                (Next::Recreate, Some(live)) => {
                    let mut created =
                        Box::pin(self.ask_as_create(item, resource, &intent, live)).await;
                    let is_lost = |refusal: &Refusal| {
                        !refusal.cause.is_inconclusive()
                            && !matches!(refusal.cause, Cause::QuotaExceeded(_))
                    };
                    created.findings.extend(
                        created
                            .refusal
                            .as_ref()
                            .is_some_and(is_lost)
                            .then(follow_up::forced_delete),
                    );
                    return created.after(said);
                }
                _ => return trial.after(said),
            }
        }
    }

    /// The real name gets past admission and validation before it is found to be taken, which is the verdict. A spare
    /// name gets the object back, and shows what only the deployer's own method refuses.
    async fn ask_as_create(
        &self,
        item: &Item<'_>,
        resource: &Resource,
        intent: &Write,
        live: &Value,
    ) -> Trial {
        let mut spare = Write {
            recreates: false,
            on_invalid: OnInvalid::Fail,
            ..crate::deployer::as_create(intent, live)
        };
        let real = Write {
            object: crate::deployer::body_for_create(&spare),
            method: Method::Create,
            ..spare.clone()
        };
        spare.object.set(
            &["metadata", "name"],
            crate::deployer::spare_name(real.object.name()),
        );
        let (mut real, mut spare) = tokio::join!(
            self.ask(item, resource, &real, None, false),
            self.ask(item, resource, &spare, None, false)
        );
        real.refusal
            .take_if(|refusal| refusal.cause == Cause::AlreadyExists);
        spare
            .object
            .iter_mut()
            .for_each(|object| object.set(&["metadata", "name"], intent.object.name()));
        match spare.refusal.as_ref().is_some_and(Refusal::stops_decoding) {
            true => Trial {
                recreated: true,
                ..spare
            },
            false => Trial {
                recreated: true,
                object: spare.object,
                ..real
            },
        }
    }

    /// Also gives the schema, if the answer called for it.
    async fn send(
        &self,
        resource: &Resource,
        intent: &Write,
        live: Option<&Value>,
    ) -> (Trial, Option<KindSchema>) {
        let request = match self.request(resource, intent, live).await {
            Ok(Some(request)) => request,
            // The deployer finds that nothing differs, and sends nothing.
            Ok(None) => {
                return (
                    Trial {
                        by: Some(Checker::Server),
                        object: live.cloned(),
                        ..Trial::default()
                    },
                    None,
                );
            }
            Err(trial) => return (*trial, None),
        };
        let (plain, schema) = self
            .read_answer(self.target.dry_run(&request).await, resource, intent)
            .await;
        let Some((takeover, live)) =
            intent.takeover.as_ref().zip(live).filter(|(takeover, _)| {
                crate::dry_run::takeover::needs_prediction(takeover, &plain)
            })
        else {
            return (plain, schema);
        };
        let predicted = match self.target.schema(resource).await {
            Ok(schema) => {
                let next = crate::deployer::predict(intent, takeover, live, schema.root());
                let answer = Box::pin(self.target.dry_run(&crate::deployer::transition(
                    resource,
                    live,
                    &next,
                    &intent.manager,
                )))
                .await;
                Box::pin(self.read_answer(answer, resource, intent)).await.0
            }
            Err(reply) => Trial::refused(Refusal::of_read(&reply)),
        };
        (
            crate::dry_run::takeover::judge(takeover, live, plain, predicted),
            schema,
        )
    }

    pub async fn request(
        &self,
        resource: &Resource,
        intent: &Write,
        live: Option<&Value>,
    ) -> Result<Option<Request>, Box<Trial>> {
        let schema = match crate::deployer::needs_schema(intent, live) {
            true => Some(
                self.target
                    .schema(resource)
                    .await
                    .map_err(|reply| Trial::refused(Refusal::of_read(&reply)))?,
            ),
            false => None,
        };
        crate::deployer::request(intent, resource, live, schema.as_ref()).map_err(|finding| {
            Trial {
                by: Some(Checker::Client),
                ..Trial::settled(vec![*finding])
            }
            .into()
        })
    }

    async fn read_answer(
        &self,
        answer: Response,
        resource: &Resource,
        intent: &Write,
    ) -> (Trial, Option<KindSchema>) {
        let mut refusal = Refusal::of(&answer.reply, &intent.object);
        let is_about_decoding = refusal.as_ref().is_some_and(Refusal::stops_decoding);
        let mut schema = None;
        if is_about_decoding
            || answer
                .warnings
                .iter()
                .any(|warning| warnings::names_unknown_field(warning).is_some())
        {
            schema = self.target.schema(resource).await.ok();
        }
        if let (Some(refusal), Some(schema), true) = (&mut refusal, &schema, is_about_decoding) {
            refusal.sharpen(client::violations(schema, intent, None));
        }
        let findings = warnings::findings(&answer.warnings, &intent.object, schema.as_ref());
        (
            Trial {
                by: Some(Checker::Server),
                refusal,
                findings,
                object: answer.into_object().ok(),
                ..Trial::default()
            },
            schema,
        )
    }
}

/// The answer is for a Pod without these needs, but the Pod that will be there has them.
fn put_back(needs: &[Need], asked: &Value, answer: Option<&mut Value>) {
    let Some(answer) = answer else { return };
    for field in needs.iter().flat_map(Need::pod_fields) {
        match asked["spec"].get(field) {
            Some(value) => answer.set(&["spec", field], value.clone()),
            None => _ = answer.unset(&["spec", field]),
        }
    }
}
