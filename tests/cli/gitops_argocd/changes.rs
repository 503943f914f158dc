//! Which Applications a change selects, and what they lose.

use super::{app, deployed, project};
use crate::support::*;

const SINCE_HEAD: &str = "--changed-since=HEAD";

/// Four committed Applications: `chart`, `pruning`, and `parent`, which deploys `child`.
fn with_applications() -> Project {
    let project = project();
    project.copy_fixture("gitops");

    let chart = app(
        "chart",
        "path: charts/greeter, helm: {valueFiles: [/envs/a.yaml]}",
        "",
    );
    project.write("apps/chart.yaml", &chart);
    project.write("envs/a.yaml", "port: 1");

    let pruning = app(
        "pruning",
        "path: k8s",
        "syncPolicy: {automated: {prune: true}}",
    );
    project.write("apps/pruning.yaml", &pruning);
    project.write("k8s/a.yaml", &config_map("a", "{}"));
    let size = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";
    let claim = object("v1", "PersistentVolumeClaim", "name: data", size);
    project.write("k8s/claim.yaml", &claim);

    let cascading = "name: parent, finalizers: [resources-finalizer.argocd.argoproj.io],";
    project.write("apps/parent.yaml", &app("parent", "path: children", ""));
    project.edit("apps/parent.yaml", "name: parent,", cascading);
    project.write("children/child.yaml", &app("child", "path: child", ""));
    project.write("child/a.yaml", &config_map("kept", "{}"));

    project.commit();
    project
}

#[test]
fn a_changed_values_file_selects_the_application_that_uses_it() {
    let project = with_applications();
    project.write("envs/a.yaml", "port: 2");

    let run = project.check(&[SINCE_HEAD]).exits(0);

    assert_eq!(deployed(&run), ["chart/chart"; 2]);
}

#[test]
fn a_changed_application_selects_itself() {
    let project = with_applications();
    project.edit(
        "apps/chart.yaml",
        "helm: {",
        "helm: {releaseName: renamed, ",
    );

    let run = project.check(&[SINCE_HEAD]).exits(0);

    assert_eq!(deployed(&run), ["chart/renamed"; 2]);
}

#[test]
fn what_is_pruned_and_what_is_left_behind_is_listed() {
    let project = with_applications();
    project.git(&[
        "rm",
        "-r",
        "k8s/claim.yaml",
        "apps/parent.yaml",
        "children",
        "child",
    ]);

    let run = project.check(&[SINCE_HEAD]).exits(0);

    assert_eq!(deployed(&run), ["pruning/a"]);
    assert_eq!((run.count("removed"), run.count("left_behind")), (4, 1));
    run.finds(&["deletion", "deletion"])
        .says("/data will be pruned from `pruning`")
        .says("/parent is removed, and deleting it from the cluster deletes 1 object")
        .says("/kept leaves `child`, but is left behind");
}

#[test]
fn a_lost_claim_can_be_gated_and_then_acknowledged() {
    const GATED: [&str; 2] = [SINCE_HEAD, "--on-deletion=fail"];
    let waiver = |name| {
        format!(
            "waivers: [{{rule: deletion, object: PersistentVolumeClaim/$NS/{name}, reason: a}}]"
        )
    };
    let project = with_applications();
    project.git(&["rm", "k8s/a.yaml"]);
    project.check(&GATED).exits(0);

    project.write(".kubevet.yaml", &waiver("other")).commit();
    project.write("k8s/a.yaml", &config_map("a", "{}"));
    project.git(&["rm", "k8s/claim.yaml"]);
    project.check_text(&GATED).exits(1).says("1 removed");

    project.git(&["checkout", "HEAD", "k8s/claim.yaml"]);
    project.write(".kubevet.yaml", &waiver("data")).commit();
    project.git(&["rm", "k8s/claim.yaml"]);
    assert_eq!(project.check(&GATED).exits(0).count("waived"), 1);
}

#[test]
fn a_deletion_that_changes_how_a_source_is_read_selects_its_application() {
    let project = project();
    project.copy_fixture("gitops");

    // Only the values file keeps the chart's invalid port away.
    let chart = app(
        "chart",
        "path: charts/greeter, helm: {valueFiles: ['/envs/*.yaml']}",
        "",
    );
    project.write("charts/greeter/values.yaml", "greeting: a\nport: 0");
    project.write("envs/a.yaml", "port: 1");

    // Only the kustomization keeps the invalid ConfigMap away.
    let plain = app("plain", "path: k8s", "");
    project.write("k8s/kustomization.yaml", "resources: [a.yaml]");
    project.write("k8s/a.yaml", &config_map("a", "{}"));
    project.write("k8s/unlisted.yaml", &config_map("unlisted", "{a: 1}"));

    project.write_all("app.yaml", &[chart, plain]).commit();
    project.check(&["app.yaml"]).exits(0);
    project.check(&["app.yaml", "k8s/unlisted.yaml"]).exits(1);

    project.git(&["rm", "--quiet", "k8s/kustomization.yaml", "envs/a.yaml"]);
    let run = project.check(&["app.yaml", SINCE_HEAD]).exits(1);

    assert_eq!(run.count("rejected"), 1);
    run.says("matches no file");
}
