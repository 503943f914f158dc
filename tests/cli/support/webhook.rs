//! Real admission webhooks. They go by what an object says, so that every test can use the same ones:
//!
//! - an image under `denied/` is denied, and one under `no-pods/` only in a Pod
//! - with the label `echo`, the denial repeats the whole object
//! - with the label `stamp`, the label `owner` is added
//! - with the label `webhook: hangs`, `down` or `down-open`, it meets a webhook that does so

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{ControlPlane, Value, http, json};

pub fn start(tls: Arc<rustls::ServerConfig>) -> String {
    let port = http::listen(move |stream| {
        http::answer(
            &mut rustls::StreamOwned::new(
                rustls::ServerConnection::new(tls.clone()).unwrap(),
                stream,
            ),
            review,
        );
    });
    format!("https://127.0.0.1:{port}")
}

fn review(request: http::Request) -> Vec<u8> {
    let asked = &request.json()["request"];
    let (object, text) = (&asked["object"], asked["object"].to_string());
    let denial =
        |message: &str| json!({"allowed": false, "status": {"message": message, "code": 500}});
    let mut response = match request.target.split('?').next().unwrap() {
        "/stamp" => json!({"allowed": true, "patchType": "JSONPatch",
            "patch": BASE64_STANDARD.encode(r#"[{"op": "add", "path": "/metadata/labels/owner", "value": "stamped"}]"#)}),
        "/hangs" => {
            std::thread::sleep(std::time::Duration::from_secs(3));
            json!({"allowed": true})
        }
        "/echo" => denial(&format!(
            "{} in {text}",
            object["metadata"]["annotations"]["say"]
                .as_str()
                .unwrap_or_default()
        )),
        _ if text.contains("\"denied/")
            || (object["kind"] == "Pod" && text.contains("\"no-pods/")) =>
        {
            denial("this image is not allowed")
        }
        _ => json!({"allowed": true}),
    };
    response["uid"] = asked["uid"].clone();
    http::json_response(
        200,
        "",
        &json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}),
    )
}

pub fn webhook(plane: &ControlPlane, name: &str, url: &str, selector: Value) -> Value {
    json!({"name": format!("{name}.webhooks.test"), "sideEffects": "None", "admissionReviewVersions": ["v1"], "objectSelector": selector,
        "clientConfig": {"url": format!("{url}/{name}"), "caBundle": BASE64_STANDARD.encode(std::fs::read(plane.folder.join("ca.crt")).unwrap())},
        "rules": [{"operations": ["CREATE", "UPDATE"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"]}]})
}

pub fn configuration(kind: &str, name: &str, webhooks: &[Value]) -> String {
    let kind = format!("{kind}WebhookConfiguration");
    format!(
        "---\n{}\n",
        json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "webhooks": webhooks})
    )
}

pub fn configurations(plane: &ControlPlane) -> String {
    // Port 1 is privileged, so no test server can come to listen on it.
    let (up, down) = (plane.webhook_url.as_str(), "https://127.0.0.1:1");
    let with_label = |name: &str| {
        webhook(
            plane,
            name,
            up,
            json!({"matchExpressions": [{"key": name, "operator": "Exists"}]}),
        )
    };
    let [mut hangs, closed, mut open] = [("hangs", up), ("down", down), ("down-open", down)]
        .map(|(name, url)| webhook(plane, name, url, json!({"matchLabels": {"webhook": name}})));
    let mut images = webhook(plane, "images", up, json!({}));
    images["rules"][0]["resources"] = json!(["pods", "deployments"]);
    hangs["timeoutSeconds"] = 1.into();
    open["failurePolicy"] = "Ignore".into();
    configuration(
        "Validating",
        "tests",
        &[images, with_label("echo"), hangs, closed, open],
    ) + &configuration("Mutating", "tests", &[with_label("stamp")])
}
