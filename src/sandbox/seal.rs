//! Keeps whatever could make the sandbox call out from ever being stored in it.
//!
//! The API server's own flags are a second line: it runs without the webhook plugins, and its
//! outbound connections lead nowhere.

use serde_json::{Value, json};

use crate::model::{Object, Request, Resource};

/// The request without a conversion webhook, or `None` for what may only be dry-run.
pub fn storable(request: &Request) -> Option<Request> {
    let resource = &request.resource;
    if calls_out(resource) {
        return None;
    }

    let mut request = request.clone();
    if resource.group == "apiextensions.k8s.io" && resource.kind == "CustomResourceDefinition" {
        request.body.unset(&["spec", "conversion"]);
    }
    Some(request)
}

/// Whether the very purpose of this kind is to send the API server somewhere.
pub fn calls_out(resource: &Resource) -> bool {
    match resource.kind.as_str() {
        "ValidatingWebhookConfiguration" | "MutatingWebhookConfiguration" => {
            resource.group == "admissionregistration.k8s.io"
        }
        "APIService" => resource.group == "apiregistration.k8s.io",
        _ => false,
    }
}

/// Sends all traffic but etcd's to a socket that does not exist.
pub fn egress_configuration() -> Value {
    let nowhere = json!({
        "proxyProtocol": "HTTPConnect",
        "transport": {"uds": {"udsName": "sealed.sock"}},
    });
    json!({
        "apiVersion": "apiserver.k8s.io/v1beta1",
        "kind": "EgressSelectorConfiguration",
        "egressSelections": [
            {"name": "cluster", "connection": nowhere},
            {"name": "controlplane", "connection": nowhere},
        ],
    })
}
