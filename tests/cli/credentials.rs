//! `kubevet rbac` and `kubevet doctor`.

use crate::support::*;

/// Applies what `rbac` prints, and makes the project use that account.
fn use_printed_credential(project: &mut Project, flags: &[&str]) -> String {
    let printed = project
        .kubevet(&[&["rbac", "--name=$NS", "--account-namespace=$NS"], flags].concat())
        .exits(0)
        .stdout;
    plane().admin(&["apply", "--filename=-"], &printed);
    project.await_policies();
    let token = plane().admin(
        &[
            "create",
            "token",
            &project.namespace,
            "--namespace",
            &project.namespace,
        ],
        "",
    );
    project.use_kubeconfig(&plane().cluster_entry(), &json!({"token": token.trim()}));
    printed
}

fn operator_chart() -> String {
    let api = "rbac.authorization.k8s.io/v1";
    [
        deployment("operator", "", ""),
        object(
            api,
            "Role",
            "name: operator",
            "rules: [{apiGroups: ['*'], resources: ['*'], verbs: ['*']}]",
        ),
        object(
            api,
            "RoleBinding",
            "name: operator",
            "roleRef: {kind: Role, name: operator}",
        ),
        crd("$NS.test", "Queue", &["v1"], ANY_FIELDS),
        object("v1", "Secret", "name: operator", ""),
        webhook::configuration("Validating", "$NS", &[]),
    ]
    .concat()
}

#[test]
fn the_printed_credential_can_check_and_cannot_write() {
    let mut project = Project::new();
    project.apply(&[], &config_map("live", "{a: x}"));
    let printed = use_printed_credential(&mut project, &[]);
    for role in printed
        .split("---\n")
        .filter(|document| document.contains("\nkind: ClusterRole\n"))
    {
        let rules = serde_saphyr::from_str::<Value>(role).unwrap()["rules"]
            .as_array()
            .unwrap()
            .clone();
        let words: String = rules
            .iter()
            .map(|rule| {
                format!(
                    "{}{}{}",
                    rule["apiGroups"], rule["resources"], rule["verbs"]
                )
            })
            .collect();
        assert!(
            words.contains("deployments")
                && ["*", "/", "delete", "impersonate", "\"secrets\""]
                    .iter()
                    .all(|word| !words.contains(word)),
            "{words}"
        );
    }
    for deployer in ["--server-side", "--deployer=argocd"] {
        assert_eq!(
            project
                .write("a.yaml", &operator_chart())
                .check(&[deployer])
                .exits(0)
                .column("checked_by")
                .join(" "),
            "server server server server client client"
        );
    }
    project
        .edit("a.yaml", "kind: Secret", "kind: Secret\ndatta: {}")
        .check(&[])
        .exits(1)
        .says("did you mean `data`?");
    let patch = r#"--patch={"metadata": {"labels": {"a": "b"}}}"#;
    for attempt in [
        &["create", "configmap", "new"][..],
        &["create", "namespace", "$NS-new"],
        &[
            "create",
            "clusterrolebinding",
            "$NS-new",
            "--clusterrole=cluster-admin",
            "--user=a",
        ],
        &["create", "token", "default"],
        &["apply", "--server-side", "--filename=a.yaml"],
        &["patch", "configmap/live", patch],
        &["patch", "clusterrole/$NS", patch],
        &["patch", "validatingadmissionpolicy/$NS", patch],
        &["patch", "validatingadmissionpolicybinding/$NS", patch],
        &["delete", "configmap/live"],
        &["delete", "validatingadmissionpolicy/$NS"],
        &["delete", "validatingadmissionpolicybinding/$NS"],
        &["get", "secrets"],
        &["get", "configmaps", "--as=admin"],
    ] {
        let run = project
            .run("kubectl", &[attempt, &["--namespace=$NS"]].concat(), "")
            .exits(1)
            .says("forbidden");
        assert_eq!(run.stdout, "", "{attempt:?}");
    }
    project
        .kubevet(&["doctor", "-n", "$NS"])
        .exits(0)
        .says("ok    writes        a policy denies")
        .says("ok    rights")
        .says("ok    impersonation");
}

#[test]
fn a_credential_for_some_namespaces_has_nothing_in_others() {
    let mut project = Project::new();
    use_printed_credential(&mut project, &["--namespace=$NS", "--secrets"]);
    assert_eq!(
        project
            .write("a.yaml", &operator_chart())
            .check(&[])
            .exits(0)
            .column("checked_by")
            .join(" "),
        "server server server client server client"
    );
    assert_eq!(
        project
            .write(
                "a.yaml",
                &object("v1", "ConfigMap", "name: a, namespace: default", "")
            )
            .check(&[])
            .exits(2)
            .rules(),
        ["no-access"]
    );
}

#[test]
fn doctor_names_what_is_wrong() {
    let mut project = Project::without_namespace();
    let run = project
        .set("GITLAB_CI", "true")
        .kubevet(&["doctor"])
        .exits(0);
    run.says("ok    identity      ci")
        .says("could really create")
        .says("may impersonate users")
        .says("down-open.webhooks.test")
        .says("GITLAB_TOKEN is not set")
        .says("ok    sandbox");
    project
        .set("PATH", "")
        .kubevet(&["doctor", "--as=limited"])
        .exits(0)
        .says("may not get deployments")
        .says("not on PATH: git, helm, kustomize")
        .says("kubevet sandbox install");
    project
        .kubevet(&["doctor", "--context=absent"])
        .exits(2)
        .says("FAIL  connection");
}
