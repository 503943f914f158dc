//! What a change selects in the units that it leaves alone.

use super::*;

fn quota(pods: u32) -> String {
    format!(
        "{{apiVersion: v1, kind: ResourceQuota, metadata: {{name: cap}}, spec: {{hard: {{pods: {pods}}}}}}}"
    )
}

/// `limits` and `near` deploy to one namespace, and `far` to another.
fn three_applications() -> Scenario {
    let far = application("far", "far").replace("namespace: shop", "namespace: store");
    Scenario::default()
        .with("apps/limits.yaml", application("limits", "limits"))
        .with("apps/near.yaml", application("near", "near"))
        .with("apps/far.yaml", far)
        .with("limits/quota.yaml", quota(5))
        .with("near/a.yaml", config_map("a"))
        .with("far/b.yaml", config_map("b"))
}

#[tokio::test]
async fn a_tighter_quota_selects_the_objects_of_its_namespace() {
    let loaded = three_applications()
        .was("limits/quota.yaml", quota(9))
        .load()
        .await;

    assert_eq!(checked(&loaded), ["limits/cap", "near/a"]);
}

#[tokio::test]
async fn a_raised_quota_has_no_other_unit_rendered() {
    let loaded = three_applications()
        .was("limits/quota.yaml", quota(1))
        .load()
        .await;

    assert_eq!(checked(&loaded), ["limits/cap"]);
    assert_eq!(loaded.unknown_units.len(), 2);
}

#[tokio::test]
async fn a_removed_object_has_only_the_units_rendered_that_name_it() {
    let scenario = three_applications()
        .was("limits/gone.yaml", config_map("banner"))
        .with(
            "near/reader.yaml",
            config_map("reader") + "data: {from: banner}",
        );

    let loaded = scenario.load().await;

    assert_eq!(checked(&loaded), ["limits/cap"]);
    assert_eq!(loaded.unknown_units, [unit(&loaded, "far").id.clone()]);
}
