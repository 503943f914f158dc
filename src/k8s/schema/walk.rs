//! Walks a value and its schema side by side, and notes where the two disagree.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::{
    Problem, Schema, Violation,
    formats::{self, Measure},
    metadata, pattern, types,
};
use crate::{
    k8s::quantity::Quantity,
    model::{FieldPath, Object, did_you_mean},
};

/// Go types with a field that the schema calls required, though the server defaults it or takes
/// its zero value.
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

/// Of one object's violations. Each item of a long list may quote a long `enum`.
const MAX_REPORTED_BYTES: usize = 8 << 20;
/// What a violation takes besides its field and its detail.
const VIOLATION_BYTES: usize = 256;

/// How the server reads a value, which decides what the schema means.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Decoding {
    /// Into a Go type, which the schema only describes. To Go, null and `""` mean "not set".
    GoType,
    /// By the schema itself, as for a custom resource.
    Schema,
    /// By a branch of `anyOf` or its kin, which constrains values and declares no fields.
    Branch,
}

/// One pass over one value.
pub struct SchemaWalk<'a> {
    decoding: Decoding,
    /// The kind, if the value is a Kubernetes object.
    root_kind: Option<&'a str>,
    violations: Vec<Violation>,
    reported_bytes: usize,
}

impl<'a> SchemaWalk<'a> {
    pub fn of_object(schema: Schema<'_>, object: &'a Value, decoding: Decoding) -> Vec<Violation> {
        let walk = Self::new(decoding, object.optional_text("kind"));
        walk.run(schema, object, &FieldPath::default())
    }

    pub fn of_document(schema: Schema<'_>, document: &Value) -> Vec<Violation> {
        Self::new(Decoding::Schema, None).run(schema, document, &FieldPath::default())
    }

    fn of_branch(branch: Schema<'_>, value: &Value, path: &FieldPath) -> Vec<Violation> {
        Self::new(Decoding::Branch, None).run(branch, value, path)
    }

    fn new(decoding: Decoding, root_kind: Option<&'a str>) -> Self {
        Self {
            decoding,
            root_kind,
            violations: Vec::new(),
            reported_bytes: 0,
        }
    }

    fn run(mut self, schema: Schema<'_>, value: &Value, path: &FieldPath) -> Vec<Violation> {
        self.check_value(schema, value, path);
        if self.is_full() {
            let detail = "the rest is not checked, since too much is wrong already";
            let mut violation = Violation::new(Problem::OverLimit, path.clone(), detail);
            violation.hint = Some("correct what is reported, and run again".into());
            self.violations.push(violation);
        }
        self.violations
    }

    fn is_full(&self) -> bool {
        self.reported_bytes > MAX_REPORTED_BYTES
    }

    fn add(&mut self, violation: Violation) {
        if self.is_full() {
            return;
        }
        let text_bytes = violation.field.to_string().len() + violation.detail.len();
        self.reported_bytes += VIOLATION_BYTES + text_bytes;
        self.violations.push(violation);
    }

    fn is_go_type(&self) -> bool {
        self.decoding == Decoding::GoType
    }

    fn report(&mut self, problem: Problem, path: &FieldPath, detail: impl Into<String>) {
        let violation = Violation::new(problem, path.clone(), detail);
        self.add(violation);
    }

    fn check_value(&mut self, schema: Schema<'_>, value: &Value, path: &FieldPath) {
        if self.is_full() {
            return;
        }
        if value.is_null() && (self.is_go_type() || schema.is_true("nullable")) {
            return;
        }
        if let Some(violation) = types::mismatch(schema, value, path) {
            self.add(violation);
            return;
        }
        if self.is_go_type() && value == "" && !types::is_quantity(schema) {
            return;
        }

        self.check_enum(schema, value, path);
        match value {
            Value::Object(map) => self.check_map(schema, map, path),
            Value::Array(items) => self.check_list(schema, items, path),
            Value::String(text) => self.check_string(schema, text, path),
            Value::Number(number) => {
                if let Err(detail) = formats::check_number(schema, number) {
                    self.report(Problem::Invalid, path, detail);
                }
            }
            Value::Bool(_) | Value::Null => {}
        }

        if !self.is_go_type() {
            self.check_branches(schema, value, path);
        }
    }

    fn check_enum(&mut self, schema: Schema<'_>, value: &Value, path: &FieldPath) {
        let allowed = schema.list("enum");
        if allowed.is_empty() || allowed.contains(value) {
            return;
        }

        let names: Vec<String> = allowed.iter().map(Value::to_string).collect();
        let detail = format!("must be one of {}", names.join(", "));
        let given = value.as_str().unwrap_or_default();

        let mut violation = Violation::new(Problem::Invalid, path.clone(), detail);
        violation.hint = did_you_mean(given, allowed.iter().filter_map(Value::as_str));
        self.add(violation);
    }

    fn check_string(&mut self, schema: Schema<'_>, text: &str, path: &FieldPath) {
        if types::is_quantity(schema) && Quantity::parse(text).is_none() {
            let detail = "is no quantity, such as 500m or 1Gi";
            self.report(Problem::WrongType, path, detail);
            return;
        }

        if let Err(detail) = formats::check_string(schema, text) {
            self.report(Problem::Invalid, path, detail);
        }
        if let Some(violation) = pattern::mismatch(schema, text, path) {
            self.add(violation);
        }
    }

    fn check_map(&mut self, schema: Schema<'_>, map: &Map<String, Value>, path: &FieldPath) {
        let is_resource =
            self.kind_at(path).is_some() || schema.is_true("x-kubernetes-embedded-resource");
        let takes_any_field = self.takes_any_field(schema);

        for (key, value) in map {
            let is_type_field = is_resource && (key == "apiVersion" || key == "kind");

            if is_resource && key == "metadata" && self.decoding == Decoding::Schema {
                self.check_custom_metadata(schema, value, &path.key(key));
            } else if let Some(field) = schema.field(key) {
                self.check_value(field, value, &path.key(key));
            } else if !is_type_field && !takes_any_field {
                self.add(unknown_field(schema, key, path));
            }
        }

        self.check_required(schema, map, path);
        if let Err(detail) = formats::check_size(schema, Measure::ENTRIES, map.len()) {
            self.report(Problem::Invalid, path, detail);
        }
    }

    /// The object's kind, at its root and nowhere else.
    fn kind_at(&self, path: &FieldPath) -> Option<&'a str> {
        if path.0.is_empty() {
            self.root_kind
        } else {
            None
        }
    }

    fn takes_any_field(&self, schema: Schema<'_>) -> bool {
        if schema.is_true("x-kubernetes-preserve-unknown-fields") {
            return true;
        }

        let declares_no_field = schema.get("properties").is_null();
        match self.decoding {
            Decoding::GoType => declares_no_field,
            Decoding::Schema => declares_no_field && schema.get("type").is_null(),
            Decoding::Branch => true,
        }
    }

    fn check_custom_metadata(&mut self, resource: Schema<'_>, metadata: &Value, path: &FieldPath) {
        self.check_value(resource.child(&metadata::SCHEMA), metadata, path);

        // The name is all of `metadata` that a CRD may restrict.
        if let Some(restriction) = resource.field_or_unknown("metadata").field("name")
            && let Some(name @ Value::String(_)) = metadata.get("name")
        {
            self.check_value(restriction, name, &path.key("name"));
        }
    }

    fn check_required(&mut self, schema: Schema<'_>, map: &Map<String, Value>, path: &FieldPath) {
        let type_name = self.kind_at(path).unwrap_or(schema.type_name);

        for key in schema.get("required").texts("") {
            let is_missing = if self.is_go_type() {
                is_unset_in_go(map.get(key)) && !OPTIONAL_AFTER_ALL.contains(&(type_name, key))
            } else {
                !map.contains_key(key)
            };
            if is_missing {
                self.report(Problem::Missing, &path.key(key), "Required value");
            }
        }
    }

    fn check_list(&mut self, schema: Schema<'_>, items: &[Value], path: &FieldPath) {
        let mut identities = HashSet::new();
        for (index, item) in items.iter().enumerate() {
            let item_path = path.index(index);
            self.check_value(schema.items(), item, &item_path);

            if let Some(identity) = schema.identity_of(item) {
                let identity = Value::Array(identity).to_string();
                if identities.contains(&identity) {
                    self.report_duplicate(&identity, &item_path);
                }
                identities.insert(identity);
            }
        }

        if let Err(detail) = formats::check_size(schema, Measure::ITEMS, items.len()) {
            self.report(Problem::Invalid, path, detail);
        }
    }

    fn report_duplicate(&mut self, identity: &str, path: &FieldPath) {
        let problem = match self.decoding {
            Decoding::GoType => Problem::DuplicateItem,
            Decoding::Schema | Decoding::Branch => Problem::Invalid,
        };
        let detail = format!("duplicate entries for key {identity}");
        self.report(problem, path, detail);
    }

    /// `allOf`, `anyOf`, `oneOf` and `not`.
    fn check_branches(&mut self, schema: Schema<'_>, value: &Value, path: &FieldPath) {
        for branch in schema.list("allOf") {
            for violation in Self::of_branch(schema.child(branch), value, path) {
                self.add(violation);
            }
        }

        let fits = |branch: &Value| Self::of_branch(schema.child(branch), value, path).is_empty();
        let any_of = schema.list("anyOf");
        let one_of = schema.list("oneOf");
        let not = schema.get("not");

        let detail = if !any_of.is_empty() && !any_of.iter().any(fits) {
            "must match at least one alternative of `anyOf`"
        } else if !one_of.is_empty() && one_of.iter().filter(|branch| fits(branch)).count() != 1 {
            "must match exactly one alternative of `oneOf`"
        } else if not.is_object() && fits(not) {
            "must not match the schema under `not`"
        } else {
            return;
        };
        self.report(Problem::Invalid, path, detail);
    }
}

fn is_unset_in_go(value: Option<&Value>) -> bool {
    value.is_none_or(|value| value.is_null() || value == "")
}

fn unknown_field(schema: Schema<'_>, key: &str, parent: &FieldPath) -> Violation {
    let declared = schema.get("properties").entries("");

    let mut violation = Violation::new(Problem::Unknown, parent.key(key), "");
    violation.hint = did_you_mean(key, declared.map(|(name, _)| name.as_str()));
    violation
}
