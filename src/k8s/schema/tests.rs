//! Tests of `k8s::schema`.

use rstest::rstest;

use super::*;

/// The problem and the field of each violation, for a custom resource with this `spec`.
fn problems(spec_schema: &Value, spec: Value) -> Vec<(Problem, String)> {
    let schema = json!({"type": "object", "properties": {"spec": spec_schema}});
    let version = json!({"name": "v1", "served": true, "schema": {"openAPIV3Schema": schema}});
    let kind = KindSchema::of_crd(&json!({"spec": {"versions": [version]}}), "v1").unwrap();

    let metadata = json!({"name": "w"});
    let object = json!({"apiVersion": "a.b/v1", "kind": "W", "metadata": metadata, "spec": spec});
    check(&kind, &object, None)
        .into_iter()
        .map(|violation| (violation.problem, violation.field.to_string()))
        .collect()
}

#[rstest]
#[case::integer(json!({"type": "integer"}), json!(1), json!(1.5))]
#[case::int32(json!({"type": "integer", "format": "int32"}), json!(1), json!(1_u64 << 31))]
#[case::exclusive_maximum(
    json!({"type": "number", "maximum": 5, "exclusiveMaximum": true}), json!(4), json!(5)
)]
#[case::multiple_of(json!({"type": "number", "multipleOf": 0.1}), json!(0.3), json!(0.35))]
#[case::enumeration(json!({"type": "string", "enum": ["a"]}), json!("a"), json!(""))]
#[case::pattern(json!({"type": "string", "pattern": "^a+$"}), json!("aa"), json!("ab"))]
#[case::go_class(json!({"type": "string", "pattern": r"^[\w-.]+$"}), json!("a-b"), json!("é"))]
#[case::default_of_an_item(
    json!({"type": "array", "items": {"type": "integer", "default": 1}}),
    json!([null]),
    json!(["a"])
)]
#[case::max_length(json!({"type": "string", "maxLength": 1}), json!("é"), json!("ab"))]
#[case::date_time(
    json!({"type": "string", "format": "date-time"}), json!("2024-01-02T03:04:05Z"), json!("today")
)]
#[case::int_or_string(json!({"x-kubernetes-int-or-string": true}), json!("5%"), json!(true))]
#[case::set(
    json!({"type": "array", "x-kubernetes-list-type": "set"}), json!([1, 2]), json!([1, 1])
)]
#[case::map(
    json!({"type": "object", "additionalProperties": {"type": "string"}}),
    json!({"a": "b"}),
    json!({"a": 1})
)]
#[case::closed_object(json!({"type": "object"}), json!({}), json!({"a": 1}))]
#[case::map_list(
    json!({
        "type": "array",
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["k"],
        "items": {"type": "object", "properties": {"k": {"type": "string", "default": "a"}}},
    }),
    json!([{}, {"k": "b"}]),
    json!([{}, {"k": "a"}])
)]
#[case::one_of(
    json!({
        "type": "object",
        "properties": {"a": {}, "b": {}},
        "oneOf": [{"required": ["a"]}, {"required": ["b"]}],
    }),
    json!({"a": 1}),
    json!({"a": 1, "b": 1})
)]
#[case::cel(
    json!({"type": "integer", "x-kubernetes-validations": [{"rule": "self > 1"}]}),
    json!(2),
    json!(1)
)]
fn each_keyword_accepts_one_value_and_refuses_another(
    #[case] schema: Value,
    #[case] good: Value,
    #[case] bad: Value,
) {
    assert_eq!(problems(&schema, good), []);
    assert_eq!(problems(&schema, bad).len(), 1);
}

#[test]
fn nulls_go_and_defaults_come_before_required_is_checked() {
    let schema = json!({
        "type": "object",
        "required": ["a", "b"],
        "properties": {"a": {"type": "integer", "default": 1}, "b": {"type": "integer"}},
    });

    let found = problems(&schema, json!({"a": null, "b": null}));

    assert_eq!(found, [(Problem::Missing, ".spec.b".into())]);
}

#[test]
fn preserved_subtrees_take_any_field() {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});

    assert_eq!(problems(&schema, json!({"a": [1]})), []);
}

#[test]
fn a_rule_that_cannot_be_evaluated_is_no_failure() {
    let rule = json!({"rule": "cel.bind(x, self, x > 5)"});
    let schema = json!({"type": "integer", "x-kubernetes-validations": [rule]});

    let found = problems(&schema, json!(1));

    assert_eq!(found, [(Problem::NotEvaluated, ".spec".into())]);
}

#[test]
fn a_rule_that_costs_too_much_hides_no_other() {
    let costly = "self.all(a, self.all(b, self.all(c, self.all(d, a + b + c + d >= 0))))";
    let rules = json!([{"rule": costly}, {"rule": "self.size() < 5"}]);
    let numbers = json!({"type": "integer"});
    let schema = json!({"type": "array", "items": numbers, "x-kubernetes-validations": rules});

    assert_eq!(problems(&schema, json!([1, 2, 3])), []);
    assert_eq!(
        problems(&schema, (0..300).collect()),
        [
            (Problem::Invalid, ".spec".into()),
            (Problem::OverLimit, ".spec".into())
        ]
    );
}

#[test]
fn defaults_within_defaults_cannot_multiply_without_end() {
    let mut schema = json!({"type": "string", "default": "x".repeat(1000)});
    for _ in 0..12 {
        let item = json!({"type": "object", "properties": {"a": schema}});
        schema = json!({"type": "array", "items": item, "default": vec![json!({}); 10]});
    }

    assert_eq!(problems(&schema, json!([{}]))[0].0, Problem::OverLimit);
}

#[rstest]
#[case::quoted_enum(json!({"type": "integer", "enum": Vec::from_iter(1..20_000)}))]
#[case::rules(json!({"x-kubernetes-validations": vec![json!({"rule": "false"}); 2_000]}))]
fn a_long_list_cannot_multiply_a_long_schema(#[case] item: Value) {
    let schema = json!({"type": "array", "items": item});
    let found = problems(&schema, json!(vec![0; 20_000]));

    assert!(found.len() < 100);
    assert_eq!(found.last().unwrap().0, Problem::OverLimit);
}
