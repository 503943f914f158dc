//! Objects that the cluster cannot judge yet: the rehearsal, and the stand-in namespace.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use crate::{
    sandbox::{replica_limit, spy_on_programs, started, with_account},
    support::{
        project::{OWN_NAMESPACE, policy},
        *,
    },
};

const STAND_IN: [&str; 2] = ["--create-namespace", "--stand-in-namespace=stand-in"];

/// Each kind of webhook that an API server could call, all at `url`.
fn webhooks_at(url: &str) -> String {
    let admission = [webhook::webhook(plane(), "trap", url, json!({}))];
    let conversion = json!({
        "strategy": "Webhook",
        "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": {"url": url}},
    });
    let converted = crd("$NS.test", "Queue", &["v1", "v2"], ANY_FIELDS)
        .replace("scope:", &format!("conversion: {conversion}, scope:"));

    webhook::configuration("Validating", "$NS", &admission)
        + &webhook::configuration("Mutating", "$NS", &admission)
        + &converted
}

#[test]
fn nothing_in_the_state_or_the_change_makes_the_sandbox_call_out() {
    let connections = Arc::new(AtomicUsize::new(0));
    let counter = connections.clone();
    let port = http::listen(move |_| {
        counter.fetch_add(1, Ordering::SeqCst);
    });
    let project = Project::without_namespace();
    let traps = webhooks_at(&format!("https://127.0.0.1:{port}"));
    let queue = object("$NS.test/v2", "Queue", "name: a", "");
    project.write_all(
        "traps/a.yaml",
        &[traps, object("v1", "Namespace", "name: $NS", "")],
    );
    project.write_all("work/a.yaml", &[config_map("a", "{}"), queue]);

    let run = project.check(&["traps", "work", "--rehearse"]).exits(0);
    assert_eq!(run.column("checked_by")[4..], ["sandbox"; 2]);

    let run = project.check(&["--cluster-state=traps", "work"]).exits(0);
    run.says("webhooks were not asked: trap.webhooks.test");

    assert_eq!(connections.load(Ordering::SeqCst), 0);
}

#[test]
fn a_rehearsal_starts_one_sandbox_only_if_needed_and_reads_no_other_secret() {
    let mut project = Project::new();
    project.apply(&[], &object("v1", "Secret", "name: private", ""));
    spy_on_programs(&mut project);
    let traffic = project.record();

    project.write("a.yaml", &deployment("web", "", ""));
    project.check(&["--rehearse"]).exits(0);
    assert!(started(&project).is_empty());

    let limits = "spec: {limits: [{type: Pod, max: {cpu: 1}}]}";
    project.write("0.yaml", &object("v1", "LimitRange", "name: a", limits));
    project
        .check(&["--rehearse"])
        .exits(1)
        .finds(&["pods-refused"]);
    assert_eq!(started(&project).len(), 2);

    for (request, _) in traffic.take() {
        assert!(!request.target.contains("secrets"), "{}", request.target);
    }
}

#[test]
fn a_rehearsal_puts_a_changed_parameter_into_force() {
    let limit = |most: u32| config_map("limits", &format!("{{most: '{most}'}}"));
    let web = |replicas: u32| deployment("web", &format!("replicas: {replicas}"), "");
    let project = Project::new();
    project.apply(&["--server-side"], &(limit(2) + &replica_limit("$NS")));
    // A policy is in force before it can read its parameters.
    project.await_refusal(&web(3), "failed expression");

    project.write_all("a.yaml", &[limit(3), web(3)]);
    let raised = project.check(&["--server-side", "--rehearse"]).exits(0);
    assert_eq!(raised.result("Deployment", "web")["checked_by"], "sandbox");

    project.write_all("a.yaml", &[limit(0), web(1)]);
    let lowered = project.check(&["--server-side", "--rehearse"]).exits(1);
    assert_eq!(lowered.result("Deployment", "web")["checked_by"], "sandbox");
}

#[test]
fn without_a_stand_in_a_denial_that_a_mutation_might_prevent_is_a_warning() {
    let project = Project::without_namespace();
    let has_owner = "'owner' in object.metadata.labels";
    project.apply(&[], &policy("$NS", "configmaps", OWN_NAMESPACE, has_owner));
    let stamped = object("v1", "ConfigMap", "name: stamped, labels: {stamp: a}", "");
    let plain = object("v1", "ConfigMap", "name: plain, labels: {a: b}", "");
    project.write_all("a.yaml", &[stamped, plain]);

    let run = project
        .check(&["--create-namespace", "--rehearse"])
        .exits(1);

    assert_eq!(run.column("verdict")[1..], ["accepted", "rejected"]);
    assert_eq!(run.count("fell_back"), 1);
    run.says("stamp.webhooks.test might prevent");
}

fn web_with_its_account() -> String {
    with_account(&deployment("web", "", ""), "a") + &object("v1", "ServiceAccount", "name: a", "")
}

#[test]
fn a_stand_in_is_asked_about_creates_under_their_real_names() {
    let project = Project::without_namespace();
    // An update of this namesake would be refused.
    let namesake = project.expand(&config_map("$NS", "{a: x}\nimmutable: true"));
    plane().admin(
        &["create", "--namespace=stand-in", "--filename=-"],
        &namesake,
    );
    project.write_all(
        "a.yaml",
        &[config_map("$NS", "{a: z}"), web_with_its_account()],
    );

    let run = project.check(&STAND_IN).exits(0);

    assert_eq!(
        run.column("checked_by"),
        ["server", "stand-in", "stand-in", "stand-in"]
    );
    assert_eq!(
        run.result("ConfigMap", &project.namespace)["namespace"],
        project.namespace
    );
    assert_eq!(run.count("fell_back"), 0);
}

#[test]
fn a_stand_in_asks_the_real_webhooks() {
    let project = Project::without_namespace();
    project.write(
        "a.yaml",
        &web_with_its_account().replace("example/", "no-pods/"),
    );

    project.check(&STAND_IN).exits(1).finding("pods-refused");
}

#[test]
fn a_stand_in_that_does_not_exist_gives_no_verdict() {
    let project = Project::without_namespace();
    project.write("a.yaml", &web_with_its_account());

    let run = project.check(&["--create-namespace", "--stand-in-namespace=absent"]);

    run.exits(2).says("absent does not exist");
}

#[test]
fn what_only_the_stand_in_refuses_is_not_the_changes_fault() {
    let strict = Project::new();
    let restricted = "name: $NS, labels: {pod-security.kubernetes.io/enforce: restricted}";
    strict.apply(&[], &object("v1", "Namespace", restricted, ""));
    strict.apply(&[], &policy("$NS", "configmaps", OWN_NAMESPACE, "false"));
    strict.await_policies();

    let project = Project::without_namespace();
    project.write_all(
        "a.yaml",
        &[config_map("a", "{}"), deployment("web", "", "")],
    );

    let flags = [
        "--create-namespace",
        "--stand-in-namespace",
        &strict.namespace,
    ];
    let run = project.check(&flags).exits(0);

    assert_eq!(run.column("checked_by"), ["server", "client", "stand-in"]);
    let differences = run.finding("stand-in-differs").to_string();
    assert_has(&differences, &strict.expand("$NS, Pod Security"));
}
