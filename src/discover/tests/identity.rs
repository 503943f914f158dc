//! Units that share a label stay apart, and a unit stays itself from one revision to the next.

use rstest::rstest;

use super::*;
use crate::model::UnitId;

fn sources() -> Scenario {
    Scenario::default()
        .with("one/a.yaml", config_map("a"))
        .with("two/b.yaml", config_map("b"))
}

/// Of the unit that deploys the ConfigMap `b`.
async fn identity_in(scenario: Scenario) -> UnitId {
    let mut units = scenario.load().await.units.into_iter();
    let has_b = |unit: &Unit| unit.manifests[0].object.name() == "b";
    units.find(has_b).unwrap().id
}

#[tokio::test]
async fn an_application_with_the_label_of_the_plain_files_is_a_unit_of_its_own() {
    let scenario = sources().with("app.yaml", application("files", "one"));

    let loaded = scenario.load().await;

    let namespaces = loaded.units.iter().map(|unit| unit.namespace.as_deref());
    assert_eq!(Vec::from_iter(namespaces), [None, Some("shop")]);
}

#[tokio::test]
async fn applications_of_one_name_in_two_namespaces_are_two_units() {
    let elsewhere = application("shop", "one").replace("argocd}", "team}");
    let scenario = sources().with("apps.yaml", application("shop", "one") + &elsewhere);

    let loaded = scenario.load().await;

    assert_ne!(unit(&loaded, "shop").id, unit(&loaded, "shop (2)").id);
}

#[tokio::test]
async fn one_application_in_two_files_is_one_unit() {
    let without_namespace = application("shop", "one").replace(", namespace: argocd", "");
    let scenario = sources()
        .with("app.yaml", application("shop", "one"))
        .with("bootstrap.yaml", without_namespace);

    assert_eq!(scenario.load().await.units.len(), 2);
}

#[tokio::test]
async fn moving_an_application_keeps_its_identity() {
    let before = sources().with("old.yaml", application("shop", "two"));
    let after = sources().with("new.yaml", application("shop", "two"));

    assert_eq!(identity_in(before).await, identity_in(after).await);
}

#[tokio::test]
async fn a_twin_keeps_its_identity_when_another_comes_before_it() {
    let twins = || {
        sources()
            .with("live.yaml", application("shop", "one"))
            .with("test.yaml", application("shop", "two"))
    };
    let with_third = twins()
        .with("dev.yaml", application("shop", "three"))
        .with("three/c.yaml", config_map("c"));

    assert_eq!(identity_in(twins()).await, identity_in(with_third).await);
}

#[tokio::test]
async fn units_of_two_repositories_are_merged_only_if_they_are_plain_files() {
    let repository = sources().with("app.yaml", application("shop", "one"));
    let mut loaded = repository.load().await;

    loaded.extend(repository.load().await);

    assert_eq!(loaded.units.len(), 3);
    assert_ne!(loaded.units[1].id, loaded.units[2].id);
}

/// An Application, and the project that it refers to.
fn with_own_project(destinations: &str) -> String {
    let head = "---\napiVersion: argoproj.io/v1alpha1\nkind: AppProject\nmetadata: {name: team}";
    let application = application("shop", "one");
    format!("{application}{head}\nspec: {{destinations: {destinations}}}\n")
}

#[rstest]
#[case::the_same("[]", 1)]
#[case::another("[{namespace: shop}]", 2)]
#[tokio::test]
async fn equal_declarations_are_one_unit_only_if_each_finds_the_same_beside_it(
    #[case] destinations: &str,
    #[case] expected: usize,
) {
    let scenario = sources()
        .with("live.yaml", with_own_project("[]"))
        .with("test.yaml", with_own_project(destinations));

    let mut units = scenario.load().await.units;

    units.retain(|unit| unit.label.starts_with("shop"));
    assert_eq!(units.len(), expected);
}
