//! Flux's Kustomizations and HelmReleases.

use std::sync::Once;

use crate::{rendering::chart_repository, support::*};

pub fn install_crds() {
    static CRDS: Once = Once::new();
    CRDS.call_once(|| {
        let kinds = [
            ("kustomize.toolkit", "Kustomization", "v1"),
            ("helm.toolkit", "HelmRelease", "v2"),
            ("source.toolkit", "GitRepository", "v1"),
            ("source.toolkit", "HelmRepository", "v1"),
            ("source.extensions", "ArtifactGenerator", "v1beta1"),
        ];
        plane().admin(
            &["create", "--filename=-"],
            &kinds
                .map(|(group, kind, version)| {
                    crd(&format!("{group}.fluxcd.io"), kind, &[version], ANY_FIELDS)
                })
                .concat(),
        );
        let all = "kustomizations,helmreleases,gitrepositories,helmrepositories,artifactgenerators";
        eventually("Flux's kinds are served", || {
            plane().kubectl("admin", &["get", all], "").status.success()
        });
    });
}

fn project() -> Project {
    install_crds();
    let project = Project::new();
    project.commit();
    project
}

fn kustomization(name: &str, more: &str) -> String {
    let spec = format!(
        "spec: {{sourceRef: {{kind: GitRepository, name: flux-system}}, path: ./{name}, {more}}}"
    );
    object(
        "kustomize.toolkit.fluxcd.io/v1",
        "Kustomization",
        &format!("name: {name}, namespace: $NS"),
        &spec,
    )
}

#[test]
fn the_objects_equal_those_of_flux_build() {
    let mut project = project();
    let traffic = project.record();
    project.copy_fixture("flux");
    let sent = || {
        let bodies = traffic
            .take_dry_runs()
            .into_iter()
            .map(|(request, _)| request.json())
            .filter(|body| body["kind"] != "Kustomization");
        bodies
            .map(|body| {
                (
                    format!("{} {}", body["kind"], body["metadata"]["name"]),
                    body,
                )
            })
            .collect::<std::collections::BTreeMap<_, _>>()
    };
    for (name, path, objects) in [("generated", "apps", 4), ("overlay", "overlay", 2)] {
        let file = format!("sync/{name}.yaml");
        project.check(&[&file, "--no-pod-probes"]).exits(0);
        let ours = sent();
        let built = project
            .run(
                "flux",
                &[
                    "build",
                    "kustomization",
                    name,
                    "--namespace=default",
                    "--dry-run",
                    "--path",
                    path,
                    "--kustomization-file",
                    &file,
                ],
                "",
            )
            .exits(0);
        project
            .run(
                project::BINARY,
                &["check", "--server-side", "--no-pod-probes", "-"],
                &built.stdout,
            )
            .exits(0);
        assert_eq!((ours.len(), ours), (objects, sent()));
    }
}

#[test]
fn what_a_dependency_brings_counts_as_present_and_there_is_no_default_namespace() {
    let project = project();
    project.write(
        "sync.yaml",
        &(kustomization("apps", "dependsOn: [{name: middle}]")
            + &kustomization("middle", "dependsOn: [{name: base}]")
            + &kustomization("base", "")),
    );
    project.write(
        "base/a.yaml",
        &(object("v1", "Namespace", "name: $NS-new", "")
            + &crd("$NS.test", "Queue", &["v1"], ANY_FIELDS)),
    );
    project
        .write(
            "middle/a.yaml",
            &object("v1", "ConfigMap", "name: a, namespace: $NS", ""),
        )
        .write(
            "apps/a.yaml",
            &object("$NS.test/v1", "Queue", "name: a, namespace: $NS-new", ""),
        );
    assert_eq!(project.check(&[]).exits(0).rules(), ["client-fallback"]);
    project.commit();
    assert_eq!(
        project
            .edit("apps/a.yaml", "name: a", "name: b")
            .check(&["--changed-since=HEAD"])
            .exits(0)
            .column("name"),
        ["b"]
    );
    assert_eq!(
        project
            .write("middle/a.yaml", &config_map("a", "{}"))
            .check(&[])
            .exits(1)
            .place_of("namespace-missing"),
        "middle/a.yaml:4"
    );
}

#[test]
fn variables_come_from_config_maps_and_a_secret_gives_only_a_placeholder() {
    let project = project();
    project.apply(
        &[],
        &(config_map("live", "{a: from-cluster}")
            + &object("v1", "Secret", "name: hidden", "stringData: {c: sesame}")),
    );
    let sources = "targetNamespace: $NS, postBuild: {substituteFrom: [{kind: ConfigMap, name: live}, {kind: ConfigMap, name: own}, {kind: Secret, name: hidden}]}";
    project
        .write("sync.yaml", &kustomization("apps", sources))
        .write(
            "vars.yaml",
            &object(
                "v1",
                "ConfigMap",
                "name: own, namespace: $NS",
                "data: {b: from-repository}",
            ),
        );
    project
        .write("apps/a.yaml", &config_map("a", "{text: '${a} ${b} ${c}'}"))
        .commit();
    assert_eq!(
        project
            .check(&["--diff"])
            .exits(0)
            .after("ConfigMap", "a", ".data.text"),
        "from-cluster from-repository kubevetplaceholder00"
    );
    assert_eq!(
        project
            .edit("vars.yaml", "from-repository", "new")
            .check(&["--changed-since=HEAD"])
            .exits(0)
            .column("name"),
        ["own", "a"]
    );
    project
        .write("apps/b.yaml", &deployment("web", "replicas: ${c}", ""))
        .check(&[])
        .exits(2)
        .says("comes from a Secret");
    project
        .edit("sync.yaml", ", {kind: Secret, name: hidden}", "")
        .check(&[])
        .exits(1)
        .says("nothing defines c");
}

#[test]
fn a_sops_secret_is_checked_by_its_shape() {
    let project = project();
    let secret = "type: kubernetes.io/tls\ndata: {tls.crt: 'ENC[AES256_GCM,data:a]', tls.key: 'ENC[AES256_GCM,data:b]'}\nsops: {mac: 'ENC[c]'}";
    project.write(
        "apps/a.yaml",
        &object("v1", "Secret", "name: a, namespace: $NS", secret),
    );
    assert_eq!(
        project
            .write("sync.yaml", &kustomization("apps", ""))
            .check(&[])
            .exits(1)
            .rules(),
        ["encrypted-secret"]
    );
    project
        .write(
            "sync.yaml",
            &kustomization("apps", "decryption: {provider: sops}"),
        )
        .check(&[])
        .exits(0);
    assert_eq!(
        project
            .edit("apps/a.yaml", "tls.key", "key")
            .check(&[])
            .exits(1)
            .rules(),
        ["missing-field"]
    );
}

#[test]
fn a_release_is_rendered_if_its_chart_can_be_had_and_else_may_install_any_kind() {
    let (project, (url, _)) = (project(), chart_repository());
    let release = "spec: {chart: {spec: {chart: greeter, version: 1.x, sourceRef: {kind: HelmRepository, name: charts}}}, values: {greeting: hey}}";
    project.write(
        "sync.yaml",
        &(kustomization("base", "targetNamespace: $NS")
            + &kustomization("apps", "targetNamespace: $NS, dependsOn: [{name: base}]")),
    );
    project.write(
        "base/a.yaml",
        &(object(
            "helm.toolkit.fluxcd.io/v2",
            "HelmRelease",
            "name: hello",
            release,
        ) + &object(
            "source.toolkit.fluxcd.io/v1",
            "HelmRepository",
            "name: charts",
            &format!("spec: {{url: '{url}'}}"),
        )),
    );
    let run = project
        .write(
            "apps/a.yaml",
            &object("$NS.test/v1", "Queue", "name: a", ""),
        )
        .check(&["--diff"])
        .exits(1);
    assert_eq!(
        (
            run.after("ConfigMap", "hello", ".data.greeting"),
            run.rules()
        ),
        (json!("hey"), vec!["kind-not-served".into()])
    );
    assert_eq!(
        project.check(&["--allow-remote=none"]).exits(2).rules(),
        ["kind-unknown", "not-rendered"]
    );
}

#[test]
fn an_artifact_is_put_together_by_its_copy_rules_and_findings_point_at_the_originals() {
    let project = project();
    let rules = "[{from: '@repo/shared/**', to: '@artifact/base/'}, {from: '@repo/envs/live/**', to: '@artifact/apps/'}]";
    let generator = format!(
        "spec: {{sources: [{{alias: repo, kind: GitRepository, name: flux-system}}], artifacts: [{{name: bundle, copy: {rules}}}]}}"
    );
    let consumer = kustomization("apps", "targetNamespace: $NS").replace(
        "GitRepository, name: flux-system",
        "ExternalArtifact, name: bundle",
    );
    project.write(
        "sync.yaml",
        &(consumer
            + &object(
                "source.extensions.fluxcd.io/v1beta1",
                "ArtifactGenerator",
                "name: all, namespace: $NS",
                &generator,
            )),
    );
    project
        .write("shared/kustomization.yaml", "resources: [a.yaml]")
        .write("envs/live/kustomization.yaml", "resources: [../base]")
        .write("shared/a.yaml", &config_map("a", "{}"))
        .commit();
    assert_eq!(project.check(&[]).exits(0).results().len(), 3);
    assert_eq!(
        project
            .write("shared/a.yaml", &config_map("a", "{a: 1}"))
            .check(&["--changed-since=HEAD"])
            .exits(1)
            .place_of("wrong-type"),
        "shared/a.yaml:6"
    );
}

#[test]
fn of_several_cluster_folders_only_a_mapped_or_named_one_is_checked() {
    let project = project();
    for cluster in ["live", "test"] {
        project.write(
            &format!("clusters/{cluster}/sync.yaml"),
            &kustomization(
                "apps",
                &format!("targetNamespace: $NS, nameSuffix: -{cluster}"),
            ),
        );
    }
    project.write("apps/a.yaml", &config_map("a", "{}"));
    assert_eq!(
        project.check(&[]).exits(2).column("verdict"),
        ["unchecked"; 4]
    );
    assert_eq!(
        project.check(&["clusters/test"]).exits(0).column("name"),
        ["apps", "a-test"]
    );
    let run = project
        .write(
            ".kubevet.yaml",
            "clusters: [{context: test, paths: [clusters/test]}]",
        )
        .check(&[])
        .exits(2);
    assert_eq!(
        ["a-test", "a-live"].map(|name| run.result("ConfigMap", name)["verdict"].clone()),
        ["accepted", "unchecked"]
    );
}

#[test]
fn a_release_takes_its_values_from_the_repository_and_not_from_the_cluster() {
    let project = project();
    project.apply(&[], &config_map("values", "{values.yaml: 'greeting: old'}"));
    let release = "spec: {chart: {spec: {chart: charts/greeter, sourceRef: {kind: GitRepository, name: flux-system}}}, valuesFrom: [{kind: ConfigMap, name: values}]}";
    project.copy_fixture("gitops").write(
        "sync.yaml",
        &["apps", "settings"]
            .map(|name| kustomization(name, "targetNamespace: $NS"))
            .concat(),
    );
    project.write(
        "apps/a.yaml",
        &object(
            "helm.toolkit.fluxcd.io/v2",
            "HelmRelease",
            "name: hello",
            release,
        ),
    );
    project.write(
        "settings/a.yaml",
        &config_map("values", "{values.yaml: 'greeting: new'}"),
    );
    assert_eq!(
        project.check(&["sync.yaml", "--diff"]).exits(0).after(
            "ConfigMap",
            "hello",
            ".data.greeting"
        ),
        "new"
    );
}
