//! `.kubevet.yaml`.

use crate::support::*;

#[test]
fn a_file_of_format_1_with_every_key_is_read() {
    let project = Project::new();
    let text = std::fs::read_to_string(fixture("formats/v1.kubevet.yaml")).unwrap();
    let schema: Value = serde_json::from_str(include_str!("../../kubevet.schema.json")).unwrap();
    assert!(
        schema["properties"]
            .as_object()
            .unwrap()
            .keys()
            .all(|key| text.contains(&format!("\n{key}:")))
    );
    project
        .write(".kubevet.yaml", &text)
        .write("values.yaml", "")
        .write(
            "canary.yaml",
            &object("v1", "ConfigMap", "name: c, labels: {echo: a}", ""),
        );
    project
        .write(
            "manifests/web.yaml",
            &deployment("web", "", "envFrom: [{secretRef: {name: absent}}]"),
        )
        .write("manifests/a.tpl.yaml", "kind: [");
    let run = project
        .check(&[])
        .exits(0)
        .says("forced server-side apply as argocd-controller");
    assert_eq!(
        (
            run.after("Deployment", "web", ".spec.replicas"),
            &run.json()["summary"]["waived"]
        ),
        (json!(1), &json!(1))
    );
}

#[test]
fn flags_beat_variables_and_variables_beat_the_file() {
    let mut project = Project::without_namespace();
    project.write("a.yaml", &config_map("a", "{}")).write(
        ".kubevet.yaml",
        "create-namespace: true\non-fallback: fail\nserver-side: true\n",
    );
    project.set("KUBEVET_ON_FALLBACK", "").check(&[]).exits(1);
    project
        .set("KUBEVET_ON_FALLBACK", "warn")
        .check(&["--deployer=flux"])
        .exits(0)
        .says("flux: ");
    project.check(&["--on-fallback=fail"]).exits(1);
    project
        .check(&["--create-namespace=false"])
        .exits(1)
        .says("namespace-missing");
}

#[test]
fn a_wrong_file_is_refused_at_its_line() {
    let project = Project::without_namespace();
    for (text, words) in [
        ("namespcae: a", "did you mean `namespace`?"),
        ("deployer: argo", "must be one of"),
        ("kubeconfig: /etc/kubeconfig", "only by flags and variables"),
        ("as: admin", "only by flags and variables"),
        ("junit: /tmp/report", "only by flags and variables"),
        ("paths: [../outside]", "outside the repository"),
        ("canary: /etc/hostname", "outside the repository"),
        (
            "waivers: [{rule: unknown-feild, reason: a}]",
            "did you mean `unknown-field`?",
        ),
        ("waivers: [{rule: unknown-field}]", "reason"),
        (
            "waivers: [{rule: unknown-field, reason: a, expires: soon}]",
            "date",
        ),
        ("version: 2", "must be one of 1"),
        ("paths: [", "bracket"),
    ] {
        let run = project
            .write(".kubevet.yaml", &format!("diff: true\n{text}\n"))
            .check(&[])
            .exits(2)
            .says(words);
        assert_eq!(run.place_of("usage"), ".kubevet.yaml:2", "{text}");
    }
}

#[test]
fn a_waived_finding_is_listed_and_decides_nothing_until_it_expires() {
    let project = Project::new();
    project.write("a.yaml", &config_map("a", "{a: 1}"));
    let waive = |object: &str, date: &str| {
        project.write(
            ".kubevet.yaml",
            &format!("waivers: [{{rule: wrong-type, object: {object}, reason: fixed next week, expires: {date}}}]"),
        )
    };
    waive("ConfigMap/a", "2999-01-01")
        .check_text(&["--junit=out"])
        .exits(0)
        .says("waived until 2999-01-01: fixed next week");
    assert!(project.read("out").contains("<skipped") && !project.read("out").contains("<failure"));
    waive("ConfigMap/b", "2999-01-01").check(&[]).exits(1);
    assert_eq!(
        waive("ConfigMap/$NS/a", "2020-01-01")
            .check(&[])
            .exits(1)
            .rules(),
        ["wrong-type", "waiver-expired"]
    );
}
