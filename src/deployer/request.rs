//! From an intent to the write that carries it out.

use serde_json::Value;

use super::{Conflicts, Intent, LAST_APPLIED, Method, UnknownFields};
use crate::{
    k8s::{
        patch::{MissingMergeKey, three_way},
        schema::{KindSchema, Schema},
    },
    model::{Finding, Object, Request, Resource, Rule, Verb},
};

pub fn needs_schema(intent: &Intent, live: Option<&Value>) -> bool {
    intent.method == Method::ClientSide && live.is_some()
}

/// `None` when the deployer finds nothing to send.
pub fn request(
    intent: &Intent,
    resource: &Resource,
    live: Option<&Value>,
    schema: Option<&KindSchema>,
) -> Result<Option<Request>, Box<Finding>> {
    let whole = |verb, body| Request {
        strict: intent.unknown_fields == UnknownFields::Strict,
        ..Request::new(resource, verb, body, &intent.manager)
    };
    Ok(Some(match (intent.method, live) {
        (Method::Nothing, _) => return Ok(None),
        (Method::ServerSide(conflicts), _) => whole(
            Verb::Apply {
                force: conflicts == Conflicts::Force,
            },
            intent.object.clone(),
        ),
        (Method::Create, _) | (_, None) => whole(Verb::Create, body_for_create(intent)),
        (Method::Replace, Some(live)) => {
            let mut body = intent.object.clone();
            body.set(
                &["metadata", "resourceVersion"],
                live.at("metadata.resourceVersion").clone(),
            );
            whole(Verb::Update, body)
        }
        (Method::ClientSide, Some(live)) => {
            let original = live
                .annotation(LAST_APPLIED)
                .and_then(|text| serde_json::from_str(text).ok())
                .unwrap_or_default();
            let modified = with_last_applied(&intent.object);
            let strategic = schema.filter(|schema| schema.built_in);
            let patch = three_way(
                &original,
                &modified,
                live,
                strategic.map_or(Schema::UNKNOWN, KindSchema::root),
            )
            .map_err(|MissingMergeKey(field)| {
                let finding = Finding::error(
                    Rule::MissingField,
                    format!("the list merges on {field}, which is absent"),
                );
                finding.hint("add the field").field(field)
            })?;
            if patch.is_empty() {
                return Ok(None);
            }
            let verb = if strategic.is_some() {
                Verb::StrategicPatch
            } else {
                Verb::MergePatch
            };
            Request {
                body: patch.into(),
                ..whole(verb, modified)
            }
        }
    }))
}

pub fn body_for_create(intent: &Intent) -> Value {
    fn drop_nulls(value: &mut Value) {
        match value {
            Value::Object(map) => {
                map.retain(|_, value| !value.is_null());
                map.values_mut().for_each(drop_nulls);
            }
            Value::Array(items) => items.iter_mut().for_each(drop_nulls),
            _ => {}
        }
    }
    if intent.method != Method::ClientSide {
        return intent.object.clone();
    }
    let mut body = with_last_applied(&intent.object);
    drop_nulls(&mut body);
    body
}

/// The annotation is written byte for byte as Go writes it, since a patch is empty only if it is unchanged.
fn with_last_applied(object: &Value) -> Value {
    let mut object = object.clone();
    object.unset(&["metadata", "annotations", LAST_APPLIED]);
    if object.at("metadata.annotations").is_null() {
        object.set(&["metadata", "annotations"], serde_json::Map::new());
    }
    let mut text = String::new();
    for character in object.to_string().chars() {
        match character {
            '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => {
                text += &format!("\\u{:04x}", u32::from(character))
            }
            _ => text.push(character),
        }
    }
    object.set_annotation(LAST_APPLIED, text + "\n");
    object
}

/// A patch that turns `live` into exactly `next`. Unlike an update, it needs no other right than an apply does.
pub fn transition(resource: &Resource, live: &Value, next: &Value, manager: &str) -> Request {
    let [mut live, mut next] = [live, next].map(Value::clone);
    for object in [&mut live, &mut next] {
        strip_bookkeeping(object);
    }
    let patch = three_way(&live, &next, &live, Schema::UNKNOWN).unwrap_or_default();
    Request {
        body: patch.into(),
        ..Request::new(resource, Verb::MergePatch, next, manager)
    }
}

/// The intent as it is once `live` is deleted, without the addresses that `live` still holds.
pub fn as_create(intent: &Intent, live: &Value) -> Intent {
    let mut intent = Intent {
        takeover: None,
        ..intent.clone()
    };
    let object = &mut intent.object;
    if object.is("", "Service") {
        let held = |port: &Value| {
            live.list("spec.ports")
                .iter()
                .map(|it| &it["nodePort"])
                .chain([live.at("spec.healthCheckNodePort")])
                .any(|it| it == port)
        };
        for port in object
            .list_mut("spec.ports")
            .iter_mut()
            .filter(|port| held(&port["nodePort"]))
        {
            port.unset(&["nodePort"]);
        }
        if held(object.at("spec.healthCheckNodePort")) {
            object.unset(&["spec", "healthCheckNodePort"]);
        }
        if object.at("spec.clusterIP") == live.at("spec.clusterIP")
            && object.text("spec.clusterIP") != "None"
        {
            object.unset(&["spec", "clusterIP"]);
            object.unset(&["spec", "clusterIPs"]);
        }
    }
    intent
}

/// As long as `name` and with the same start, so that limits and policies on names see no difference.
pub fn spare_name(name: &str) -> String {
    let length = name.chars().count();
    let tail = if name.ends_with('q') { "zqz" } else { "qzq" };
    let replaced = (length / 2).clamp(1, tail.len());
    name.chars()
        .take(length.saturating_sub(replaced))
        .chain(tail.chars().skip(tail.len() - replaced))
        .collect()
}

fn strip_bookkeeping(object: &mut Value) {
    object.unset(&["status"]);
    for key in [
        "uid",
        "resourceVersion",
        "generation",
        "creationTimestamp",
        "managedFields",
        "selfLink",
    ] {
        object.unset(&["metadata", key]);
    }
}

/// A dry run's answer without the values that the server made up, unless `asked` (or the live object) has them.
pub fn without_generated(mut object: Value, asked: &[&Value]) -> Value {
    strip_bookkeeping(&mut object);
    let was_given = |path: &str| asked.iter().any(|it| !it.at(path).is_null());
    if object.is("", "Service") {
        if !was_given("spec.clusterIP") && !was_given("spec.clusterIPs") {
            object.unset(&["spec", "clusterIP"]);
            object.unset(&["spec", "clusterIPs"]);
        }
        if !was_given("spec.healthCheckNodePort") {
            object.unset(&["spec", "healthCheckNodePort"]);
        }
        let given = |port: &Value| {
            asked
                .iter()
                .flat_map(|it| it.list("spec.ports"))
                .any(|it| it["nodePort"] == port["nodePort"])
        };
        object
            .list_mut("spec.ports")
            .iter_mut()
            .filter(|port| !given(port))
            .for_each(|port| _ = port.unset(&["nodePort"]));
    }
    if object.is("batch", "Job") && !was_given("spec.selector") {
        object.unset(&["spec", "selector"]);
        for key in [
            "controller-uid",
            "job-name",
            "batch.kubernetes.io/controller-uid",
            "batch.kubernetes.io/job-name",
        ] {
            object.unset(&["spec", "template", "metadata", "labels", key]);
            object.unset(&["metadata", "labels", key]);
        }
    }
    object
}
