//! Flux's Kustomizations and HelmReleases.

use std::{collections::BTreeMap, sync::Once};

use rstest::rstest;

use crate::{
    rendering::chart_repository,
    support::{project::BINARY, proxy::Traffic, *},
};

const SINCE_HEAD: &str = "--changed-since=HEAD";

pub fn install_crds() {
    const KINDS: [(&str, &str, &str); 6] = [
        ("kustomize.toolkit.fluxcd.io", "v1", "Kustomization"),
        ("helm.toolkit.fluxcd.io", "v2", "HelmRelease"),
        ("source.toolkit.fluxcd.io", "v1", "GitRepository"),
        ("source.toolkit.fluxcd.io", "v1", "HelmRepository"),
        ("source.toolkit.fluxcd.io", "v1", "OCIRepository"),
        (
            "source.extensions.fluxcd.io",
            "v1beta1",
            "ArtifactGenerator",
        ),
    ];
    static INSTALLED: Once = Once::new();

    INSTALLED.call_once(|| {
        let crds = KINDS.map(|(group, version, kind)| crd(group, kind, &[version], ANY_FIELDS));
        plane().admin(&["create", "--filename=-"], &crds.concat());
        for (group, version, kind) in KINDS {
            plane().await_kind(&format!("{group}/{version}"), kind);
        }
    });
}

/// An empty repository, for a cluster that has Flux's kinds.
pub fn project() -> Project {
    install_crds();
    let project = Project::new();
    project.commit();
    project
}

/// It deploys the folder of its name. `more` is entries of its `spec`.
pub fn kustomization(name: &str, more: &str) -> String {
    let metadata = format!("name: {name}, namespace: $NS");
    let source = "sourceRef: {kind: GitRepository, name: flux-system}";
    let spec = format!("spec: {{{source}, path: ./{name}, {more}}}");
    object(
        "kustomize.toolkit.fluxcd.io/v1",
        "Kustomization",
        &metadata,
        &spec,
    )
}

/// The objects of the dry runs so far by kind and name, without Flux's own.
fn sent_objects(traffic: &Traffic) -> BTreeMap<String, Value> {
    let mut objects = BTreeMap::new();
    for (request, _) in traffic.take_dry_runs() {
        let body = request.json();
        if body["kind"] != "Kustomization" {
            objects.insert(
                format!("{} {}", body["kind"], body["metadata"]["name"]),
                body,
            );
        }
    }
    objects
}

#[rstest]
#[case::without_a_kustomization_file("generated", "apps", 4)]
#[case::overlay("overlay", "overlay", 2)]
fn the_objects_equal_those_of_flux_build(
    #[case] name: &str,
    #[case] path: &str,
    #[case] objects: usize,
) {
    let mut project = project();
    project.copy_fixture("flux");
    let file = format!("sync/{name}.yaml");
    let traffic = project.record();

    project.check(&[&file, "--no-pod-probes"]).exits(0);
    let ours = sent_objects(&traffic);

    let build = [
        "build",
        "kustomization",
        name,
        "--namespace=default",
        "--dry-run",
    ];
    let inputs = ["--path", path, "--kustomization-file", &file];
    let built = project
        .run("flux", &[&build[..], &inputs].concat(), "")
        .exits(0);
    let send = ["check", "--server-side", "--no-pod-probes", "-"];
    project.run(BINARY, &send, &built.stdout).exits(0);
    let theirs = sent_objects(&traffic);

    assert_eq!(ours.len(), objects);
    assert_eq!(ours, theirs);
}

#[rstest]
#[case::plain_folder("", 0)]
#[case::with_an_edit("namePrefix: shop-", 2)]
fn kustomize_is_needed_only_if_it_has_work_to_do(#[case] more: &str, #[case] exit_code: i32) {
    let mut project = project();
    project.write("sync.yaml", &kustomization("apps", more));
    project.write(
        "apps/a.yaml",
        &object("v1", "ConfigMap", "name: a, namespace: $NS", ""),
    );
    project.set("PATH", project.expand("$OUTSIDE"));

    let run = project.check(&["sync.yaml"]).exits(exit_code);

    let asks_for_it = run.stdout.contains("`kustomize` is not on PATH");
    assert_eq!(asks_for_it, exit_code != 0);
}

/// `apps` depends on `middle`, and that on `base`, which brings the namespace and kind of `apps`.
fn with_a_chain_of_dependencies() -> Project {
    let project = project();
    let chain = [
        kustomization("apps", "dependsOn: [{name: middle}]"),
        kustomization("middle", "dependsOn: [{name: base}]"),
        kustomization("base", ""),
    ];
    let base = [
        object("v1", "Namespace", "name: $NS-new", ""),
        crd("$NS.test", "Queue", &["v1"], ANY_FIELDS),
    ];
    project.write_all("sync.yaml", &chain);
    project.write_all("base/a.yaml", &base);
    project.write(
        "middle/a.yaml",
        &object("v1", "ConfigMap", "name: a, namespace: $NS", ""),
    );
    project.write(
        "apps/a.yaml",
        &object("$NS.test/v1", "Queue", "name: a, namespace: $NS-new", ""),
    );
    project
}

#[test]
fn what_a_dependency_brings_counts_as_present() {
    let project = with_a_chain_of_dependencies();

    project.check(&[]).exits(0).finds(&["client-fallback"]);
}

#[test]
fn what_an_unchanged_dependency_brings_counts_as_present_too() {
    let project = with_a_chain_of_dependencies();
    project.commit();
    project.edit("apps/a.yaml", "name: a", "name: b");

    let run = project.check(&[SINCE_HEAD]).exits(0);

    assert_eq!(run.column("name"), ["b"]);
}

#[test]
fn there_is_no_default_namespace() {
    let project = with_a_chain_of_dependencies();
    project.write("middle/a.yaml", &config_map("a", "{}"));

    let run = project.check(&[]).exits(1);

    assert_eq!(run.place_of("namespace-missing"), "middle/a.yaml:4");
}

/// `a` is in a live ConfigMap, `b` in one of the repository, and `c` in a live Secret.
fn with_variables() -> Project {
    let project = project();
    project.apply(&[], &config_map("live", "{a: from-cluster}"));
    project.apply(
        &[],
        &object("v1", "Secret", "name: hidden", "stringData: {c: sesame}"),
    );

    let more = "targetNamespace: $NS, postBuild: {substituteFrom: [\
        {kind: ConfigMap, name: live}, \
        {kind: ConfigMap, name: own}, \
        {kind: Secret, name: hidden}]}";
    let own = object(
        "v1",
        "ConfigMap",
        "name: own, namespace: $NS",
        "data: {b: from-repository}",
    );
    project.write("sync.yaml", &kustomization("apps", more));
    project.write("vars.yaml", &own);
    project.write("apps/a.yaml", &config_map("a", "{text: '${a} ${b} ${c}'}"));
    project.commit();
    project
}

#[test]
fn variables_come_from_config_maps_and_a_secret_gives_only_a_placeholder() {
    let run = with_variables().check(&["--diff"]).exits(0);

    let text = run.after("ConfigMap", "a", ".data.text");
    assert_eq!(text, "from-cluster from-repository kubevetplaceholder00");
}

#[test]
fn a_changed_variable_selects_what_uses_it() {
    let project = with_variables();
    project.edit("vars.yaml", "from-repository", "new");

    let run = project.check(&[SINCE_HEAD]).exits(0);

    assert_eq!(run.column("name"), ["own", "a"]);
}

#[test]
fn a_refusal_of_a_placeholder_is_unchecked() {
    let project = with_variables();
    project.write("apps/b.yaml", &deployment("web", "replicas: ${c}", ""));

    project.check(&[]).exits(2).says("comes from a Secret");
}

#[test]
fn a_refusal_over_an_undefined_variable_names_it() {
    let project = with_variables();
    project.write("apps/b.yaml", &deployment("web", "replicas: ${c}", ""));
    project.edit("sync.yaml", ", {kind: Secret, name: hidden}", "");

    project.check(&[]).exits(1).says("nothing defines c");
}

const SOPS_SECRET: &str = "
apiVersion: v1
kind: Secret
metadata: {name: a, namespace: $NS}
type: kubernetes.io/tls
data:
  tls.crt: 'ENC[AES256_GCM,data:a]'
  tls.key: 'ENC[AES256_GCM,data:b]'
sops: {mac: 'ENC[c]'}
";

#[test]
fn a_sops_secret_that_nothing_decrypts_is_an_error() {
    let project = project();
    project.write("sync.yaml", &kustomization("apps", ""));
    project.write("apps/a.yaml", SOPS_SECRET);

    project.check(&[]).exits(1).finds(&["encrypted-secret"]);
}

#[test]
fn a_sops_secret_is_checked_by_its_shape() {
    let project = project();
    project.write(
        "sync.yaml",
        &kustomization("apps", "decryption: {provider: sops}"),
    );

    project.write("apps/a.yaml", SOPS_SECRET);
    project.check(&[]).exits(0);

    project.edit("apps/a.yaml", "tls.key", "key");
    project.check(&[]).exits(1).finds(&["missing-field"]);
}

/// `base` has a release of a remote chart. `apps` depends on it, and has an unknown kind.
fn with_a_remote_release() -> Project {
    const RELEASE: &str = "
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: hello}
spec:
  chart:
    spec: {chart: greeter, version: 1.x, sourceRef: {kind: HelmRepository, name: charts}}
  values: {greeting: hey}
";
    let (url, _) = chart_repository();
    let spec = format!("spec: {{url: '{url}'}}");
    let repository = object(
        "source.toolkit.fluxcd.io/v1",
        "HelmRepository",
        "name: charts",
        &spec,
    );
    let kustomizations = [
        kustomization("base", "targetNamespace: $NS"),
        kustomization("apps", "targetNamespace: $NS, dependsOn: [{name: base}]"),
    ];

    let project = project();
    project.write_all("sync.yaml", &kustomizations);
    project.write_all("base/a.yaml", &[RELEASE.into(), repository]);
    project.write(
        "apps/a.yaml",
        &object("$NS.test/v1", "Queue", "name: a", ""),
    );
    project
}

#[test]
fn a_release_is_rendered_if_its_chart_can_be_had() {
    let run = with_a_remote_release().check(&["--diff"]).exits(1);

    assert_eq!(run.after("ConfigMap", "hello", ".data.greeting"), "hey");
    run.finds(&["kind-not-served"]);
}

#[test]
fn a_release_whose_chart_cannot_be_had_may_install_any_kind() {
    let run = with_a_remote_release().check(&["--allow-remote=none"]);

    run.exits(2).finds(&["kind-unknown", "not-rendered"]);
}

#[test]
fn a_release_takes_its_values_from_the_repository_and_not_from_the_cluster() {
    const RELEASE: &str = "
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: hello}
spec:
  chart:
    spec: {chart: charts/greeter, sourceRef: {kind: GitRepository, name: flux-system}}
  valuesFrom: [{kind: ConfigMap, name: values}]
";
    let project = project();
    project.apply(&[], &config_map("values", "{values.yaml: 'greeting: old'}"));
    let kustomizations =
        ["apps", "settings"].map(|name| kustomization(name, "targetNamespace: $NS"));
    project.copy_fixture("gitops");
    project.write_all("sync.yaml", &kustomizations);
    project.write("apps/a.yaml", RELEASE);
    project.write(
        "settings/a.yaml",
        &config_map("values", "{values.yaml: 'greeting: new'}"),
    );

    let run = project.check(&["sync.yaml", "--diff"]).exits(0);

    assert_eq!(run.after("ConfigMap", "hello", ".data.greeting"), "new");
}

#[test]
fn an_artifact_is_put_together_by_its_copy_rules_and_findings_point_at_the_originals() {
    const GENERATOR: &str = "---
apiVersion: source.extensions.fluxcd.io/v1beta1
kind: ArtifactGenerator
metadata: {name: all, namespace: $NS}
spec:
  sources: [{alias: repo, kind: GitRepository, name: flux-system}]
  artifacts:
    - name: bundle
      copy:
        - {from: '@repo/shared/**', to: '@artifact/base/'}
        - {from: '@repo/envs/live/**', to: '@artifact/apps/'}
";
    let project = project();
    let consumer = kustomization("apps", "targetNamespace: $NS").replace(
        "GitRepository, name: flux-system",
        "ExternalArtifact, name: bundle",
    );
    project.write("sync.yaml", &(consumer + GENERATOR));
    project.write("envs/live/kustomization.yaml", "resources: [../base]");
    project.write("shared/kustomization.yaml", "resources: [a.yaml]");
    project.write("shared/a.yaml", &config_map("a", "{}"));
    project.commit();

    let run = project.check(&[]).exits(0);
    assert_eq!(run.results().len(), 3);

    project.write("shared/a.yaml", &config_map("a", "{a: 1}"));
    let run = project.check(&[SINCE_HEAD]).exits(1);
    assert_eq!(run.place_of("wrong-type"), "shared/a.yaml:6");
}

/// `clusters/live` and `clusters/test` each deploy `apps`, with their name as a suffix.
fn with_two_cluster_folders() -> Project {
    let project = project();
    for cluster in ["live", "test"] {
        let more = format!("targetNamespace: $NS, nameSuffix: -{cluster}");
        project.write(
            &format!("clusters/{cluster}/sync.yaml"),
            &kustomization("apps", &more),
        );
    }
    project.write("apps/a.yaml", &config_map("a", "{}"));
    project
}

#[test]
fn of_several_cluster_folders_none_is_guessed() {
    let run = with_two_cluster_folders().check(&[]).exits(2);

    assert_eq!(run.column("verdict"), ["unchecked"; 4]);
}

#[test]
fn of_several_cluster_folders_a_named_one_is_checked() {
    let run = with_two_cluster_folders()
        .check(&["clusters/test"])
        .exits(0);

    assert_eq!(run.column("name"), ["apps", "a-test"]);
}

#[test]
fn of_several_cluster_folders_only_a_mapped_one_is_checked() {
    let project = with_two_cluster_folders();
    project.write(
        ".kubevet.yaml",
        "clusters: [{context: test, paths: [clusters/test]}]",
    );

    let run = project.check(&[]).exits(2);

    assert_eq!(run.result("ConfigMap", "a-test")["verdict"], "accepted");
    assert_eq!(run.result("ConfigMap", "a-live")["verdict"], "unchecked");
}
