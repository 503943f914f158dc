//! A read that fails reaches the report, once, and only for a unit that is selected.

use super::*;
use crate::{
    model::{Effect, Finding, Rule},
    yaml,
};

fn forbidden() -> Failure {
    Failure::NoAccess("forbidden".into())
}

fn two_applications() -> Scenario {
    Scenario::default()
        .with("apps.yaml", application("a", "a") + &application("b", "b"))
        .with("a/one.yaml", config_map("one"))
        .with("b/two.yaml", config_map("two"))
}

#[tokio::test]
async fn a_project_that_may_not_be_read_is_one_warning_for_all_its_applications() {
    let scenario = two_applications().failing("AppProject", forbidden());

    let loaded = scenario.load().await;

    let expected = "cannot read AppProject, so what the project permits was not checked";
    assert_eq!(messages(&loaded), [expected]);
    assert_eq!(loaded.findings[0].effect, Effect::Warning);
    assert_eq!(checked(&loaded).len(), 4);
    assert_eq!(scenario.cluster.reads.borrow().len(), 2);
}

#[tokio::test]
async fn an_outage_while_reading_the_settings_gives_no_verdict() {
    let outage = Failure::Unreachable("connection reset".into());

    let loaded = two_applications().failing("ConfigMap", outage).load().await;

    assert_eq!(loaded.findings[0].effect, Effect::NoVerdict);
}

#[tokio::test]
async fn a_failed_read_for_a_unit_that_is_not_selected_is_not_reported() {
    let scenario = two_applications().failing("AppProject", forbidden());

    let loaded = scenario.changing(&["README.md"]).load().await;

    assert!(loaded.findings.is_empty());
}

#[tokio::test]
async fn a_source_that_cannot_be_read_is_reported_for_a_change_that_it_may_deploy() {
    let kustomization = flux_kustomization("a", "").replace("name: flux-system}", "name: own}");
    let scenario = Scenario::default()
        .with("sync.yaml", kustomization)
        .with("a/one.yaml", config_map("one"))
        .failing("GitRepository", forbidden());

    let loaded = scenario.changing(&["a/one.yaml"]).load().await;

    let effects = loaded.findings.iter().map(|finding| finding.effect);
    let expected = [Effect::Unchecked, Effect::Warning];
    assert_eq!(Vec::from_iter(effects), expected);
}

#[tokio::test]
async fn a_release_is_not_rendered_without_optional_values_that_cannot_be_read() {
    let release = "
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: a}
spec:
  chart: {spec: {chart: a, sourceRef: {kind: GitRepository, name: flux-system}}}
  valuesFrom: [{kind: ConfigMap, name: values, optional: true}]";
    let scenario = Scenario::default().with("release.yaml", release);

    let loaded = scenario.failing("ConfigMap", forbidden()).load().await;

    assert!(messages(&loaded)[0].ends_with("its ConfigMap `values` cannot be read"));
    assert!(unit(&loaded, "HelmRelease flux-system/a").is_opaque);
}

#[tokio::test]
async fn of_the_live_applications_only_this_repositorys_are_units() {
    let mut scenario = Scenario::default().with("a/one.yaml", config_map("one"));
    scenario.options.apps_from_cluster = true;
    let foreign = application("theirs", "a").replace(URL, "https://git.example/other");
    for text in [application("ours", "a"), foreign] {
        let object = yaml::read_value(&text).unwrap();
        scenario.cluster.objects.push(object);
    }

    assert_eq!(checked(&scenario.load().await), ["ours/one"]);
}

#[tokio::test]
async fn live_applications_that_may_not_be_listed_give_no_verdict() {
    let mut scenario = Scenario::default().failing("Application", forbidden());
    scenario.options.apps_from_cluster = true;

    assert_eq!(scenario.load().await.findings[0].effect, Effect::NoVerdict);
}

#[tokio::test]
async fn a_cluster_that_cannot_be_used_is_reported_only_where_no_object_will_say_so() {
    let no_cluster = Finding::no_verdict(Rule::NoCluster, "no kubeconfig");
    let elsewhere = application("a", "a").replace("in-cluster", "production");
    let scenario = Scenario::default()
        .with("app.yaml", elsewhere)
        .with("a/one.yaml", config_map("one"))
        .failing("AppProject", Failure::NotConnected(no_cluster.into()));
    assert!(scenario.load().await.findings.is_empty());

    let without_the_application = scenario.changing(&["a/one.yaml"]).load().await;

    assert_eq!(messages(&without_the_application), ["no kubeconfig"]);
}
