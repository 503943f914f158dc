//! What a reviewer reads: the comment's units, images and diffs, and long output in a terminal.

use crate::{gitops_argocd, support::*};

fn comment(project: &Project, base: &str, flags: &[&str]) -> String {
    let flags = [&["--format=markdown", "--changed-since", base], flags].concat();
    project.check_text(&flags).stdout
}

/// What shows without a click.
fn unfolded(comment: &str) -> String {
    let mut parts = comment.split("<details>");
    let first = parts.next().unwrap();
    let others = parts.map(|part| part.split_once("</details>").unwrap().1);
    [first].into_iter().chain(others).collect()
}

#[test]
fn an_image_bump_in_100_applications_fits_on_one_screen() {
    gitops_argocd::install_crds();
    let project = Project::new();
    let web = |name: &str| deployment(name, "replicas: 0", "");
    project.write("base/web.yaml", &web("web"));
    project.write("base/kustomization.yaml", "resources: [web.yaml]");

    let (mut applications, mut live) = (String::new(), String::new());
    for index in 0..100 {
        let spec = format!(
            "spec: {{project: default, destination: {{name: in-cluster, namespace: $NS}}, source: \
             {{repoURL: 'https://git.example/team/shop', path: base, kustomize: {{nameSuffix: '-{index}'}}}}}}"
        );
        applications += &object(
            "argoproj.io/v1alpha1",
            "Application",
            &format!("name: app-{index}"),
            &spec,
        );
        live += &web(&format!("web-{index}"));
    }
    project.apply(&[], &live);
    let base = project.write("applications.yaml", &applications).commit();
    project
        .edit("base/web.yaml", "example/a:1", "example/a:2")
        .commit();

    let comment = comment(&project, &base, &["--diff"]);

    let shown = unfolded(&comment);
    assert!(shown.trim_end().lines().count() <= 30, "{shown}");
    assert_has(&shown, "kubevet passed");
    assert_has(&shown, "and 97 more | `test` |");
    assert_has(&shown, "- `example/a`: `1` → `2` in 100 units");
    assert_eq!(
        comment.matches("image: example/a:2").count(),
        1,
        "{comment}"
    );
}

#[test]
fn what_is_old_is_folded_and_a_deletion_never_is() {
    let project = Project::new();
    let reader = deployment("web", "", "envFrom: [{secretRef: {name: long-gone}}]");
    project.write("web.yaml", &reader);
    project.write(
        ".kubevet.yaml",
        "waivers: [{rule: deletion, reason: meant}]",
    );
    project.apply(&[], &config_map("old", "{}"));
    let base = project.write("old.yaml", &config_map("old", "{}")).commit();
    project.git(&["rm", "--quiet", "old.yaml"]);
    project.edit("web.yaml", "a:1", "a:2").commit();

    let comment = comment(&project, &base, &[]);

    assert_has(&comment, "long-gone");
    let shown = unfolded(&comment);
    assert_has(&shown, "1 as on the merge base");
    assert!(
        !shown.contains("long-gone") && !shown.contains("warning"),
        "{shown}"
    );
    assert_has(&shown, "#### Removed");
}

#[test]
fn what_was_merged_and_not_synced_is_folded_apart() {
    let project = Project::new();
    project.apply(&[], &config_map("site", "{colour: red, size: small}"));
    let base = project
        .write("a.yaml", &config_map("site", "{colour: blue, size: small}"))
        .commit();
    project.edit("a.yaml", "small", "large").commit();

    let comment = comment(&project, &base, &["--diff"]);

    let (own, merged) = comment.split_once("Merged and not synced").unwrap();
    assert_has(own, "    colour: blue\n-   size: small\n+   size: large");
    assert_has(merged, "-   colour: red\n+   colour: blue");
}

#[test]
fn version_labels_are_left_out_unless_the_list_is_set() {
    let project = Project::new();
    let labelled = |version| {
        config_map(
            &format!("site\n  labels: {{helm.sh/chart: shop-{version}}}"),
            "{}",
        )
    };
    project.apply(&[], &labelled(1));
    project.write("a.yaml", &labelled(2));

    project.check_text(&["--diff"]).never_says("shop-2");
    project
        .check_text(&["--diff", "--diff-ignore=none"])
        .says("+     helm.sh/chart: shop-2");
    project.check(&["--diff"]).says("shop-2");
}

#[test]
fn a_changed_file_without_effect_is_named() {
    let project = Project::new();
    project.write(
        "chart/Chart.yaml",
        "{apiVersion: v2, name: shop, version: 1.0.0}",
    );
    project.write(
        "chart/templates/a.yaml",
        &config_map("a", "{size: {{ .Values.size }} }"),
    );
    let base = project.write("chart/values.yaml", "size: small\n").commit();

    project.write("chart/values.yaml", "size: small\nsise: large\n");
    assert_has(
        &unfolded(&comment(&project, &base, &[])),
        "In `chart/values.yaml:1`",
    );

    project.write("chart/values.yaml", "size: large\n");
    assert!(!comment(&project, &base, &[]).contains("no-effect"));
}

#[test]
fn an_object_that_cannot_be_read_is_not_called_created() {
    let mut project = Project::new();
    project.grant("''", "configmaps", "create, patch");
    project.set("KUBECONFIG", plane().kubeconfig("limited").display());
    project.write("a.yaml", &config_map("a", "{}"));

    let run = project.check(&["--server-side"]).exits(0);

    assert_eq!(run.column("action"), ["apply"]);
}

#[test]
fn many_findings_that_differ_in_a_name_take_one_block_and_a_table() {
    let project = Project::new();
    let mut manifests = Vec::new();
    for index in 0..69 {
        let name = format!("name: $NS-{index}");
        manifests.push(object("v1", "Namespace", &name, ""));
        manifests.push(object(
            "v1",
            "ConfigMap",
            &format!("name: a, namespace: $NS-{index}"),
            "",
        ));
    }
    project.write_all("a.yaml", &manifests);

    let run = project.check_text(&[]).exits(0).says("69  client-fallback");
    assert!(run.stdout.lines().count() < 20, "{}", run.stdout);

    let verbose = project.check_text(&["-v"]);
    assert_eq!(
        verbose.stdout.matches("warning[client-fallback]").count(),
        69
    );
}

#[test]
fn a_secret_value_of_the_merge_base_stays_out_of_the_diff() {
    let project = Project::new();
    let with_password = |password: &str| {
        let secret = object(
            "v1",
            "Secret",
            "name: db",
            &format!("stringData: {{password: {password}}}"),
        );
        secret + &config_map("site", &format!("{{dsn: user=a pw={password}}}"))
    };
    let base = project
        .write("a.yaml", &with_password("OldZq8walnut7Kx41"))
        .commit();
    project
        .write("a.yaml", &with_password("NewPb3hazel5Wm92"))
        .commit();

    let comment = comment(&project, &base, &["--diff"]);

    assert_has(&comment, "dsn");
    assert!(
        !comment.contains("walnut") && !comment.contains("hazel"),
        "{comment}"
    );
}
