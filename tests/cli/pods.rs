//! Whether the Pods of an accepted workload could be created.

use rstest::rstest;

use crate::support::{
    project::{OWN_NAMESPACE, policy},
    *,
};

/// A webhook accepts this Deployment, and denies its Pods.
fn with_refused_pods(spec: &str) -> String {
    deployment("web", spec, "").replace("example/", "no-pods/")
}

#[test]
fn refused_pods_are_an_error_on_the_field_that_was_denied() {
    let project = Project::new();
    project.write("a.yaml", &with_refused_pods(""));

    let run = project.check(&[]).exits(1);

    assert_eq!(run.place_of("pods-refused"), "a.yaml:11");
    run.says("accepted, but its Pods would be refused");
}

#[test]
fn probes_can_be_switched_off() {
    let project = Project::new();
    project.write("a.yaml", &with_refused_pods(""));

    project.check(&["--no-pod-probes"]).exits(0).finds_nothing();
}

#[test]
fn refused_pods_of_a_daemon_set_are_an_error() {
    let project = Project::new();
    project.write(
        "a.yaml",
        &with_refused_pods("").replace("Deployment", "DaemonSet"),
    );

    project.check(&[]).exits(1).finds(&["pods-refused"]);
}

#[test]
fn refused_pods_are_a_warning_if_none_would_start() {
    let project = Project::new();
    project.write("a.yaml", &with_refused_pods("replicas: 0"));

    project.check(&[]).exits(0).finds(&["pods-refused"]);
}

#[test]
fn a_change_that_starts_no_pod_is_not_probed() {
    let project = Project::new();
    project.apply(&[], &with_refused_pods(""));
    project.write("a.yaml", &with_refused_pods("minReadySeconds: 1"));

    project.check(&[]).exits(0).finds_nothing();
}

#[test]
fn a_probe_looks_like_its_controllers_pod() {
    let mut project = Project::new();
    project.write("a.yaml", &deployment("web", "", ""));
    let traffic = project.record();

    project.check(&[]).exits(0);

    let (probe, _) = traffic.take_dry_runs().pop().unwrap();
    let pod = probe.json();
    let metadata = &pod["metadata"];
    let hash = metadata["labels"]["pod-template-hash"].as_str().unwrap();
    assert_eq!(metadata["generateName"], format!("web-{hash}-"));
    assert_eq!(metadata["ownerReferences"][0]["kind"], "ReplicaSet");
    assert_eq!(
        pod["spec"]["dnsPolicy"], "ClusterFirst",
        "built from the server's answer"
    );
}

#[test]
fn each_missing_right_is_one_warning_that_names_it() {
    let project = Project::new();
    project.grant("apps", "deployments", "get, create, patch");
    let container = "envFrom: [{secretRef: {name: absent}}]";
    project.write_all(
        "a.yaml",
        &[
            deployment("a", "", container),
            deployment("b", "", container),
        ],
    );

    let run = project.check(&["--as=limited"]).exits(0);

    run.finds(&["no-access"; 4])
        .says("cannot list nodes")
        .says("the Pods of 2 workloads were not probed")
        .says("cannot list resourcequotas in")
        .says("cannot get secrets");
}

#[rstest]
#[case::over_its_pods("pods", "2")]
#[case::out_of_replica_sets("count/replicasets.apps", "1")]
fn a_rollout_fails_in_a_namespace_whose_quota_is_used_up(
    #[case] resource: &str,
    #[case] used: &str,
) {
    let project = Project::new();
    let web = deployment("web", "replicas: 2\n  strategy: {type: Recreate}", "");
    project.apply(&[], &web);
    // The quota would refuse the second Pod, if it came first.
    project.await_pods(2);
    let limit = format!("spec: {{hard: {{{resource}: 1}}}}");
    project.apply(&[], &object("v1", "ResourceQuota", "name: q", &limit));
    eventually("the quota is counted", || {
        project.get("quota/q")["status"]["used"][resource] == used
    });

    project.write("a.yaml", &web);
    project.check(&[]).exits(0);

    project.edit("a.yaml", "a:1", "a:2");
    project.check(&[]).exits(1).finds(&["quota-exceeded"]);
}

#[test]
fn a_stateful_sets_probe_has_the_real_name_even_when_that_is_taken() {
    let project = Project::new();
    let set = deployment("db", "serviceName: db", "").replace("Deployment", "StatefulSet");
    project.apply(
        &[],
        &policy(
            "$NS",
            "pods",
            OWN_NAMESPACE,
            "object.metadata.name == 'db-0'",
        ),
    );
    project.apply(&[], &set);
    project.await_policies();
    project.await_pods(1);

    project.write("a.yaml", &set.replace("a:1", "a:2"));
    // With no kubelet its Pod never turns ready, which would hold the roll-out.
    let check = || project.check(&["--no-rollout-checks"]);
    check().exits(0).finds_nothing();

    project.edit("a.yaml", "example/", "no-pods/");
    check().exits(1).finds(&["pods-refused"]);
}
