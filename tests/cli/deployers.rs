//! What each deployer sends, and what follows from it.

use crate::support::{
    project::{OWN_NAMESPACE, policy},
    *,
};

const ARGOCD_SSA: &str = "--sync-option=ServerSideApply=true";

fn annotated(name: &str, annotations: &str, data: &str) -> String {
    object(
        "v1",
        "ConfigMap",
        &format!("name: {name}, annotations: {{{annotations}}}"),
        &format!("data: {data}"),
    )
}

fn job(image: &str, annotations: &str) -> String {
    let spec = format!(
        "spec: {{template: {{spec: {{restartPolicy: Never, containers: [{{name: a, image: '{image}'}}]}}}}}}"
    );
    object(
        "batch/v1",
        "Job",
        &format!("name: seed, annotations: {{{annotations}}}"),
        &spec,
    )
}

#[test]
fn each_deployer_sends_its_own_request() {
    let mut project = Project::new();
    project.apply(
        &["--server-side", "--field-manager=other"],
        &config_map("c", "{a: x}"),
    );
    let traffic = project.record();
    let (argo, spinnaker) = (
        "argocd.argoproj.io/sync-options",
        "strategy.spinnaker.io/versioned: 'false', strategy.spinnaker.io",
    );
    for (flags, annotations, sent) in [
        (
            &["--deployer=kubectl"][..],
            String::new(),
            "PATCH strategic-merge-patch+json kubectl-client-side-apply&fieldValidation=Strict",
        ),
        (
            &["--server-side", "--force-conflicts"],
            String::new(),
            "PATCH apply-patch+yaml kubectl&force=true&fieldValidation=Strict",
        ),
        (
            &["--server-side", "--field-manager=run"],
            String::new(),
            "PATCH apply-patch+yaml run&fieldValidation=Strict",
        ),
        (
            &["--server-side", "--field-manager=run"],
            "kubevet/field-manager: own".into(),
            "PATCH apply-patch+yaml own&fieldValidation=Strict",
        ),
        (
            &["--deployer=argocd"],
            String::new(),
            "PATCH strategic-merge-patch+json argocd-controller",
        ),
        (
            &[ARGOCD_SSA],
            String::new(),
            "PATCH apply-patch+yaml argocd-controller&force=true",
        ),
        (
            &[ARGOCD_SSA],
            format!("{argo}: ServerSideApply=false"),
            "PATCH strategic-merge-patch+json argocd-controller",
        ),
        (
            &["--sync-option=ServerSideApply=false"],
            format!("{argo}: ServerSideApply=true"),
            "PATCH apply-patch+yaml argocd-controller&force=true",
        ),
        (
            &[ARGOCD_SSA],
            format!("{argo}: Replace=true"),
            "PUT json argocd-controller",
        ),
        (
            &["--deployer=flux"],
            String::new(),
            "PATCH apply-patch+yaml kustomize-controller&force=true",
        ),
        (
            &["--deployer=spinnaker"],
            String::new(),
            "POST json kubectl-client-side-apply&fieldValidation=Strict",
        ),
        (
            &["--deployer=spinnaker"],
            format!("{spinnaker}/replace: 'true'"),
            "PUT json kubectl-replace&fieldValidation=Strict",
        ),
        (
            &["--deployer=spinnaker"],
            format!("{spinnaker}/server-side-apply: force-conflicts"),
            "PATCH apply-patch+yaml kubectl&force=true&fieldValidation=Strict",
        ),
    ] {
        project
            .write("a.yaml", &annotated("c", &annotations, "{b: x}"))
            .check(flags)
            .exits(0);
        let [(request, _)] = &traffic.take_dry_runs()[..] else {
            panic!("not one request for {flags:?}")
        };
        let (content, query) = (
            request
                .header("content-type")
                .trim_start_matches("application/"),
            request.target.split_once("fieldManager=").unwrap().1,
        );
        assert_eq!(
            format!("{} {content} {query}", request.method),
            sent,
            "{flags:?} {annotations}"
        );
    }
}

#[test]
fn an_empty_client_side_patch_is_not_sent() {
    let (mut project, manifests) = (
        Project::new(),
        deployment("web", "replicas: 0", "ports: [{containerPort: 80}]")
            + &config_map("c", "{a: '<&> é'}"),
    );
    project.apply(&[], &manifests);
    let traffic = project.record();
    assert_eq!(
        project
            .write("a.yaml", &manifests)
            .check(&["--deployer=kubectl"])
            .exits(0)
            .column("action"),
        ["unchanged"; 2]
    );
    assert!(traffic.take_dry_runs().is_empty());
}

#[test]
fn a_field_that_the_deployer_drops_is_a_warning() {
    let project = Project::new();
    project.write("a.yaml", &deployment("web", "replicaz: 2", ""));
    for deployer in ["--deployer=argocd", "--deployer=flux"] {
        let run = project
            .check(&[deployer])
            .exits(0)
            .says("the field will be lost")
            .says("did you mean `replicas`?");
        assert_eq!(
            (run.rules(), run.place_of("unknown-field")),
            (vec!["unknown-field".into()], "a.yaml:7".into())
        );
    }
    project
        .write(
            "a.yaml",
            &object(
                "rbac.authorization.k8s.io/v1",
                "Role",
                "name: a",
                "rulez: []",
            ),
        )
        .check(&["--deployer=flux"])
        .exits(1);
}

#[test]
fn argocd_skips_names_and_refuses_as_its_annotations_say() {
    let project = Project::new();
    let hooks = [
        annotated("skip", "argocd.argoproj.io/hook: Skip", "{a: 1}"),
        annotated("test", "helm.sh/hook: test", "{a: 1}"),
        object(
            "v1",
            "ConfigMap",
            "generateName: hook-, annotations: {helm.sh/hook: pre-install}",
            "",
        ),
        object("v1", "ConfigMap", "generateName: plain-", ""),
        annotated("force", "argocd.argoproj.io/sync-options: Force=true", "{}"),
        annotated(
            "slip",
            "argocd.argoproj.io/sync-options: Replase=true",
            "{}",
        ),
        config_map("twice", "{a: 1}") + &config_map("twice", "{}"),
    ];
    let run = project
        .write("a.yaml", &hooks.concat())
        .check(&[ARGOCD_SSA, "--sync-option=Validate=False"])
        .exits(1);
    assert_eq!(
        run.column("verdict").join(" "),
        "skipped skipped accepted rejected rejected accepted skipped accepted"
    );
    run.says("cannot be used with --server-side")
        .says("did you mean `Replace=true`?")
        .says("did you mean `Validate=false`?")
        .says("duplicate-object");
}

#[test]
fn argocd_recreates_a_binding_that_changes_its_role_unless_it_applies_server_side() {
    let project = Project::new();
    let binding = |role| {
        object(
            "rbac.authorization.k8s.io/v1",
            "RoleBinding",
            "name: a",
            &format!("roleRef: {{kind: ClusterRole, name: {role}}}"),
        )
    };
    project.apply(&[], &binding("view"));
    assert_eq!(
        project
            .write("a.yaml", &binding("edit"))
            .check(&["--deployer=argocd"])
            .exits(0)
            .column("action"),
        ["recreate"]
    );
    assert_eq!(
        project.check(&[ARGOCD_SSA]).exits(1).rules(),
        ["immutable-field"]
    );
}

#[test]
fn a_recreate_does_not_collide_with_its_own_quota_and_deletes_nothing() {
    let project = Project::new();
    project.apply(
        &[],
        &(job("a:1", "")
            + &object(
                "v1",
                "ResourceQuota",
                "name: q",
                "spec: {hard: {count/jobs.batch: 1}}",
            )),
    );
    eventually("the quota is full", || {
        project.get("quota/q")["status"]["used"]["count/jobs.batch"] == "1"
    });
    let uid = project.get("job/seed")["metadata"]["uid"].clone();
    for (deployer, annotation) in [
        ("argocd", "argocd.argoproj.io/hook: PreSync"),
        ("flux", "kustomize.toolkit.fluxcd.io/force: enabled"),
        ("spinnaker", "strategy.spinnaker.io/recreate: 'true'"),
    ] {
        assert_eq!(
            project
                .write("a.yaml", &job("a:2", annotation))
                .check(&["--deployer", deployer])
                .exits(0)
                .column("action"),
            ["recreate"]
        );
    }
    project
        .write(
            "a.yaml",
            &job("a:2", "argocd.argoproj.io/hook: PreSync, argocd.argoproj.io/hook-delete-policy: HookFailed"),
        )
        .check(&[])
        .exits(1);
    assert_eq!(project.get("job/seed")["metadata"]["uid"], uid);
}

#[test]
fn flux_warns_loudly_when_force_would_delete_over_an_invalid_manifest() {
    let project = Project::new();
    project.apply(&[], &config_map("c", "{}"));
    let run = project
        .write(
            "a.yaml",
            &annotated(
                "c",
                "kustomize.toolkit.fluxcd.io/force: Enabled",
                "{'bad key': x}",
            ),
        )
        .check(&["--deployer=flux"])
        .exits(1);
    assert_eq!(run.rules(), ["invalid-value", "forced-delete"]);
    for annotation in ["ssa: Ignore", "ssa: IfNotPresent", "reconcile: disabled"] {
        project.write(
            "a.yaml",
            &annotated(
                "c",
                &format!("kustomize.toolkit.fluxcd.io/{annotation}"),
                "{'bad key': x}",
            ),
        );
        assert_eq!(
            project
                .check(&["--deployer=flux"])
                .exits(0)
                .column("verdict"),
            ["skipped"]
        );
    }
}

#[test]
fn the_predicted_migration_equals_the_real_one() {
    let mut project = Project::new();
    let old = "env: [{name: GONE, value: a}, {name: KEPT, value: a}], ports: [{containerPort: 80}, {containerPort: 81}], livenessProbe: {exec: {command: [a]}}";
    project.apply(
        &[],
        &deployment("web", "replicas: 0\n  minReadySeconds: 5", old)
            .replace("name: web", "name: web\n  labels: {gone: a}"),
    );
    let theirs = r#"{"metadata": {"labels": {"theirs": "a"}},
        "spec": {"template": {"spec": {"containers": [{"name": "a", "env": [{"name": "THEIRS", "value": "a"}]}]}}}}"#;
    plane().admin(
        &[
            "patch",
            "deployment/web",
            "--namespace",
            &project.namespace,
            "--patch",
            theirs,
        ],
        "",
    );
    let manifest = deployment(
        "web",
        "replicas: 0",
        "env: [{name: KEPT, value: b}], ports: [{containerPort: 81}], livenessProbe: {tcpSocket: {port: 81}}",
    );
    let traffic = project.record();
    let run = project
        .write("a.yaml", &manifest)
        .check(&[ARGOCD_SSA, "--no-pod-probes"])
        .exits(0);
    for field in [
        ".metadata.labels.gone",
        ".spec.minReadySeconds",
        "env[name=GONE]",
        "containerPort=80",
    ] {
        assert_has(&run.finding("fields-removed").to_string(), field);
    }
    let predicted = traffic.take_dry_runs().pop().unwrap().1;

    let mut entries = project.get("deployment/web")["metadata"]["managedFields"].clone();
    for entry in entries
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .filter(|entry| entry["manager"] == "kubectl-client-side-apply")
    {
        (entry["manager"], entry["operation"]) = ("argocd-controller".into(), "Apply".into());
    }
    let patch =
        json!([{"op": "replace", "path": "/metadata/managedFields", "value": entries}]).to_string();
    plane().admin(
        &[
            "patch",
            "deployment/web",
            "--namespace",
            &project.namespace,
            "--type=json",
            "--patch",
            &patch,
        ],
        "",
    );
    project.apply(
        &[
            "--server-side",
            "--force-conflicts",
            "--field-manager=argocd-controller",
        ],
        &manifest,
    );
    let real = project.get("deployment/web");
    assert_eq!(
        (&predicted["spec"], &predicted["metadata"]["labels"]),
        (&real["spec"], &real["metadata"]["labels"])
    );
}

#[test]
fn what_a_takeover_removes_is_judged_by_policy_at_the_right_moment() {
    let project = Project::new();
    project.apply(
        &[],
        &(config_map("c", "{needed: x}")
            + &policy(
                "$NS",
                "configmaps",
                OWN_NAMESPACE,
                "has(object.data.needed)",
            )),
    );
    project.await_policies();
    project.write("a.yaml", &config_map("c", "{other: x}"));
    for (flags, code) in [
        (&[ARGOCD_SSA][..], 1),
        (&["--deployer=flux"], 1),
        (&["--server-side"], 0),
        (&[ARGOCD_SSA, "--migrate-manager=someone-else"], 0),
        (
            &[ARGOCD_SSA, "--sync-option=ClientSideApplyMigration=false"],
            0,
        ),
    ] {
        project.check(flags).exits(code).says("policy-denied");
    }
    project
        .check(&[
            ARGOCD_SSA,
            "--sync-option=DisableClientSideApplyMigration=true",
        ])
        .exits(0)
        .says("Argo CD ignores the sync option");
    assert!(
        project
            .write(
                "a.yaml",
                &annotated("c", "kustomize.toolkit.fluxcd.io/ssa: Merge", "{}")
            )
            .check(&["--deployer=flux"])
            .exits(0)
            .rules()
            .is_empty()
    );
}

#[test]
fn force_warns_only_when_it_changes_another_managers_value() {
    let project = Project::new();
    project.apply(
        &["--server-side", "--field-manager=autoscaler"],
        &deployment("web", "replicas: 0", "resources: {limits: {cpu: 500m}}"),
    );
    let run = project
        .write(
            "a.yaml",
            &deployment("web", "replicas: 1", "resources: {limits: {cpu: 0.5}}"),
        )
        .check(&[ARGOCD_SSA])
        .exits(0);
    assert_eq!(
        run.finding("field-taken")["message"],
        "the forced apply takes .spec.replicas from the field manager `autoscaler`"
    );
}

#[test]
fn two_managers_may_each_bring_part_of_a_new_object() {
    let project = Project::new();
    let part = object(
        "apps/v1",
        "Deployment",
        "name: web, annotations: {kubevet/field-manager: scaler}",
        "spec: {replicas: 2}",
    );
    assert!(
        project
            .write("a.yaml", &(deployment("web", "", "") + &part))
            .check(&["--server-side"])
            .exits(0)
            .rules()
            .is_empty()
    );
}

#[test]
fn auto_says_what_it_chose_and_why() {
    let project = Project::new();
    project.apply(&[], &config_map("by-hand", "{a: x}"));
    project.apply(
        &["--field-manager=argocd-controller"],
        &config_map("argo", "{a: x}"),
    );
    project.apply(
        &["--server-side", "--field-manager=kustomize-controller"],
        &config_map("flux", "{a: x}"),
    );
    let manifests = ["by-hand", "argo", "flux", "new"]
        .map(|name| config_map(name, "{}"))
        .concat()
        + &annotated("marked", "strategy.spinnaker.io/replace: 'true'", "{}");
    assert_eq!(
        project
            .write("a.yaml", &manifests)
            .check(&[])
            .exits(0)
            .column("deployer"),
        [
            "kubectl: client-side apply as kubectl-client-side-apply, since kubectl-client-side-apply manages the live object",
            "argocd: client-side apply as argocd-controller, since argocd-controller manages the live object",
            "flux: forced server-side apply as kustomize-controller, since kustomize-controller manages the live object",
            "kubevet: server-side apply as kubevet, since no known deployer manages the object",
            "spinnaker: replace as kubectl-create, since the manifest has the annotation strategy.spinnaker.io/replace",
        ]
    );
}

#[test]
fn the_diff_has_defaults_and_mutations_and_no_noise_or_secret() {
    let project = Project::new();
    let service = |ports| {
        object(
            "v1",
            "Service",
            "name: dns",
            &format!("spec: {{ports: [{ports}]}}"),
        )
    };
    let secret = |data| {
        object(
            "v1",
            "Secret",
            "name: login",
            &format!("stringData: {data}"),
        )
    };
    project.apply(
        &["--server-side"],
        &(service("{name: t, port: 53}")
            + &secret("{same: unchanged, pin: old-value}")
            + &config_map("same", "{a: x}")),
    );
    let stamped = object("v1", "ServiceAccount", "name: new, labels: {stamp: a}", "");
    project.write(
        "a.yaml",
        &(service("{name: u, port: 53, protocol: UDP}, {name: t, port: 53}")
            + &secret("{same: unchanged, pin: new-value}")
            + &config_map("same", "{a: x}")
            + &stamped),
    );
    let run = project.check(&["--server-side", "--diff"]).exits(0);
    assert_eq!(
        run.column("action"),
        ["update", "update", "unchanged", "create"]
    );
    let fields: Vec<_> = run.result("Service", "dns")["diff"]
        .as_array()
        .unwrap()
        .iter()
        .map(|change| change["field"].clone())
        .collect();
    assert_eq!(
        fields,
        ["name", "port", "protocol", "targetPort"]
            .map(|key| format!(".spec.ports[port=53,protocol=UDP].{key}"))
    );
    assert_eq!(
        run.result("Secret", "login")["diff"],
        json!([{"field": ".data.pin", "before": "***", "after": "***"}])
    );
    assert_eq!(
        run.after("ServiceAccount", "new", ".metadata.labels.owner"),
        "stamped"
    );
    for format in ["human", "markdown"] {
        project
            .check_text(&["--server-side", "--diff", "--format", format])
            .says("+ .metadata.labels.owner: \"stamped\"")
            .never_says("-value");
    }
}
