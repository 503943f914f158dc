//! Objects that bear on each other, where the parity scenarios cannot show it by an exit code:
//! warnings, who answered, and missing rights.

use crate::support::{
    project::{OWN_NAMESPACE, policy},
    *,
};

fn robot_account() -> String {
    object("v1", "ServiceAccount", "name: robot", "")
}

fn robots_pod() -> String {
    let spec = "spec: {containers: [{name: a, image: a}], serviceAccountName: robot}";
    object("v1", "Pod", "name: shell", spec)
}

fn with_a_pod_before_its_account() -> Project {
    let project = Project::new();
    project.write_all("a.yaml", &[robots_pod(), robot_account()]);
    project
}

#[test]
fn a_need_that_comes_later_is_nothing_to_a_deployer_that_sorts() {
    let run = with_a_pod_before_its_account().check(&["--deployer=argocd"]);

    run.exits(0).finds_nothing().says("comes with this change");
}

#[test]
fn a_need_that_comes_later_is_a_warning_where_a_retry_gets_through() {
    let run = with_a_pod_before_its_account().check(&["--deployer=kubectl"]);

    run.exits(0).finds(&["apply-order"]).says("/robot first");
}

#[test]
fn a_need_that_comes_later_is_an_error_where_no_retry_gets_through() {
    let run = with_a_pod_before_its_account().check(&["--deployer=flux"]);

    run.exits(1).finds(&["apply-order"]);
}

#[test]
fn an_object_that_the_deployer_skips_meets_no_need() {
    let project = with_a_pod_before_its_account();
    let skipped = "{name: robot, annotations: {argocd.argoproj.io/hook: Skip}}";
    project.edit("a.yaml", "{name: robot}", skipped);

    let run = project.check(&["--deployer=argocd"]);

    run.exits(1).finds(&["dependency-missing"]);
}

#[test]
fn a_denial_that_only_the_substitute_provokes_is_no_error() {
    let project = Project::new();
    let not_default = "object.spec.serviceAccountName != 'default'";
    project.apply(&[], &policy("$NS", "pods", OWN_NAMESPACE, not_default));
    project.await_policies();
    project.write_all("a.yaml", &[robot_account(), robots_pod()]);

    project.check(&[]).exits(0).finds(&["partly-checked"]);
}

#[test]
fn a_binding_of_a_role_in_the_change_is_excused_without_the_right_to_bind() {
    const RBAC: &str = "rbac.authorization.k8s.io/v1";
    let project = Project::new();
    project.grant(
        "rbac.authorization.k8s.io",
        "roles, rolebindings",
        "get, create, patch",
    );
    let binding = object(
        RBAC,
        "RoleBinding",
        "name: a",
        "roleRef: {kind: Role, name: a}",
    );

    project.write("b.yaml", &binding);
    project
        .check(&["--as=limited"])
        .exits(1)
        .finds(&["dependency-missing", "no-access"]);

    project.write("a.yaml", &object(RBAC, "Role", "name: a", ""));
    let run = project.check(&["--as=limited"]).exits(0);
    assert_eq!(run.column("checked_by"), ["server", "client"]);

    let run = project.check(&["--as=limited", "--rehearse"]).exits(0);
    assert_eq!(run.column("checked_by"), ["server", "sandbox"]);
}

/// The live CRD has the integer `a`. The change adds the integer `b`, and brings this Queue.
fn with_a_changed_crd(labels: &str, spec: &str) -> Project {
    let definition = |fields: &str| {
        let schema = format!("{{type: object, properties: {{{fields}}}}}");
        crd("$NS.test", "Queue", &["v1"], &schema)
    };
    let project = Project::new();
    project.apply(&[], &definition("a: {type: integer}"));
    plane().await_kind(&project.expand("$NS.test/v1"), "Queue");

    let metadata = format!("name: q, labels: {{{labels}}}");
    project.write(
        "a.yaml",
        &definition("a: {type: integer}, b: {type: integer}"),
    );
    project.write("b.yaml", &object("$NS.test/v1", "Queue", &metadata, spec));
    project
}

#[test]
fn a_resource_that_fits_the_live_crd_too_is_checked_by_the_server() {
    let project = with_a_changed_crd("", "spec: {a: 1}");

    let run = project.check(&[]).exits(0).finds_nothing();

    assert_eq!(run.column("checked_by"), ["server", "server"]);
}

#[test]
fn a_resource_that_needs_the_changed_crd_is_a_fallback() {
    let project = with_a_changed_crd("", "spec: {b: 1}");

    project.check(&[]).exits(0).finds(&["client-fallback"]);
}

#[test]
fn webhooks_still_see_a_resource_whose_crd_changes() {
    let project = with_a_changed_crd("echo: a", "spec: {b: 1}");

    project.check(&[]).exits(1).finding("webhook-denied");
}

#[test]
fn a_new_field_is_checked_against_the_changed_crd() {
    let project = with_a_changed_crd("", "spec: {b: x}");

    let run = project.check(&[]).exits(1);

    assert_eq!(run.place_of("wrong-type"), "b.yaml:5");
}

#[test]
fn a_kind_that_gatekeeper_will_create_is_a_fallback() {
    let project = Project::new();
    let constraint = object(
        "constraints.gatekeeper.sh/v1beta1",
        "NeedsOwner",
        "name: all",
        "spec: {}",
    );
    project.write("a.yaml", &constraint);
    project.check(&[]).exits(1);

    let definition = crd(
        "templates.gatekeeper.sh",
        "ConstraintTemplate",
        &["v1"],
        ANY_FIELDS,
    );
    let template = object(
        "templates.gatekeeper.sh/v1",
        "ConstraintTemplate",
        "name: needsowner",
        "spec: {crd: {spec: {names: {kind: NeedsOwner}}}}",
    );
    project.write_all("b.yaml", &[definition, template]);
    let run = project.check(&[]).exits(0);

    let result = run.result("NeedsOwner", "all");
    assert_eq!(result["findings"][0]["rule"], "client-fallback");
}

fn node_port_service(name: &str, port: &str) -> String {
    let spec = format!("spec: {{type: NodePort, ports: [{port}]}}");
    object("v1", "Service", &format!("name: {name}"), &spec)
}

#[test]
fn the_range_of_node_ports_follows_its_flag() {
    let project = Project::new();
    project.write(
        "a.yaml",
        &node_port_service("a", "{port: 80, nodePort: 2000}"),
    );

    project.check(&[]).exits(1).finds(&["address-unavailable"]);
    project.check(&["--node-port-range=1000-40000"]).exits(0);
}

#[test]
fn a_range_of_node_ports_that_live_services_contradict_gives_only_a_warning() {
    let project = Project::new();
    project.apply(&[], &node_port_service("live", "{port: 80}"));
    project.write(
        "a.yaml",
        &node_port_service("a", "{port: 80, nodePort: 2000}"),
    );

    let run = project.check(&["--node-port-range=100-200"]);

    run.exits(0).finds(&["address-unavailable"]);
}

#[test]
fn the_size_limit_follows_its_flag() {
    let project = Project::new();
    project.write(
        "a.yaml",
        &config_map("c", &format!("{{a: {}}}", "x".repeat(5000))),
    );

    project.check(&[]).exits(0);
    project
        .check(&["--max-object-bytes=4000"])
        .exits(1)
        .finds(&["too-large"]);
}

#[test]
fn a_missing_reference_is_a_warning_and_no_secret_is_downloaded() {
    let mut project = Project::new();
    project.apply(
        &[],
        &object("v1", "Secret", "name: live", "stringData: {a: b}"),
    );
    let sources = "envFrom: [\
        {secretRef: {name: live}}, \
        {configMapRef: {name: brought}}, \
        {secretRef: {name: maybe, optional: true}}, \
        {secretRef: {name: absent}}]";
    project.write_all(
        "a.yaml",
        &[deployment("web", "", sources), config_map("brought", "{}")],
    );
    let traffic = project.record();

    let run = project.check(&[]).exits(0).finds(&["reference-missing"]);

    assert_eq!(
        run.finding("reference-missing")["field"],
        ".spec.template.spec.containers[0].envFrom[3].secretRef.name"
    );
    for (request, answer) in traffic.take() {
        assert_ne!(answer["kind"], "Secret", "{}", request.target);
    }
}

#[test]
fn a_change_to_the_rules_says_that_the_old_ones_judged() {
    let project = Project::new();
    let limits = "spec: {limits: [{type: Container, max: {cpu: 1}}]}";
    let range = object("v1", "LimitRange", "name: a", limits);
    project.write_all("a.yaml", &[range.clone(), deployment("web", "", "")]);

    project
        .check(&["--server-side"])
        .exits(0)
        .finds(&["rules-changed"]);

    project.apply(&["--server-side"], &range);
    project.check(&["--server-side"]).exits(0).finds_nothing();
}
