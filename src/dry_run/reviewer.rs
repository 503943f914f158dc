//! Takes one step from the deployer's write to its review.

use serde_json::Value;

use super::{
    DryRunner,
    answer::{Answer, Refusal},
    client,
    crd::SchemaShift,
    evidence::{Evidence, Purpose},
    impact::Impact,
    probe, quota,
    review::Review,
    route::{NamespaceStatus, Respondent, route},
    server::Question,
};
use crate::{
    deployer::{Duplicates, Write},
    k8s::{patch::apply_merge, schema::KindSchema, wording::Cause},
    model::{Failure, Finding, Lookup, Object, Resource, Rule, Unread},
    timeline::{
        Step, Viewpoint,
        alterations::{Alteration, RuleKind},
    },
};

/// What the deployer sends for a step, and the object that the write meets.
pub struct Planned {
    pub write: Write,
    pub live: Lookup<Value>,
}

impl Planned {
    /// A step whose live object is unknown has no answer, or one that says so.
    pub fn live_object(&self) -> Option<&Value> {
        match &self.live {
            Lookup::Found(live) => Some(live),
            Lookup::Absent | Lookup::Unknown(_) => None,
        }
    }
}

impl DryRunner<'_> {
    pub(super) async fn review(&self, step: &Step<'_>, alterations: &[Alteration<'_>]) -> Review {
        let mut planned = self.plan(step);
        let (mut evidence, namespace) =
            match self.complete_from_other_parts(step, &mut planned).await {
                Ok(()) => self.find_answer(step, &planned).await,
                Err(failure) => (Answer::failed(failure).into(), NamespaceStatus::Present),
            };

        if planned.write.takes_no_room && quota::exceeded(&evidence.answer).is_some() {
            let why = "the deployer first deletes another, which makes room in the quota";
            evidence.answer.excuse(Finding::note(Rule::Assumed, why));
        }

        let live = planned.live_object();
        let probe = self
            .probe(step, &planned.write, &evidence, live, namespace)
            .await;
        let impact = Impact::of(
            self.timeline,
            step,
            &planned,
            &evidence,
            probe.as_ref(),
            self.options,
        );
        let mut review = Review::new(planned.write, evidence, probe, impact);

        if self.is_rehearsed(step, &review, alterations) {
            self.sandbox_signal.call_for_it();
        } else if RuleKind::of(step).is_none() {
            review.forget_objects();
        }
        review
    }

    pub(super) fn plan(&self, step: &Step<'_>) -> Planned {
        let mut live = self.timeline.live(step);
        let mut write = match &live {
            Lookup::Found(live) => step.write(Some(live)),
            Lookup::Absent | Lookup::Unknown(_) => step.write(None),
        };

        if let Duplicates::OnlyLastSent(why) = write.conduct.duplicates
            && self
                .timeline
                .duplicates_of(step)
                .next_back()
                .is_some_and(|last| last.index > step.index)
        {
            write = write.skipped(why);
        }
        // Some deployers give the object a new name each time.
        if write.object.name() != step.key.name {
            live = Lookup::Absent;
        }
        Planned { write, live }
    }

    /// Also says whether the step's namespace has turned out to be missing.
    async fn find_answer(&self, step: &Step<'_>, planned: &Planned) -> (Evidence, NamespaceStatus) {
        let is_known_missing = step
            .namespace()
            .is_some_and(|name| self.timeline.facts.lacks_namespace(name));
        if !is_known_missing {
            let evidence = self
                .ask_respondent(step, planned, NamespaceStatus::Present)
                .await;
            // Without the right to read namespaces, this is how a missing one shows.
            if evidence.answer.cause() != Some(&Cause::NamespaceMissing) {
                return (evidence, NamespaceStatus::Present);
            }
        }

        let mut evidence =
            Box::pin(self.ask_respondent(step, planned, NamespaceStatus::Missing)).await;
        if step.key.is("", "Pod")
            && let Answer::Accepted { by, .. } = evidence.answer
            && let Some(denial) =
                probe::account_missing_in_new_namespace(self.timeline, step, &planned.write.object)
        {
            evidence.answer = Answer::Refused {
                by,
                why: Refusal::of(denial, &planned.write),
            };
        }
        (evidence, NamespaceStatus::Missing)
    }

    /// A manifest with only the fields of its own manager is applied on top of the parts before it.
    async fn complete_from_other_parts(
        &self,
        step: &Step<'_>,
        planned: &mut Planned,
    ) -> Result<(), Failure> {
        let mut parts = self.timeline.other_parts_of(step);
        parts.retain(|part| part.index < step.index);
        let Some(resource) = step.resource() else {
            return Ok(());
        };
        if parts.is_empty() || !planned.live.is_absent() || !planned.write.is_server_side() {
            return Ok(());
        }

        let schema = self.schema_after(step, resource, &planned.write).await?;
        let mut whole = Value::Null;
        for part in parts {
            apply_merge(&mut whole, part.object(), schema.root());
        }
        apply_merge(&mut whole, &planned.write.object, schema.root());
        planned.write.object = whole;
        Ok(())
    }

    async fn ask_respondent(
        &self,
        step: &Step<'_>,
        planned: &Planned,
        namespace: NamespaceStatus,
    ) -> Evidence {
        let write = &planned.write;
        let question = |resource, live| Question {
            step,
            resource,
            write,
            live,
            purpose: Purpose::Deploy,
        };

        let route = route(self.timeline, step, write, namespace);
        let evidence = match route.to {
            Respondent::Nobody(finding) => Answer::foreseen(*finding).into(),
            Respondent::NewSchema(schema) => client::check(&schema, write, client::new_kind()),
            Respondent::ForNewNamespace(resource) => {
                Box::pin(self.ask_for_new_namespace(question(resource, None))).await
            }
            Respondent::Server(resource) => {
                let question = question(resource, planned.live_object());
                let evidence = match &planned.live {
                    Lookup::Unknown(unread) => Box::pin(self.ask_blindly(question, unread)).await,
                    Lookup::Found(_) | Lookup::Absent => {
                        self.ask_under_changed_crd(question, async |question| {
                            self.ask_server(question).await
                        })
                        .await
                    }
                };
                let evidence = self.with_comparison(question, evidence).await;
                self.fall_back_if_withheld(question, evidence).await
            }
        };
        evidence.with(route.findings)
    }

    async fn with_comparison(&self, question: Question<'_>, evidence: Evidence) -> Evidence {
        if !evidence.answer.is_admitted() {
            return evidence;
        }
        evidence.with(Box::pin(self.comparison_findings(question)).await)
    }

    /// Only a server-side apply is the same request whatever the live object is.
    async fn ask_blindly(&self, question: Question<'_>, unread: &Unread) -> Evidence {
        let write = question.write;
        if !unread.failure.is_missing_right() || !write.is_server_side() || write.recreates {
            return Answer::failed(unread.failure.clone()).into();
        }

        let mut evidence = self.ask_server(question).await;
        if evidence.answer.is_admitted() {
            let message = "the live object could not be read, so this was judged as if it were new";
            let hint = format!("grant `get` on {}", question.resource.plural);
            evidence.add(Finding::warning(Rule::NoAccess, message).hint(hint));
        }
        evidence
    }

    /// The server judges by the live CRD, so its answer is corrected by what the new one says.
    pub(super) async fn ask_under_changed_crd(
        &self,
        question: Question<'_>,
        ask: impl AsyncFn(Question<'_>) -> Evidence,
    ) -> Evidence {
        let first = ask(question).await;
        let Some(shift) = SchemaShift::of(self.timeline, question) else {
            return first;
        };

        let second = match shift.without_new_fields(&first, question.write) {
            Some(write) => Some(
                Box::pin(ask(Question {
                    write: &write,
                    ..question
                }))
                .await,
            ),
            None => None,
        };
        shift.correct(first, second)
    }

    async fn fall_back_if_withheld(&self, question: Question<'_>, evidence: Evidence) -> Evidence {
        if !evidence.answer.lacks_a_right() {
            return evidence;
        }
        let fallback = if self.options.falls_back_without_rights {
            let finding = client::fallback(
                "you may not dry-run this",
                "CI asks the cluster; `on-unreachable: fail` blocks such a push",
            );
            Finding {
                rule: Rule::NoAccess,
                ..finding
            }
        } else if Box::pin(self.target.withholds(question.resource)).await {
            client::fallback(
                "the credential has no rights to this kind, on purpose",
                "`kubevet rbac --help` says which kinds are withheld, and why",
            )
        } else {
            return evidence;
        };

        let evidence = Box::pin(self.ask_schema(question, fallback)).await;
        Evidence {
            wants_rehearsal: false,
            ..evidence
        }
    }

    /// `fallback` says why no server is asked.
    pub(super) async fn ask_schema(&self, question: Question<'_>, fallback: Finding) -> Evidence {
        match self
            .schema_after(question.step, question.resource, question.write)
            .await
        {
            Ok(schema) => client::check(&schema, question.write, fallback),
            Err(failure) => Answer::failed(failure).into(),
        }
    }

    /// From the change's CRD if there is one, else from the target.
    async fn schema_after(
        &self,
        step: &Step<'_>,
        resource: &Resource,
        write: &Write,
    ) -> Result<KindSchema, Failure> {
        if let Some(crd) = Viewpoint::new(self.timeline, step, write.conduct).crd()
            && let Some(schema) = KindSchema::of_crd(crd.object(), &resource.version)
        {
            return Ok(schema);
        }
        self.target.schema(resource).await
    }
}
