//! Faults that pass change no verdict. Faults that last give no pass.

use std::{
    collections::HashSet,
    process::Stdio,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use crate::support::{project::BINARY, proxy::forward, *};

type Fault = fn(&http::Request) -> Vec<u8>;

const FAULTS: [(&str, Fault); 6] = [
    ("a reset", |_| Vec::new()),
    ("a 503", |_| {
        http::json_response(
            503,
            "",
            &json!({"kind": "Status", "status": "Failure", "code": 503, "message": "busy"}),
        )
    }),
    ("an error page", |_| {
        http::response(403, "", "<html>Forbidden</html>")
    }),
    ("a sign-in page", |_| {
        http::response(200, "", "<html>Sign in</html>")
    }),
    ("a cut-off body", |request| {
        forward(request)
            .split_last_chunk::<20>()
            .unwrap()
            .0
            .to_vec()
    }),
    ("a stall", stall),
];

fn stall(_: &http::Request) -> Vec<u8> {
    std::thread::sleep(Duration::from_secs(60));
    Vec::new()
}

fn one_good_and_one_bad() -> Project {
    let project = Project::new();
    project.write(
        "a.yaml",
        &(config_map("good", "{}") + &config_map("Bad", "{}")),
    );
    project
}

#[test]
fn a_passing_fault_changes_no_verdict() {
    let mut project = one_good_and_one_bad();
    for (name, fault) in FAULTS {
        let seen = Mutex::new(HashSet::new());
        let is_spared = move |request: &http::Request| name == "a stall" && !request.is_dry_run();
        project.through("ci", move |request| {
            let is_first = seen.lock().unwrap().insert(request.target.clone());
            if is_first && !is_spared(request) {
                fault(request)
            } else {
                forward(request)
            }
        });
        assert_eq!(
            project
                .check(&["--request-timeout=4s"])
                .exits(1)
                .column("verdict"),
            ["accepted", "rejected"],
            "{name}"
        );
    }
}

#[test]
fn a_lasting_fault_is_unchecked() {
    let mut project = one_good_and_one_bad();
    for (name, fault) in FAULTS {
        project.through("ci", move |request| {
            if request.is_dry_run() {
                fault(request)
            } else {
                forward(request)
            }
        });
        assert_eq!(
            project
                .check(&["--request-timeout=2s"])
                .exits(2)
                .column("verdict"),
            ["unchecked"; 2],
            "{name}"
        );
    }
}

#[test]
fn a_server_that_dies_halfway_is_not_asked_about_every_object_left() {
    let (mut project, dry_runs) = (Project::new(), AtomicUsize::new(0));
    let traffic = project.through("ci", move |request| {
        if dry_runs.fetch_add(usize::from(request.is_dry_run()), Ordering::SeqCst) < 10 {
            forward(request)
        } else {
            Vec::new()
        }
    });
    let summary = &project
        .write("a.yaml", &many_config_maps(300))
        .check(&["--concurrency=4"])
        .exits(2)
        .json()["summary"];
    assert_eq!(
        (&summary["accepted"], &summary["unchecked"]),
        (&json!(10), &json!(290))
    );
    assert!(traffic.take().len() < 100);
}

#[test]
fn a_webhook_that_hangs_leaves_only_its_own_objects_unchecked() {
    let project = Project::new();
    let run = project
        .write(
            "a.yaml",
            &(object("v1", "ConfigMap", "name: a, labels: {webhook: hangs}", "")
                + &config_map("b", "{}")),
        )
        .check(&[])
        .exits(2);
    assert_eq!(
        (run.column("verdict").join(" "), run.rules()),
        (
            "unchecked accepted".into(),
            vec!["webhook-unavailable".into()]
        )
    );
}

#[test]
fn a_dead_aggregated_api_stops_nothing_else() {
    let (mut project, own) = (Project::without_namespace(), ControlPlane::start());
    let spec = "spec: {group: dead.test, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: default, name: absent}}";
    own.admin(
        &["create", "--filename=-"],
        &object(
            "apiregistration.k8s.io/v1",
            "APIService",
            "name: v1.dead.test",
            spec,
        ),
    );
    project
        .set("KUBECONFIG", own.kubeconfig("ci").display())
        .write(
            "a.yaml",
            &(config_map("a", "{}") + &object("dead.test/v1", "Metric", "name: a", "")),
        );
    let check = || project.kubevet(&["check", "--format=json"]);
    eventually("discovery lists the group", || check().code == 2);
    assert_eq!(
        check()
            .says("dead.test/v1 does not answer")
            .column("verdict"),
        ["accepted", "unchecked"]
    );
    project.kubevet(&["rbac"]).exits(0).never_says("dead.test");
    own.stop();
}

#[test]
fn a_small_priority_level_slows_the_run_and_changes_no_verdict() {
    let mut project = Project::new();
    project.grant("''", "configmaps", "get, list, create, patch");
    let api = "flowcontrol.apiserver.k8s.io/v1";
    let level = "spec: {type: Limited, limited: {nominalConcurrencyShares: 1, lendablePercent: 0, borrowingLimitPercent: 0, limitResponse: {type: Reject}}}";
    let schema = "spec: {matchingPrecedence: 100, priorityLevelConfiguration: {name: small}, rules: [{subjects: [{kind: User, user: {name: throttled}}], \
                  resourceRules: [{verbs: [patch], apiGroups: ['*'], resources: ['*'], namespaces: ['*']}]}]}";
    project.apply(
        &[],
        &(object(api, "PriorityLevelConfiguration", "name: small", level)
            + &object(api, "FlowSchema", "name: small", schema)),
    );
    eventually("the flow schema is in force", || {
        project.get("flowschema/small")["status"]["conditions"].is_array()
    });
    project
        .set("KUBECONFIG", plane().kubeconfig("throttled").display())
        .write("a.yaml", &many_config_maps(150));
    let run = project
        .check(&["-vv", "--concurrency=64"])
        .exits(0)
        .says("throttled by the server");
    assert_eq!(run.json()["summary"]["accepted"], 150);
}

#[test]
fn concurrency_and_rate_are_capped() {
    let (mut project, in_flight, most) = (
        Project::new(),
        AtomicUsize::new(0),
        Arc::new(AtomicUsize::new(0)),
    );
    let seen = most.clone();
    let traffic = project.through("ci", move |request| {
        seen.fetch_max(
            in_flight.fetch_add(1, Ordering::SeqCst) + 1,
            Ordering::SeqCst,
        );
        let answer = forward(request);
        in_flight.fetch_sub(1, Ordering::SeqCst);
        answer
    });
    project
        .write("a.yaml", &many_config_maps(40))
        .check(&["--concurrency=3"])
        .exits(0);
    assert!((2..=3).contains(&most.load(Ordering::SeqCst)));
    traffic.take();
    // However fast the machine, two seconds leave room for only five requests.
    project.check(&["--qps=2", "--timeout=2s"]).exits(2);
    assert!(traffic.take().len() <= 5);
}

#[test]
fn a_timeout_or_a_signal_still_writes_the_reports_and_marks_them() {
    let (mut project, stalled) = (Project::new(), Arc::new(AtomicUsize::new(0)));
    let count = stalled.clone();
    project.through("ci", move |request| {
        match request.is_dry_run() && request.target.contains("/c1?") {
            true => (count.fetch_add(1, Ordering::SeqCst), stall(request)).1,
            false => forward(request),
        }
    });
    assert_eq!(
        project
            .write("a.yaml", &many_config_maps(2))
            .check(&["--timeout=3s"])
            .exits(2)
            .json()["incomplete"],
        true
    );
    for signal in ["-INT", "-TERM"] {
        stalled.store(0, Ordering::SeqCst);
        let child = project
            .command(BINARY)
            .args(["check", "--output=json=report.json"])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        eventually("a request stalls", || stalled.load(Ordering::SeqCst) > 0);
        project
            .run("sh", &["-c", &format!("kill {signal} {}", child.id())], "")
            .exits(0);
        Run::from(child.wait_with_output().unwrap())
            .exits(2)
            .says("incomplete:");
        let report: Value = serde_json::from_str(&project.read("report.json")).unwrap();
        assert_eq!(
            (&report["incomplete"], &report["results"][1]["verdict"]),
            (&json!(true), &json!("unchecked"))
        );
    }
}

#[test]
fn a_closed_pipe_is_no_panic_and_keeps_the_exit_code() {
    let project = one_good_and_one_bad();
    let mut child = project
        .command(BINARY)
        .arg("check")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdout.take();
    assert_eq!(
        Run::from(child.wait_with_output().unwrap()).exits(1).stderr,
        ""
    );
}

#[test]
fn schemas_are_fetched_only_when_needed_and_then_cached() {
    let mut project = Project::new();
    let traffic = project.record();
    let fetched = || {
        traffic
            .take()
            .iter()
            .filter(|(request, _)| request.target.starts_with("/openapi/v3/"))
            .count()
    };
    project
        .write("a.yaml", &deployment("web", "", ""))
        .check(&[])
        .exits(0);
    assert_eq!(fetched(), 0);
    for expected in [1, 0] {
        project
            .write("a.yaml", &deployment("web", "replicaz: 1", ""))
            .check(&[])
            .exits(1)
            .says("did you mean");
        assert_eq!(fetched(), expected);
    }
}
