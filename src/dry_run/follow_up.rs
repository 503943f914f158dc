//! What to do about a denial: take it, or ask a better question. It is put aside only where the
//! deployer or another step of the change removes its cause.

use serde_json::Value;

use super::{
    answer::{Doubt, Refusal},
    client,
    evidence::Purpose,
    server::Question,
    substitute::Omission,
};
use crate::{
    deployer::{Conflicts, Method, OnInvalid, Write},
    k8s::{
        need::Need,
        schema::KindSchema,
        wording::{Cause, Denial},
    },
    model::{Finding, Object, ObjectKey, Rule},
    timeline::{Ground, Relief, Timeline},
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
    pub without: Option<Omission>,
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

    let by_the_deployer = match &denial.cause {
        Cause::Conflict(_) => with_force(question.write, refusal),
        Cause::Fields(_) => without_unknown_fields(question.write, denial, schema),
        _ => None,
    };
    let remedy = by_the_deployer.or_else(|| by_another_step(timeline, question, denial));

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

fn assumed(key: &ObjectKey, does: &str) -> Finding {
    Finding::note(Rule::Assumed, format!("{key} in this change {does}"))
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

fn by_another_step<'a>(
    timeline: &Timeline<'_>,
    question: Question<'_>,
    denial: &Denial,
) -> Option<FollowUp<'a>> {
    if let Cause::Missing(need) = &denial.cause {
        return without_need(timeline, question, need);
    }
    if matches!(denial.cause, Cause::QuotaNeedsResources { .. })
        && let Some(again) = with_new_defaults(timeline, question)
    {
        return Some(again);
    }

    let relief = question
        .viewpoint(timeline)
        .relief(denial, &question.write.object)?;
    Some(relieved(relief, question, denial))
}

fn relieved<'a>(relief: Relief<'_>, question: Question<'_>, denial: &Denial) -> FollowUp<'a> {
    let key = relief.provider.event.key();
    let assumption = assumed(key, relief.does);
    let lateness = relief.provider.lateness();
    if let Some(error) = lateness.clone().filter(Finding::rejects) {
        let error = Finding {
            field: relief.field,
            ..error.prefixed(&denial.message)
        };
        return FollowUp::TooLate {
            error: Box::new(error),
            assumption,
        };
    }

    if let Some(field) = relief.field {
        let mut write = question.write.clone();
        field.copy(question.live.unwrap_or(&Value::Null), &mut write.object);
        return FollowUp::AskAgain(Box::new(Again {
            write,
            without: Some(Omission::Field(field)),
            assumptions: [assumption].into_iter().chain(lateness).collect(),
        }));
    }

    // Quota is the last step of admission, so with a quota that covers it, all has passed.
    if matches!(denial.cause, Cause::NoCoveringQuota { .. }) {
        return FollowUp::Excuse(lateness.unwrap_or(assumption));
    }
    let refused = match question.purpose {
        Purpose::Probe => "its Pods are refused",
        _ => "it is refused",
    };
    let message = format!("{refused} today, but {key} in this change {}", relief.does);
    let hint = "admission stopped there; --rehearse checks it under the new rules";
    FollowUp::Excuse(Finding::warning(Rule::PartlyChecked, message).hint(hint))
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
        vec![assumed(&range.key, "gives the default resources")],
    ))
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
    let provider = question.viewpoint(timeline).provider(&key);
    let assumption = match (provider, timeline.ground) {
        (Some(_), _) => format!("{key} comes with this change, so this was checked without it"),
        (None, Ground::Blank) => format!("{key} is taken to exist in the real cluster"),
        (None, Ground::Cluster | Ground::State) => return None,
    };
    let assumption = Finding::note(Rule::Assumed, assumption);

    // Whether Pods get all that they need in time is judged in one place, by the check of gates.
    let lateness = match question.purpose {
        Purpose::Probe => None,
        _ => provider.and_then(|provider| provider.lateness()),
    };
    let assumptions = match lateness {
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
        without: Some(Omission::Need(need.clone())),
        assumptions,
    })))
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

    #[rstest]
    #[case::it_gives_up_first(false, "again")]
    #[case::it_stays_the_default(true, "stands")]
    fn a_default_class_may_move(#[case] stays: bool, #[case] expected: &str) {
        let [mut old, mut new] = ["old", "new"].map(|name| object("PriorityClass", name));
        old.set(&["globalDefault"], stays);
        new.set(&["globalDefault"], true);

        let cause = Cause::DefaultTaken {
            holder: "old".into(),
        };
        assert_eq!(
            next_after(cause, &Sample::of([old, new]), Purpose::Deploy),
            expected
        );
    }

    #[rstest]
    #[case::in_an_earlier_wave(-1, "again")]
    #[case::in_a_later_wave(1, "too late")]
    fn a_claim_may_grow_once_its_class_allows_it(#[case] wave: i64, #[case] expected: &str) {
        let mut class = sample::in_wave(wave, object("StorageClass", "disk"));
        class.set(&["allowVolumeExpansion"], true);
        let claim = with_spec(
            "PersistentVolumeClaim",
            "a",
            json!({"storageClassName": "disk"}),
        );
        let sample = Sample::of([class, claim.clone()])
            .deployed_by(sample::argocd())
            .with_live(claim);

        assert_eq!(
            next_after(Cause::NotResizable, &sample, Purpose::Deploy),
            expected
        );
    }

    #[test]
    fn a_webhooks_denial_stands_whatever_the_change_brings() {
        let sample = Sample::of([object("ServiceAccount", "robot"), pod()]);
        let cause = Cause::Webhook { name: "a".into() };

        assert_eq!(next_after(cause, &sample, Purpose::Probe), "stands");
    }
}
