//! URLs and bodies of API calls. Names come from the change, so each is escaped: none can add a segment or a query.

use http::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::call::{Call, Expected};
use crate::model::{Request, Resource, Verb};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

fn escape(text: &str) -> String {
    match text {
        "." | ".." => text.replace('.', "%252E"),
        _ => utf8_percent_encode(text, RESERVED).to_string(),
    }
}

pub fn group_version(resource: &Resource) -> String {
    match resource.group.as_str() {
        "" => format!("api/{}", escape(&resource.version)),
        group => format!("apis/{}/{}", escape(group), escape(&resource.version)),
    }
}

pub fn collection(resource: &Resource, namespace: Option<&str>) -> String {
    let scope = namespace
        .filter(|_| resource.namespaced)
        .map(|name| format!("/namespaces/{}", escape(name)));
    format!(
        "/{}{}/{}",
        group_version(resource),
        scope.unwrap_or_default(),
        escape(&resource.plural)
    )
}

pub fn object(resource: &Resource, namespace: Option<&str>, name: &str) -> String {
    format!("{}/{}", collection(resource, namespace), escape(name))
}

pub fn page(resource: &Resource, namespace: Option<&str>, limit: usize, token: &str) -> String {
    format!(
        "{}?limit={limit}&continue={}",
        collection(resource, namespace),
        escape(token)
    )
}

pub fn dry_run(request: &Request) -> Call {
    write(request, "", "dryRun=All&")
}

pub fn write(request: &Request, subresource: &str, query: &str) -> Call {
    let (method, content_type) = match request.verb {
        Verb::Apply { .. } => (Method::PATCH, "application/apply-patch+yaml"),
        Verb::MergePatch => (Method::PATCH, "application/merge-patch+json"),
        Verb::StrategicPatch => (Method::PATCH, "application/strategic-merge-patch+json"),
        Verb::Create => (Method::POST, "application/json"),
        Verb::Update => (Method::PUT, "application/json"),
    };
    let mut path = match request.verb {
        Verb::Create => collection(&request.resource, request.namespace.as_deref()),
        _ => object(
            &request.resource,
            request.namespace.as_deref(),
            &request.name,
        ),
    };
    path += &format!(
        "{subresource}?{query}fieldManager={}",
        escape(&request.manager)
    );
    if request.verb == (Verb::Apply { force: true }) {
        path += "&force=true";
    }
    if request.strict {
        path += "&fieldValidation=Strict";
    }
    Call {
        method,
        content_type,
        body: request.body.to_string().into_bytes(),
        ..Call::get(path, Expected::object(&request.resource.kind))
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;

    use super::*;

    #[test]
    fn no_name_can_drop_the_dry_run_or_reach_another_path() {
        let body = serde_json::json!({"metadata": {"name": "a/exec?x=#", "namespace": ".."}});
        let request = Request::new(
            &Resource::of::<Pod>(),
            Verb::Apply { force: false },
            body,
            "m&dryRun=",
        );
        assert_eq!(
            dry_run(&request).path,
            "/api/v1/namespaces/%252E%252E/pods/a%2Fexec%3Fx%3D%23?dryRun=All&fieldManager=m%26dryRun%3D"
        );
    }
}
