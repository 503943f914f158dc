//! What to do about a denial: take it, or ask a better question. It is put aside only where the
//! deployer or another step of the change removes its cause.

use serde_json::Value;

use super::{
    answer::{Doubt, Refusal},
    client,
    evidence::Purpose,
    server::Question,
};
use crate::{
    deployer::{Conflicts, Method, OnInvalid, Write},
    k8s::{
        need::Need,
        schema::KindSchema,
        service::addresses_of,
        wording::{Cause, Denial},
    },
    model::{Effect, Finding, Lookup, Object, Rule},
    timeline::{Ground, Order, Provider, Step, Timeline},
};

/// What comes after a denial.
pub enum FollowUp<'a> {
    Stands,
    /// Ask without the cause, so that a second denial behind the first still shows.
    AskAgain(Box<Again>),
    /// The cause will be gone, and nothing more can be learned.
    Excuse(Finding),
    /// The change removes the cause, but only after this step has had to succeed.
    TooLate {
        error: Box<Finding>,
        assumption: Finding,
    },
    /// The denial may or may not hold for the deploy.
    Undecidable(Doubt),
    /// The cause will be gone, and only the schema is left to ask.
    AskSchema {
        fallback: Finding,
        assumptions: Vec<Finding>,
    },
    /// The deployer would now delete this live object, and create the new one.
    Recreate(&'a Value),
}

/// The next question.
pub struct Again {
    pub write: Write,
    /// The need whose fields the write has left out.
    pub without: Option<Need>,
    /// What the report must say of the difference.
    pub assumptions: Vec<Finding>,
}

/// `schema` is there when the refusal is about decoding.
pub fn follow_up<'a>(
    timeline: &Timeline<'_>,
    question: Question<'a>,
    refusal: &Refusal,
    schema: Option<&KindSchema>,
) -> FollowUp<'a> {
    let Some(denial) = &refusal.denial else {
        return FollowUp::Stands;
    };

    let remedy = match &denial.cause {
        Cause::Conflict(_) => with_force(question.write, refusal),
        Cause::Fields(_) => without_unknown_fields(question.write, denial, schema)
            .or_else(|| without_freed_port(timeline, question, denial)),
        Cause::Missing(need) => without_need(timeline, question, need),
        Cause::QuotaNeedsResources { .. } => with_new_defaults(timeline, question)
            .or_else(|| under_lifted_limit(timeline, question, denial)),
        Cause::PodSecurity { .. } | Cause::LimitRange { .. } => {
            under_lifted_limit(timeline, question, denial)
        }
        Cause::NoCoveringQuota { .. } => under_new_quota(timeline, question, denial),
        _ => None,
    };

    let forces = question.write.on_invalid == OnInvalid::Recreate && denial.provokes_recreate;
    match (remedy, question.live) {
        (Some(remedy), _) => remedy,
        (None, Some(live)) if forces => FollowUp::Recreate(live),
        (None, _) => FollowUp::Stands,
    }
}

fn again<'a>(write: Write, assumptions: Vec<Finding>) -> FollowUp<'a> {
    FollowUp::AskAgain(Box::new(Again {
        write,
        without: None,
        assumptions,
    }))
}

fn assumed(step: &Step<'_>, does: &str) -> Finding {
    Finding::note(Rule::Assumed, format!("{} in this change {does}", step.key))
}

/// Where the real deployer is unknown, a conflict with kubevet's own field manager proves nothing.
fn with_force<'a>(write: &Write, refusal: &Refusal) -> Option<FollowUp<'a>> {
    if write.method != Method::ServerSide(Conflicts::Warn) {
        return None;
    }
    let forced = Write {
        method: Method::ServerSide(Conflicts::Force),
        ..write.clone()
    };
    Some(again(forced, refusal.as_warnings().into_vec()))
}

/// Some deployers drop unknown fields before they send.
fn without_unknown_fields<'a>(
    write: &Write,
    denial: &Denial,
    schema: Option<&KindSchema>,
) -> Option<FollowUp<'a>> {
    if !denial.is_only_about_unknown_fields() || client::fails_on_unknown_fields(schema?, write) {
        return None;
    }

    let mut trimmed = write.clone();
    let mut warnings = Vec::new();
    for violation in denial.violations() {
        violation.field.remove(&mut trimmed.object);
        warnings.push(client::lost_field(violation));
    }
    if trimmed.object == write.object {
        return None;
    }
    Some(again(trimmed, warnings))
}

/// The server finds a node port taken, but the change moves its holder to another.
fn without_freed_port<'a>(
    timeline: &Timeline<'_>,
    question: Question<'_>,
    denial: &Denial,
) -> Option<FollowUp<'a>> {
    if denial.already_allocated.is_empty() {
        return None;
    }
    let Lookup::Found(holders) = timeline.address_holders() else {
        return None;
    };

    for named in addresses_of(&question.write.object) {
        if denial.already_allocated.contains(&named.field)
            && let Some(holder) = holders.get(&named.address)
            && let Some(moving) = timeline.giving_up(holder, &named.address)
        {
            let mut write = question.write.clone();
            named.field.remove(&mut write.object);

            let mut assumptions = vec![assumed(moving, "gives up the port")];
            assumptions.extend(Provider::new(moving, question.step, write.conduct).lateness());
            return Some(again(write, assumptions));
        }
    }
    None
}

/// A quota demands resources, which a LimitRange of the change will give.
fn with_new_defaults<'a>(timeline: &Timeline<'_>, question: Question<'_>) -> Option<FollowUp<'a>> {
    let (range, object) =
        timeline.new_defaults_for(&question.write.object, question.step.namespace()?)?;
    let write = Write {
        object,
        ..question.write.clone()
    };
    Some(again(
        write,
        vec![assumed(range, "gives the default resources")],
    ))
}

/// A controller keeps trying until the change has lifted the limit that refuses its Pods.
fn under_lifted_limit<'a>(
    timeline: &Timeline<'_>,
    question: Question<'_>,
    denial: &Denial,
) -> Option<FollowUp<'a>> {
    if question.purpose != Purpose::Probe {
        return None;
    }
    let lifting = timeline.lifting(&denial.cause, question.step.namespace()?)?;

    let message = format!(
        "its Pods are refused today, but {} in this change lifts that",
        lifting.key
    );
    let hint = "admission stopped there; --rehearse checks the Pods under the new rules";
    Some(FollowUp::Excuse(
        Finding::warning(Rule::PartlyChecked, message).hint(hint),
    ))
}

/// Quota is the last step of admission, so with a quota that covers it, all has passed.
fn under_new_quota<'a>(
    timeline: &Timeline<'_>,
    question: Question<'_>,
    denial: &Denial,
) -> Option<FollowUp<'a>> {
    let namespace = question.step.namespace()?;
    let quota = timeline.covering_quota(&question.write.object, namespace, &denial.cause)?;
    let assumption = assumed(quota, "is the quota that it needs");

    match lateness(
        &Provider::new(quota, question.step, question.write.conduct),
        question,
    ) {
        Some(error) if error.rejects() => Some(FollowUp::TooLate {
            error: Box::new(error),
            assumption,
        }),
        Some(warning) => Some(FollowUp::Excuse(warning)),
        None => Some(FollowUp::Excuse(assumption)),
    }
}

/// Admission misses an object that the change brings.
fn without_need<'a>(
    timeline: &Timeline<'_>,
    question: Question<'_>,
    need: &Need,
) -> Option<FollowUp<'a>> {
    if question.purpose == Purpose::Probe && need.is_default_account() {
        let message = "its Pods were not probed: the namespace has no `default` ServiceAccount yet";
        let hint = "kube-controller-manager creates it; check that it runs";
        return Some(FollowUp::Excuse(
            Finding::warning(Rule::PartlyChecked, message).hint(hint),
        ));
    }

    let key = need.key(question.step.namespace());
    let provider = timeline.provider(&key, question.step, question.write.conduct);
    let assumption = match (provider, timeline.ground) {
        (Some(_), _) => format!("{key} comes with this change, so this was checked without it"),
        (None, Ground::Blank) => format!("{key} is taken to exist in the real cluster"),
        (None, Ground::Known) => return None,
    };
    let assumption = Finding::note(Rule::Assumed, assumption);

    let assumptions = match provider.and_then(|provider| lateness(&provider, question)) {
        Some(error) if error.rejects() => {
            return Some(FollowUp::TooLate {
                error: Box::new(error),
                assumption,
            });
        }
        Some(warning) => vec![assumption, warning],
        None => vec![assumption],
    };

    let mut write = question.write.clone();
    for field in need.kind.pod_fields() {
        write.object.unset(&["spec", field]);
    }
    if write.object == question.write.object {
        let why = format!("its {} does not exist yet", need.kind);
        let fallback = client::fallback(&why, client::REHEARSAL_HINT);
        return Some(FollowUp::AskSchema {
            fallback,
            assumptions,
        });
    }
    Some(FollowUp::AskAgain(Box::new(Again {
        write,
        without: Some(need.clone()),
        assumptions,
    })))
}

/// Controllers retry their Pods, so for a probe the order is no error.
fn lateness(provider: &Provider<'_>, question: Question<'_>) -> Option<Finding> {
    let finding = provider.lateness()?;
    if question.purpose != Purpose::Probe {
        return Some(finding);
    }

    // A stage that waits for its Pods may never end without them.
    if provider.order == Order::Never && question.write.conduct.waits_for_pods {
        return Some(finding.with_effect(Effect::Warning));
    }
    None
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rstest::rstest;
    use serde_json::json;

    use super::*;
    use crate::{
        deployer::Deployer,
        k8s::{need::NeedKind, pod_security::SecurityLevel},
        timeline::sample::{self, NAMESPACE, Sample, object, with_spec},
    };

    fn pod() -> Value {
        with_spec("Pod", "a", json!({"serviceAccountName": "robot"}))
    }

    fn missing_account() -> Cause {
        Cause::Missing(Need {
            kind: NeedKind::ServiceAccount,
            name: "robot".into(),
        })
    }

    /// What follows when the last step is denied.
    fn next_after(cause: Cause, sample: &Sample, purpose: Purpose) -> &'static str {
        let timeline = sample.timeline();
        let step = timeline.steps.last().unwrap();
        let write = step.write(None);
        let question = Question {
            step,
            resource: step.resource().unwrap(),
            write: &write,
            live: None,
            purpose,
        };

        match follow_up(
            &timeline,
            question,
            &Refusal::of(Denial::new(cause, ""), &write),
            None,
        ) {
            FollowUp::Stands => "stands",
            FollowUp::AskAgain(_) => "again",
            FollowUp::Excuse(_) => "excused",
            FollowUp::TooLate { .. } => "too late",
            _ => "other",
        }
    }

    #[rstest]
    #[case::nobody_brings_it("other", sample::argocd(), Purpose::Deploy, "stands")]
    #[case::it_comes_in_time("robot", sample::argocd(), Purpose::Deploy, "again")]
    #[case::it_comes_too_late("robot", sample::flux(), Purpose::Deploy, "too late")]
    #[case::a_controller_retries("robot", sample::flux(), Purpose::Probe, "again")]
    fn a_missing_account_is_put_aside_only_if_the_change_brings_it(
        #[case] brought: &str,
        #[case] deployer: Arc<dyn Deployer>,
        #[case] purpose: Purpose,
        #[case] expected: &str,
    ) {
        let sample = Sample::of([object("ServiceAccount", brought), pod()]).deployed_by(deployer);

        assert_eq!(next_after(missing_account(), &sample, purpose), expected);
    }

    #[rstest]
    #[case("baseline", SecurityLevel::Restricted, "excused")]
    #[case("baseline", SecurityLevel::Baseline, "stands")]
    #[case("privileged", SecurityLevel::Baseline, "excused")]
    #[case("restricted", SecurityLevel::Restricted, "stands")]
    fn pod_security_is_excused_only_by_a_level_that_allows_the_pod(
        #[case] new_level: &str,
        #[case] refused_from: SecurityLevel,
        #[case] expected: &str,
    ) {
        let mut namespace = object("Namespace", NAMESPACE);
        namespace.set_label("pod-security.kubernetes.io/enforce", new_level);
        let sample = Sample::of([namespace, pod()]);

        assert_eq!(
            next_after(Cause::PodSecurity { refused_from }, &sample, Purpose::Probe),
            expected
        );
    }

    #[rstest]
    #[case::of_its_class("critical", "excused")]
    #[case::of_another_class("high", "stands")]
    fn a_pod_that_needs_a_scoped_quota_is_excused_only_by_one_that_covers_it(
        #[case] class: &str,
        #[case] expected: &str,
    ) {
        let scope = json!({"scopeName": "PriorityClass", "operator": "In", "values": [class]});
        let spec = json!({"scopeSelector": {"matchExpressions": [scope]}});
        let pod = with_spec("Pod", "a", json!({"priorityClassName": "critical"}));
        let sample = Sample::of([with_spec("ResourceQuota", "a", spec), pod]);

        let cause = Cause::NoCoveringQuota { needs_scopes: true };
        assert_eq!(next_after(cause, &sample, Purpose::Probe), expected);
    }

    #[test]
    fn a_webhooks_denial_stands_whatever_the_change_brings() {
        let sample = Sample::of([object("ServiceAccount", "robot"), pod()]);
        let cause = Cause::Webhook { name: "a".into() };

        assert_eq!(next_after(cause, &sample, Purpose::Probe), "stands");
    }
}
