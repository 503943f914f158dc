//! Sends the target a write as dry runs, with the further questions that its answers call for.

use std::borrow::Cow;

use serde_json::Value;

use super::{
    DryRunner,
    answer::Answer,
    evidence::{Evidence, Purpose},
    follow_up::{FollowUp, follow_up},
    substitute::LeftOut,
};
use crate::{
    cluster::Response,
    deployer::{self, UnknownFields, Write},
    k8s::{schema::KindSchema, wording::Denial},
    model::{Checker, Lookup, Object, Request, Resource, Verb},
    timeline::{Step, Timeline, Viewpoint},
};

/// Each further question removes one obstacle, and an object has only a few.
const MAX_QUESTIONS: usize = 8;
/// How often an update is sent again because its object has changed in the meantime.
const MAX_CATCH_UPS: usize = 4;

/// A write to ask about, for the sake of a step.
#[derive(Clone, Copy)]
pub struct Question<'a> {
    pub step: &'a Step<'a>,
    pub resource: &'a Resource,
    pub write: &'a Write,
    pub live: Option<&'a Value>,
    pub purpose: Purpose,
}

impl<'a> Question<'a> {
    pub fn viewpoint(&self, timeline: &'a Timeline<'a>) -> Viewpoint<'a> {
        let viewpoint = Viewpoint::new(timeline, self.step, self.write.conduct);
        match self.purpose {
            Purpose::Probe => viewpoint.for_health(self.write.health),
            _ => viewpoint,
        }
    }
}

/// What one dry run brought.
pub struct Sent {
    pub evidence: Evidence,
    /// Fetched only if the answer is about decoding.
    pub schema: Option<KindSchema>,
}

impl DryRunner<'_> {
    /// Asks until a denial stands, or there is none.
    pub(super) async fn ask_server(&self, original: Question<'_>) -> Evidence {
        if original.write.recreates
            && let Some(live) = original.live
        {
            return Box::pin(self.ask_as_recreated(original, live)).await;
        }

        let mut write = Cow::Borrowed(original.write);
        let mut left_out = LeftOut::default();
        let mut assumptions = Vec::new();
        let mut asked = 0;
        loop {
            let question = Question {
                write: &write,
                ..original
            };
            let Sent {
                mut evidence,
                schema,
            } = self.send(question).await;
            asked += 1;

            let Answer::Refused { why, .. } = &evidence.answer else {
                left_out.put_back(&original.write.object, &mut evidence);
                return evidence.with(assumptions);
            };

            let next =
                match Box::pin(self.if_substitute_is_to_blame(original, question, why, &left_out))
                    .await
                {
                    Some(next) => next,
                    None => follow_up(self.timeline, question, why, schema.as_ref()),
                };
            match next {
                FollowUp::AskAgain(again) if asked < MAX_QUESTIONS => {
                    write = Cow::Owned(again.write);
                    left_out.extend(again.without);
                    assumptions.extend(again.assumptions);
                }
                last => {
                    let mut evidence =
                        Box::pin(self.settle(last, original, question, evidence)).await;
                    Box::pin(
                        self.name_the_denied_field(&mut evidence.answer, &original.write.object),
                    )
                    .await;
                    return evidence.with(assumptions);
                }
            }
        }
    }

    /// Ends the asking. `denied` is the answer to `latest`, the last form of the question.
    async fn settle(
        &self,
        follow_up: FollowUp<'_>,
        original: Question<'_>,
        latest: Question<'_>,
        mut denied: Evidence,
    ) -> Evidence {
        match follow_up {
            FollowUp::Stands | FollowUp::AskAgain(_) => denied,
            FollowUp::Excuse(excuse) => {
                denied.answer.excuse(excuse);
                denied.wanting_rehearsal()
            }
            FollowUp::TooLate { error, assumption } => {
                let mut evidence = Evidence::from(Answer::foreseen(*error)).with([assumption]);
                evidence.answer.set_checker(Checker::Server);
                evidence
            }
            FollowUp::Undecidable(doubt) => {
                Evidence::from(Answer::Unknown(doubt)).wanting_rehearsal()
            }
            FollowUp::AskSchema {
                fallback,
                assumptions,
            } => self.ask_schema(original, fallback).await.with(assumptions),
            FollowUp::Recreate(live) => self.ask_as_forced(latest, live).await,
        }
    }

    /// The dry run of one write, and of the takeover that goes with it.
    pub(super) async fn send(&self, question: Question<'_>) -> Sent {
        let request = match self
            .request_for(question.resource, question.write, question.live)
            .await
        {
            Ok(Some(request)) => request,
            Ok(None) => {
                // The deployer finds that nothing differs from what the server has accepted.
                let stored = question.live.cloned();
                return Answer::Accepted {
                    by: Checker::Server,
                    stored,
                }
                .into();
            }
            Err(answer) => return (*answer).into(),
        };

        let mut sent = self.dry_run(&request, question).await;
        sent.evidence = self.after_takeover(question, sent.evidence).await;
        sent
    }

    /// `None` when the deployer finds nothing to send. The error is why no request can be made.
    pub(super) async fn request_for(
        &self,
        resource: &Resource,
        write: &Write,
        live: Option<&Value>,
    ) -> Result<Option<Request>, Box<Answer>> {
        let mut schema = None;
        if deployer::needs_schema(write, live) {
            schema = Some(self.target.schema(resource).await.map_err(Answer::failed)?);
        }
        deployer::request(write, resource, live, schema.as_ref())
            .map_err(|finding| Box::new(Answer::foreseen(*finding)))
    }

    pub(super) async fn dry_run(&self, request: &Request, question: Question<'_>) -> Sent {
        let response = self.response_to(request).await;
        let mut evidence =
            Evidence::of_response(response, Checker::Server, question.write, question.purpose);
        if !evidence.is_about_decoding() {
            return Sent {
                evidence,
                schema: None,
            };
        }

        let only_unknown = evidence
            .answer
            .denial()
            .is_some_and(Denial::is_only_about_unknown_fields);
        match self.target.schema(question.resource).await {
            Ok(schema) => {
                evidence.sharpen(&schema, question.write);
                Sent {
                    evidence,
                    schema: Some(schema),
                }
            }
            // Only the schema tells whether the deployer would have dropped those fields.
            Err(failure)
                if only_unknown && question.write.unknown_fields == UnknownFields::DroppedFirst =>
            {
                Answer::failed(failure).into()
            }
            // The server's own words will do.
            Err(_) => Sent {
                evidence,
                schema: None,
            },
        }
    }

    /// An update names the version that it replaces. A deployer reads that just before it writes,
    /// but kubevet has read it at the start of the run, and a controller may have written since.
    async fn response_to(&self, request: &Request) -> Response {
        let mut request = Cow::Borrowed(request);
        let mut response = self.target.dry_run(&request).await;

        for _ in 0..MAX_CATCH_UPS {
            let conflicts = response.status().is_some_and(|status| status.code == 409);
            if request.verb != Verb::Update || !conflicts {
                break;
            }
            let Some(version) = Box::pin(self.newer_version(&request)).await else {
                break;
            };

            let body = &mut request.to_mut().body;
            body.set(&["metadata", "resourceVersion"], version);
            response = self.target.dry_run(&request).await;
        }
        response
    }

    /// The live object's version, if it is known to be another than the update names.
    async fn newer_version(&self, update: &Request) -> Option<String> {
        let namespace = update.namespace.as_deref();
        let lookup = self.target.read(&update.resource, namespace, &update.name);
        let Lookup::Found(live) = lookup.await else {
            return None;
        };

        let version = live.text("metadata.resourceVersion");
        if version == update.body.text("metadata.resourceVersion") {
            return None;
        }
        Some(version.into())
    }
}

impl From<Answer> for Sent {
    fn from(answer: Answer) -> Self {
        Self {
            evidence: answer.into(),
            schema: None,
        }
    }
}
