//! What to do about a refusal: take it, or ask a better question.

use super::{World, client};
use crate::{
    check::addresses,
    deployer::{Conflicts, Method, OnInvalid, Write},
    k8s::{
        schema::{KindSchema, Problem},
        wording::{Cause, Need, Refusal},
    },
    model::{Effect, Finding, Object, Rule},
    timeline::{change::Item, limits, needs},
};

pub struct Question<'a> {
    pub item: &'a Item<'a>,
    pub intent: &'a Write,
    pub exists: bool,
    pub is_probe: bool,
    /// Present when the refusal is about decoding.
    pub schema: Option<&'a KindSchema>,
}

pub enum Next {
    /// The refusal stands.
    Refused,
    /// The refusal does not count, and nothing more can be learned.
    Settled(Vec<Finding>),
    Again {
        intent: Box<Write>,
        without: Option<Need>,
        findings: Vec<Finding>,
    },
    /// The deployer would now delete the object and create it.
    Recreate,
    /// The refusal does not count, and only the schema is left to ask.
    Client(Finding, Vec<Finding>),
}

pub fn follow_up(world: World<'_>, question: &Question<'_>, refusal: &Refusal) -> Next {
    let Question { item, intent, .. } = *question;
    let again = |intent: Write, findings| Next::Again {
        intent: intent.into(),
        without: None,
        findings,
    };
    let assumed = |provider: &Item<'_>, effect: &str| {
        Finding::note(
            Rule::Assumed,
            format!("{} in this change {effect}", provider.key),
        )
    };
    let only_unknown = refusal.stops_decoding()
        && refusal
            .violations()
            .iter()
            .all(|it| it.problem == Problem::Unknown);
    match &refusal.cause {
        Cause::Conflict(_) if intent.method == Method::ServerSide(Conflicts::Warn) => {
            let warnings = refusal
                .findings(Some(intent))
                .into_iter()
                .map(|finding| finding.with_effect(Effect::Warning));
            again(
                Write {
                    method: Method::ServerSide(Conflicts::Force),
                    ..intent.clone()
                },
                warnings.collect(),
            )
        }
        Cause::Fields(fields)
            if only_unknown
                && question
                    .schema
                    .is_some_and(|it| !client::refuses_unknown_fields(it, intent)) =>
        {
            let mut intent = intent.clone();
            match fields
                .iter()
                .filter_map(|violation| violation.field.remove(&mut intent.object))
                .count()
            {
                0 => Next::Refused,
                _ => again(intent, fields.iter().map(client::lost_field).collect()),
            }
        }
        Cause::Missing(need) => without_need(world, question, need),
        Cause::QuotaNeedsResources
            if let Some((object, range)) =
                limits::with_default_resources(world, item, &intent.object) =>
        {
            again(
                Write {
                    object,
                    ..intent.clone()
                },
                vec![assumed(range, "gives the default resources")],
            )
        }
        _ if question.is_probe
            && let Some(provider) = limits::lifted_by(world, item, refusal) =>
        {
            let message = format!(
                "its Pods are refused today, but {} in this change lifts that",
                provider.key
            );
            let hint = "admission stopped there; --rehearse checks the Pods under the new rules";
            Next::Settled(vec![
                Finding::warning(Rule::PartlyChecked, message).hint(hint),
            ])
        }
        Cause::Fields(fields)
            if let Some((field, holder)) = addresses::freed_port(world, &intent.object, fields) =>
        {
            let mut intent = intent.clone();
            field.remove(&mut intent.object);
            let order = needs::order_finding(
                holder,
                crate::timeline::order::order(intent.conduct, holder, item),
            );
            again(
                intent,
                order
                    .into_iter()
                    .chain([assumed(holder, "gives up the port")])
                    .collect(),
            )
        }
        _ if intent.on_invalid == OnInvalid::Recreate
            && question.exists
            && provokes_recreate(refusal) =>
        {
            Next::Recreate
        }
        _ => Next::Refused,
    }
}

fn provokes_recreate(refusal: &Refusal) -> bool {
    let says_immutable =
        refusal.message.contains("is immutable") || refusal.message.contains("immutable field");
    !refusal.cause.is_inconclusive() && (matches!(refusal.code, 409 | 422) || says_immutable)
}

fn without_need(world: World<'_>, question: &Question<'_>, need: &Need) -> Next {
    let Question {
        item,
        intent,
        is_probe,
        ..
    } = *question;
    if is_probe && need.kind == "ServiceAccount" && need.name == "default" {
        let finding = Finding::warning(
            Rule::PartlyChecked,
            "its Pods were not probed: the namespace has no `default` ServiceAccount yet",
        );
        return Next::Settled(vec![
            finding.hint("kube-controller-manager creates it; check that it runs"),
        ]);
    }
    let Some(findings) = needs::excuse(world, item, intent.conduct, need, is_probe) else {
        return Next::Refused;
    };
    let mut intent = intent.clone();
    match need
        .pod_fields()
        .iter()
        .filter_map(|field| intent.object.unset(&["spec", field]))
        .count()
    {
        _ if findings.iter().any(Finding::rejects) => Next::Settled(findings),
        0 => Next::Client(
            client::fallback(
                &format!("its {} does not exist yet", need.kind),
                "--rehearse asks a real API server",
            ),
            findings,
        ),
        _ => Next::Again {
            intent: intent.into(),
            without: Some(need.clone()),
            findings,
        },
    }
}

/// After `Recreate`, when the create is refused too.
pub fn forced_delete() -> Finding {
    Finding::warning(
        Rule::ForcedDelete,
        "with force on, the deployer DELETES the live object over this error, and then fails to create it",
    )
    .hint("do not merge until the error is fixed")
}

/// After `Again` without a need, when the denial may be about what was left out.
pub fn inconclusive_without(need: &Need, refusal: &Refusal) -> Finding {
    Finding::warning(
        Rule::PartlyChecked,
        format!(
            "it is denied when asked without its {}, which may be the only reason: {}",
            need.kind, refusal.message
        ),
    )
    .hint(format!(
        "deploy the {} first to get a full answer",
        need.kind
    ))
}
