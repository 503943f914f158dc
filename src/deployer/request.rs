//! From an write to the write that carries it out.

use serde_json::Value;

use super::{Conflicts, Method, UnknownFields, Write};
use crate::k8s::generated::LAST_APPLIED;
use crate::k8s::generated::strip_bookkeeping;
use crate::{
    k8s::{
        patch::{MissingMergeKey, three_way},
        schema::{KindSchema, Schema},
    },
    model::{Finding, Object, Request, Resource, Rule, Verb},
};

pub fn needs_schema(write: &Write, live: Option<&Value>) -> bool {
    write.method == Method::ClientSide && live.is_some()
}

/// `None` when the deployer finds nothing to send.
pub fn request(
    write: &Write,
    resource: &Resource,
    live: Option<&Value>,
    schema: Option<&KindSchema>,
) -> Result<Option<Request>, Box<Finding>> {
    let whole = |verb, body| Request {
        strict: write.unknown_fields == UnknownFields::Strict,
        ..Request::new(resource, verb, body, &write.manager)
    };
    Ok(Some(match (write.method, live) {
        (Method::ServerSide(conflicts), _) => whole(
            Verb::Apply {
                force: conflicts == Conflicts::Force,
            },
            write.object.clone(),
        ),
        (Method::Create, _) | (_, None) => whole(Verb::Create, body_for_create(write)),
        (Method::Replace, Some(live)) => {
            let mut body = write.object.clone();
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
            let modified = with_last_applied(&write.object);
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

pub fn body_for_create(write: &Write) -> Value {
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
    if write.method != Method::ClientSide {
        return write.object.clone();
    }
    let mut body = with_last_applied(&write.object);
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

/// The write as it is once `live` is deleted, without the addresses that `live` still holds.
pub fn as_create(write: &Write, live: &Value) -> Write {
    let mut write = Write {
        takeover: None,
        ..write.clone()
    };
    let object = &mut write.object;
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
    write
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
