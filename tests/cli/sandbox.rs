//! The sandbox, the stand-in namespace, the rehearsal and snapshots.

use std::{
    process::Stdio,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use sha2::{Digest, Sha512};

use crate::support::{
    project::{BINARY, OWN_NAMESPACE, policy},
    *,
};

const STAND_IN: [&str; 2] = ["--create-namespace", "--stand-in-namespace=stand-in"];

/// A policy that takes its limit from the ConfigMap `limits`.
fn replica_limit(name: &str) -> String {
    let parameters = "paramKind: {apiVersion: v1, kind: ConfigMap}, validations";
    let reference = "validationActions: [Deny], paramRef: {name: limits, namespace: $NS, parameterNotFoundAction: Deny}";
    policy(
        name,
        "deployments",
        OWN_NAMESPACE,
        "object.spec.replicas <= int(params.data.most)",
    )
    .replace("validations", parameters)
    .replace("validationActions: [Deny]", reference)
}

fn leftovers(project: &Project) -> usize {
    project.outside.join("tmp").read_dir().unwrap().count()
}

/// Wraps the two programs, so that each start leaves its process id in `started`.
fn spy_on_programs(project: &mut Project) {
    for program in ["etcd", "kube-apiserver"] {
        let (log, real) = (
            project.outside.join("started"),
            which::which(program).unwrap(),
        );
        project.script(
            program,
            &format!(
                "[ \"$1\" = --version ] || echo $$ >>{}\nexec {} \"$@\"",
                log.display(),
                real.display()
            ),
        );
    }
    let folder = project.outside.display().to_string();
    project
        .set("KUBEBUILDER_ASSETS", folder)
        .write("../outside/started", "");
}

fn running(project: &Project) -> usize {
    let is_alive = |id: &&str| {
        project
            .run("ps", &["-o", "stat=", "-p", id], "")
            .stdout
            .trim()
            .starts_with(|state| state != 'Z')
    };
    project
        .read("../outside/started")
        .lines()
        .filter(is_alive)
        .count()
}

#[test]
fn the_demo_shows_an_acceptance_a_denial_and_a_fallback_and_leaves_nothing() {
    let mut project = Project::without_namespace();
    spy_on_programs(project.set("KUBECONFIG", "absent"));
    let run = project
        .copy_fixture("demo")
        .check(&["--cluster-state=cluster", "--create-namespace"])
        .exits(1);
    assert_eq!(
        (run.rules().join(" "), run.column("verdict").join(" ")),
        (
            "client-fallback policy-denied".into(),
            "accepted accepted rejected accepted".into()
        )
    );
    assert_eq!(
        (
            project.read("../outside/started").lines().count(),
            running(&project),
            leftovers(&project)
        ),
        (2, 0, 0)
    );
}

#[test]
fn nothing_is_left_after_an_interrupt_or_a_kill() {
    for signal in ["-INT", "-KILL"] {
        let mut project = Project::without_namespace();
        spy_on_programs(&mut project);
        let mut child = project
            .write("a.yaml", &config_map("a", "{}"))
            .command(BINARY)
            .args(["check", "--sandbox"])
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        eventually("both programs run", || running(&project) == 2);
        project
            .run("sh", &["-c", &format!("kill {signal} {}", child.id())], "")
            .exits(0);
        assert!(!child.wait().unwrap().success());
        eventually("all is gone", || {
            running(&project) + leftovers(&project) == 0
        });
    }
}

#[test]
fn a_sandbox_that_cannot_start_says_why() {
    let mut project = Project::without_namespace();
    spy_on_programs(&mut project);
    project.script("etcd", "echo no space left >&2; exit 1");
    project
        .write("a.yaml", &config_map("a", "{}"))
        .check(&["--sandbox"])
        .exits(2)
        .says("etcd did not start: no space left");
    assert_eq!((running(&project), leftovers(&project)), (0, 0));
    project
        .set("KUBEBUILDER_ASSETS", "")
        .set("PATH", "")
        .check(&["--sandbox"])
        .exits(2)
        .says("kubevet sandbox install");
}

#[test]
fn an_empty_sandbox_knows_nothing_of_the_real_cluster() {
    let project = Project::without_namespace();
    let needy = deployment("web", "", "envFrom: [{secretRef: {name: a}}]").replace(
        "spec: {containers",
        "spec: {serviceAccountName: a, containers",
    );
    project.write(
        "a.yaml",
        &(needy
            + &object("a.test/v1", "Queue", "name: a", "")
            + &object("extensions/v1beta1", "Ingress", "name: a", "")),
    );
    let run = project
        .check(&["--sandbox", "--kube-version=1.99"])
        .exits(1)
        .says("not 1.99");
    assert_eq!(
        (run.column("verdict").join(" "), run.rules().len()),
        ("accepted unchecked rejected".into(), 3)
    );
}

#[test]
fn the_sandbox_does_the_controllers_jobs_for_its_state() {
    let project = Project::without_namespace();
    let binding = object(
        "rbac.authorization.k8s.io/v1",
        "ClusterRoleBinding",
        "name: a",
        "roleRef: {kind: ClusterRole, name: admin}\nsubjects: [{kind: User, name: dev}]",
    );
    let used = object(
        "v1",
        "ResourceQuota",
        "name: q, namespace: $NS",
        "spec: {hard: {secrets: 1}}",
    ) + &object("v1", "Secret", "name: old, namespace: $NS", "");
    project.write("state/a.yaml", &(binding + &used)).write(
        "k8s/a.yaml",
        &(deployment("web", "", "") + &object("v1", "Secret", "name: new", "")),
    );
    assert_eq!(
        project
            .check(&["--cluster-state=state", "--as=dev", "k8s"])
            .exits(1)
            .rules(),
        ["quota-exceeded"]
    );
}

#[test]
fn nothing_in_the_state_or_the_change_makes_the_sandbox_call_out() {
    let (project, connections) = (Project::without_namespace(), Arc::new(AtomicUsize::new(0)));
    let count = connections.clone();
    let url = format!(
        "https://127.0.0.1:{}",
        http::listen(move |_| _ = count.fetch_add(1, Ordering::SeqCst))
    );
    let hooks = ["Validating", "Mutating"]
        .map(|kind| {
            webhook::configuration(
                kind,
                "$NS",
                &[webhook::webhook(plane(), "trap", &url, json!({}))],
            )
        })
        .concat();
    let conversion = format!(
        "scope: Namespaced, conversion: {{strategy: Webhook, webhook: {{conversionReviewVersions: [v1], clientConfig: {{url: '{url}'}}}}}}"
    );
    let traps = hooks
        + &crd("$NS.test", "Queue", &["v1", "v2"], ANY_FIELDS)
            .replace("scope: Namespaced", &conversion);
    project
        .write(
            "traps/a.yaml",
            &(traps + &object("v1", "Namespace", "name: $NS", "")),
        )
        .write(
            "work/a.yaml",
            &(config_map("a", "{}") + &object("$NS.test/v2", "Queue", "name: a", "")),
        );
    assert_eq!(
        project
            .check(&["traps", "work", "--rehearse"])
            .exits(0)
            .column("checked_by")[4..],
        ["sandbox"; 2]
    );
    project
        .check(&["--cluster-state=traps", "work"])
        .exits(0)
        .says("webhooks were not asked: trap.webhooks.test");
    assert_eq!(connections.load(Ordering::SeqCst), 0);
}

#[test]
fn a_rehearsal_starts_one_sandbox_only_if_needed_and_reads_no_other_secret() {
    let mut project = Project::new();
    spy_on_programs(&mut project);
    project.apply(&[], &object("v1", "Secret", "name: private", ""));
    let traffic = project.record();
    project
        .write("a.yaml", &deployment("web", "", ""))
        .check(&["--rehearse"])
        .exits(0);
    assert_eq!(project.read("../outside/started"), "");
    project.write(
        "0.yaml",
        &object(
            "v1",
            "LimitRange",
            "name: a",
            "spec: {limits: [{type: Pod, max: {cpu: 1}}]}",
        ),
    );
    assert_eq!(
        project.check(&["--rehearse"]).exits(1).rules(),
        ["pods-refused"]
    );
    assert_eq!(project.read("../outside/started").lines().count(), 2);
    assert!(
        traffic
            .take()
            .iter()
            .all(|(request, _)| !request.target.contains("secrets"))
    );
}

#[test]
fn without_a_stand_in_a_denial_that_a_mutation_might_prevent_is_a_warning() {
    let project = Project::without_namespace();
    project.apply(
        &[],
        &policy(
            "$NS",
            "configmaps",
            OWN_NAMESPACE,
            "'owner' in object.metadata.labels",
        ),
    );
    project.write(
        "a.yaml",
        &(object("v1", "ConfigMap", "name: stamped, labels: {stamp: a}", "")
            + &object("v1", "ConfigMap", "name: plain, labels: {a: b}", "")),
    );
    let run = project
        .check(&["--create-namespace", "--rehearse"])
        .exits(1)
        .says("stamp.webhooks.test might prevent");
    assert_eq!(
        (
            run.column("verdict")[1..].join(" "),
            run.json()["summary"]["fell_back"].clone()
        ),
        ("accepted rejected".into(), json!(1))
    );
}

#[test]
fn a_stand_in_asks_the_real_webhooks_about_creates_under_their_real_names() {
    let project = Project::without_namespace();
    plane().admin(
        &["create", "--namespace=stand-in", "--filename=-"],
        &project.expand(&config_map("$NS", "{a: x}\nimmutable: true")),
    );
    let needy = deployment("web", "", "").replace(
        "spec: {containers",
        "spec: {serviceAccountName: a, containers",
    ) + &object("v1", "ServiceAccount", "name: a", "");
    let run = project
        .write("a.yaml", &(config_map("$NS", "{a: z}") + &needy))
        .check(&STAND_IN)
        .exits(0);
    assert_eq!(
        run.column("checked_by"),
        ["server", "stand-in", "stand-in", "stand-in"]
    );
    assert_eq!(
        (
            &run.result("ConfigMap", &project.namespace)["namespace"],
            &run.json()["summary"]["fell_back"]
        ),
        (&json!(project.namespace), &json!(0))
    );
    project
        .edit("a.yaml", "example/", "no-pods/")
        .check(&STAND_IN)
        .exits(1)
        .finding("pods-refused");
    project
        .check(&["--create-namespace", "--stand-in-namespace=absent"])
        .exits(2)
        .says("absent does not exist");
}

#[test]
fn what_only_the_stand_in_refuses_is_not_the_changes_fault() {
    let (project, strict) = (Project::without_namespace(), Project::new());
    strict.apply(
        &[],
        &(object(
            "v1",
            "Namespace",
            "name: $NS, labels: {pod-security.kubernetes.io/enforce: restricted}",
            "",
        ) + &policy("$NS", "configmaps", OWN_NAMESPACE, "false")),
    );
    strict.await_policies();
    let run = project
        .write(
            "a.yaml",
            &(config_map("a", "{}") + &deployment("web", "", "")),
        )
        .check(&[
            "--create-namespace",
            "--stand-in-namespace",
            &strict.namespace,
        ])
        .exits(0);
    assert_eq!(run.column("checked_by"), ["server", "client", "stand-in"]);
    assert_has(
        &run.finding("stand-in-differs").to_string(),
        &format!("{}, Pod Security", strict.namespace),
    );
}

#[test]
fn a_snapshot_is_stable_holds_no_secret_and_judges_like_the_cluster() {
    let (mut project, own) = (Project::without_namespace(), ControlPlane::start());
    let state = [
        object(
            "v1",
            "Namespace",
            "name: $NS, labels: {pod-security.kubernetes.io/enforce: restricted}",
            "",
        ),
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
        crd(
            "a.test",
            "Queue",
            &["v1"],
            "{type: object, properties: {mode: {type: string, enum: ['on', '010']}}}",
        ),
        replica_limit("limit"),
        webhook::configurations(&own),
    ];
    own.admin(&["apply", "--filename=-"], &project.expand(&state.concat()));
    project
        .set("KUBECONFIG", own.kubeconfig("ci").display())
        .kubevet(&["snapshot", "state"])
        .exits(0);
    project.commit();
    project
        .write(
            "state/stale.yaml",
            "# Written by `kubevet snapshot`, format 1.\n",
        )
        .kubevet(&["snapshot", "state"])
        .exits(0);
    own.stop();
    assert_eq!(project.git(&["status", "--porcelain"]), "");
    project
        .run(
            "git",
            &[
                "grep",
                "-iE",
                "kind: Secret|c2VzYW1l|resourceVersion|caBundle|uid:",
            ],
            "",
        )
        .exits(1);
    project.write(
        "k8s/a.yaml",
        &(deployment("many", "replicas: 3", "")
            + &deployment("root", "", "")
            + &object("a.test/v1", "Queue", "name: a", "spec: {mode: 'on'}")),
    );
    let run = project
        .check(&["--cluster-state=state", "k8s"])
        .exits(1)
        .says("images.webhooks.test");
    assert_eq!(run.column("verdict"), ["rejected", "rejected", "accepted"]);
    run.says("'limit'").says("violates PodSecurity");
}

#[test]
fn a_snapshot_of_format_1_still_loads() {
    let project = Project::without_namespace();
    let state = fixture("formats/v1.snapshot").display().to_string();
    project.write(
        "a.yaml",
        &object(
            "v1",
            "Service",
            "name: a, namespace: shop",
            "spec: {clusterIP: 172.20.0.9, type: LoadBalancer, ports: [{port: 80}]}",
        ),
    );
    let run = project
        .copy_fixture("formats/v1.snapshot")
        .check(&["--cluster-state", &state])
        .exits(1);
    assert_eq!(
        (run.column("kind").join(" "), run.rules()[0].as_str()),
        ("Service".into(), "quota-exceeded")
    );
}

#[test]
fn install_takes_the_newest_fitting_release_only_with_its_checksum() {
    let mut project = Project::without_namespace();
    let wrapper = |name| {
        format!(
            "#!/bin/sh\nexec {} \"$@\"\n",
            which::which(name).unwrap().display()
        )
    };
    let archive = tar_gz(&[
        ("envtest/etcd", wrapper("etcd").as_bytes()),
        (
            "envtest/kube-apiserver",
            wrapper("kube-apiserver").as_bytes(),
        ),
    ]);
    let platform = format!(
        "{}-{}",
        std::env::consts::OS.replace("macos", "darwin"),
        std::env::consts::ARCH
            .replace("x86_64", "amd64")
            .replace("aarch64", "arm64")
    );
    let url = http::serve(move |request| {
        let release = |version: &str, hash: String| {
            (
                version.to_owned(),
                json!({format!("envtest-{version}-{platform}.tar.gz"): {"hash": hash, "selfLink": format!("http://{}/archive", request.header("host"))}}),
            )
        };
        let good = format!("{:x}", Sha512::digest(&archive));
        let releases: Value = [
            release("v1.31.2", String::new()),
            release("v1.31.10", good),
            release("v1.32.0", "0".into()),
        ]
        .into_iter()
        .collect();
        if request.target == "/archive" {
            http::response(200, "", &archive)
        } else {
            http::json_response(200, "", &json!({"releases": releases}))
        }
    });
    project.set("KUBEVET_INDEX_URL", url).set("PATH", "");
    project
        .kubevet(&["sandbox", "install"])
        .exits(2)
        .says("does not match its checksum");
    project
        .kubevet(&["sandbox", "install", "--kube-version=1.20"])
        .exits(2)
        .says("no release 1.20");
    project
        .kubevet(&["sandbox", "install", "--kube-version=1.31"])
        .exits(0)
        .says(".cache/kubevet/sandbox/v1.31.10");
    project
        .write("a.yaml", &config_map("a", "{}"))
        .check(&["--sandbox"])
        .exits(0);
}

#[test]
fn a_rehearsal_puts_a_changed_parameter_into_force() {
    let project = Project::new();
    project.apply(
        &["--server-side"],
        &(config_map("limits", "{most: '2'}") + &replica_limit("$NS")),
    );
    project.await_policies();
    for (most, replicas, code) in [("3", "replicas: 3", 0), ("0", "replicas: 1", 1)] {
        project.write(
            "a.yaml",
            &(config_map("limits", &format!("{{most: '{most}'}}"))
                + &deployment("web", replicas, "")),
        );
        assert_eq!(
            project
                .check(&["--server-side", "--rehearse"])
                .exits(code)
                .result("Deployment", "web")["checked_by"],
            "sandbox"
        );
    }
}
