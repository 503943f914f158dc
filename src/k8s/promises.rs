//! The Secrets that well-known operators make from their objects.

use std::collections::BTreeSet;

use serde_json::Value;

use super::data;
use crate::model::{Object, ObjectKey};

const UNOWNED: &str = "sealedsecrets.bitnami.com/skip-set-owner-references";
/// OpenShift's annotations on a Service.
const SERVING_CERTIFICATE: [&str; 2] = [
    "service.beta.openshift.io/serving-cert-secret-name",
    "service.alpha.openshift.io/serving-cert-secret-name",
];
const ASKS_CERT_MANAGER: [&str; 3] = [
    "cert-manager.io/cluster-issuer",
    "cert-manager.io/issuer",
    "kubernetes.io/tls-acme",
];
const OF_A_CERTIFICATE: [&str; 3] = ["tls.crt", "tls.key", "ca.crt"];

/// The Secrets that are made from the object.
pub fn promised_secrets(object: &Value, namespace: Option<&str>) -> Vec<ObjectKey> {
    let names_at = |list, key| object.list(list).iter().map(move |one| one.text(key));
    let names: Vec<_> = match object.kind() {
        "Certificate" => vec![object.text("spec.secretName")],
        "ExternalSecret" => {
            let target = object.optional_text("spec.target.name");
            vec![target.unwrap_or(object.name())]
        }
        "Ingress"
            if ASKS_CERT_MANAGER
                .iter()
                .any(|key| object.annotation(key).is_some()) =>
        {
            names_at("spec.tls", "secretName").collect()
        }
        "SealedSecret" => vec![object.name()],
        "SecretProviderClass" => names_at("spec.secretObjects", "secretName").collect(),
        "Service" => SERVING_CERTIFICATE
            .iter()
            .filter_map(|key| object.annotation(key))
            .collect(),
        _ => Vec::new(),
    };

    let names = names.into_iter().filter(|name| !name.is_empty());
    names
        .map(|name| ObjectKey::new("", "Secret", namespace, name))
        .collect()
}

/// The one that is deleted with the object. That of a Certificate stays.
pub fn owned_secret(object: &Value, namespace: Option<&str>) -> Option<ObjectKey> {
    let is_owner = match object.kind() {
        "ExternalSecret" => matches!(object.text("spec.target.creationPolicy"), "" | "Owner"),
        "SealedSecret" => !object.at("spec.template.metadata.annotations")[UNOWNED].is_string(),
        _ => false,
    };
    if !is_owner {
        return None;
    }
    promised_secrets(object, namespace).pop()
}

/// The keys that go when `new` replaces `old`: those of a ConfigMap or Secret, or of an owned Secret.
pub fn lost_keys<'a>(old: &'a Value, new: &'a Value) -> BTreeSet<&'a str> {
    if data::has_keys(old) {
        return &data::keys_of(old) - &data::keys_of(new);
    }
    let secret = owned_secret(old, None);
    if secret.is_none() || secret != owned_secret(new, None) {
        return BTreeSet::new();
    }
    match (promised_keys(old), promised_keys(new)) {
        (Some(old), Some(new)) => &old - &new,
        _ => BTreeSet::new(),
    }
}

/// All keys that the Secret can get from the object. `None` if the object does not tell.
pub fn promised_keys(object: &Value) -> Option<BTreeSet<&str>> {
    match object.kind() {
        "Certificate" => keys_of_a_certificate(object),
        "ExternalSecret" => keys_of_an_external_secret(object),
        "SealedSecret" if object.at("spec.encryptedData").is_object() => {
            let sealed = keys_at(object, "spec.encryptedData");
            Some(
                sealed
                    .chain(keys_at(object, "spec.template.data"))
                    .collect(),
            )
        }
        _ => None,
    }
}

fn keys_of_a_certificate(certificate: &Value) -> Option<BTreeSet<&str>> {
    let has_more_formats = certificate.at("spec.keystores").is_object()
        || !certificate.list("spec.additionalOutputFormats").is_empty();
    (!has_more_formats).then(|| OF_A_CERTIFICATE.into())
}

/// A template's keys take the place of those that are fetched, unless it merges.
fn keys_of_an_external_secret(object: &Value) -> Option<BTreeSet<&str>> {
    let template = object.at("spec.target.template");
    if !template.list("templateFrom").is_empty() {
        return None;
    }

    let mut keys: BTreeSet<_> = keys_at(template, "data").collect();
    if keys.is_empty() || template["mergePolicy"] == "Merge" {
        if !object.list("spec.dataFrom").is_empty() {
            return None;
        }
        let fetched = object.list("spec.data").iter();
        keys.extend(fetched.map(|entry| entry.text("secretKey")));
    }
    Some(keys)
}

fn keys_at<'a>(object: &'a Value, path: &'static str) -> impl Iterator<Item = &'a str> {
    object.entries(path).map(|(key, _)| key.as_str())
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    fn fetching(template: Value) -> Value {
        json!({"data": [{"secretKey": "a"}], "target": {"template": template}})
    }

    #[rstest]
    #[case::sealed("SealedSecret", json!({"encryptedData": {"a": ""}, "template": {"data": {"b": ""}}}), Some("a b"))]
    #[case::certificate("Certificate", json!({}), Some("ca.crt tls.crt tls.key"))]
    #[case::keystore("Certificate", json!({"keystores": {"jks": {}}}), None)]
    #[case::fetched("ExternalSecret", fetching(json!({"type": "Opaque"})), Some("a"))]
    #[case::replaced("ExternalSecret", fetching(json!({"data": {"b": ""}})), Some("b"))]
    #[case::merged("ExternalSecret", fetching(json!({"data": {"b": ""}, "mergePolicy": "Merge"})), Some("a b"))]
    #[case::template_elsewhere("ExternalSecret", fetching(json!({"templateFrom": [{}]})), None)]
    #[case::all_of_the_store("ExternalSecret", json!({"dataFrom": [{}]}), None)]
    fn the_keys_are_known_where_the_object_lists_them(
        #[case] kind: &str,
        #[case] spec: Value,
        #[case] expected: Option<&str>,
    ) {
        let object = json!({"kind": kind, "spec": spec});

        let keys = promised_keys(&object).map(|keys| Vec::from_iter(keys).join(" "));

        assert_eq!(keys.as_deref(), expected);
    }
}
