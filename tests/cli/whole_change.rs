//! What the parity scenarios cannot show by an exit code: warnings, who answered, and missing rights.

use crate::support::{
    project::{OWN_NAMESPACE, policy},
    *,
};

fn pod(spec: &str) -> String {
    object(
        "v1",
        "Pod",
        "name: shell",
        &format!("spec: {{containers: [{{name: a, image: a}}], {spec}}}"),
    )
}

#[test]
fn a_need_that_comes_later_is_a_warning_only_where_a_retry_gets_through() {
    let project = Project::new();
    project.write(
        "a.yaml",
        &(pod("serviceAccountName: robot") + &object("v1", "ServiceAccount", "name: robot", "")),
    );
    assert!(
        project
            .check(&["--deployer=argocd"])
            .exits(0)
            .says("comes with this change")
            .rules()
            .is_empty()
    );
    assert_eq!(
        project
            .check(&["--deployer=kubectl"])
            .exits(0)
            .says("/robot first")
            .rules(),
        ["apply-order"]
    );
    assert_eq!(
        project.check(&["--deployer=flux"]).exits(1).rules(),
        ["apply-order"]
    );
    project.edit(
        "a.yaml",
        "{name: robot}",
        "{name: robot, annotations: {argocd.argoproj.io/hook: Skip}}",
    );
    assert_eq!(
        project.check(&["--deployer=argocd"]).exits(1).rules(),
        ["dependency-missing"]
    );
}

#[test]
fn a_denial_that_only_the_substitute_provokes_is_no_error() {
    let project = Project::new();
    project.apply(
        &[],
        &policy(
            "$NS",
            "pods",
            OWN_NAMESPACE,
            "object.spec.serviceAccountName != 'default'",
        ),
    );
    project.await_policies();
    project.write(
        "a.yaml",
        &(object("v1", "ServiceAccount", "name: robot", "") + &pod("serviceAccountName: robot")),
    );
    assert_eq!(project.check(&[]).exits(0).rules(), ["partly-checked"]);
}

#[test]
fn a_binding_of_a_role_in_the_change_is_excused_without_the_right_to_bind() {
    let project = Project::new();
    project.grant(
        "rbac.authorization.k8s.io",
        "roles, rolebindings",
        "get, create, patch",
    );
    let api = "rbac.authorization.k8s.io/v1";
    project.write(
        "b.yaml",
        &object(
            api,
            "RoleBinding",
            "name: a",
            "roleRef: {kind: Role, name: a}",
        ),
    );
    assert_eq!(
        project.check(&["--as=limited"]).exits(1).rules(),
        ["dependency-missing"]
    );
    assert_eq!(
        project
            .write("a.yaml", &object(api, "Role", "name: a", ""))
            .check(&["--as=limited"])
            .exits(0)
            .column("checked_by"),
        ["server", "client"]
    );
    assert_eq!(
        project
            .check(&["--as=limited", "--rehearse"])
            .exits(0)
            .column("checked_by"),
        ["server", "sandbox"]
    );
}

#[test]
fn webhooks_still_see_a_resource_whose_crd_changes() {
    let project = Project::new();
    let definition = |more: &str| {
        crd(
            "$NS.test",
            "Queue",
            &["v1"],
            &format!("{{type: object, properties: {{a: {{type: integer}}, {more}}}}}"),
        )
    };
    project.apply(&[], &definition(""));
    let queue = |labels: &str, spec: &str| {
        object(
            "$NS.test/v1",
            "Queue",
            &format!("name: q, labels: {{{labels}}}"),
            &format!("spec: {spec}"),
        )
    };
    eventually("the kind is served", || {
        project
            .write("b.yaml", &queue("", "{a: 1}"))
            .check(&[])
            .code
            == 0
    });
    let run = project
        .write("a.yaml", &definition("b: {type: integer}"))
        .check(&[])
        .exits(0);
    assert_eq!(
        (run.column("checked_by").join(" "), run.rules().len()),
        ("server server".into(), 0)
    );
    assert_eq!(
        project
            .write("b.yaml", &queue("", "{b: 1}"))
            .check(&[])
            .exits(0)
            .rules(),
        ["client-fallback"]
    );
    project
        .write("b.yaml", &queue("echo: a", "{b: 1}"))
        .check(&[])
        .exits(1)
        .finding("webhook-denied");
    assert_eq!(
        project
            .write("b.yaml", &queue("", "{b: x}"))
            .check(&[])
            .exits(1)
            .place_of("wrong-type"),
        "b.yaml:5"
    );
}

#[test]
fn a_kind_that_gatekeeper_will_create_is_a_fallback() {
    let project = Project::new();
    let template = object(
        "templates.gatekeeper.sh/v1",
        "ConstraintTemplate",
        "name: needsowner",
        "spec: {crd: {spec: {names: {kind: NeedsOwner}}}}",
    );
    project
        .write(
            "a.yaml",
            &object(
                "constraints.gatekeeper.sh/v1beta1",
                "NeedsOwner",
                "name: all",
                "spec: {}",
            ),
        )
        .check(&[])
        .exits(1);
    let run = project
        .write(
            "b.yaml",
            &(crd(
                "templates.gatekeeper.sh",
                "ConstraintTemplate",
                &["v1"],
                ANY_FIELDS,
            ) + &template),
        )
        .check(&[])
        .exits(0);
    assert_eq!(
        run.result("NeedsOwner", "all")["findings"][0]["rule"],
        "client-fallback"
    );
}

#[test]
fn limits_that_the_dry_run_skips_follow_their_flags() {
    let project = Project::new();
    project.write(
        "a.yaml",
        &(object(
            "v1",
            "Service",
            "name: a",
            "spec: {type: NodePort, ports: [{port: 80, nodePort: 2000}]}",
        ) + &config_map("c", &format!("{{a: {}}}", "x".repeat(5000)))),
    );
    project.check(&["--node-port-range=1000-40000"]).exits(0);
    assert_eq!(
        project.check(&["--max-object-bytes=4000"]).exits(1).rules(),
        ["address-unavailable", "too-large"]
    );
    // Live Services outside this range show that it is not the cluster's.
    project.apply(
        &[],
        &object(
            "v1",
            "Service",
            "name: live",
            "spec: {type: NodePort, ports: [{port: 80}]}",
        ),
    );
    assert_eq!(
        project
            .check(&["--node-port-range=100-200"])
            .exits(0)
            .rules(),
        ["address-unavailable"]
    );
}

#[test]
fn refused_pods_are_an_error_on_the_workloads_line_unless_none_would_start() {
    let project = Project::new();
    let refused = |spec| deployment("web", spec, "").replace("example/", "no-pods/");
    let run = project
        .write("a.yaml", &refused(""))
        .check(&[])
        .exits(1)
        .says("accepted, but its Pods would be refused");
    assert_eq!(run.place_of("pods-refused"), "a.yaml:2");
    assert!(
        project
            .check(&["--no-pod-probes"])
            .exits(0)
            .rules()
            .is_empty()
    );
    assert_eq!(
        project
            .write("a.yaml", &refused("").replace("Deployment", "DaemonSet"))
            .check(&[])
            .exits(1)
            .rules(),
        ["pods-refused"]
    );
    assert_eq!(
        project
            .write("a.yaml", &refused("replicas: 0"))
            .check(&[])
            .exits(0)
            .rules(),
        ["pods-refused"]
    );
    project.apply(&[], &refused(""));
    assert!(
        project
            .write("a.yaml", &refused("minReadySeconds: 1"))
            .check(&[])
            .exits(0)
            .rules()
            .is_empty()
    );
}

#[test]
fn a_probe_looks_like_its_controllers_pod() {
    let mut project = Project::new();
    let traffic = project.record();
    project
        .write("a.yaml", &deployment("web", "", ""))
        .check(&[])
        .exits(0);
    let pod = traffic.take_dry_runs().pop().unwrap().0.json();
    let (metadata, hash) = (
        &pod["metadata"],
        pod["metadata"]["labels"]["pod-template-hash"]
            .as_str()
            .unwrap(),
    );
    assert_eq!(
        (
            &metadata["generateName"],
            &metadata["ownerReferences"][0]["kind"]
        ),
        (&json!(format!("web-{hash}-")), &json!("ReplicaSet"))
    );
    assert_eq!(
        pod["spec"]["dnsPolicy"], "ClusterFirst",
        "built from the server's answer"
    );
}

#[test]
fn lacking_the_right_to_probe_or_to_look_is_one_warning() {
    let project = Project::new();
    project.grant("apps", "deployments", "get, create, patch");
    project.write(
        "a.yaml",
        &["a", "b"]
            .map(|name| deployment(name, "", "envFrom: [{secretRef: {name: absent}}]"))
            .concat(),
    );
    assert_eq!(
        project
            .check(&["--as=limited"])
            .exits(0)
            .says("2 workloads")
            .rules(),
        ["no-access"]
    );
}

#[test]
fn a_missing_reference_is_a_warning_and_no_secret_is_downloaded() {
    let mut project = Project::new();
    project.apply(
        &[],
        &object("v1", "Secret", "name: live", "stringData: {a: b}"),
    );
    let traffic = project.record();
    let sources = "envFrom: [{secretRef: {name: live}}, {configMapRef: {name: brought}}, {secretRef: {name: maybe, optional: true}}, {secretRef: {name: absent}}]";
    let run = project
        .write(
            "a.yaml",
            &(deployment("web", "", sources) + &config_map("brought", "{}")),
        )
        .check(&[])
        .exits(0);
    assert_eq!(run.rules(), ["reference-missing"]);
    assert_eq!(
        run.finding("reference-missing")["field"],
        ".spec.template.spec.containers[0].envFrom[3].secretRef.name"
    );
    assert!(
        traffic
            .take()
            .iter()
            .all(|(_, answer)| answer["kind"] != "Secret")
    );
}

#[test]
fn a_change_to_the_rules_says_that_the_old_ones_judged() {
    let project = Project::new();
    let range = object(
        "v1",
        "LimitRange",
        "name: a",
        "spec: {limits: [{type: Container, max: {cpu: 1}}]}",
    );
    assert_eq!(
        project
            .write("a.yaml", &(range.clone() + &deployment("web", "", "")))
            .check(&["--server-side"])
            .exits(0)
            .rules(),
        ["rules-changed"]
    );
    project.apply(&["--server-side"], &range);
    assert!(
        project
            .check(&["--server-side"])
            .exits(0)
            .rules()
            .is_empty()
    );
}

#[test]
fn a_rollout_fails_in_a_namespace_that_is_over_its_quota_or_out_of_replica_sets() {
    let project = Project::new();
    let web = deployment("web", "replicas: 2\n  strategy: {type: Recreate}", "");
    project.apply(&[], &web);
    for (resource, used) in [("pods", "2"), ("count/replicasets.apps", "1")] {
        project.apply(
            &[],
            &object(
                "v1",
                "ResourceQuota",
                "name: q",
                &format!("spec: {{hard: {{{resource}: 1}}}}"),
            ),
        );
        eventually("the quota is counted", || {
            project.get("quota/q")["status"]["used"][resource] == used
        });
        project.write("a.yaml", &web).check(&[]).exits(0);
        assert_eq!(
            project
                .edit("a.yaml", "a:1", "a:2")
                .check(&[])
                .exits(1)
                .rules(),
            ["quota-exceeded"]
        );
    }
}

#[test]
fn a_stateful_sets_probe_has_the_real_name_even_when_that_is_taken() {
    let project = Project::new();
    let set = deployment("db", "serviceName: db", "").replace("Deployment", "StatefulSet");
    project.apply(
        &[],
        &(policy(
            "$NS",
            "pods",
            OWN_NAMESPACE,
            "object.metadata.name == 'db-0'",
        ) + &set),
    );
    project.await_policies();
    eventually("its Pod exists", || {
        project.get("pods")["items"][0].is_object()
    });
    assert!(
        project
            .write("a.yaml", &set.replace("a:1", "a:2"))
            .check(&[])
            .exits(0)
            .rules()
            .is_empty()
    );
    assert_eq!(
        project
            .edit("a.yaml", "example/", "no-pods/")
            .check(&[])
            .exits(1)
            .rules(),
        ["pods-refused"]
    );
}
