//! Real admission webhooks. They go by what an object says, so every test can use the same ones:
//!
//! - an image under `denied/` is denied, and one under `no-pods/` only in a Pod
//! - an image with the tag `latest` is denied as floating
//! - an image under `own-account/` is denied in a Pod that runs as the `default` account
//! - with the label `echo`, the denial repeats the whole object
//! - with the label `stamp`, the label `owner` is added
//! - with the label `webhook: hangs`, `down` or `down-open`, it meets a webhook that does so

use std::{fs, net::TcpStream, sync::Arc};

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::{ControlPlane, Value, eventually, http, json, object};

/// The most that the API server allows. On a busy machine, a healthy webhook is slow too.
const HEALTHY_TIMEOUT_SECONDS: u32 = 30;

/// Returns the URL.
pub fn start(tls: Arc<ServerConfig>) -> String {
    let port = http::listen(move |stream| serve_connection(tls.clone(), stream));
    format!("https://127.0.0.1:{port}")
}

/// The connection stays open, since a handshake for each review would make hundreds of them queue.
fn serve_connection(tls: Arc<ServerConfig>, stream: TcpStream) {
    stream.set_nodelay(true).ok();
    let mut stream = StreamOwned::new(ServerConnection::new(tls).unwrap(), stream);

    while let Some(request) = http::read_request(&mut stream) {
        let body = review(&request).to_string();
        let length = body.len();
        let response = format!(
            "HTTP/1.1 200 OK\r\n\
             content-type: application/json\r\n\
             content-length: {length}\r\n\r\n{body}"
        );
        http::send(&mut stream, response.as_bytes());
    }
}

fn review(request: &http::Request) -> Value {
    let asked = &request.json()["request"];
    let object = &asked["object"];

    let mut response = match request.path() {
        "/stamp" => stamp(),
        "/echo" => echo(object),
        "/hangs" => {
            http::hang();
            allow()
        }
        _ => judge_images(object),
    };
    response["uid"] = asked["uid"].clone();

    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
}

fn stamp() -> Value {
    let patch = json!([{"op": "add", "path": "/metadata/labels/owner", "value": "stamped"}]);
    let patch = BASE64_STANDARD.encode(patch.to_string());
    json!({"allowed": true, "patchType": "JSONPatch", "patch": patch})
}

fn echo(object: &Value) -> Value {
    let words = object["metadata"]["annotations"]["say"].as_str();
    deny(&format!("{} in {object}", words.unwrap_or_default()))
}

fn judge_images(object: &Value) -> Value {
    let text = object.to_string();
    let is_refused_pod = object["kind"] == "Pod" && text.contains("\"no-pods/");
    let runs_as_default = object["spec"]["serviceAccountName"] == "default";
    if runs_as_default && text.contains("\"own-account/") {
        return deny("do not use the default service account");
    }
    if text.contains(":latest\"") {
        return deny("floating image tags are refused");
    }
    if is_refused_pod || text.contains("\"denied/") {
        return deny("this image is not allowed");
    }
    allow()
}

fn allow() -> Value {
    json!({"allowed": true})
}

/// A webhook picks its own status code, and 500 must not pass for an outage.
fn deny(message: &str) -> Value {
    json!({"allowed": false, "status": {"message": message, "code": 500}})
}

/// One entry of a configuration, for every resource that `selector` matches.
pub fn webhook(plane: &ControlPlane, name: &str, url: &str, selector: Value) -> Value {
    let authority = fs::read(plane.folder.join("ca.crt")).unwrap();
    json!({
        "name": format!("{name}.webhooks.test"),
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
        "timeoutSeconds": HEALTHY_TIMEOUT_SECONDS,
        "objectSelector": selector,
        "clientConfig": {
            "url": format!("{url}/{name}"),
            "caBundle": BASE64_STANDARD.encode(authority),
        },
        "rules": [{
            "operations": ["CREATE", "UPDATE"],
            "apiGroups": ["*"],
            "apiVersions": ["*"],
            "resources": ["*"],
        }],
    })
}

/// `kind` is `Validating` or `Mutating`.
pub fn configuration(kind: &str, name: &str, webhooks: &[Value]) -> String {
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": format!("{kind}WebhookConfiguration"),
        "metadata": {"name": name},
        "webhooks": webhooks,
    });
    format!("---\n{configuration}\n")
}

/// All the webhooks that the top of this file lists.
pub fn configurations(plane: &ControlPlane) -> String {
    let up = &plane.webhook_url;
    let down = &http::refusing_url();

    let mut images = webhook(plane, "images", up, json!({}));
    images["rules"][0]["resources"] = json!(["pods", "deployments"]);

    let echo = webhook(plane, "echo", up, has_label("echo"));
    let stamp = webhook(plane, "stamp", up, has_label("stamp"));

    let mut hangs = webhook(plane, "hangs", up, asks_for("hangs"));
    hangs["timeoutSeconds"] = 1.into();

    // The refusal comes at once, and quotes this timeout.
    let mut fails_closed = webhook(plane, "down", down, asks_for("down"));
    fails_closed["timeoutSeconds"] = 10.into();

    let mut fails_open = webhook(plane, "down-open", down, asks_for("down-open"));
    fails_open["failurePolicy"] = "Ignore".into();

    let validating = [images, echo, hangs, fails_closed, fails_open];
    configuration("Validating", "tests", &validating)
        + &configuration("Mutating", "tests", &[stamp])
}

/// Returns once both configurations are in force: the denial then repeats the stamp.
pub(super) fn await_in_force(plane: &ControlPlane) {
    let probe = object(
        "v1",
        "ConfigMap",
        "name: a, labels: {stamp: a, echo: a}",
        "",
    );
    eventually("the webhooks are in force", || {
        let output = plane.kubectl(
            "admin",
            &["create", "--dry-run=server", "--filename=-"],
            &probe,
        );
        String::from_utf8_lossy(&output.stderr).contains("stamped")
    });
}

fn has_label(key: &str) -> Value {
    json!({"matchExpressions": [{"key": key, "operator": "Exists"}]})
}

fn asks_for(webhook: &str) -> Value {
    json!({"matchLabels": {"webhook": webhook}})
}
