//! The Flux Operator's ResourceSets.

use std::sync::Once;

use rstest::rstest;

use crate::{gitops_flux, support::*};

const SINCE_HEAD: &str = "--changed-since=HEAD";
const GROUP: &str = "fluxcd.controlplane.io";
const API_VERSION: &str = "fluxcd.controlplane.io/v1";

/// The port is on line 14.
const SERVICES: &str = "
apiVersion: fluxcd.controlplane.io/v1
kind: ResourceSet
metadata: {name: services, namespace: $NS}
spec:
  inputs: [{name: web, port: 80}, {name: db, port: 5432}]
  commonMetadata: {labels: {team: shop}}
  resources:
    - apiVersion: v1
      kind: Service
      metadata: {name: << inputs.name >>, namespace: $NS}
      spec:
        ports:
          - port: << inputs.port >>
";

fn project() -> Project {
    static INSTALLED: Once = Once::new();

    INSTALLED.call_once(|| {
        for kind in ["ResourceSet", "ResourceSetInputProvider"] {
            let crd = crd(GROUP, kind, &["v1"], ANY_FIELDS);
            plane().admin(&["create", "--filename=-"], &crd);
            plane().await_kind(API_VERSION, kind);
        }
    });
    gitops_flux::project()
}

fn with_services() -> Project {
    let project = project();
    project.write("set.yaml", SERVICES);
    project.commit();
    project
}

/// `spec` is the inside of a flow mapping.
fn resource_set(spec: &str) -> String {
    let metadata = "name: set, namespace: $NS";
    object(
        API_VERSION,
        "ResourceSet",
        metadata,
        &format!("spec: {{{spec}}}"),
    )
}

/// A manifest in one line, as an entry of `resources`.
fn resource(kind: &str, name: &str, more: &str) -> String {
    format!("{{apiVersion: v1, kind: {kind}, metadata: {{name: {name}, namespace: $NS}}, {more}}}")
}

/// The set has a third input from `provider.yaml`.
fn with_a_provider(reference: &str, provider_type: &str) -> Project {
    let project = with_services();
    let inputs_from = format!("  inputsFrom: [{reference}]\n  resources:");
    project.edit("set.yaml", "  resources:", &inputs_from);

    let metadata = "name: cache, namespace: $NS, labels: {for: services}";
    let spec =
        format!("spec: {{type: {provider_type}, defaultValues: {{name: cache, port: 6379}}}}");
    let provider = object(API_VERSION, "ResourceSetInputProvider", metadata, &spec);
    project.write("provider.yaml", &provider);
    project.commit();
    project
}

#[test]
fn each_input_gives_objects_that_are_sent_as_the_operator_sends_them() {
    let run = with_services().check(&["--diff"]).exits(0).finds_nothing();

    assert_eq!(run.column("name"), ["services", "web", "db"]);
    assert_eq!(run.after("Service", "db", ".metadata.labels.team"), "shop");
    run.says("forced server-side apply as flux-operator");
}

#[test]
fn a_refusal_points_into_the_template() {
    let project = with_services();
    project.edit("set.yaml", "5432", "70000");

    let run = project.check(&[SINCE_HEAD]).exits(1);

    assert_eq!(run.place_of("invalid-value"), "set.yaml:14");
}

#[test]
fn an_input_that_lacks_a_key_fails_its_template() {
    let project = with_services();
    project.edit("set.yaml", "port: 5432", "prot: 5432");

    let run = project.check(&[SINCE_HEAD]).exits(1).says("no `port`");

    assert_eq!(run.place_of("render-error"), "set.yaml:9");
}

#[test]
fn the_objects_of_an_input_that_goes_are_pruned() {
    let project = with_services();
    project.edit("set.yaml", ", {name: db, port: 5432}", "");

    let run = project.check(&[SINCE_HEAD]).exits(0);

    assert_eq!([run.count("removed"), run.count("left_behind")], [1, 0]);
}

#[rstest]
fn a_change_to_a_static_provider_selects_the_set(
    #[values("{name: cache}", "{selector: {matchLabels: {for: services}}}")] reference: &str,
) {
    let project = with_a_provider(reference, "Static");
    project.check(&[]).exits(0).finds_nothing();

    project.edit("provider.yaml", "6379", "70000");
    let run = project.check(&[SINCE_HEAD]).exits(1);

    assert_eq!(run.result("Service", "cache")["verdict"], "rejected");
}

#[test]
fn a_set_whose_provider_asks_a_service_is_unchecked_by_name() {
    let project = with_a_provider("{name: cache}", "GitHubPullRequest");

    let run = project.check(&[]).exits(2).finds(&["not-rendered"]);

    run.says("/services: not checked, since its provider `cache` asks a service");
}

#[test]
fn a_kustomization_that_a_set_makes_is_followed() {
    let project = project();
    let kustomization = gitops_flux::kustomization("<< inputs.name >>", "targetNamespace: $NS");
    let spec = format!("inputs: [{{name: apps}}], resourcesTemplate: {kustomization:?}");
    project.write("set.yaml", &resource_set(&spec));
    project.write("apps/a.yaml", &config_map("a", "{}"));
    project.commit();
    project.write("apps/a.yaml", &config_map("a", "{b: c}"));

    let run = project.check(&[SINCE_HEAD]).exits(0).finds_nothing();

    assert_eq!(run.column("name"), ["a"]);
    run.says("as kustomize-controller");
}

#[rstest]
#[case::account_first(0, 0)]
#[case::pod_first(1, 1)]
fn a_step_has_what_the_steps_before_it_bring(#[case] turn: usize, #[case] code: i32) {
    let pod = "spec: {serviceAccountName: runner, containers: [{name: a, image: example/a:1}]}";
    let mut steps = [
        resource("ServiceAccount", "runner", ""),
        resource("Pod", "job", pod),
    ]
    .map(|resource| format!("{{name: step, resources: [{resource}]}}"));
    steps.rotate_left(turn);
    let project = project();
    project.write(
        "set.yaml",
        &resource_set(&format!("steps: [{}]", steps.join(", "))),
    );

    let run = project.check(&[]).exits(code);

    assert_eq!(run.rules().contains(&"apply-order".into()), code == 1);
}

#[test]
fn a_copy_of_a_config_map_is_checked_and_one_of_a_secret_is_not() {
    let project = project();
    project.apply(&[], &config_map("original", "{zone: north}"));
    let annotation = "annotations: {fluxcd.controlplane.io/copyFrom: $NS/original}";
    let copies =
        ["ConfigMap", "Secret"].map(|kind| resource(kind, &format!("copy, {annotation}"), ""));
    project.write(
        "set.yaml",
        &resource_set(&format!("resources: [{}]", copies.join(", "))),
    );

    let run = project.check(&["--diff"]).exits(2);

    assert_eq!(run.after("ConfigMap", "copy", ".data.zone"), "north");
    assert_eq!(run.result("Secret", "copy")["verdict"], "unchecked");
}

#[test]
fn a_change_to_a_set_that_is_not_reconciled_gets_a_warning() {
    let project = with_services();
    let paused = "services, annotations: {fluxcd.controlplane.io/reconcile: disabled}";
    project.edit("set.yaml", "services", paused);
    project.check(&[SINCE_HEAD]).exits(0).finds_nothing();

    project.commit();
    project.edit("set.yaml", "5432", "5433");

    project.check(&[SINCE_HEAD]).exits(0).says("is suspended");
}
