//! Keeps whatever could make the sandbox call out from ever being stored in it. The API server's own flags are a
//! second line: it runs without the webhook plugins, and its outbound connections lead nowhere.

use serde_json::{Value, json};

use crate::model::{Object, Request};

/// `None` for what may only be dry-run.
pub fn storable(request: &Request) -> Option<Request> {
    let mut request = request.clone();
    match (
        request.resource.group.as_str(),
        request.resource.kind.as_str(),
    ) {
        (
            "admissionregistration.k8s.io",
            "ValidatingWebhookConfiguration" | "MutatingWebhookConfiguration",
        )
        | ("apiregistration.k8s.io", "APIService") => return None,
        ("apiextensions.k8s.io", "CustomResourceDefinition") => {
            _ = request.body.unset(&["spec", "conversion"])
        }
        _ => {}
    }
    Some(request)
}

/// Sends all traffic but etcd's to a socket that does not exist.
pub fn egress_configuration() -> Value {
    let nowhere =
        json!({"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": "sealed.sock"}}});
    json!({"apiVersion": "apiserver.k8s.io/v1beta1", "kind": "EgressSelectorConfiguration", "egressSelections": [
        {"name": "cluster", "connection": nowhere},
        {"name": "controlplane", "connection": nowhere},
    ]})
}
