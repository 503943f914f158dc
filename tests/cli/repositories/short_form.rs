//! `{Deployment: web, ...}` is the usual object of that kind and name, with the other keys laid over
//! it. A workload also takes `image`, `container` and `pod`, for its one container and its Pod's spec.

use std::sync::LazyLock;

use serde_json::Map;

use crate::support::{Value, json};

const WORKLOADS: [&str; 4] = ["DaemonSet", "Deployment", "Job", "StatefulSet"];

static USUAL: LazyLock<Map<String, Value>> = LazyLock::new(|| {
    serde_saphyr::from_str(include_str!("../../../fixtures/repositories/usual.yaml")).unwrap()
});

/// The contents of a file, from text, an object or a list of objects.
pub fn as_text(file: &Value) -> String {
    match file {
        Value::String(text) => text.clone(),
        Value::Array(objects) => objects
            .iter()
            .map(as_text)
            .collect::<Vec<_>>()
            .join("---\n"),
        object => serde_saphyr::to_string(&in_full(object)).unwrap(),
    }
}

pub fn in_full(short: &Value) -> Value {
    let mut rest = short.as_object().unwrap().clone();
    let Some(kind) = USUAL.keys().find(|kind| rest.contains_key(*kind)) else {
        return short.clone();
    };
    let name = rest.remove(kind).unwrap();

    let usual = USUAL[kind].to_string();
    let usual = usual.replace("$NAME", name.as_str().unwrap());
    let mut object = json!({"kind": kind, "metadata": {"name": name}});
    json_patch::merge(&mut object, &serde_json::from_str(&usual).unwrap());

    if WORKLOADS.contains(&kind.as_str()) {
        let pod = take_pod(&mut rest);
        json_patch::merge(&mut object, &json!({"spec": {"template": {"spec": pod}}}));
    }
    json_patch::merge(&mut object, &rest.into());
    object
}

fn take_pod(keys: &mut Map<String, Value>) -> Value {
    let image = keys.remove("image").unwrap_or("app:1".into());
    let mut container = json!({"name": "app", "image": image});
    if let Some(more) = keys.remove("container") {
        json_patch::merge(&mut container, &more);
    }

    let mut pod = json!({"containers": [container]});
    if let Some(more) = keys.remove("pod") {
        json_patch::merge(&mut pod, &more);
    }
    pod
}
