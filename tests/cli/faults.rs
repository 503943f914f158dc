//! Faults that pass change no verdict. Faults that last give no pass.

use std::{
    collections::HashSet,
    process::Stdio,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::Instant,
};

use rstest::rstest;

use crate::support::{
    http::Request,
    project::BINARY,
    proxy::{Replay, Traffic, forward},
    *,
};

/// What a gateway sends in place of the API server's answer.
type Breakage = fn(&Request) -> Vec<u8>;

fn reset(_: &Request) -> Vec<u8> {
    Vec::new()
}

fn busy(_: &Request) -> Vec<u8> {
    let status = json!({"kind": "Status", "status": "Failure", "code": 503, "message": "busy"});
    http::json_response(503, "", &status)
}

fn error_page(_: &Request) -> Vec<u8> {
    http::response(403, "", "<html>Forbidden</html>")
}

fn sign_in_page(_: &Request) -> Vec<u8> {
    http::response(200, "", "<html>Sign in</html>")
}

fn cut_off_body(request: &Request) -> Vec<u8> {
    const LOST_BYTES: usize = 20;
    let mut answer = forward(request);
    answer.truncate(answer.len() - LOST_BYTES);
    answer
}

fn stall(_: &Request) -> Vec<u8> {
    http::hang();
    Vec::new()
}

fn one_good_and_one_bad() -> Project {
    let project = Project::new();
    project.write_all(
        "a.yaml",
        &[config_map("good", "{}"), config_map("Bad", "{}")],
    );
    project
}

/// Remembers which targets have been asked for.
#[derive(Default)]
struct Seen(Mutex<HashSet<String>>);

impl Seen {
    fn is_first(&self, request: &Request) -> bool {
        self.0.lock().unwrap().insert(request.target.clone())
    }
}

/// The answers of one healthy run, for a later run with a short `--request-timeout`.
fn record_healthy_run(project: &mut Project) -> Replay {
    let replay = Replay::default();
    let recorder = replay.clone();
    project.through("ci", move |request| recorder.answer(request));
    project.check(&[]).exits(1);
    replay
}

#[rstest]
#[case::reset(reset)]
#[case::busy(busy)]
#[case::error_page(error_page)]
#[case::sign_in_page(sign_in_page)]
#[case::cut_off_body(cut_off_body)]
fn a_passing_fault_changes_no_verdict(#[case] breakage: Breakage) {
    let mut project = one_good_and_one_bad();
    let seen = Seen::default();
    project.through("ci", move |request| {
        if seen.is_first(request) {
            breakage(request)
        } else {
            forward(request)
        }
    });

    let run = project.check(&[]).exits(1);

    assert_eq!(run.column("verdict"), ["accepted", "rejected"]);
}

#[test]
fn a_passing_stall_changes_no_verdict() {
    let mut project = one_good_and_one_bad();
    let replay = record_healthy_run(&mut project);
    let seen = Seen::default();
    project.through("ci", move |request| {
        if request.is_dry_run() && seen.is_first(request) {
            return stall(request);
        }
        replay.answer(request)
    });

    let run = project.check(&["--request-timeout=4s"]).exits(1);

    assert_eq!(run.column("verdict"), ["accepted", "rejected"]);
}

#[rstest]
#[case::reset(reset)]
#[case::busy(busy)]
#[case::error_page(error_page)]
#[case::sign_in_page(sign_in_page)]
#[case::cut_off_body(cut_off_body)]
#[case::stall(stall)]
fn a_lasting_fault_is_unchecked(#[case] breakage: Breakage) {
    let mut project = one_good_and_one_bad();
    let replay = record_healthy_run(&mut project);
    project.through("ci", move |request| {
        if request.is_dry_run() {
            breakage(request)
        } else {
            replay.answer(request)
        }
    });

    let run = project.check(&["--request-timeout=2s"]).exits(2);

    assert_eq!(run.column("verdict"), ["unchecked"; 2]);
}

#[test]
fn a_server_that_dies_halfway_is_not_asked_about_every_object_left() {
    const ANSWERS_BEFORE_DEATH: usize = 10;
    const ATTEMPTS: usize = 5;

    let mut project = Project::new();
    project.write("a.yaml", &many_config_maps(300));
    let dry_runs = AtomicUsize::new(0);
    let traffic = project.through("ci", move |request| {
        let earlier = dry_runs.fetch_add(usize::from(request.is_dry_run()), Ordering::SeqCst);
        if earlier < ANSWERS_BEFORE_DEATH {
            forward(request)
        } else {
            reset(request)
        }
    });

    let run = project.check(&["--concurrency=4"]).exits(2);

    assert_eq!(run.count("accepted"), 10);
    assert_eq!(run.count("unchecked"), 290);

    // How many retries go out before kubevet gives up depends on the machine. Their cap does not.
    let sent = traffic.take_dry_runs();
    let objects: HashSet<_> = sent.iter().map(|(request, _)| request.path()).collect();
    assert!(objects.len() < 50, "asked about {} objects", objects.len());
    assert!(
        sent.len() <= ATTEMPTS * objects.len(),
        "sent {}",
        sent.len()
    );
}

#[test]
fn a_webhook_that_hangs_leaves_only_its_own_objects_unchecked() {
    let project = Project::new();
    let hanging = object("v1", "ConfigMap", "name: a, labels: {webhook: hangs}", "");
    project.write_all("a.yaml", &[hanging, config_map("b", "{}")]);

    let run = project.check(&[]).exits(2).finds(&["webhook-unavailable"]);

    assert_eq!(run.column("verdict"), ["unchecked", "accepted"]);
}

#[test]
fn a_dead_aggregated_api_stops_nothing_else() {
    const DEAD_API: &str = "
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.dead.test}
spec:
  group: dead.test
  version: v1
  groupPriorityMinimum: 1
  versionPriority: 1
  service: {namespace: default, name: absent}
";
    let own_plane = ControlPlane::start();
    own_plane.await_system_namespaces();
    own_plane.admin(&["create", "--filename=-"], DEAD_API);

    let mut project = Project::without_namespace();
    project.set("KUBECONFIG", own_plane.kubeconfig("ci").display());
    let metric = object("dead.test/v1", "Metric", "name: a", "");
    project.write_all("a.yaml", &[config_map("a", "{}"), metric]);
    let check = || project.kubevet(&["check", "--format=json"]);
    eventually("discovery lists the group", || check().code == 2);

    let run = check().says("dead.test/v1 does not answer");
    assert_eq!(run.column("verdict"), ["accepted", "unchecked"]);

    project.kubevet(&["rbac"]).exits(0).never_says("dead.test");
    own_plane.stop();
}

/// Lets the user `throttled` have only a few patches in flight, and rejects the others.
const SMALL_PRIORITY_LEVEL: &str = "
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: small}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 1
    lendablePercent: 0
    borrowingLimitPercent: 0
    limitResponse: {type: Reject}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: small}
spec:
  matchingPrecedence: 100
  priorityLevelConfiguration: {name: small}
  rules:
    - subjects: [{kind: User, user: {name: throttled}}]
      resourceRules: [{verbs: [patch], apiGroups: ['*'], resources: ['*'], namespaces: ['*']}]
";

#[test]
fn a_small_priority_level_slows_the_run_and_changes_no_verdict() {
    let mut project = Project::new();
    project.apply(&[], SMALL_PRIORITY_LEVEL);
    project.grant("''", "configmaps", "get, list, create, patch");
    project.set("KUBECONFIG", plane().kubeconfig("throttled").display());
    project.write("a.yaml", &many_config_maps(150));

    // A run is throttled only once the level is in force, and only if its requests overlap.
    eventually("the server throttles a run", || {
        let run = project.check(&["-vv", "--concurrency=64"]).exits(0);
        assert_eq!(run.count("accepted"), 150);
        run.stderr.contains("throttled by the server")
    });
}

#[test]
fn requests_overlap_up_to_the_concurrency() {
    let mut project = Project::new();
    project.write("a.yaml", &many_config_maps(40));
    let in_flight = AtomicUsize::new(0);
    let peak = Arc::new(AtomicUsize::new(0));
    let gauge = peak.clone();
    project.through("ci", move |request| {
        let running = in_flight.fetch_add(1, Ordering::SeqCst) + 1;
        gauge.fetch_max(running, Ordering::SeqCst);
        // Whether two requests overlap must not be left to the scheduler.
        if request.is_dry_run() {
            eventually("two requests overlap", || gauge.load(Ordering::SeqCst) > 1);
        }
        let answer = forward(request);
        in_flight.fetch_sub(1, Ordering::SeqCst);
        answer
    });

    project.check(&["--concurrency=3"]).exits(0);

    let peak = peak.load(Ordering::SeqCst);
    assert!((2..=3).contains(&peak), "{peak} requests at once");
}

#[test]
fn the_rate_is_capped() {
    let mut project = Project::new();
    project.write("a.yaml", &many_config_maps(40));
    let traffic = project.record();

    let started = Instant::now();
    project.check(&["--qps=2", "--timeout=2s"]).exits(2);
    let seconds = started.elapsed().as_secs_f64();

    // One at the start, and two for each second that the run really took.
    let sent = traffic.take().len();
    assert!(
        sent as f64 <= 1.0 + 2.0 * seconds,
        "{sent} requests in {seconds} s"
    );
}

/// Two objects, of which the second gets no answer. The flag goes up when it is asked about.
fn stall_second_object(project: &mut Project) -> Arc<AtomicBool> {
    project.write("a.yaml", &many_config_maps(2));

    let has_stalled = Arc::new(AtomicBool::new(false));
    let flag = has_stalled.clone();
    project.through("ci", move |request| {
        if request.is_dry_run() && request.path().ends_with("/c1") {
            flag.store(true, Ordering::SeqCst);
            return stall(request);
        }
        forward(request)
    });
    has_stalled
}

#[test]
fn a_timeout_still_writes_the_report_and_marks_it() {
    let mut project = Project::new();
    stall_second_object(&mut project);

    let run = project.check(&["--timeout=3s"]).exits(2);

    assert_eq!(run.json()["incomplete"], true);
}

#[rstest]
#[case::interrupt("INT")]
#[case::terminate("TERM")]
fn a_signal_still_writes_the_reports_and_marks_them(#[case] signal: &str) {
    let mut project = Project::without_namespace();
    let has_stalled = stall_second_object(&mut project);
    let child = project
        .command(BINARY)
        .args(["check", "--output=json=report.json"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    eventually("a request stalls", || has_stalled.load(Ordering::SeqCst));

    project.signal(&child, signal);

    Run::from(child.wait_with_output().unwrap())
        .exits(2)
        .says("incomplete:");
    let report: Value = serde_json::from_str(&project.read("report.json")).unwrap();
    assert_eq!(report["incomplete"], true);
    assert_eq!(report["results"][1]["verdict"], "unchecked");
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

    drop(child.stdout.take());

    let run = Run::from(child.wait_with_output().unwrap()).exits(1);
    assert_eq!(run.stderr, "");
}

/// A request that a busy server turned away brought no schema.
fn schemas_fetched(traffic: &Traffic) -> usize {
    let mut exchanges = traffic.take();
    exchanges.retain(|(request, answer)| {
        request.target.starts_with("/openapi/v3/") && answer["kind"] != "Status"
    });
    exchanges.len()
}

#[test]
fn schemas_are_fetched_only_when_needed_and_then_cached() {
    let mut project = Project::new();
    let traffic = project.record();

    project.write("a.yaml", &deployment("web", "", ""));
    project.check(&[]).exits(0);
    assert_eq!(schemas_fetched(&traffic), 0);

    project.write("a.yaml", &deployment("web", "replicaz: 1", ""));
    project.check(&[]).exits(1).says("did you mean");
    assert_eq!(schemas_fetched(&traffic), 1);

    project.check(&[]).exits(1).says("did you mean");
    assert_eq!(schemas_fetched(&traffic), 0);
}
