//! Tests of `k8s::wording`.

use kube::core::Status;
use rstest::rstest;
use serde_json::{Value, json};

use super::*;
use crate::{
    k8s::{pod_security::SecurityLevel, quantity::Quantity},
    model::{Failure, FieldPath},
};

fn meaning(status: Value, manifest: &Value) -> Meaning {
    meaning_of(&serde_json::from_value::<Status>(status).unwrap(), manifest)
}

fn meaning_of_words(code: u16, message: &str) -> Meaning {
    meaning(json!({"code": code, "message": message}), &Value::Null)
}

#[track_caller]
fn cause(meaning: Meaning) -> Cause {
    match meaning {
        Meaning::Denied(denial) => denial.cause,
        Meaning::Failed(failure) => panic!("no denial: {failure}"),
    }
}

fn forbidden(reason: &str) -> Meaning {
    meaning_of_words(403, &format!(r#"pods "a" is forbidden: {reason}"#))
}

#[test]
fn a_403_is_the_checkers_fault_only_when_it_is_about_rights() {
    let reason = r#"User "ci" cannot patch resource "pods""#;

    assert_eq!(
        forbidden(reason),
        Meaning::Failed(Failure::NoAccess(reason.into()))
    );
    assert_eq!(
        cause(forbidden("namespace a is being terminated")),
        Cause::Other
    );
}

#[test]
fn an_exceeded_quota_says_what_admission_made_of_the_pod() {
    let reason = "exceeded quota: team, requested: cpu=1,memory=1Gi, used: cpu=4, limited: cpu=4";

    let Cause::QuotaExceeded { quota, requested } = cause(forbidden(reason)) else {
        panic!("no quota");
    };
    assert_eq!(quota, "team");
    assert_eq!(requested.get("cpu"), Quantity::whole(1));
    assert_eq!(requested.get("memory"), Quantity::whole(1 << 30));
}

#[test]
fn a_quota_names_the_resources_that_it_demands_and_not_the_containers() {
    let reason = "failed quota: team: must specify limits.cpu for: a,b; requests.cpu for: a";

    let resources = vec!["limits.cpu".into(), "requests.cpu".into()];
    assert_eq!(
        cause(forbidden(reason)),
        Cause::QuotaNeedsResources {
            quota: "team".into(),
            resources
        }
    );
}

#[rstest]
#[case(
    r#""restricted:latest": runAsNonRoot != true"#,
    SecurityLevel::Restricted
)]
#[case(
    r#""restricted:latest": privileged (container "a")"#,
    SecurityLevel::Baseline
)]
#[case(r#""baseline:latest": seLinuxOptions"#, SecurityLevel::Baseline)]
fn pod_security_tells_the_level_from_which_it_refuses(
    #[case] violations: &str,
    #[case] refused_from: SecurityLevel,
) {
    let meaning = forbidden(&format!("violates PodSecurity {violations}"));

    assert_eq!(cause(meaning), Cause::PodSecurity { refused_from });
}

#[rstest]
#[case("", 1)]
#[case(", minimum memory usage per Pod is 1Gi, but request is 1Mi", 2)]
#[case(
    ", cpu max limit to request ratio per Container is 2, but provided ratio is 4",
    0
)]
fn breaches_of_a_limit_range_are_given_only_if_they_are_all_there_is(
    #[case] more: &str,
    #[case] expected: usize,
) {
    let reason = format!("[maximum cpu usage per Container is 1, but limit is 4{more}]");

    let Cause::LimitRange { breaches } = cause(forbidden(&reason)) else {
        panic!("no LimitRange");
    };
    assert_eq!(breaches.len(), expected);
}

#[rstest]
#[case(403, r#"serviceaccount "a" not found"#)]
#[case(500, "failed calling webhook")]
#[case(429, "slow down")]
fn a_webhook_cannot_pass_its_denial_off_as_something_excusable(
    #[case] code: u16,
    #[case] words: &str,
) {
    let message = format!(r#"admission webhook "a" denied the request: {words}"#);

    assert_eq!(
        cause(meaning_of_words(code, &message)),
        Cause::Webhook { name: "a".into() }
    );
}

#[rstest]
#[case("etcdserver: leader changed", false)]
#[case(
    "failed to create typed patch object (a/b; /v1, Kind=Pod): .x: field not declared in schema",
    true
)]
#[case(
    "The order in patch list: [] doesn't match $setElementOrder list: []",
    true
)]
#[case(
    "insufficient quota to match these scopes: [{PriorityClass In [critical]}]",
    true
)]
fn a_500_is_a_denial_only_when_it_is_about_the_object(
    #[case] message: &str,
    #[case] is_denial: bool,
) {
    assert_eq!(
        matches!(meaning_of_words(500, message), Meaning::Denied(_)),
        is_denial
    );
}

#[test]
fn a_409_lasts_only_if_the_manifest_pins_the_version() {
    let status =
        json!({"code": 409, "reason": "Conflict", "message": "the object has been modified"});
    let pinned = json!({"metadata": {"resourceVersion": "7"}});

    assert_eq!(
        cause(meaning(status.clone(), &pinned)),
        Cause::Stale(FieldPath::of("metadata.resourceVersion"))
    );
    assert!(matches!(meaning(status, &json!({})), Meaning::Failed(_)));
}

#[test]
fn a_refusal_outlasts_the_removal_of_notices() {
    let refusal = |field: &str| {
        let message = r#"Invalid value: "some validation rules were not checked": too odd"#;
        let causes = [json!({"reason": "FieldValueInvalid", "field": field, "message": message})];
        cause(meaning(
            json!({"code": 422, "details": {"causes": causes}}),
            &Value::Null,
        ))
    };

    assert!(matches!(refusal("metadata.labels"), Cause::Fields(_)));
    assert_eq!(refusal("<nil>"), Cause::Other);
}
