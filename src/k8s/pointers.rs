//! The Services that Ingresses and routes send to, and the workloads that autoscalers scale.

use std::collections::HashSet;

use serde_json::Value;

use super::references::matching_fields;
use crate::model::{FieldPath, Object, ObjectKey, secret::has_placeholder};

pub const GATEWAY_API: &str = "gateway.networking.k8s.io";

/// To the AWS Load Balancer Controller, a backend with this port is the name of an annotation.
const NO_SERVICE: &str = "use-annotation";

/// One place where an object names its target.
pub struct Pointer {
    pub target: ObjectKey,
    /// Of a Service: a name or a number.
    pub port: Option<Value>,
    pub field: FieldPath,
}

impl Pointer {
    /// A Service that is only a name needs no ports.
    pub fn is_met_by(&self, target: &Value) -> bool {
        let Some(wanted) = &self.port else {
            return true;
        };
        let mut ports = target.list("spec.ports").iter();
        target.text("spec.type") == "ExternalName"
            || ports.any(|port| port["name"] == *wanted || port["port"] == *wanted)
    }

    pub fn destination(&self) -> (ObjectKey, Option<Value>) {
        (self.target.clone(), self.port.clone())
    }
}

/// Each once. `key` is the object's own, since an item of a list has no kind.
pub fn pointers_of(object: &Value, key: &ObjectKey) -> Vec<Pointer> {
    type Reader = fn(&Value, Option<&str>) -> Option<(ObjectKey, Option<Value>)>;
    let (patterns, read): (&[&str], Reader) = match (key.group.as_str(), key.kind.as_str()) {
        ("networking.k8s.io", "Ingress") => (
            &[
                "defaultBackend.service",
                "rules.*.http.paths.*.backend.service",
            ],
            of_an_ingress,
        ),
        (GATEWAY_API, "HTTPRoute" | "GRPCRoute") => (&["rules.*.backendRefs.*."], of_a_route),
        ("autoscaling", "HorizontalPodAutoscaler") => (&["scaleTargetRef"], of_an_autoscaler),
        _ => return Vec::new(),
    };

    let mut pointers = Vec::new();
    let mut seen = HashSet::new();
    for pattern in patterns {
        for field in matching_fields(object, &FieldPath::of("spec"), pattern) {
            let found = field
                .get(object)
                .and_then(|one| read(one, key.namespace.as_deref()));
            let Some((target, port)) = found.filter(|(target, _)| is_a_name(&target.name)) else {
                continue;
            };
            let pointer = Pointer {
                target,
                port,
                field: field.key("name"),
            };
            if seen.insert(pointer.destination()) {
                pointers.push(pointer);
            }
        }
    }
    pointers
}

fn is_a_name(text: &str) -> bool {
    !text.is_empty() && !has_placeholder(text)
}

fn of_an_ingress(backend: &Value, namespace: Option<&str>) -> Option<(ObjectKey, Option<Value>)> {
    let port = backend
        .entries("port")
        .map(|(_, port)| port)
        .find(|port| !port.is_null())?;
    let service = ObjectKey::new("", "Service", namespace, backend.text("name"));
    (port != NO_SERVICE).then(|| (service, Some(port.clone())))
}

fn of_a_route(backend: &Value, namespace: Option<&str>) -> Option<(ObjectKey, Option<Value>)> {
    let is_a_service = backend.text("group").is_empty() && matches!(backend.kind(), "" | "Service");
    if !is_a_service || backend["weight"] == 0 {
        return None;
    }
    let namespace = backend.optional_text("namespace").or(namespace);
    let service = ObjectKey::new("", "Service", namespace, backend.text("name"));
    Some((service, backend.get("port").cloned()))
}

fn of_an_autoscaler(target: &Value, namespace: Option<&str>) -> Option<(ObjectKey, Option<Value>)> {
    let key = ObjectKey::new(
        target.group(),
        target.kind(),
        namespace,
        target.text("name"),
    );
    Some((key, None))
}
