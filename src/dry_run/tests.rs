use kube::core::Status;
use serde_json::{Value, json};

use crate::cluster::Reply;
use crate::{
    k8s::{
        quantity::Quantity,
        usage::{PodTraits, Usage, is_in_scope},
        wording::{Cause, Refusal},
    },
    report::redact::Redactor,
};

fn cause(code: u16, message: &str) -> Cause {
    Refusal::of(
        &Reply::Status(
            Status {
                code,
                message: message.into(),
                ..Status::default()
            }
            .into(),
        ),
        &Value::Null,
    )
    .unwrap()
    .cause
}

#[test]
fn a_403_is_the_checkers_fault_only_when_it_is_about_rights() {
    assert_eq!(
        cause(
            403,
            r#"pods "a" is forbidden: exceeded quota: team, requested: pods=1"#
        ),
        Cause::QuotaExceeded("team".into())
    );
    assert_eq!(
        cause(
            403,
            r#"pods "a" is forbidden: violates PodSecurity "baseline:latest""#
        ),
        Cause::PodSecurity
    );
    assert_eq!(
        cause(
            403,
            r#"pods "a" is forbidden: User "ci" cannot patch resource "pods""#
        ),
        Cause::NoAccess
    );
}

#[test]
fn a_webhook_cannot_pass_its_denial_off_as_something_excusable() {
    for (code, words) in [
        (403, r#"serviceaccount "a" not found"#),
        (500, "failed calling webhook"),
        (429, "slow down"),
    ] {
        assert_eq!(
            cause(
                code,
                &format!(r#"admission webhook "a" denied the request: {words}"#)
            ),
            Cause::Webhook("a".into())
        );
    }
}

#[test]
fn a_500_is_a_rejection_only_when_it_is_about_the_object() {
    assert!(cause(500, "etcdserver: leader changed").is_inconclusive());
    assert!(
        !cause(500, "failed to create typed patch object (a/b; /v1, Kind=Pod): .x: field not declared in schema")
            .is_inconclusive()
    );
}

#[test]
fn a_pod_uses_the_larger_of_its_start_and_its_steady_state() {
    let cpu = |amount: u32| json!({"resources": {"limits": {"cpu": amount}}});
    let sidecar = json!({"restartPolicy": "Always", "resources": {"requests": {"cpu": 1}}});
    let usage = |init| {
        Usage::of_pod(
            &json!({"initContainers": [sidecar, cpu(init)], "containers": [cpu(1), cpu(2)]}),
        )
        .get("requests.cpu")
    };
    assert_eq!([usage(1), usage(9)], [4, 10].map(Quantity::whole));
}

#[test]
fn a_scoped_quota_counts_only_its_own_pods() {
    let quota = json!({"spec": {"scopeSelector": {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["high"]}]}}});
    let counts = |spec: Value| is_in_scope(&quota, Some(&PodTraits::of(&spec)));
    assert!(
        counts(json!({"priorityClassName": "high"}))
            && !counts(json!({}))
            && !is_in_scope(&quota, None)
    );
}

#[test]
fn overlapping_values_leave_no_remnant_and_short_ones_garble_nothing() {
    let mut redactor = Redactor::default();
    redactor.learn(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"a": "abcdefg", "b": "efghijk", "c": "at"}}));
    assert_eq!(
        redactor.mask("abcdefghijk at data", Some("s")),
        "*** *** data"
    );
    assert_eq!(redactor.mask("look at YWJjZGVmZw==", None), "look at ***");
}
