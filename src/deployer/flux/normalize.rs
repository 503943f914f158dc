//! What Flux's apply library changes in an object before it sends it.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::model::Object;

/// Other built-in kinds are converted to their Go type and back.
pub fn keeps_unknown_fields(object: &Value) -> bool {
    let is_role = object.group() == "rbac.authorization.k8s.io" && object.kind().ends_with("Role");
    is_role || object.is_crd()
}

pub fn normalize(object: &mut Value) {
    if !object.is_crd() {
        object.unset(&["status"]);
    }
    if object.is("", "Service") {
        for port in object.list_mut("spec.ports") {
            if port["protocol"].is_null() {
                port.set(&["protocol"], "TCP");
            }
        }
    }
    if object.is("", "Secret") {
        fold_string_data(object);
    }
}

fn fold_string_data(secret: &mut Value) {
    // With another type among the values, the conversion fails and the Secret goes as written.
    let is_convertible = secret
        .entries("stringData")
        .all(|(_, value)| value.is_string());
    if !is_convertible {
        return;
    }
    let string_data = secret.unset(&["stringData"]).unwrap_or_default();
    for (key, value) in string_data.entries("") {
        secret.set(&["data", key], BASE64_STANDARD.encode(value.text("")));
    }
}
