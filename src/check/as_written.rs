//! A write may be accepted, and still not leave in the cluster what its manifest says.

use serde_json::Value;

use super::{Check, CheckContext, Findings};
use crate::model::{FieldPath, Finding, Object, Rule, plain};

/// Finds list entries that are dropped, and objects that are about to vanish.
pub struct AsWritten;

impl Check for AsWritten {
    fn run(&self, context: &CheckContext<'_>, findings: &mut Findings) {
        for (step, review) in context.admitted() {
            for field in &review.impact.entries_lost {
                let switch = review.conduct().advice.server_side_switch;
                findings.add(step, lost(field, step.object(), switch));
            }
            if review.impact.is_being_deleted {
                findings.add(step, being_deleted());
            }
        }
    }
}

fn lost(field: &FieldPath, object: &Value, server_side_switch: &str) -> Finding {
    let entry = field.get(object).unwrap_or(&Value::Null);
    let name = match entry.get("port").or(entry.get("containerPort")) {
        Some(port) => format!(
            "the port {}/{}",
            plain(port),
            entry.optional_text("protocol").unwrap_or("TCP")
        ),
        None if !entry.text("name").is_empty() => format!("`{}`", entry.text("name")),
        None => "this entry".into(),
    };

    let message = format!(
        "accepted, but {name} is lost: client-side apply mistakes it for another entry with the same key"
    );
    let hint = format!("use {server_side_switch}, or replace the object once");
    Finding::warning(Rule::NotAsWritten, message)
        .hint(hint)
        .field(field.clone())
}

fn being_deleted() -> Finding {
    let message = "the live object is being deleted, so what is applied goes with it once its finalizers are lifted";
    Finding::warning(Rule::NotAsWritten, message)
        .hint("let the deletion finish, and deploy after that")
}
