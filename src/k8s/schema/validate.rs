//! The client-side check: an object against its schema, accepting what the server accepts.

use serde_json::{Map, Value};

use super::{KindSchema, Problem, Schema, Violation, cel, defaults, formats, metadata};
use crate::{
    k8s::quantity::Quantity,
    model::{FieldPath, Object, did_you_mean},
};

/// The schema calls these required, but the server defaults them or takes their zero value.
const OPTIONAL_AFTER_ALL: &[(&str, &str)] = &[
    ("RoleRef", "apiGroup"),
    ("StatefulSetSpec", "serviceName"),
    ("NetworkPolicySpec", "podSelector"),
    ("HTTPHeader", "value"),
    ("Sysctl", "value"),
    ("LimitRangeSpec", "limits"),
    ("PreferredSchedulingTerm", "preference"),
    ("PodFailurePolicy", "rules"),
    ("PodFailurePolicyOnPodConditionsPattern", "status"),
    ("ISCSIVolumeSource", "lun"),
    ("SleepAction", "seconds"),
    ("ProjectedVolumeSource", "sources"),
    ("EndpointSlice", "endpoints"),
    ("ControllerRevision", "revision"),
    ("Event", "involvedObject"),
    ("Condition", "message"),
    ("CustomResourceDefinitionVersion", "served"),
    ("CustomResourceDefinitionVersion", "storage"),
];

/// `live` feeds CEL's `oldSelf`.
pub fn check(kind: &KindSchema, object: &Value, live: Option<&Value>) -> Vec<Violation> {
    let mut object = object.clone();
    if !kind.built_in {
        defaults::apply(kind.root(), &mut object);
    }
    let mut walk = Walk {
        built_in: kind.built_in,
        structural: true,
        type_of_root: object.kind(),
        found: Vec::new(),
    };
    walk.value(kind.root(), &object, &FieldPath::default());
    // The server drops `status` from what a deployer sends, once it has decoded it.
    walk.found
        .retain(|it| it.stops_decoding() || !it.field.starts_with(&FieldPath::of("status")));
    let mut found = walk.found;
    if !kind.built_in
        && found
            .iter()
            .all(|violation| violation.problem == Problem::Unknown)
    {
        found.extend(cel::check(kind.root().own, &object, live));
    }
    found.extend(metadata::check(&object, kind.built_in));
    found
}

/// For a document that is no Kubernetes object.
pub fn check_document(schema: &Value, document: &Value) -> Vec<Violation> {
    let mut walk = Walk {
        built_in: false,
        structural: true,
        type_of_root: "",
        found: Vec::new(),
    };
    walk.value(Schema::new(schema, schema), document, &FieldPath::default());
    walk.found
}

struct Walk<'a> {
    built_in: bool,
    /// False inside `anyOf` and its kin, which constrain values and declare no fields.
    structural: bool,
    type_of_root: &'a str,
    found: Vec<Violation>,
}

impl Walk<'_> {
    fn report(&mut self, problem: Problem, path: &FieldPath, detail: Option<String>) {
        self.found
            .extend(detail.map(|detail| Violation::new(problem, path.clone(), detail)));
    }

    fn value(&mut self, schema: Schema<'_>, value: &Value, path: &FieldPath) {
        if value.is_null() && (self.built_in || schema.get("nullable") == true) {
            return;
        }
        if let Some(violation) = wrong_type(schema, value, path) {
            return self.found.push(violation);
        }
        if self.built_in && value == "" && schema.type_name != "Quantity" {
            return;
        }
        let allowed = schema.get("enum").list("");
        if !allowed.is_empty() && !allowed.contains(value) {
            let names: Vec<_> = allowed.iter().map(Value::to_string).collect();
            let hint = did_you_mean(value.text(""), schema.get("enum").texts(""));
            let detail = format!("must be one of {}", names.join(", "));
            self.found.push(Violation {
                hint,
                ..Violation::new(Problem::Invalid, path.clone(), detail)
            });
        }
        match value {
            Value::Object(map) => self.map(schema, map, path),
            Value::Array(items) => self.list(schema, items, path),
            Value::String(text)
                if schema.type_name == "Quantity" && Quantity::parse(text).is_none() =>
            {
                self.report(
                    Problem::WrongType,
                    path,
                    Some("is no quantity, such as 500m or 1Gi".into()),
                );
            }
            Value::String(text) => {
                self.report(Problem::Invalid, path, formats::string(schema, text));
                self.found.extend(
                    formats::pattern(schema, text)
                        .map(|(problem, detail)| Violation::new(problem, path.clone(), detail)),
                );
            }
            Value::Number(number) => {
                self.report(
                    Problem::Invalid,
                    path,
                    number.as_f64().and_then(|it| formats::number(schema, it)),
                );
            }
            Value::Bool(_) | Value::Null => {}
        }
        if !self.built_in {
            self.combinations(schema, value, path);
        }
    }

    fn map(&mut self, schema: Schema<'_>, map: &Map<String, Value>, path: &FieldPath) {
        let is_resource = (path.0.is_empty() && !self.type_of_root.is_empty())
            || schema.get("x-kubernetes-embedded-resource") == true;
        let is_open = !self.structural
            || schema.get("x-kubernetes-preserve-unknown-fields") == true
            || (schema.get("properties").is_null()
                && (self.built_in || schema.get("type").is_null()));
        for (key, value) in map {
            match (schema.field(key), key.as_str()) {
                (_, "metadata") if is_resource && !self.built_in && self.structural => {
                    self.value(schema.child(&metadata::SCHEMA), value, &path.key(key));
                    // The name is all of `metadata` that a CRD may restrict.
                    if let Some((own, name)) = schema
                        .field(key)
                        .and_then(|it| it.field("name"))
                        .zip(value.get("name").filter(|it| it.is_string()))
                    {
                        self.value(own, name, &path.key(key).key("name"));
                    }
                }
                (Some(field), _) => self.value(field, value, &path.key(key)),
                (None, "apiVersion" | "kind") if is_resource => {}
                (None, _) if is_open => {}
                (None, _) => {
                    let hint = did_you_mean(
                        key,
                        schema
                            .get("properties")
                            .entries("")
                            .map(|(name, _)| name.as_str()),
                    );
                    self.found.push(Violation {
                        hint,
                        ..Violation::new(Problem::Unknown, path.key(key), "")
                    });
                }
            }
        }
        let type_name = if path.0.is_empty() {
            self.type_of_root
        } else {
            schema.type_name
        };
        for key in schema.get("required").texts("") {
            let absent = map
                .get(key)
                .is_none_or(|value| self.built_in && (value.is_null() || value == ""));
            if absent && !(self.built_in && OPTIONAL_AFTER_ALL.contains(&(type_name, key))) {
                self.report(
                    Problem::Missing,
                    &path.key(key),
                    Some("Required value".into()),
                );
            }
        }
        self.report(
            Problem::Invalid,
            path,
            formats::size(schema, "Properties", map.len(), "entries"),
        );
    }

    fn list(&mut self, schema: Schema<'_>, items: &[Value], path: &FieldPath) {
        let mut seen = std::collections::HashSet::new();
        for (index, item) in items.iter().enumerate() {
            self.value(schema.items(), item, &path.index(index));
            if let Some(identity) = schema
                .identity_of(item)
                .map(|keys| Value::from(keys).to_string())
                && !seen.insert(identity.clone())
            {
                let problem = if self.built_in {
                    Problem::DuplicateItem
                } else {
                    Problem::Invalid
                };
                self.report(
                    problem,
                    &path.index(index),
                    Some(format!("duplicate entries for key {identity}")),
                );
            }
        }
        self.report(
            Problem::Invalid,
            path,
            formats::size(schema, "Items", items.len(), "items"),
        );
    }

    fn combinations(&mut self, schema: Schema<'_>, value: &Value, path: &FieldPath) {
        let violations_of = |branch: &Value| {
            let mut walk = Walk {
                built_in: false,
                structural: false,
                type_of_root: "",
                found: Vec::new(),
            };
            walk.value(schema.child(branch), value, path);
            walk.found
        };
        let branches = |keyword: &str| schema.get(keyword).list("");
        let matching = |keyword: &str| {
            branches(keyword)
                .iter()
                .filter(|it| violations_of(it).is_empty())
                .count()
        };
        self.found
            .extend(branches("allOf").iter().flat_map(violations_of));
        let detail = if !branches("anyOf").is_empty() && matching("anyOf") == 0 {
            "must match at least one alternative of `anyOf`"
        } else if !branches("oneOf").is_empty() && matching("oneOf") != 1 {
            "must match exactly one alternative of `oneOf`"
        } else if schema.get("not").is_object() && violations_of(schema.get("not")).is_empty() {
            "must not match the schema under `not`"
        } else {
            return;
        };
        self.report(Problem::Invalid, path, Some(detail.into()));
    }
}

fn wrong_type(schema: Schema<'_>, value: &Value, path: &FieldPath) -> Option<Violation> {
    let actual = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    let int_or_string = schema.get("x-kubernetes-int-or-string") == true
        || schema.text("format") == "int-or-string";
    let expected: &[&str] = match schema.text("type") {
        _ if schema.type_name == "Quantity" => &["string", "integer", "number"],
        _ if int_or_string => &["integer", "string"],
        "" => return None,
        "number" => &["number", "integer"],
        other => &[other],
    };
    let hint = match (expected, actual) {
        _ if expected.contains(&actual) => return None,
        (["string"], "boolean" | "integer" | "number") => {
            Some("put the value in quotes, or YAML does not read it as text")
        }
        (["integer" | "boolean"], "string") => Some("write the value without quotes"),
        _ => None,
    };
    let detail = format!("expected {}, got {actual}", expected.join(" or "));
    Some(Violation {
        hint: hint.map(Into::into),
        ..Violation::new(Problem::WrongType, path.clone(), detail)
    })
}
