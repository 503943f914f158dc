//! The input's first line is a status code, and the rest the server's message.

use kube::core::Status;
use serde_json::{Value, json};

use super::two_parts;
use crate::k8s::wording::{Cause, Lifespan, Meaning, ServerWarning, lifespan, meaning_of};

pub fn check(input: &[u8]) {
    let Some((code, message)) = two_parts(input) else {
        return;
    };
    let Ok(code) = code.parse() else {
        return;
    };
    let manifest = json!({"kind": "Service", "spec": {"ports": [{"port": 80}]}});

    a_denial_keeps_the_servers_words(code, message, &manifest);
    a_webhook_cannot_imitate_another_cause(code, message, &manifest);
    if let ServerWarning::Other {
        field: Some(field), ..
    } = ServerWarning::of(message.into(), &manifest)
    {
        assert!(field.get(&manifest).is_some());
    }
}

fn a_denial_keeps_the_servers_words(code: u16, message: &str, manifest: &Value) {
    if let Meaning::Denied(denial) = meaning_of(&status(code, message), manifest) {
        assert!(message.ends_with(&denial.message));
    }
}

fn a_webhook_cannot_imitate_another_cause(code: u16, words: &str, manifest: &Value) {
    let message = format!("admission webhook \"guard\" denied the request: {words}");
    let status = status(code, &message);

    let Meaning::Denied(denial) = meaning_of(&status, manifest) else {
        panic!("a refusal became an outage");
    };
    assert!(matches!(denial.cause, Cause::Webhook { name } if name == "guard"));
    assert!(matches!(lifespan(&status), Lifespan::Lasting));
}

/// A message that reads `field: detail` is the status's one cause too.
fn status(code: u16, message: &str) -> Status {
    let (field, detail) = message.split_once(": ").unwrap_or(("", message));
    let details = json!({"causes": [{"field": field, "message": detail}]});
    let status = json!({"code": code, "message": message, "details": details});
    serde_json::from_value(status).expect("a valid status")
}
