//! The sandbox: its programs, its state, and snapshots of a cluster for it.

use std::{env::consts, process::Stdio};

use rstest::rstest;
use sha2::{Digest, Sha512};

use crate::support::{
    project::{BINARY, OWN_NAMESPACE, policy},
    *,
};

const PROGRAMS: [&str; 2] = ["etcd", "kube-apiserver"];

/// A policy that takes its limit from the ConfigMap `limits`.
pub fn replica_limit(name: &str) -> String {
    let expression = "object.spec.replicas <= int(params.data.most)";
    let kind = "paramKind: {apiVersion: v1, kind: ConfigMap}";
    let reference = "paramRef: {name: limits, namespace: $NS, parameterNotFoundAction: Deny}";

    policy(name, "deployments", OWN_NAMESPACE, expression)
        .replace("validations", &format!("{kind}, validations"))
        .replace(
            "validationActions",
            &format!("{reference}, validationActions"),
        )
}

/// Adds a key to the Pod spec of a [`deployment`].
pub fn with_account(deployment: &str, name: &str) -> String {
    let spec = format!("spec: {{serviceAccountName: {name}, containers");
    deployment.replace("spec: {containers", &spec)
}

/// Wraps the sandbox's programs, so that each start leaves its process id for [`started`].
pub fn spy_on_programs(project: &mut Project) {
    for program in PROGRAMS {
        let real = which::which(program).unwrap();
        let script = format!(
            "[ \"$1\" = --version ] || echo $$ >>$OUTSIDE/started\n\
             exec {} \"$@\"",
            real.display()
        );
        project.script(program, &project.expand(&script));
    }
    project.set("KUBEBUILDER_ASSETS", project.expand("$OUTSIDE"));
    project.write("../outside/started", "");
}

/// The process ids.
pub fn started(project: &Project) -> Vec<String> {
    project
        .read("../outside/started")
        .lines()
        .map(String::from)
        .collect()
}

fn running(project: &Project) -> usize {
    started(project)
        .iter()
        .filter(|id| is_alive(project, id))
        .count()
}

fn is_alive(project: &Project, id: &str) -> bool {
    const ZOMBIE: char = 'Z';
    let run = project.run("ps", &["-o", "stat=", "-p", id], "");
    let state = run.stdout.trim();
    !state.is_empty() && !state.starts_with(ZOMBIE)
}

fn nothing_is_left(project: &Project) -> bool {
    running(project) == 0 && project.leftovers().is_empty()
}

fn with_one_object() -> Project {
    let project = Project::without_namespace();
    project.write("a.yaml", &config_map("a", "{}"));
    project
}

#[test]
fn the_demo_shows_an_acceptance_a_denial_and_a_fallback_and_leaves_nothing() {
    let mut project = Project::without_namespace();
    project.set("KUBECONFIG", "absent").copy_fixture("demo");
    spy_on_programs(&mut project);

    let run = project
        .check(&["--cluster-state=cluster", "--create-namespace"])
        .exits(1);

    assert_eq!(run.rules(), ["client-fallback", "policy-denied"]);
    assert_eq!(
        run.column("verdict"),
        ["accepted", "accepted", "rejected", "accepted"]
    );
    assert_eq!(started(&project).len(), PROGRAMS.len());
    assert!(nothing_is_left(&project));
}

#[rstest]
#[case::interrupt("INT")]
#[case::kill("KILL")]
fn nothing_is_left_after_a_signal(#[case] signal: &str) {
    let mut project = with_one_object();
    spy_on_programs(&mut project);
    let mut child = project
        .command(BINARY)
        .args(["check", "--sandbox"])
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    eventually("both programs run", || running(&project) == PROGRAMS.len());

    project.signal(&child, signal);

    assert!(!child.wait().unwrap().success());
    eventually("all is gone", || nothing_is_left(&project));
}

#[test]
fn a_sandbox_that_cannot_start_says_why() {
    let mut project = with_one_object();
    spy_on_programs(&mut project);
    project.script("etcd", "echo no space left >&2; exit 1");

    let run = project.check(&["--sandbox"]);

    run.exits(2).says("etcd did not start: no space left");
    assert!(nothing_is_left(&project));
}

#[test]
fn a_sandbox_without_its_programs_says_how_to_install_them() {
    let mut project = with_one_object();
    project.set("KUBEBUILDER_ASSETS", "").set("PATH", "");

    project
        .check(&["--sandbox"])
        .exits(2)
        .says("kubevet sandbox install");
}

#[test]
fn an_empty_sandbox_knows_nothing_of_the_real_cluster() {
    let project = Project::without_namespace();
    let web = deployment("web", "", "envFrom: [{secretRef: {name: a}}]");
    let manifests = [
        with_account(&web, "a"),
        object("a.test/v1", "Queue", "name: a", ""),
        object("extensions/v1beta1", "Ingress", "name: a", ""),
    ];
    project.write_all("a.yaml", &manifests);

    let run = project
        .check(&["--sandbox", "--kube-version=1.99"])
        .exits(1)
        .says("not 1.99");

    assert_eq!(run.column("verdict"), ["accepted", "unchecked", "rejected"]);
    assert_eq!(run.rules().len(), 3);
}

#[test]
fn the_sandbox_does_the_controllers_jobs_for_its_state() {
    // Only a controller fills the role `admin`, and counts what a quota has used.
    const STATE: &str = "
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: a}
roleRef: {kind: ClusterRole, name: admin}
subjects: [{kind: User, name: dev}]
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: q, namespace: $NS}
spec: {hard: {secrets: 1}}
---
apiVersion: v1
kind: Secret
metadata: {name: old, namespace: $NS}
";
    let project = Project::without_namespace();
    project.write("state/a.yaml", STATE);
    let second_secret = object("v1", "Secret", "name: new", "");
    project.write_all("k8s/a.yaml", &[deployment("web", "", ""), second_secret]);

    let run = project.check(&["--cluster-state=state", "--as=dev", "k8s"]);

    // The role `admin` does not reach to nodes.
    run.exits(1).finds(&["quota-exceeded", "no-access"]);
}

/// Takes a snapshot twice, of a cluster that only this test changes, and commits the first.
fn snapshot_twice(project: &mut Project) {
    let own_plane = ControlPlane::start();
    let restricted = "name: $NS, labels: {pod-security.kubernetes.io/enforce: restricted}";
    let mode = "{type: object, properties: {mode: {type: string, enum: ['on', '010']}}}";
    let state = [
        object("v1", "Namespace", restricted, ""),
        object(
            "v1",
            "Secret",
            "name: a, namespace: $NS",
            "stringData: {a: sesame}",
        ),
        object(
            "v1",
            "ConfigMap",
            "name: limits, namespace: $NS",
            "data: {most: '2'}",
        ),
        crd("a.test", "Queue", &["v1"], mode),
        replica_limit("limit"),
        webhook::configurations(&own_plane),
    ];
    own_plane.admin(&["apply", "--filename=-"], &project.expand(&state.concat()));
    own_plane.await_system_namespaces();
    own_plane.await_kind("a.test/v1", "Queue");
    project.set("KUBECONFIG", own_plane.kubeconfig("ci").display());

    project.kubevet(&["snapshot", "state"]).exits(0);
    project.commit();

    project.write(
        "state/stale.yaml",
        "# Written by `kubevet snapshot`, format 1.\n",
    );
    project.kubevet(&["snapshot", "state"]).exits(0);
    own_plane.stop();
}

#[test]
fn a_snapshot_is_stable_holds_no_secret_and_judges_like_the_cluster() {
    let mut project = Project::without_namespace();
    snapshot_twice(&mut project);

    assert_eq!(project.git(&["status", "--porcelain"]), "");

    // `c2VzYW1l` is the Secret's value in base64. git exits with 1 if nothing matches.
    let unwanted = "kind: Secret|c2VzYW1l|resourceVersion|caBundle|uid:";
    project.run("git", &["grep", "-iE", unwanted], "").exits(1);

    let manifests = [
        deployment("many", "replicas: 3", ""),
        deployment("root", "", ""),
        object("a.test/v1", "Queue", "name: a", "spec: {mode: 'on'}"),
    ];
    project.write_all("k8s/a.yaml", &manifests);
    let run = project.check(&["--cluster-state=state", "k8s"]).exits(1);
    assert_eq!(run.column("verdict"), ["rejected", "rejected", "accepted"]);
    run.says("images.webhooks.test")
        .says("'limit'")
        .says("violates PodSecurity");
}

#[test]
fn a_snapshot_of_format_1_still_loads() {
    let project = Project::without_namespace();
    let spec = "spec: {clusterIP: 172.20.0.9, type: LoadBalancer, ports: [{port: 80}]}";
    project.write(
        "a.yaml",
        &object("v1", "Service", "name: a, namespace: shop", spec),
    );
    // A snapshot in the repository is no part of the change.
    project.copy_fixture("formats/v1.snapshot");
    let state = fixture("formats/v1.snapshot");

    let run = project
        .check(&["--cluster-state", state.to_str().unwrap()])
        .exits(1);

    assert_eq!(run.column("kind"), ["Service"]);
    assert_eq!(run.rules()[0], "quota-exceeded");
}

/// Has scripts that start the installed programs.
fn envtest_archive() -> Vec<u8> {
    let wrapper = |name| {
        let real = which::which(name).unwrap();
        format!("#!/bin/sh\nexec {} \"$@\"\n", real.display())
    };
    tar_gz(&[
        ("envtest/etcd", wrapper("etcd").as_bytes()),
        (
            "envtest/kube-apiserver",
            wrapper("kube-apiserver").as_bytes(),
        ),
    ])
}

/// An index of three releases. Only that of 1.31.10 has the right checksum.
fn with_release_index() -> Project {
    let archive = envtest_archive();
    let checksum = format!("{:x}", Sha512::digest(&archive));
    let archive_url = http::serve(move |_| http::response(200, "", &archive));

    let system = consts::OS.replace("macos", "darwin");
    let processor = consts::ARCH
        .replace("x86_64", "amd64")
        .replace("aarch64", "arm64");
    let mut index = json!({});
    for (version, hash) in [("v1.31.2", ""), ("v1.31.10", &checksum), ("v1.32.0", "0")] {
        let file = format!("envtest-{version}-{system}-{processor}.tar.gz");
        index["releases"][version][file] = json!({"hash": hash, "selfLink": archive_url});
    }
    let index_url = http::serve(move |_| http::json_response(200, "", &index));

    let mut project = with_one_object();
    project.set("KUBEVET_INDEX_URL", index_url).set("PATH", "");
    project
}

#[test]
fn install_refuses_a_release_that_does_not_match_its_checksum() {
    let run = with_release_index().kubevet(&["sandbox", "install"]);

    run.exits(2).says("does not match its checksum");
}

#[test]
fn install_names_a_version_that_has_no_release() {
    let run = with_release_index().kubevet(&["sandbox", "install", "--kube-version=1.20"]);

    run.exits(2).says("no release 1.20");
}

#[test]
fn install_takes_the_newest_fitting_release_and_the_sandbox_finds_it() {
    let project = with_release_index();

    let run = project.kubevet(&["sandbox", "install", "--kube-version=1.31"]);

    run.exits(0).says(".cache/kubevet/sandbox/v1.31.10");
    project.check(&["--sandbox"]).exits(0);
}

#[test]
fn the_merge_base_stands_for_the_live_objects() {
    let project = Project::without_namespace();
    let queue = |size: u32| {
        object(
            "base.test/v1",
            "Queue",
            "name: a",
            &format!("spec: {{size: {size}}}"),
        )
    };
    project.write("crd.yaml", &crd("base.test", "Queue", &["v1"], ANY_FIELDS));
    project.write_all(
        "app/a.yaml",
        &[
            deployment("web", "", ""),
            queue(1),
            config_map("site", "{a: x, b: y1}"),
        ],
    );
    project.write("kustomization.yaml", "resources: [crd.yaml, app/a.yaml]");
    let base = project.commit();
    let moved = deployment("web", "", "").replace("app: a", "app: b");
    project.write_all(
        "app/a.yaml",
        &[moved, queue(2), config_map("site", "{a: x}")],
    );

    let run = project.check(&["--sandbox", "--diff", "--changed-since", &base]);

    let run = run.exits(1).finds(&["immutable-field"]);
    assert_eq!(
        run.result("Queue", "a")["diff"],
        json!([{"field": ".spec.size", "before": 1, "after": 2}])
    );
    assert_eq!(
        pluck(&run.result("ConfigMap", "site")["diff"], "field"),
        [".data.b"]
    );
}

#[test]
fn a_run_that_needs_a_sandbox_installs_it_if_it_may() {
    let project = with_release_index();
    project
        .check(&["--sandbox", "--kube-version=1.31"])
        .exits(2);

    project
        .check(&["--sandbox", "--kube-version=1.31", "--install-sandbox"])
        .exits(0);
}
