//! From what a deployer means to do to the request that it sends.

use serde_json::{Map, Value};

use super::{Conflicts, Method, Sending, UnknownFields, Write};
use crate::{
    k8s::{
        generated::{LAST_APPLIED, strip_bookkeeping},
        managed_fields::shared_leaves,
        patch::{MissingMergeKey, three_way},
        schema::{KindSchema, Schema},
    },
    model::{Finding, Object, Request, Resource, Rule, Verb, with_go_escapes},
};

/// Whether [`request`] works out a patch, for which it must know how the kind's lists merge.
pub fn needs_schema(write: &Write, live: Option<&Value>) -> bool {
    live.is_some() && (write.is_patch() || write.sending == Sending::IfDifferent)
}

/// `None` when the deployer finds nothing to send.
pub fn request(
    write: &Write,
    resource: &Resource,
    live: Option<&Value>,
    schema: Option<&KindSchema>,
) -> Result<Option<Request>, Box<Finding>> {
    if write.sending == Sending::IfDifferent
        && live.is_some_and(|live| is_in_sync(write, live, schema))
    {
        return Ok(None);
    }

    let request = match (write.method, live) {
        (Method::ServerSide(conflicts), _) => {
            let force = conflicts == Conflicts::Force;
            with_body(write, resource, Verb::Apply { force }, write.object.clone())
        }
        (Method::Create, _) | (_, None) => {
            with_body(write, resource, Verb::Create, body_for_create(write))
        }
        (Method::Replace, Some(live)) => {
            let mut body = write.object.clone();
            let version = live.at("metadata.resourceVersion").clone();
            body.set(&["metadata", "resourceVersion"], version);
            with_body(write, resource, Verb::Update, body)
        }
        (Method::ClientSide | Method::Patch, Some(live)) => {
            return client_side_patch(write, resource, live, schema);
        }
    };
    Ok(Some(request))
}

/// The live object has all that the manifest says, and nothing that the manifest has dropped.
fn is_in_sync(write: &Write, live: &Value, schema: Option<&KindSchema>) -> bool {
    let schema = schema.map_or(Schema::UNKNOWN, KindSchema::root);
    let wanted = write.compared_as.as_ref().unwrap_or(&write.object);
    let patch = three_way(&last_applied(live), wanted, live, schema);

    let entries = live.list("metadata.managedFields").iter();
    let mut applied = entries.filter(|entry| {
        entry.text("manager") == write.manager && entry.text("operation") == "Apply"
    });
    let has_dropped_a_field = applied.any(|entry| {
        let owned_in = |object| shared_leaves(&entry["fieldsV1"], object, live).len();
        owned_in(wanted) < owned_in(live)
    });
    patch.is_ok_and(|patch| patch.is_empty()) && !has_dropped_a_field
}

fn with_body(write: &Write, resource: &Resource, verb: Verb, body: Value) -> Request {
    Request {
        strict: write.unknown_fields == UnknownFields::Strict,
        ..Request::new(resource, verb, body, &write.manager)
    }
}

fn client_side_patch(
    write: &Write,
    resource: &Resource,
    live: &Value,
    schema: Option<&KindSchema>,
) -> Result<Option<Request>, Box<Finding>> {
    // Only built-in kinds take a strategic patch.
    let (verb, schema) = match schema {
        Some(schema) if schema.built_in => (Verb::StrategicPatch, schema.root()),
        _ => (Verb::MergePatch, Schema::UNKNOWN),
    };

    let (original, wanted) = match &write.patch_base {
        Some(base) => (base.original.clone(), write.object.clone()),
        None => (last_applied(live), with_last_applied(&write.object)),
    };
    let ignores_drift = verb == Verb::MergePatch
        && write
            .patch_base
            .as_ref()
            .is_some_and(|base| !base.undoes_custom_drift);
    let current = if ignores_drift { &original } else { live };

    let patch = three_way(&original, &wanted, current, schema).map_err(unmergeable)?;
    if patch.is_empty() {
        return Ok(None);
    }

    let mut request = with_body(write, resource, verb, wanted);
    request.body = patch.into();
    Ok(Some(request))
}

fn unmergeable(MissingMergeKey(field): MissingMergeKey) -> Finding {
    let message = format!("the list merges on {field}, which is absent");
    Finding::error(Rule::MissingField, message)
        .hint("add the field")
        .field(field)
}

/// The object as it is sent when there is no live one.
pub fn body_for_create(write: &Write) -> Value {
    let mut body = write.object.clone();
    if write.method == Method::ClientSide {
        body = with_last_applied(&body);
        drop_nulls(&mut body);
    }
    // kubectl's library clears it, which lets an exported object be created.
    body.unset(&["metadata", "resourceVersion"]);
    body
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, child| !child.is_null());
            for child in map.values_mut() {
                drop_nulls(child);
            }
        }
        Value::Array(items) => {
            for item in items {
                drop_nulls(item);
            }
        }
        _ => {}
    }
}

/// Null if there is none, so that the patch deletes nothing.
fn last_applied(live: &Value) -> Value {
    let text = live.annotation(LAST_APPLIED).unwrap_or_default();
    serde_json::from_str(text).unwrap_or_default()
}

fn with_last_applied(object: &Value) -> Value {
    let mut object = object.clone();
    object.unset(&["metadata", "annotations", LAST_APPLIED]);
    if object.at("metadata.annotations").is_null() {
        object.set(&["metadata", "annotations"], Map::new());
    }
    object.set_annotation(LAST_APPLIED, as_go_encodes(&object));
    object
}

/// Byte for byte, since a patch is empty only if the last-applied annotation is unchanged.
fn as_go_encodes(object: &Value) -> String {
    with_go_escapes(&object.to_string()) + "\n"
}

/// A patch that turns `live` into exactly `next`. Unlike an update, it needs no other right than an
/// apply does.
pub fn transition(resource: &Resource, live: &Value, next: &Value, manager: &str) -> Request {
    let mut live = live.clone();
    let mut next = next.clone();
    strip_bookkeeping(&mut live);
    strip_bookkeeping(&mut next);

    // Without a schema no list merges, so no merge key can be missing.
    let patch = three_way(&live, &next, &live, Schema::UNKNOWN).unwrap_or_default();
    Request {
        body: patch.into(),
        ..Request::new(resource, Verb::MergePatch, next, manager)
    }
}

/// The write as it is once `live` is deleted, without the addresses that `live` still holds.
pub fn as_create(write: &Write, live: &Value) -> Write {
    let mut write = write.clone();
    write.takeover = None;
    if write.object.is("", "Service") {
        drop_held_addresses(&mut write.object, live);
    }
    write
}

fn drop_held_addresses(service: &mut Value, live: &Value) {
    let live_ports = live.list("spec.ports").iter();
    let mut held: Vec<_> = live_ports.map(|port| &port["nodePort"]).collect();
    held.push(live.at("spec.healthCheckNodePort"));

    for port in service.list_mut("spec.ports") {
        if held.contains(&&port["nodePort"]) {
            port.unset(&["nodePort"]);
        }
    }
    if held.contains(&service.at("spec.healthCheckNodePort")) {
        service.unset(&["spec", "healthCheckNodePort"]);
    }

    let address = service.at("spec.clusterIP");
    if address == live.at("spec.clusterIP") && address != "None" {
        service.unset(&["spec", "clusterIP"]);
        service.unset(&["spec", "clusterIPs"]);
    }
}

/// Another name, as long as `name` and with the same start, so that limits and policies on names
/// see no difference.
pub fn spare_name(name: &str) -> String {
    let ending = if name.ends_with('q') { "zqz" } else { "qzq" };
    let length = name.chars().count();
    let replaced = (length / 2).clamp(1, ending.len());

    let mut spare: String = name.chars().take(length.saturating_sub(replaced)).collect();
    spare.push_str(&ending[ending.len() - replaced..]);
    spare
}
