//! The client-side check: what the schema's violations mean for a deployer's write.

use serde_json::Value;

use super::{answer::Answer, evidence::Evidence, explain};
use crate::{
    deployer::{UnknownFields, Write, body_for_create},
    k8s::schema::{self, KindSchema, Problem, Violation},
    model::{Checker, Effect, Finding, Rule},
};

pub const REHEARSAL_HINT: &str = "--rehearse asks a real API server";

/// `fallback` says why no server was asked.
pub fn check(schema: &KindSchema, write: &Write, fallback: Finding) -> Evidence {
    let accepted = Answer::Accepted {
        by: Checker::Client,
        stored: None,
    };
    let mut evidence = Evidence::from(accepted).wanting_rehearsal();

    for violation in violations(schema, write, None) {
        evidence.add(finding(&violation, schema, write));
    }
    evidence.with([fallback])
}

pub fn violations(schema: &KindSchema, write: &Write, live: Option<&Value>) -> Vec<Violation> {
    let mut violations = schema::check(schema, &body_for_create(write), live);
    if !write.is_server_side() {
        violations.retain(|violation| violation.problem != Problem::DuplicateItem);
    }
    violations
}

pub fn finding(violation: &Violation, schema: &KindSchema, write: &Write) -> Finding {
    if violation.problem == Problem::Unknown && !fails_on_unknown_fields(schema, write) {
        return lost_field(violation);
    }
    explain::violation(violation, write)
}

pub fn fails_on_unknown_fields(schema: &KindSchema, write: &Write) -> bool {
    match write.unknown_fields {
        UnknownFields::Strict => true,
        UnknownFields::ServerDefault => write.is_server_side(),
        UnknownFields::DroppedFirst => !schema.built_in,
    }
}

pub fn lost_field(violation: &Violation) -> Finding {
    let mut finding = violation.finding().with_effect(Effect::Warning);
    finding.message += ": the deploy goes through, but the field will be lost";
    finding
}

pub fn fallback(why: &str, hint: &str) -> Finding {
    let message = format!(
        "{why}, so this was checked client-side, against the schema alone; \
         webhooks and policies were not asked"
    );
    Finding::fallback(Rule::ClientFallback, message).hint(hint)
}

pub fn new_namespace(namespace: &str) -> Finding {
    fallback(
        &format!("the namespace {namespace} does not exist yet"),
        "--stand-in-namespace asks the real webhooks, and --rehearse a real API server",
    )
}

pub fn new_kind() -> Finding {
    fallback("the kind is new or changed in this change", REHEARSAL_HINT)
}
