//! Units that wait for ever.

use serde_json::json;

use super::*;
use crate::model::{Effect, Rule};

/// Kustomizations by name, each with the one that it depends on. What they render does not matter.
fn waiting(units: &[(&'static str, &str)]) -> Scenario {
    let mut scenario = Scenario::default();
    let mut all = String::new();
    for (name, dependency) in units {
        let more = match *dependency {
            "" => String::new(),
            name => format!("dependsOn: [{{name: {name}}}]"),
        };
        all += &flux_kustomization(name, &more).replace(&format!("path: {name}"), "path: empty");
    }
    scenario.files.push(("empty/README.md", String::new()));
    scenario.with("sync.yaml", all)
}

async fn endless_waits(scenario: Scenario) -> Vec<(Effect, String)> {
    let mut findings = scenario.load().await.findings;
    findings.retain(|finding| [Rule::ApplyOrder, Rule::DependencyMissing].contains(&finding.rule));
    findings
        .into_iter()
        .map(|finding| (finding.effect, finding.message))
        .collect()
}

#[tokio::test]
async fn a_chain_of_dependencies_is_fine() {
    let scenario = waiting(&[("a", "b"), ("b", "c"), ("c", "")]);

    assert_eq!(endless_waits(scenario).await, []);
}

#[tokio::test]
async fn a_cycle_is_named_at_each_of_its_members_and_at_no_other() {
    let scenario = waiting(&[("a", "b"), ("b", "a"), ("c", "a")]);

    let waits = endless_waits(scenario).await;

    assert_eq!(waits.len(), 2);
    assert!(
        waits[0]
            .1
            .ends_with("`flux-system/a` waits for `flux-system/b` waits for `flux-system/a`")
    );
}

#[tokio::test]
async fn a_dependency_that_exists_nowhere_is_an_error() {
    let waits = endless_waits(waiting(&[("a", "database")])).await;

    assert_eq!(waits.len(), 1);
    assert_eq!(waits[0].0, Effect::Rejects);
}

#[tokio::test]
async fn a_dependency_may_be_in_the_cluster_alone() {
    let mut scenario = waiting(&[("a", "database")]);
    scenario.cluster.objects.push(json!({
        "apiVersion": "kustomize.toolkit.fluxcd.io/v1",
        "kind": "Kustomization",
        "metadata": {"name": "database", "namespace": "flux-system"},
    }));

    assert_eq!(endless_waits(scenario).await, []);
}

#[tokio::test]
async fn a_dependency_that_an_unread_source_may_declare_is_a_warning() {
    let elsewhere = flux_kustomization("platform", "").replace("GitRepository", "OCIRepository");
    let scenario = waiting(&[("a", "database")]).with("platform.yaml", elsewhere);

    assert_eq!(endless_waits(scenario).await[0].0, Effect::Warning);
}

#[tokio::test]
async fn a_long_cycle_is_named_by_its_start() {
    let names = ["a", "b", "c", "d", "e", "f", "g", "h", "a"];
    let edges: Vec<_> = names.windows(2).map(|pair| (pair[0], pair[1])).collect();

    let waits = endless_waits(waiting(&edges)).await;

    let end = "`flux-system/f` waits for … (2 more) waits for `flux-system/a`";
    assert!(waits[0].1.ends_with(end), "{waits:?}");
}
