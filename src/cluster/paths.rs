//! URLs and bodies of API calls. Names come from the change, so each is escaped: none can add a
//! segment or a query.

use http::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::call::{Call, Expected};
use crate::model::{ObjectKey, Request, Resource, Verb};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// Escaped twice, so that it is still no dot after a server or proxy has decoded the path.
const HARMLESS_DOT: &str = "%252E";

/// `api/v1` or `apis/apps/v1`.
pub fn group_version(resource: &Resource) -> String {
    let version = escape(&resource.version);
    match resource.group.as_str() {
        "" => format!("api/{version}"),
        group => format!("apis/{}/{version}", escape(group)),
    }
}

/// All objects of a kind: in one namespace, or with `None` in the whole cluster.
pub fn collection(resource: &Resource, namespace: Option<&str>) -> String {
    let root = group_version(resource);
    let plural = escape(&resource.plural);

    match namespace {
        Some(namespace) if resource.namespaced => {
            format!("/{root}/namespaces/{}/{plural}", escape(namespace))
        }
        _ => format!("/{root}/{plural}"),
    }
}

pub fn object(resource: &Resource, namespace: Option<&str>, name: &str) -> String {
    format!("{}/{}", collection(resource, namespace), escape(name))
}

/// One page of a list. `token` is from the page before, and empty for the first.
pub fn page(resource: &Resource, namespace: Option<&str>, limit: usize, token: &str) -> String {
    let collection = collection(resource, namespace);
    format!("{collection}?limit={limit}&continue={}", escape(token))
}

/// Narrows the path of a page to the objects that have these labels.
pub fn with_labels(page: &str, labels: &str) -> String {
    format!("{page}&labelSelector={}", escape(labels))
}

/// A deletion that the server checks and does not carry out. It takes its options from the body if
/// there is one, and else from the query, so both say so.
pub fn dry_run_deletion(resource: &Resource, key: &ObjectKey) -> Call {
    let path = object(resource, key.namespace.as_deref(), &key.name);
    let kind = resource.kind.clone();
    Call {
        method: Method::DELETE,
        body: br#"{"dryRun":["All"],"propagationPolicy":"Background"}"#.into(),
        ..Call::get(format!("{path}?dryRun=All"), Expected::Deleted { kind })
    }
}

/// The request as a write that the server checks and does not store.
pub fn dry_run(request: &Request) -> Call {
    write(request, "", "dryRun=All&")
}

/// The request as a real write, which only a sandbox gets.
pub fn store(request: &Request) -> Call {
    write(request, "", "")
}

/// The request as a real write to the object's status, which only a sandbox gets.
pub fn store_status(request: &Request) -> Call {
    write(request, "/status", "")
}

/// `subresource` starts with its `/`, and `query` ends with its `&`. Either may be empty.
pub fn write(request: &Request, subresource: &str, query: &str) -> Call {
    let (method, content_type) = match request.verb {
        Verb::Apply { .. } => (Method::PATCH, "application/apply-patch+yaml"),
        Verb::MergePatch => (Method::PATCH, "application/merge-patch+json"),
        Verb::StrategicPatch => (Method::PATCH, "application/strategic-merge-patch+json"),
        Verb::Create => (Method::POST, "application/json"),
        Verb::Update => (Method::PUT, "application/json"),
    };

    let target = target_of(request);
    let options = options_of(request);
    let path = format!("{target}{subresource}?{query}{options}");

    Call {
        method,
        content_type,
        body: request.body.to_string().into_bytes(),
        ..Call::get(path, Expected::object(&request.resource.kind))
    }
}

fn target_of(request: &Request) -> String {
    let namespace = request.namespace.as_deref();
    match request.verb {
        Verb::Create => collection(&request.resource, namespace),
        _ => object(&request.resource, namespace, &request.name),
    }
}

fn options_of(request: &Request) -> String {
    let mut query = format!("fieldManager={}", escape(&request.manager));
    if matches!(request.verb, Verb::Apply { force: true }) {
        query += "&force=true";
    }
    if request.strict {
        query += "&fieldValidation=Strict";
    }
    query
}

fn escape(text: &str) -> String {
    match text {
        "." | ".." => text.replace('.', HARMLESS_DOT),
        _ => utf8_percent_encode(text, RESERVED).to_string(),
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::{Namespace, Pod};
    use serde_json::json;

    use super::*;

    #[test]
    fn no_name_can_drop_the_dry_run_or_reach_another_path() {
        let body = json!({"metadata": {"name": "a/exec?x=#", "namespace": ".."}});
        let verb = Verb::Apply { force: false };
        let request = Request::new(&Resource::of::<Pod>(), verb, body, "m&dryRun=");

        assert_eq!(
            dry_run(&request).path,
            "/api/v1/namespaces/%252E%252E/pods/a%2Fexec%3Fx%3D%23\
             ?dryRun=All&fieldManager=m%26dryRun%3D"
        );
    }

    #[test]
    fn a_cluster_wide_kind_is_in_no_namespace() {
        let path = object(&Resource::of::<Namespace>(), Some("default"), "shop");

        assert_eq!(path, "/api/v1/namespaces/shop");
    }
}
