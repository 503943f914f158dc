use serde_json::json;

use super::*;

fn problems(spec_schema: Value, spec: Value) -> Vec<(Problem, String)> {
    let schema = json!({"type": "object", "properties": {"spec": spec_schema}});
    let crd = json!({"spec": {"versions": [{"name": "v1", "served": true, "schema": {"openAPIV3Schema": schema}}]}});
    let object =
        json!({"apiVersion": "a.b/v1", "kind": "W", "metadata": {"name": "w"}, "spec": spec});
    let found = check(&KindSchema::of_crd(&crd, "v1").unwrap(), &object, None);
    found
        .into_iter()
        .map(|violation| (violation.problem, violation.field.to_string()))
        .collect()
}

#[test]
fn each_keyword_accepts_one_value_and_refuses_another() {
    let map_list = json!({"type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["k"],
        "items": {"type": "object", "properties": {"k": {"type": "string", "default": "a"}}}});
    let one_of = json!({"type": "object", "properties": {"a": {}, "b": {}},
        "oneOf": [{"required": ["a"]}, {"required": ["b"]}]});
    for (schema, good, bad) in [
        (json!({"type": "integer"}), json!(1), json!(1.5)),
        (
            json!({"type": "integer", "format": "int32"}),
            json!(1),
            json!(1u64 << 31),
        ),
        (
            json!({"type": "number", "maximum": 5, "exclusiveMaximum": true}),
            json!(4),
            json!(5),
        ),
        (
            json!({"type": "number", "multipleOf": 0.1}),
            json!(0.3),
            json!(0.35),
        ),
        (
            json!({"type": "string", "enum": ["a"]}),
            json!("a"),
            json!(""),
        ),
        (
            json!({"type": "string", "pattern": "^a+$"}),
            json!("aa"),
            json!("ab"),
        ),
        (
            json!({"type": "string", "pattern": r"^[\w-.]+$"}),
            json!("a-b"),
            json!("é"),
        ),
        (
            json!({"type": "array", "items": {"type": "integer", "default": 1}}),
            json!([null]),
            json!(["a"]),
        ),
        (
            json!({"type": "string", "maxLength": 1}),
            json!("é"),
            json!("ab"),
        ),
        (
            json!({"type": "string", "format": "date-time"}),
            json!("2024-01-02T03:04:05Z"),
            json!("today"),
        ),
        (
            json!({"x-kubernetes-int-or-string": true}),
            json!("5%"),
            json!(true),
        ),
        (
            json!({"type": "array", "x-kubernetes-list-type": "set"}),
            json!([1, 2]),
            json!([1, 1]),
        ),
        (
            json!({"type": "object", "additionalProperties": {"type": "string"}}),
            json!({"a": "b"}),
            json!({"a": 1}),
        ),
        (json!({"type": "object"}), json!({}), json!({"a": 1})),
        (map_list, json!([{}, {"k": "b"}]), json!([{}, {"k": "a"}])),
        (one_of, json!({"a": 1}), json!({"a": 1, "b": 1})),
        (
            json!({"type": "integer", "x-kubernetes-validations": [{"rule": "self > 1"}]}),
            json!(2),
            json!(1),
        ),
    ] {
        assert_eq!(problems(schema.clone(), good), [], "{schema}");
        assert_eq!(problems(schema.clone(), bad).len(), 1, "{schema}");
    }
}

#[test]
fn nulls_go_and_defaults_come_before_required_is_checked() {
    let schema = json!({"type": "object", "required": ["a", "b"],
        "properties": {"a": {"type": "integer", "default": 1}, "b": {"type": "integer"}}});
    assert_eq!(
        problems(schema, json!({"a": null, "b": null})),
        [(Problem::Missing, ".spec.b".into())]
    );
}

#[test]
fn preserved_subtrees_take_any_field() {
    assert_eq!(
        problems(
            json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}),
            json!({"a": [1]})
        ),
        []
    );
}

#[test]
fn a_rule_that_cannot_be_evaluated_is_no_failure() {
    let schema = json!({"type": "integer", "x-kubernetes-validations": [{"rule": "cel.bind(x, self, x > 5)"}]});
    assert_eq!(
        problems(schema, json!(1)),
        [(Problem::NotEvaluated, ".spec".into())]
    );
}
