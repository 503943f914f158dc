//! The words for each cause of a denial: a rule, what happened, and the next step.

use std::collections::BTreeMap;

use vec1::Vec1;

use crate::{
    deployer::{MANAGER_ANNOTATION, Method, Write},
    k8s::{
        need::Need,
        schema::{Problem, Violation},
        wording::{Cause, Denial, OwnedField, field_named_in},
    },
    model::{FieldPath, Finding, Rule, list_some},
};

pub fn denial(denial: &Denial, write: &Write) -> Vec1<Finding> {
    let message = &denial.message;
    let error = |rule, hint: &str| Finding::error(rule, message).hint(hint);
    let at_its_field = |rule, hint: &str| Finding {
        field: field_named_in(message, &write.object),
        ..error(rule, hint)
    };

    Vec1::new(match &denial.cause {
        Cause::Fields(violations) => return violations.mapped_ref(|found| violation(found, write)),
        Cause::Conflict(fields) => return conflicts(fields, write),
        Cause::Webhook { name } => at_its_field(
            Rule::WebhookDenied,
            &format!("meet the rule, or ask the owners of {name} for an exception"),
        ),
        Cause::Policy { policy, .. } => at_its_field(
            Rule::PolicyDenied,
            &format!("meet the rule, which is in the admission policy {policy}"),
        ),
        Cause::PodSecurity { .. } => at_its_field(
            Rule::PolicyDenied,
            "set the `securityContext` fields that it names, \
             or relax the namespace's Pod Security level",
        ),
        Cause::LimitRange { .. } => at_its_field(
            Rule::PolicyDenied,
            "keep the resources within the namespace's LimitRange",
        ),
        Cause::QuotaExceeded { quota, .. } => error(
            Rule::QuotaExceeded,
            &format!("ask for less, or raise the ResourceQuota {quota}"),
        ),
        Cause::QuotaNeedsResources { .. } => error(
            Rule::QuotaExceeded,
            "set these under each container's `resources`, \
             or give the namespace a LimitRange with defaults",
        ),
        Cause::NoCoveringQuota { .. } => error(
            Rule::QuotaExceeded,
            "give the namespace a ResourceQuota that covers it",
        ),
        Cause::DefaultTaken { holder } => default_taken(message, holder),
        Cause::NotResizable => not_resizable(message),
        Cause::Missing(need) => missing(need),
        Cause::NamespaceMissing => error(Rule::NamespaceMissing, "add the Namespace to the change"),
        Cause::AlreadyExists => error(
            Rule::Refused,
            "delete the live object, or have the deployer replace it",
        ),
        Cause::Stale(field) => error(
            Rule::Refused,
            "remove this field; it ties the manifest to one moment of one cluster",
        )
        .field(field.clone()),
        Cause::TooLarge => too_large(message),
        Cause::Other => error(
            Rule::Refused,
            "the deploy would get the same answer; correct what it names",
        ),
    })
}

/// With the deployer's own remedy, where it has one.
pub fn violation(violation: &Violation, write: &Write) -> Finding {
    let finding = violation.finding();
    let advice = &write.conduct.advice;
    let is_last_applied = write.method == Method::ClientSide
        && violation.field == FieldPath::of("metadata.annotations");

    match (violation.problem, advice.recreate_switch) {
        (Problem::TooLong, _) if is_last_applied => finding.hint(format!(
            "client-side apply copies the whole object into an annotation; use {}",
            advice.server_side_switch
        )),
        (Problem::Immutable, Some(switch)) => finding.hint(format!(
            "keep the live value, or recreate the object with {switch}"
        )),
        _ => finding,
    }
}

fn too_large(message: &str) -> Finding {
    Finding::error(
        Rule::TooLarge,
        format!("the object is too large: {message}"),
    )
    .hint("split it up")
}

fn default_taken(message: &str, holder: &str) -> Finding {
    let hint = format!("take `globalDefault` from {holder} first, or leave it out here");
    let finding = Finding::error(Rule::Refused, message).hint(hint);
    finding.field(FieldPath::of("globalDefault"))
}

fn not_resizable(message: &str) -> Finding {
    let hint = "keep the size, or set `allowVolumeExpansion` on the claim's StorageClass";
    let finding = Finding::error(Rule::Refused, message).hint(hint);
    finding.field(FieldPath::of("spec.resources.requests.storage"))
}

fn missing(need: &Need) -> Finding {
    let Need { kind, name } = need;
    let message = format!("{kind} `{name}` is not found in the cluster or in the change");
    let hint = format!("add the {kind} to the change, or correct its name");
    Finding::error(Rule::DependencyMissing, message).hint(hint)
}

/// One finding for each manager.
fn conflicts(owned: &Vec1<OwnedField>, write: &Write) -> Vec1<Finding> {
    let mut by_manager = BTreeMap::<_, Vec<_>>::new();
    for OwnedField { field, manager } in owned {
        by_manager.entry(manager).or_default().push(field);
    }

    let mut findings = owned
        .mapped_ref(|OwnedField { manager, .. }| conflict(manager, &by_manager[manager], write));
    findings.sort_by(|one, other| one.message.cmp(&other.message));
    findings.dedup();
    findings
}

fn conflict(manager: &str, fields: &[&FieldPath], write: &Write) -> Finding {
    let names: Vec<_> = fields.iter().map(ToString::to_string).collect();
    let message = format!(
        "the field manager `{manager}` owns {}",
        list_some(&names, 20)
    );
    let hint = format!(
        "leave the fields out, give them their live values, \
         apply as that manager (--field-manager or {MANAGER_ANNOTATION}), or {}",
        write.conduct.advice.on_conflict
    );
    Finding::error(Rule::FieldConflict, message)
        .hint(hint)
        .field(fields[0].clone())
}
