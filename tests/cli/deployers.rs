//! What each deployer sends, and what follows from it.

use std::sync::atomic::{AtomicUsize, Ordering};

use rstest::rstest;

use crate::support::{proxy::forward, *};

pub const ARGOCD_SSA: &str = "--sync-option=ServerSideApply=true";
const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// A ConfigMap.
pub fn annotated(name: &str, annotations: &str, data: &str) -> String {
    let metadata = format!("name: {name}, annotations: {{{annotations}}}");
    object("v1", "ConfigMap", &metadata, &format!("data: {data}"))
}

fn job(image: &str, annotations: &str) -> String {
    let spec = format!(
        "spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{{name: a, image: '{image}'}}]"
    );
    let metadata = format!("name: seed, annotations: {{{annotations}}}");
    object("batch/v1", "Job", &metadata, &spec)
}

/// The method, the content type, and the query from the field manager on.
fn outline(request: &http::Request) -> String {
    let content = request
        .header("content-type")
        .trim_start_matches("application/");
    let (_, query) = request.target.split_once("fieldManager=").unwrap();
    format!("{} {content} {query}", request.method)
}

#[rstest]
#[case::kubectl(
    &["--deployer=kubectl"],
    "",
    "PATCH strategic-merge-patch+json kubectl-client-side-apply&fieldValidation=Strict"
)]
#[case::kubectl_forced(
    &["--server-side", "--force-conflicts"],
    "",
    "PATCH apply-patch+yaml kubectl&force=true&fieldValidation=Strict"
)]
#[case::manager_by_flag(
    &["--server-side", "--field-manager=run"],
    "",
    "PATCH apply-patch+yaml run&fieldValidation=Strict"
)]
#[case::manager_by_annotation(
    &["--server-side", "--field-manager=run"],
    "kubevet/field-manager: own",
    "PATCH apply-patch+yaml own&fieldValidation=Strict"
)]
#[case::argocd(&["--deployer=argocd"], "", "PATCH strategic-merge-patch+json argocd-controller")]
#[case::argocd_server_side(
    &[ARGOCD_SSA],
    "",
    "PATCH apply-patch+yaml argocd-controller&force=true"
)]
#[case::argocd_object_opts_out(
    &[ARGOCD_SSA],
    "argocd.argoproj.io/sync-options: ServerSideApply=false",
    "PATCH strategic-merge-patch+json argocd-controller"
)]
#[case::argocd_object_opts_in(
    &["--sync-option=ServerSideApply=false"],
    "argocd.argoproj.io/sync-options: ServerSideApply=true",
    "PATCH apply-patch+yaml argocd-controller&force=true"
)]
#[case::argocd_replace(
    &[ARGOCD_SSA],
    "argocd.argoproj.io/sync-options: Replace=true",
    "PUT json argocd-controller"
)]
#[case::flux(&["--deployer=flux"], "", "PATCH apply-patch+yaml kustomize-controller&force=true")]
#[case::spinnaker(
    &["--deployer=spinnaker"],
    "",
    "POST json kubectl-client-side-apply&fieldValidation=Strict"
)]
#[case::spinnaker_replace(
    &["--deployer=spinnaker"],
    "strategy.spinnaker.io/versioned: 'false', strategy.spinnaker.io/replace: 'true'",
    "PUT json kubectl-replace&fieldValidation=Strict"
)]
#[case::spinnaker_server_side(
    &["--deployer=spinnaker"],
    "strategy.spinnaker.io/versioned: 'false', \
     strategy.spinnaker.io/server-side-apply: force-conflicts",
    "PATCH apply-patch+yaml kubectl&force=true&fieldValidation=Strict"
)]
fn each_deployer_sends_its_own_request(
    #[case] flags: &[&str],
    #[case] annotations: &str,
    #[case] expected: &str,
) {
    let mut project = Project::new();
    project.apply(
        &["--server-side", "--field-manager=other"],
        &config_map("c", "{a: x}"),
    );
    project.write("a.yaml", &annotated("c", annotations, "{b: x}"));
    let traffic = project.record();

    project.check(flags).exits(0);

    let dry_runs = traffic.take_answered_dry_runs();
    let sent: Vec<_> = dry_runs
        .iter()
        .map(|(request, _)| outline(request))
        .collect();
    assert_eq!(sent, [expected]);
}

#[test]
fn an_empty_client_side_patch_is_not_sent() {
    let mut project = Project::new();
    let manifests = [
        deployment("web", "replicas: 0", "ports: [{containerPort: 80}]"),
        config_map("c", "{a: '<&> é'}"),
    ];
    project.apply(&[], &manifests.concat());
    project.write_all("a.yaml", &manifests);
    let traffic = project.record();

    let run = project.check(&["--deployer=kubectl"]).exits(0);

    assert_eq!(run.column("action"), ["unchanged"; 2]);
    assert!(traffic.take_dry_runs().is_empty());
}

#[rstest]
fn a_field_that_the_deployer_drops_is_a_warning(#[values("argocd", "flux")] deployer: &str) {
    let project = Project::new();
    project.write("a.yaml", &deployment("web", "replicaz: 2", ""));

    let run = project.check(&["--deployer", deployer]).exits(0);

    assert_eq!(run.place_of("unknown-field"), "a.yaml:7");
    run.finds(&["unknown-field"])
        .says("the field will be lost")
        .says("did you mean `replicas`?");
}

#[test]
fn flux_does_not_drop_an_unknown_field_of_a_role() {
    let project = Project::new();
    project.write("a.yaml", &object(RBAC, "Role", "name: a", "rulez: []"));

    project.check(&["--deployer=flux"]).exits(1);
}

fn generated_name(prefix: &str, annotations: &str) -> String {
    let metadata = format!("generateName: {prefix}, annotations: {{{annotations}}}");
    object("v1", "ConfigMap", &metadata, "")
}

fn check_as_argocd(manifest: &str) -> Run {
    Project::new()
        .write("a.yaml", manifest)
        .check(&[ARGOCD_SSA])
}

#[rstest]
#[case::skip_hook("argocd.argoproj.io/hook: Skip")]
#[case::helm_test("helm.sh/hook: test")]
fn argocd_skips_what_it_never_applies(#[case] annotation: &str) {
    let with_a_wrong_type = annotated("c", annotation, "{a: 1}");

    let run = check_as_argocd(&with_a_wrong_type);

    assert_eq!(run.column("verdict"), ["skipped"]);
}

#[test]
fn argocd_generates_a_name_only_for_a_hook() {
    let hook = generated_name("hook-", "helm.sh/hook: pre-install");
    let plain = generated_name("plain-", "");

    let run = check_as_argocd(&(hook + &plain)).exits(1);

    assert_eq!(run.column("verdict"), ["accepted", "rejected"]);
}

#[test]
fn argocd_cannot_force_a_server_side_apply() {
    let forced = annotated("c", "argocd.argoproj.io/sync-options: Force=true", "{}");

    let run = check_as_argocd(&forced).exits(1);

    assert_eq!(run.column("verdict"), ["rejected"]);
    run.says("cannot be used with --server-side");
}

#[test]
fn a_misspelt_sync_option_gets_a_suggestion() {
    let project = Project::new();
    project.write(
        "a.yaml",
        &annotated("c", "argocd.argoproj.io/sync-options: Replase=true", "{}"),
    );

    let run = project.check(&[ARGOCD_SSA, "--sync-option=Validate=False"]);

    assert_eq!(run.column("verdict"), ["accepted"]);
    run.says("did you mean `Replace=true`?")
        .says("did you mean `Validate=false`?");
}

#[test]
fn argocd_applies_only_the_last_of_two_copies() {
    let copies = config_map("twice", "{a: 1}") + &config_map("twice", "{}");

    let run = check_as_argocd(&copies).says("duplicate-object");

    assert_eq!(run.column("verdict"), ["skipped", "accepted"]);
}

#[test]
fn argocd_recreates_a_binding_that_changes_its_role_unless_it_replaces() {
    let binding = |role| {
        let reference = format!("roleRef: {{kind: ClusterRole, name: {role}}}");
        object(RBAC, "RoleBinding", "name: a", &reference)
    };
    let project = Project::new();
    project.apply(&[], &binding("view"));
    project.write("a.yaml", &binding("edit"));

    for flag in ["--deployer=argocd", ARGOCD_SSA] {
        assert_eq!(
            project.check(&[flag]).exits(0).column("action"),
            ["recreate"]
        );
    }

    let run = project.check(&["--sync-option=Replace=true"]);
    run.exits(1).finds(&["immutable-field"]);
}

/// Replaces an immutable ConfigMap, whose labels a controller changes just before each of the first
/// `changes` dry runs.
fn replace_while_it_changes(data: &str, changes: usize) -> Run {
    let immutable = |data| {
        let body = format!("immutable: true\ndata: {data}");
        object("v1", "ConfigMap", "name: a", &body)
    };
    let mut project = Project::new();
    project.apply(&[], &immutable("{a: b}"));
    project.write("a.yaml", &immutable(data));

    let replaces = AtomicUsize::new(0);
    project.through("ci", move |request| {
        if request.method == "PUT" {
            let earlier = replaces.fetch_add(1, Ordering::Relaxed);
            if earlier < changes {
                let labels = json!({"metadata": {"labels": {"beat": earlier.to_string()}}});
                plane().patch(request.path(), &labels);
            }
        }
        forward(request)
    });
    project.check(&["--sync-option=Replace=true"])
}

#[test]
fn a_replace_is_judged_although_the_object_changed_since_it_was_read() {
    let healthy = replace_while_it_changes("{a: b}", 2);
    healthy.exits(0).finds_nothing();

    let faulty = replace_while_it_changes("{a: c}", 2);
    faulty.exits(1).finds(&["immutable-field"]);
}

#[test]
fn a_replace_of_an_object_that_never_rests_gets_no_verdict() {
    let run = replace_while_it_changes("{a: b}", usize::MAX);

    run.exits(2).says("the object has been modified");
}

/// The live Job uses up the namespace's quota of Jobs.
fn with_a_live_job() -> Project {
    let project = Project::new();
    let quota = object(
        "v1",
        "ResourceQuota",
        "name: q",
        "spec: {hard: {count/jobs.batch: 1}}",
    );
    project.apply(&[], &(job("a:1", "") + &quota));
    eventually("the quota is full", || {
        project.get("quota/q")["status"]["used"]["count/jobs.batch"] == "1"
    });
    project
}

fn uid_of_job(project: &Project) -> Value {
    project.get("job/seed")["metadata"]["uid"].clone()
}

#[rstest]
#[case::argocd("argocd", "argocd.argoproj.io/hook: PreSync")]
#[case::flux("flux", "kustomize.toolkit.fluxcd.io/force: enabled")]
#[case::spinnaker("spinnaker", "strategy.spinnaker.io/recreate: 'true'")]
fn a_recreate_does_not_collide_with_its_own_quota_and_deletes_nothing(
    #[case] deployer: &str,
    #[case] annotation: &str,
) {
    let project = with_a_live_job();
    let uid = uid_of_job(&project);
    project.write("a.yaml", &job("a:2", annotation));

    let run = project.check(&["--deployer", deployer]).exits(0);

    assert_eq!(run.column("action"), ["recreate"]);
    assert_eq!(uid_of_job(&project), uid);
}

#[test]
fn a_hook_that_argocd_does_not_delete_first_is_not_recreated() {
    let project = with_a_live_job();
    let uid = uid_of_job(&project);
    let annotations = "argocd.argoproj.io/hook: PreSync, \
                       argocd.argoproj.io/hook-delete-policy: HookFailed";
    project.write("a.yaml", &job("a:2", annotations));

    project.check(&[]).exits(1);

    assert_eq!(uid_of_job(&project), uid);
}

/// An invalid update of a live ConfigMap, with one of Flux's annotations.
fn check_invalid_update_as_flux(annotation: &str) -> Run {
    let project = Project::new();
    project.apply(&[], &config_map("c", "{}"));
    let annotation = format!("kustomize.toolkit.fluxcd.io/{annotation}");
    project.write("a.yaml", &annotated("c", &annotation, "{'bad key': x}"));
    project.check(&["--deployer=flux"])
}

#[test]
fn flux_warns_loudly_when_force_would_delete_over_an_invalid_manifest() {
    let run = check_invalid_update_as_flux("force: Enabled");

    run.exits(1).finds(&["invalid-value", "forced-delete"]);
}

#[rstest]
#[case::ignore("ssa: Ignore")]
#[case::if_not_present("ssa: IfNotPresent")]
#[case::disabled("reconcile: disabled")]
fn flux_skips_what_it_is_told_to_leave_alone(#[case] annotation: &str) {
    let run = check_invalid_update_as_flux(annotation).exits(0);

    assert_eq!(run.column("verdict"), ["skipped"]);
}

#[test]
fn auto_says_what_it_chose_and_why() {
    let project = Project::new();
    let live = |name| config_map(name, "{a: x}");
    project.apply(&[], &live("by-hand"));
    project.apply(&["--field-manager=argocd-controller"], &live("argo"));
    project.apply(
        &["--server-side", "--field-manager=kustomize-controller"],
        &live("flux"),
    );
    let manifests = [
        config_map("by-hand", "{}"),
        config_map("argo", "{}"),
        config_map("flux", "{}"),
        config_map("new", "{}"),
        annotated("marked", "strategy.spinnaker.io/replace: 'true'", "{}"),
    ];
    project.write_all("a.yaml", &manifests);

    let run = project.check(&[]).exits(0);

    let expected = [
        "kubectl: client-side apply as kubectl-client-side-apply, \
         since kubectl-client-side-apply manages the live object",
        "argocd: client-side apply as argocd-controller, \
         since argocd-controller manages the live object",
        "flux: forced server-side apply as kustomize-controller, \
         since kustomize-controller manages the live object",
        "kubevet: server-side apply as kubevet, since no known deployer manages the object",
        "spinnaker: replace as kubectl-create, \
         since the manifest has the annotation strategy.spinnaker.io/replace",
    ];
    assert_eq!(run.column("deployer"), expected);
}
