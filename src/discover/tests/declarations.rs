//! A malformed declaration is a finding at its field, and hides nothing else.

use rstest::rstest;

use super::*;

/// `generators` is on line 6.
fn application_set(generators: &str) -> String {
    format!(
        "---
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {{name: set}}
spec:
  generators: {generators}
  template:
    metadata: {{name: '{{{{name}}}}'}}
    spec: {{destination: {{name: in-cluster}}, source: {{repoURL: '{URL}', path: good}}}}
"
    )
}

/// Its `source` is incomplete, and `sources` is on line 9.
fn with_sources(sources: &str) -> String {
    let application = application("a", "a").replace("repoURL", "targetRevision");
    format!("{application}  sources: [{sources}]\n")
}

fn helm_release(spec: &str) -> String {
    let head = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: a}";
    format!("{head}\nspec: {spec}")
}

fn beside_a_good_one(declaration: String) -> Scenario {
    Scenario::default()
        .with("bad.yaml", declaration)
        .with("good.yaml", application("good", "good"))
        .with("good/a.yaml", config_map("a"))
}

#[rstest]
#[case(application("a", "a").replace("repoURL", "repoUrl"), "`spec.source.repoURL` is missing", 8)]
#[case(
    application("a", "[a]"),
    "`spec.source.path` is a list, and must be a string",
    8
)]
#[case(application("a", "a").replace("source:", "sources:"), "`spec.sources` is a map", 8)]
#[case(application("a", "a").replace("source:", "sorce:"), "`spec.source` is missing", 5)]
#[case(
    application_set("[{git: {}}]"),
    "`spec.generators[0].git.repoURL` is missing",
    6
)]
#[case(
    flux_kustomization("a", "prune: 'true'"),
    "`spec.prune` is a string",
    5
)]
#[case(
    flux_kustomization("a", "dependsOn: [b]"),
    "`spec.dependsOn[0]` is a string",
    5
)]
#[case(helm_release("{}"), "`spec.chart` is missing", 4)]
#[case(
    helm_release("{chart: {spec: {chart: a}}}"),
    "`spec.chart.spec.sourceRef` is missing",
    4
)]
#[case(application("a", "a").replace("path:", "pth:"), "`spec.source.path` is missing", 8)]
#[case(application("a", "a").replace("path:", "ref:"), "`spec.source.path` is missing", 8)]
#[case(application("a", "a").replace("path:", "chart:"), "targetRevision` is missing", 8)]
#[case(application("a", "a").replace("name: in-cluster,", ""), "server` is missing", 7)]
#[case(with_sources("{repoURL: a}"), "`spec.sources[0].path` is missing", 9)]
#[case(
    application_set("[{list: {elements: [{name: ''}]}}]"),
    "an empty name",
    2
)]
#[tokio::test]
async fn a_malformed_declaration_is_rejected_at_its_field(
    #[case] declaration: String,
    #[case] words: &str,
    #[case] line: usize,
) {
    let loaded = beside_a_good_one(declaration).load().await;

    let [finding] = &loaded.findings[..] else {
        panic!("{:?}", loaded.findings);
    };
    assert!(finding.message.contains(words), "{}", finding.message);
    assert!(finding.rejects() && finding.hint.is_some());
    assert_eq!(finding.place.as_ref().unwrap().line, line);
    assert!(checked(&loaded).contains(&"good/a".into()));
    assert_eq!(loaded.unknown_units.len(), 1);
}

#[rstest]
#[case("good, targetRevision: 2024")]
#[case("good, helm: null, kustomize: {}, directory: {exclude: ''}")]
#[case("good, directory: {recurse: true, jsonnet: {}}, fromTheFuture: [1]")]
#[tokio::test]
async fn what_argo_cd_accepts_raises_no_alarm(#[case] source: &str) {
    let loaded = beside_a_good_one(application("a", source)).load().await;

    assert_eq!(messages(&loaded), [""; 0]);
    assert!(checked(&loaded).contains(&"a/a".into()));
}

#[tokio::test]
async fn a_malformed_generator_does_not_hide_the_others() {
    let set = application_set("[{list: {elements: a}}, {list: {elements: [{name: b}]}}]");

    let loaded = beside_a_good_one(set).load().await;

    assert_eq!(loaded.findings.len(), 1);
    assert!(checked(&loaded).contains(&"b/a".into()));
}

#[tokio::test]
async fn a_malformed_project_is_reported_once_at_its_own_field() {
    let project = "apiVersion: argoproj.io/v1alpha1\nkind: AppProject\nmetadata: {name: team}\n\
                   spec:\n  destinations: all";
    let scenario = beside_a_good_one(project.into()).with("b.yaml", application("b", "good"));

    let loaded = scenario.load().await;

    let expected = "AppProject argocd/team: `spec.destinations` is a string, and must be a list";
    assert_eq!(messages(&loaded), [expected]);
    assert_eq!(loaded.findings[0].place.as_ref().unwrap().line, 5);
}

#[tokio::test]
async fn beside_sources_a_source_is_not_read_and_one_of_them_may_only_lend_files() {
    let sources = format!("{{repoURL: '{URL}', path: good}}, {{repoURL: '{URL}', ref: values}}");

    let loaded = beside_a_good_one(with_sources(&sources)).load().await;

    assert_eq!(messages(&loaded), [""; 0]);
    assert!(checked(&loaded).contains(&"a/a".into()));
}
