//! The client-side check: what the schema's violations mean for this deployer's request.

use serde_json::Value;

use super::{Trial, explain::field_finding};
use crate::{
    deployer::{UnknownFields, Write, body_for_create},
    k8s::schema::{self, KindSchema, Problem, Violation},
    model::{Checker, Effect, Finding, Rule},
};

pub fn new_namespace(namespace: &str) -> Finding {
    fallback(
        &format!("the namespace {namespace} does not exist yet"),
        "--stand-in-namespace asks the real webhooks, and --rehearse a real API server",
    )
}

pub fn new_kind() -> Finding {
    fallback(
        "the kind is new or changed in this change",
        "--rehearse asks a real API server",
    )
}

pub fn fallback(why: &str, hint: &str) -> Finding {
    let message = format!(
        "{why}, so this was checked client-side, against the schema alone; webhooks and policies were not asked"
    );
    Finding::fallback(Rule::ClientFallback, message).hint(hint)
}

pub fn check(schema: &KindSchema, intent: &Write, live: Option<&Value>, why: Finding) -> Trial {
    let mut findings = findings(&violations(schema, intent, live), schema, intent);
    findings.push(why);
    Trial {
        by: Some(Checker::Client),
        wants_rehearsal: true,
        ..Trial::settled(findings)
    }
}

pub fn violations(schema: &KindSchema, intent: &Write, live: Option<&Value>) -> Vec<Violation> {
    let mut violations = schema::check(schema, &body_for_create(intent), live);
    violations
        .retain(|violation| violation.problem != Problem::DuplicateItem || intent.is_server_side());
    violations
}

pub fn findings(violations: &[Violation], schema: &KindSchema, intent: &Write) -> Vec<Finding> {
    let finding = |violation: &Violation| match violation.problem {
        Problem::Unknown if !refuses_unknown_fields(schema, intent) => lost_field(violation),
        _ => field_finding(violation, Some(intent)),
    };
    violations.iter().map(finding).collect()
}

pub fn refuses_unknown_fields(schema: &KindSchema, intent: &Write) -> bool {
    match intent.unknown_fields {
        UnknownFields::Strict => true,
        UnknownFields::ServerDefault => intent.is_server_side(),
        UnknownFields::DroppedFirst => !schema.built_in,
    }
}

pub fn lost_field(violation: &Violation) -> Finding {
    let finding = violation.finding();
    let message = format!(
        "{}: the deploy goes through, but the field will be lost",
        finding.message
    );
    Finding {
        message,
        ..finding.with_effect(Effect::Warning)
    }
}
