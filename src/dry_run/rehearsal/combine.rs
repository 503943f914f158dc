//! One verdict from the target's answer and the sandbox's.

use serde_json::Value;

use crate::{
    dry_run::Trial,
    k8s::{
        admission::{webhooks, would_call},
        wording::Cause,
    },
    model::{Checker, Effect, Finding, Object, Resource, Rule, list_some},
    timeline::{alterations, change::Item},
};

pub struct Setting<'a> {
    /// The target's webhooks that this object would meet; `None` if they could not be read.
    pub webhooks: Option<Vec<(&'a str, bool)>>,
    /// The objects of the change that alter the rules for this one.
    pub alterations: &'a [&'a Item<'a>],
}

pub fn webhooks_for<'a>(
    admission: &'a [Value],
    resource: &Resource,
    object: &Value,
    namespace: Option<&Value>,
) -> Vec<(&'a str, bool)> {
    let called =
        webhooks(admission).filter(|(webhook, _)| would_call(webhook, resource, object, namespace));
    called
        .map(|(webhook, mutates)| (webhook.text("name"), mutates))
        .collect()
}

/// A second source overrides only a refusal whose cause the change removes, or which is the stand-in's alone.
pub fn stands(target: &Trial, alterations: &[&Item<'_>]) -> bool {
    let Some(refusal) = &target.refusal else {
        return target.findings.iter().any(|it| {
            it.effect == Effect::Unchecked
                || (it.rejects()
                    && (target.by != Some(Checker::Client)
                        || it.rule == Rule::ApplyOrder
                        || it.rule == Rule::TooLarge))
        });
    };
    let depends_on_namespace =
        target.by == Some(Checker::StandIn) && refusal.cause.is_built_in_admission();
    !depends_on_namespace
        && !alterations
            .iter()
            .any(|rule| alterations::is_cause(rule, &refusal.cause))
}

pub fn combine(target: Trial, sandbox: Trial, setting: &Setting<'_>) -> Trial {
    if stands(&target, setting.alterations) {
        return target;
    }
    if let Some(refusal) = sandbox
        .refusal
        .as_ref()
        .filter(|refusal| refusal.cause.is_inconclusive())
    {
        return target.after(vec![Finding::warning(
            Rule::PartlyChecked,
            format!("the rehearsal gave no answer: {}", refusal.message),
        )]);
    }
    let asked_webhooks =
        target.refusal.is_none() && matches!(target.by, Some(Checker::Server | Checker::StandIn));
    let refused_alike = target
        .refusal
        .as_ref()
        .zip(sandbox.refusal.as_ref())
        .is_some_and(|(ours, theirs)| ours.cause == theirs.cause);
    if refused_alike {
        return target;
    }
    // What the schema alone said gives way to the real thing, but what was assumed about order stays.
    let superseded = |it: &Finding| {
        let outlasts = matches!(
            it.rule,
            Rule::ApplyOrder | Rule::UnknownField | Rule::DuplicateObject
        );
        matches!(it.rule, Rule::ClientFallback | Rule::PartlyChecked)
            || it.rejects()
            || (!asked_webhooks && !outlasts)
    };
    // For a fault in decoding, the schema has the better words.
    if sandbox
        .refusal
        .as_ref()
        .is_some_and(|refusal| refusal.stops_decoding())
        && target.findings.iter().any(Finding::rejects)
    {
        let findings = target
            .findings
            .into_iter()
            .filter(|finding| finding.rule != Rule::ClientFallback)
            .collect();
        return Trial {
            by: Some(Checker::Sandbox),
            ..Trial::settled(findings)
        };
    }
    let mut findings: Vec<_> = target
        .findings
        .into_iter()
        .filter(|finding| !superseded(finding))
        .collect();
    let mut combined = Trial {
        recreated: target.recreated,
        object: target.object.or(sandbox.object),
        ..Trial::refused(sandbox.refusal)
    };
    combined.by = if asked_webhooks && combined.refusal.is_none() {
        target.by
    } else {
        Some(Checker::Sandbox)
    };
    findings.extend(sandbox.findings);
    if !asked_webhooks {
        let mutator = setting
            .webhooks
            .iter()
            .flatten()
            .find(|(_, mutates)| *mutates);
        let preventable = |cause: &Cause| {
            cause.is_built_in_admission() && !matches!(cause, Cause::QuotaExceeded(_))
        };
        if let Some((refusal, (name, _))) = combined
            .refusal
            .take_if(|it| mutator.is_some() && preventable(&it.cause))
            .zip(mutator)
        {
            findings.extend(refusal.findings(None).into_iter().map(|finding| {
                finding
                    .with_effect(Effect::Warning)
                    .prefixed(&format!("denied in the sandbox, though the mutating webhook {name} might prevent that"))
                    .hint("--stand-in-namespace lets the real webhook have its say")
            }));
        }
        findings.extend(not_asked(setting.webhooks.as_deref()));
    }
    Trial {
        findings,
        ..combined
    }
}

pub fn not_asked(webhooks: Option<&[(&str, bool)]>) -> Option<Finding> {
    let which = match webhooks {
        Some([]) => return None,
        Some(webhooks) => list_some(
            &webhooks.iter().map(|(name, _)| name).collect::<Vec<_>>(),
            8,
        ),
        None => "their configurations could not be read".into(),
    };
    let finding = Finding::fallback(
        Rule::WebhooksNotAsked,
        format!("checked in a sandbox, so the cluster's webhooks were not asked: {which}"),
    );
    Some(finding.hint(
        "only the cluster itself can ask them; for a new namespace, --stand-in-namespace does",
    ))
}
