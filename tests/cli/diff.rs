//! `--diff`: what the server would store, beside what it holds.

use rstest::rstest;

use crate::support::*;

const DIFF: [&str; 2] = ["--server-side", "--diff"];

fn service(ports: &str) -> String {
    object(
        "v1",
        "Service",
        "name: dns",
        &format!("spec: {{ports: [{ports}]}}"),
    )
}

fn secret(pin: &str) -> String {
    let data = format!("stringData: {{same: unchanged, pin: {pin}}}");
    object("v1", "Secret", "name: login", &data)
}

/// A webhook adds the label `owner` to it.
fn mutated_account() -> String {
    object("v1", "ServiceAccount", "name: new, labels: {stamp: a}", "")
}

fn changing(live: &str, change: &str) -> Project {
    let project = Project::new();
    project.apply(&["--server-side"], live);
    project.write("a.yaml", change);
    project
}

#[test]
fn a_new_list_item_shows_with_its_defaults_and_moves_no_other() {
    let live = service("{name: t, port: 53}");
    let change = service("{name: u, port: 53, protocol: UDP}, {name: t, port: 53}");

    let run = changing(&live, &change).check(&DIFF).exits(0);

    let keys = ["name", "port", "protocol", "targetPort"];
    let fields = keys.map(|key| format!(".spec.ports[port=53,protocol=UDP].{key}"));
    assert_eq!(
        pluck(&run.result("Service", "dns")["diff"], "field"),
        fields
    );
    assert_eq!(run.column("action"), ["update"]);
}

#[test]
fn a_secret_shows_which_key_changes_and_no_value() {
    let project = changing(&secret("old-value"), &secret("new-value"));

    let run = project.check(&DIFF).exits(0);

    let masked = json!([{"field": ".data.pin", "before": "***", "after": "***"}]);
    assert_eq!(run.result("Secret", "login")["diff"], masked);
    assert_eq!(run.column("action"), ["update"]);
}

#[test]
fn an_object_that_stays_the_same_is_unchanged() {
    let same = config_map("same", "{a: x}");

    let run = changing(&same, &same).check(&DIFF).exits(0);

    assert_eq!(run.column("action"), ["unchanged"]);
}

#[test]
fn a_webhooks_mutation_shows() {
    let project = Project::new();
    project.write("a.yaml", &mutated_account());

    let run = project.check(&DIFF).exits(0);

    assert_eq!(
        run.after("ServiceAccount", "new", ".metadata.labels.owner"),
        "stamped"
    );
    assert_eq!(run.column("action"), ["create"]);
}

#[rstest]
fn formats_for_people_show_the_diff_and_no_secret(#[values("human", "markdown")] format: &str) {
    let project = changing(
        &secret("old-value"),
        &(secret("new-value") + &mutated_account()),
    );

    let run = project.check_text(&["--server-side", "--diff", "--format", format]);

    run.says("+     owner: stamped").never_says("-value");
}
