//! `kubevet rbac` and `kubevet doctor`.

use crate::support::*;

/// Applies what `rbac` prints, and makes the project use that account.
pub fn use_printed_credential(project: &mut Project, flags: &[&str]) {
    let command = [&["rbac", "--name=$NS", "--account-namespace=$NS"], flags].concat();
    let printed = project.kubevet(&command).exits(0).stdout;
    plane().admin(&["apply", "--filename=-"], &printed);

    project.await_policies();
    project.await_right(
        &project.expand("system:serviceaccount:$NS:$NS"),
        "patch",
        "deployments",
    );

    let token = project.admin(&["create", "token", &project.namespace], "");
    project.use_kubeconfig(&plane().cluster_entry(), &json!({"token": token.trim()}));
}

/// Six objects that need ever more rights.
fn operator_chart() -> [String; 6] {
    const RBAC: &str = "rbac.authorization.k8s.io/v1";
    let everything = "rules: [{apiGroups: ['*'], resources: ['*'], verbs: ['*']}]";
    [
        deployment("operator", "", ""),
        object(RBAC, "Role", "name: operator", everything),
        object(
            RBAC,
            "RoleBinding",
            "name: operator",
            "roleRef: {kind: Role, name: operator}",
        ),
        crd("$NS.test", "Queue", &["v1"], ANY_FIELDS),
        object("v1", "Secret", "name: operator", ""),
        webhook::configuration("Validating", "$NS", &[]),
    ]
}

/// The groups, resources and verbs that a role names, as one text.
fn words_of(role: &str) -> String {
    let role: Value = serde_saphyr::from_str(role).unwrap();
    let mut words = String::new();
    for rule in role["rules"].as_array().unwrap() {
        words += &format!(
            "{}{}{}",
            rule["apiGroups"], rule["resources"], rule["verbs"]
        );
    }
    words
}

#[test]
fn the_printed_role_has_no_wildcard_subresource_or_dangerous_right() {
    let project = Project::without_namespace();

    let printed = project.kubevet(&["rbac"]).exits(0).stdout;

    assert_has(&printed, "\nkind: ClusterRole\n");
    for document in printed.split("---\n") {
        if !document.contains("\nkind: ClusterRole\n") {
            continue;
        }
        let words = words_of(document);
        assert_has(&words, "deployments");
        for unwanted in ["*", "/", "delete", "impersonate", "\"secrets\""] {
            assert!(!words.contains(unwanted), "`{unwanted}` is in {words}");
        }
    }
}

#[test]
fn the_printed_credential_can_check() {
    let mut project = Project::new();
    use_printed_credential(&mut project, &[]);
    project.write_all("a.yaml", &operator_chart());

    for deployer in ["--server-side", "--deployer=argocd"] {
        let run = project.check(&[deployer]).exits(0);
        let checkers = ["server", "server", "server", "server", "client", "client"];
        assert_eq!(run.column("checked_by"), checkers, "{deployer}");
    }

    project.edit("a.yaml", "kind: Secret", "kind: Secret\ndatta: {}");
    project.check(&[]).exits(1).says("did you mean `data`?");
}

#[test]
fn the_printed_credential_cannot_write_and_doctor_says_so() {
    const PATCH: &str = r#"--patch={"metadata":{"labels":{"a":"b"}}}"#;
    let attempts = [
        "create configmap new",
        "create namespace $NS-new",
        "create clusterrolebinding $NS-new --clusterrole=cluster-admin --user=a",
        "create token default",
        "apply --server-side --filename=a.yaml",
        &format!("patch configmap/live {PATCH}"),
        &format!("patch clusterrole/$NS {PATCH}"),
        &format!("patch validatingadmissionpolicy/$NS {PATCH}"),
        &format!("patch validatingadmissionpolicybinding/$NS {PATCH}"),
        "delete configmap/live",
        "delete validatingadmissionpolicy/$NS",
        "delete validatingadmissionpolicybinding/$NS",
        "get secrets",
        "get configmaps --as=admin",
    ];
    let mut project = Project::new();
    project.apply(&[], &config_map("live", "{a: x}"));
    project.write_all("a.yaml", &operator_chart());
    use_printed_credential(&mut project, &[]);

    for attempt in attempts {
        let mut arguments: Vec<_> = attempt.split(' ').collect();
        arguments.push("--namespace=$NS");
        let run = project
            .run("kubectl", &arguments, "")
            .exits(1)
            .says("forbidden");
        assert_eq!(run.stdout, "", "{attempt}");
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

    project.write_all("a.yaml", &operator_chart());
    let run = project.check(&[]).exits(0);
    let checkers = ["server", "server", "server", "client", "server", "client"];
    assert_eq!(run.column("checked_by"), checkers);

    project.write(
        "a.yaml",
        &object("v1", "ConfigMap", "name: a, namespace: default", ""),
    );
    let run = project
        .check(&[])
        .exits(2)
        .finds(&["no-access", "no-access"]);
    run.says("cannot list resourcequotas in default");
}

#[test]
fn a_credential_for_some_namespaces_can_make_the_reads_of_the_checks() {
    crate::gitops_argocd::install_crds();
    plane().admin(
        &["apply", "--filename=-"],
        &object("v1", "Namespace", "name: flux-system", ""),
    );
    let mut project = Project::new();
    use_printed_credential(&mut project, &["--namespace=$NS"]);
    let service = object(
        "v1",
        "Service",
        "name: a",
        "spec: {clusterIP: 10.96.0.1, ports: [{port: 80}]}",
    );
    let reads_a_secret = deployment("web", "", "envFrom: [{secretRef: {name: unseen}}]");
    project.write_all("a.yaml", &[service, reads_a_secret]);

    let run = project.check(&[]).exits(1).finds(&["address-unavailable"]);

    // Secrets are withheld on purpose, so that is only a note.
    assert_eq!(run.finding("no-access")["severity"], "note");
    let may_get = |what, namespace| {
        let question = ["auth", "can-i", "get", what, "--namespace", namespace];
        project.run("kubectl", &question, "").code == 0
    };
    assert!(may_get("configmaps/argocd-cm", "argocd"));
    assert!(may_get("appprojects.argoproj.io", "argocd"));
    assert!(may_get("configmaps/variables", "flux-system"));
    assert!(!may_get("configmaps/other", "argocd"));
}

#[test]
fn doctor_names_too_many_rights_a_webhook_that_fails_open_and_a_missing_token() {
    let mut project = Project::without_namespace();
    project.set("GITLAB_CI", "true");

    let run = project.kubevet(&["doctor"]).exits(0);

    run.says("ok    identity      ci")
        .says("could really create")
        .says("may impersonate users")
        .says("down-open.webhooks.test")
        .says("GITLAB_TOKEN is not set")
        .says("ok    sandbox");
}

#[test]
fn doctor_names_missing_rights_and_programs() {
    let mut project = Project::without_namespace();
    project.set("PATH", "");

    let run = project.kubevet(&["doctor", "--as=limited"]).exits(0);

    run.says("may not get deployments")
        .says("not on PATH: git, helm, kustomize")
        .says("kubevet sandbox install");
}

#[test]
fn doctor_fails_without_a_connection() {
    let run = Project::without_namespace().kubevet(&["doctor", "--context=absent"]);

    run.exits(2).says("FAIL  connection");
}
