//! One answer from the target's and the sandbox's. More checking never weakens a verdict: the
//! sandbox overrules only a refusal whose cause the change removes.

use crate::{
    dry_run::{
        UnaskedWebhooks,
        answer::{Answer, Doubt, Refusal},
        evidence::Evidence,
    },
    k8s::wording::{Cause, Denial},
    model::{Checker, Finding, Rule},
    timeline::alterations::Alteration,
};

/// What bears on the step besides the two answers.
pub struct Circumstances<'a> {
    /// The target's webhooks that the object would meet.
    pub webhooks: UnaskedWebhooks<'a>,
    /// The steps that alter the rules for this one.
    pub alterations: &'a [Alteration<'a>],
}

/// Whether no sandbox can change the target's answer.
pub fn is_final(target: &Evidence, alterations: &[Alteration<'_>]) -> bool {
    let (by, why) = match &target.answer {
        Answer::Refused { by, why } => (*by, why),
        Answer::Unknown(Doubt::Failed(_) | Doubt::Undecidable(_)) => return true,
        _ => return false,
    };
    let has_rule = |rule| why.findings.iter().any(|finding| finding.rule == rule);
    if has_rule(Rule::ApplyOrder) {
        return true;
    }

    match why.cause() {
        // What the schema alone has said gives way to the real thing.
        None => by != Checker::Client || !target.wants_rehearsal || has_rule(Rule::TooLarge),
        // The stand-in has other labels, quota and limits than the new namespace.
        Some(cause) if by == Checker::StandIn && cause.is_built_in_admission() => false,
        Some(cause) => !alterations
            .iter()
            .any(|alteration| alteration.is_behind(cause)),
    }
}

pub fn combine(target: &mut Evidence, sandbox: Evidence, circumstances: &Circumstances<'_>) {
    match (&target.answer, &sandbox.answer) {
        _ if is_final(target, circumstances.alterations) => {}
        (_, Answer::Unknown(doubt)) => {
            let message = format!("the rehearsal gave no answer: {}", doubt.finding().message);
            target.add(Finding::warning(Rule::PartlyChecked, message).hint("run again"));
        }
        (Answer::Refused { why, .. }, Answer::Refused { why: theirs, .. })
            if why.cause() == theirs.cause() => {}
        // For a fault in decoding, the schema has the better words.
        (Answer::Refused { why, .. }, theirs)
            if why.denial.is_none() && theirs.denial().is_some_and(Denial::stops_decoding) =>
        {
            target.answer.set_checker(Checker::Sandbox);
            target
                .remarks
                .retain(|remark| remark.rule != Rule::ClientFallback);
        }
        _ => go_by_the_sandbox(target, sandbox, &circumstances.webhooks),
    }
}

fn go_by_the_sandbox(target: &mut Evidence, mut sandbox: Evidence, webhooks: &UnaskedWebhooks<'_>) {
    let asked_webhooks = matches!(
        target.answer,
        Answer::Accepted {
            by: Checker::Server | Checker::StandIn,
            ..
        }
    );
    target.remarks.retain(|remark| match remark.rule {
        Rule::ClientFallback | Rule::PartlyChecked => false,
        Rule::ApplyOrder | Rule::UnknownField => true,
        _ => asked_webhooks,
    });
    target.remarks.append(&mut sandbox.remarks);
    target.server_warnings.append(&mut sandbox.server_warnings);

    let stored = target
        .answer
        .take_stored()
        .or_else(|| sandbox.answer.take_stored());
    match (&target.answer, sandbox.answer.is_admitted()) {
        (Answer::Refused { why, .. }, true) => {
            target.answer.excuse(overruled(why));
            target.answer.set_checker(Checker::Sandbox);
        }
        // The target's own word is worth more.
        (_, true) if asked_webhooks => {}
        _ => target.answer = sandbox.answer,
    }

    if !asked_webhooks {
        excuse_what_a_webhook_may_prevent(&mut target.answer, webhooks);
        target.remarks.extend(webhooks.finding());
    }
    target.answer.set_stored(stored);
}

fn overruled(refusal: &Refusal) -> Finding {
    let message = format!(
        "a rehearsal of the whole change accepts this, although it is refused on its own: {}",
        refusal.findings.first().message
    );
    Finding::note(Rule::Assumed, message)
}

/// A mutating webhook runs before the sandbox's kind of admission, and may add what that misses.
fn excuse_what_a_webhook_may_prevent(answer: &mut Answer, webhooks: &UnaskedWebhooks<'_>) {
    let (Answer::Refused { why, .. }, Some(webhook)) = (&*answer, webhooks.mutating) else {
        return;
    };
    let is_preventable = why.cause().is_some_and(|cause| {
        cause.is_built_in_admission() && !matches!(cause, Cause::QuotaExceeded { .. })
    });

    if is_preventable {
        let prefix = format!(
            "denied in the sandbox, though the mutating webhook {webhook} might prevent that"
        );
        let warning = why.as_warnings().first().clone().prefixed(&prefix);
        answer.excuse(warning.hint("--stand-in-namespace lets the real webhook have its say"));
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::{
        k8s::pod_security::SecurityLevel,
        model::Failure,
        timeline::sample::{NAMESPACE, Sample, object},
    };

    const POD_SECURITY: Cause = Cause::PodSecurity {
        refused_from: SecurityLevel::Restricted,
    };

    fn accepted(by: Checker) -> Answer {
        Answer::Accepted { by, stored: None }
    }

    fn denied(by: Checker, cause: Cause) -> Answer {
        let mut why = Refusal::foreseen(Finding::error(Rule::Refused, "no"));
        why.denial = Some(Denial::new(cause, "no"));
        Answer::Refused { by, why }
    }

    fn foreseen(rule: Rule) -> Answer {
        Answer::foreseen(Finding::error(rule, "no"))
    }

    fn doubt() -> Answer {
        let finding = Finding::unchecked(Rule::PartlyChecked, "maybe");
        Answer::Unknown(Doubt::UntilRehearsed(finding))
    }

    fn by_webhook() -> Cause {
        Cause::Webhook { name: "a".into() }
    }

    /// The combined answer in words, for a change that relabels the namespace.
    fn combined(target: Answer, sandbox: Answer, webhooks: UnaskedWebhooks<'_>) -> String {
        let sample = Sample::of([object("Namespace", NAMESPACE)]);
        let timeline = sample.timeline();
        let alterations = &[Alteration::of(&timeline.steps[0], &[]).unwrap()];

        let mut evidence = Evidence::from(target).wanting_rehearsal();
        combine(
            &mut evidence,
            sandbox.into(),
            &Circumstances {
                webhooks,
                alterations,
            },
        );
        match evidence.answer {
            Answer::Accepted { by, .. } => format!("accepted by {}", by.name()),
            Answer::Refused { by, .. } => format!("refused by {}", by.name()),
            Answer::Excused { by, .. } => format!("excused by {}", by.name()),
            Answer::Unknown(_) | Answer::NotSent(_) => "unknown".into(),
        }
    }

    #[rstest]
    #[case::a_webhook(denied(Checker::Server, by_webhook()), "refused by server")]
    #[case::a_cause_that_stays(denied(Checker::Server, Cause::TooLarge), "refused by server")]
    #[case::a_cause_that_goes(denied(Checker::Server, POD_SECURITY), "excused by sandbox")]
    #[case::the_schema(foreseen(Rule::InvalidValue), "excused by sandbox")]
    #[case::the_order(foreseen(Rule::ApplyOrder), "refused by client")]
    #[case::an_outage(Answer::failed(Failure::NotAsked), "unknown")]
    #[case::a_doubt(doubt(), "accepted by sandbox")]
    #[case::a_fallback(accepted(Checker::Client), "accepted by sandbox")]
    #[case::the_server(accepted(Checker::Server), "accepted by server")]
    fn a_sandbox_that_accepts_overrules_only_what_the_change_removes(
        #[case] target: Answer,
        #[case] expected: &str,
    ) {
        assert_eq!(
            combined(target, accepted(Checker::Sandbox), UnaskedWebhooks::none()),
            expected
        );
    }

    #[rstest]
    #[case::the_server(accepted(Checker::Server), "refused by sandbox")]
    #[case::a_fallback(accepted(Checker::Client), "refused by sandbox")]
    #[case::the_same_denial(denied(Checker::Server, POD_SECURITY), "refused by server")]
    fn a_sandbox_that_refuses_decides(#[case] target: Answer, #[case] expected: &str) {
        assert_eq!(
            combined(
                target,
                denied(Checker::Sandbox, POD_SECURITY),
                UnaskedWebhooks::none()
            ),
            expected
        );
    }

    #[rstest]
    #[case::it_was_not_asked(Checker::Client, "excused by sandbox")]
    #[case::it_has_had_its_say(Checker::StandIn, "refused by sandbox")]
    fn a_mutating_webhook_excuses_a_denial_only_if_it_was_not_asked(
        #[case] first: Checker,
        #[case] expected: &str,
    ) {
        let mut webhooks = UnaskedWebhooks::none();
        webhooks.mutating = Some("injector");

        assert_eq!(
            combined(
                accepted(first),
                denied(Checker::Sandbox, POD_SECURITY),
                webhooks
            ),
            expected
        );
    }

    #[test]
    fn a_sandbox_that_fails_leaves_a_refusal_as_it_is() {
        let target = denied(Checker::Server, POD_SECURITY);

        assert_eq!(
            combined(
                target,
                Answer::failed(Failure::NotAsked),
                UnaskedWebhooks::none()
            ),
            "refused by server"
        );
    }
}
