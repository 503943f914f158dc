//! What Flux's apply library changes in an object before it sends it.

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use serde_json::Value;

use crate::{k8s::data::fold_string_data, model::Object};

const CLIENT_CONFIG: &str = "spec.conversion.webhook.clientConfig";

/// Other built-in kinds are converted to their Go type and back.
pub fn keeps_unknown_fields(object: &Value) -> bool {
    let is_role = object.group() == "rbac.authorization.k8s.io" && object.kind().ends_with("Role");
    is_role || object.is_crd()
}

pub fn normalize(object: &mut Value) {
    if object.is_crd() {
        drop_placeholder_bundle(object);
    } else {
        object.unset(&["status"]);
    }

    match (object.group(), object.kind()) {
        ("", "Secret") => fold_string_data(object),
        ("", "Service") => default_protocols(object.list_mut("spec.ports")),
        ("", "Pod") => default_container_protocols(object, "spec"),
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet") | ("batch", "Job") => {
            default_container_protocols(object, "spec.template.spec");
        }
        ("batch", "CronJob") => {
            default_container_protocols(object, "spec.jobTemplate.spec.template.spec");
        }
        _ => {}
    }
}

/// Many CRDs ship with `caBundle: Cg==` for an injector to replace, which the server may refuse.
fn drop_placeholder_bundle(crd: &mut Value) {
    if let Some(config) = crd.at_mut(CLIENT_CONFIG)
        && let Some(bundle) = config.optional_text("caBundle")
        && !holds_a_certificate(bundle)
    {
        config.unset(&["caBundle"]);
    }
}

fn holds_a_certificate(bundle: &str) -> bool {
    // Go's decoder passes over line breaks.
    let Ok(pem) = BASE64_STANDARD.decode(bundle.replace(['\r', '\n'], "")) else {
        return false;
    };
    let certificates = CertificateDer::pem_slice_iter(&pem).map_while(Result::ok);
    let (usable, _) = RootCertStore::empty().add_parsable_certificates(certificates);
    usable > 0
}

fn default_container_protocols(object: &mut Value, pod_spec: &str) {
    for container in object.list_mut(&format!("{pod_spec}.containers")) {
        default_protocols(container.list_mut("ports"));
    }
}

fn default_protocols(ports: &mut [Value]) {
    for port in ports {
        if port["protocol"].is_null() || port["protocol"] == "" {
            port.set(&["protocol"], "TCP");
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    fn certificate() -> String {
        let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        BASE64_STANDARD.encode(identity.cert.pem())
    }

    fn only_the_frame() -> String {
        BASE64_STANDARD.encode("-----BEGIN CERTIFICATE-----\nYQ==\n-----END CERTIFICATE-----\n")
    }

    #[rstest]
    #[case::line_break("Cg==".into(), false)]
    #[case::no_base64("to be injected".into(), false)]
    #[case::no_certificate(only_the_frame(), false)]
    #[case::certificate(certificate(), true)]
    #[case::block_scalar(certificate() + "\n", true)]
    fn a_crd_keeps_only_a_bundle_with_a_certificate(#[case] bundle: String, #[case] stays: bool) {
        let mut crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": bundle}}}},
        });

        normalize(&mut crd);

        assert_eq!(crd.at(CLIENT_CONFIG).get("caBundle").is_some(), stays);
    }

    #[test]
    fn a_port_without_a_protocol_gets_tcp() {
        let pod = |ports| {
            let spec = json!({"containers": [{"ports": ports}]});
            json!({"apiVersion": "v1", "kind": "Pod", "spec": spec})
        };
        let mut object = pod(json!([{}, {"protocol": "UDP"}]));

        normalize(&mut object);

        assert_eq!(
            object,
            pod(json!([{"protocol": "TCP"}, {"protocol": "UDP"}]))
        );
    }
}
