//! The words for each cause: a rule, what happened, and the next step.

use std::collections::BTreeMap;

use crate::deployer::MANAGER_ANNOTATION;
use crate::{
    deployer::{Method, Write},
    k8s::{
        schema::{Problem, Violation},
        wording::{Cause, Refusal},
    },
    model::{FieldPath, Finding, Rule, list_some},
};

impl Refusal {
    /// `intent` is absent where no deployer's request was refused, as for a Pod probe or a read.
    pub fn findings(&self, intent: Option<&Write>) -> Vec<Finding> {
        // Drops `pods "web-" is forbidden: `, since the report names the object.
        let reason = self
            .message
            .split_once(" is forbidden: ")
            .map_or(self.message.as_str(), |(_, reason)| reason);
        let error = |rule, hint: &str| Finding::error(rule, reason).hint(hint);
        let unchecked = |rule, hint: &str| Finding::unchecked(rule, reason).hint(hint);
        vec![match &self.cause {
            Cause::Fields(violations) => {
                return violations
                    .iter()
                    .map(|it| field_finding(it, intent))
                    .collect();
            }
            Cause::Conflict(fields) => return conflicts(fields, intent),
            Cause::Webhook(name) => Finding::error(Rule::WebhookDenied, &self.message).hint(
                format!("meet the rule, or ask the owners of {name} for an exception"),
            ),
            Cause::Policy { policy, .. } => error(
                Rule::PolicyDenied,
                &format!("meet the rule, which is in the admission policy {policy}"),
            ),
            Cause::PodSecurity => error(
                Rule::PolicyDenied,
                "set the `securityContext` fields that it names, or relax the namespace's Pod Security level",
            ),
            Cause::LimitRange => error(
                Rule::PolicyDenied,
                "keep the resources within the namespace's LimitRange",
            ),
            Cause::QuotaExceeded(name) => error(
                Rule::QuotaExceeded,
                &format!("ask for less, or raise the ResourceQuota {name}"),
            ),
            Cause::QuotaNeedsResources => error(
                Rule::QuotaExceeded,
                "set these under each container's `resources`, or give the namespace a LimitRange with defaults",
            ),
            Cause::Missing(need) => Finding::error(
                Rule::DependencyMissing,
                format!(
                    "{} `{}` is not found in the cluster or in the change",
                    need.kind, need.name
                ),
            )
            .hint(format!(
                "add the {} to the change, or correct its name",
                need.kind
            )),
            Cause::NamespaceMissing => {
                error(Rule::NamespaceMissing, "add the Namespace to the change")
            }
            Cause::AlreadyExists => error(
                Rule::Refused,
                "delete the live object, or have the deployer replace it",
            ),
            Cause::TooLarge => {
                Finding::error(Rule::TooLarge, format!("the object is too large: {reason}"))
                    .hint("split it up")
            }
            Cause::Other => error(
                Rule::Refused,
                "the deploy would get the same answer; correct what it names",
            ),
            Cause::NoAccess => unchecked(
                Rule::NoAccess,
                "a dry run needs the rights of the real write; `kubevet rbac` prints a safe set, \
                 and `kubevet doctor` shows what is missing",
            ),
            Cause::WebhookDown(name) => unchecked(
                Rule::WebhookUnavailable,
                &format!("bring {name} back and run again; until then the deploy fails too"),
            ),
            Cause::WebhookRefusesDryRun(name) => unchecked(
                Rule::WebhookUnavailable,
                &format!("{name} must declare `sideEffects: None` or `NoneOnDryRun`"),
            ),
            Cause::ServerError => Finding::unchecked(
                Rule::ClusterUnreachable,
                format!("the server answered {}: {reason}", self.code),
            )
            .hint("run again; if it lasts, look at the API server's health"),
            Cause::Failure(failure) => failure.finding(),
        }]
    }
}

pub fn field_finding(violation: &Violation, intent: Option<&Write>) -> Finding {
    let finding = violation.finding();
    let Some(intent) = intent else { return finding };
    let in_annotations = violation.field == FieldPath::of("metadata.annotations");
    let advice = &intent.conduct.advice;
    match (violation.problem, advice.recreate_switch) {
        (Problem::TooLong, _) if in_annotations && intent.method == Method::ClientSide => finding
            .hint(format!(
                "client-side apply copies the whole object into an annotation; use {}",
                advice.server_side_switch
            )),
        (Problem::Immutable, Some(switch)) => finding.hint(format!(
            "keep the live value, or recreate the object with {switch}"
        )),
        _ => finding,
    }
}

fn conflicts(fields: &[(FieldPath, String)], intent: Option<&Write>) -> Vec<Finding> {
    let mut by_owner = BTreeMap::<_, Vec<_>>::new();
    for (field, owner) in fields {
        by_owner.entry(owner).or_default().push(field);
    }
    let force = intent
        .map_or(&crate::deployer::Advice::KUBECTL, |intent| {
            &intent.conduct.advice
        })
        .on_conflict;
    let finding = |(owner, fields): (&String, Vec<&FieldPath>)| {
        let names: Vec<_> = fields.iter().map(ToString::to_string).collect();
        Finding::error(
            Rule::FieldConflict,
            format!("the field manager `{owner}` owns {}", list_some(&names, 20)),
        )
        .hint(format!(
            "leave the fields out, give them their live values, \
                 apply as that manager (--field-manager or {MANAGER_ANNOTATION}), or {force}"
        ))
        .field(fields[0].clone())
    };
    by_owner.into_iter().map(finding).collect()
}
