//! Helm as a deployer. What it accepts and refuses is in `fixtures/repositories/helm`.

mod charts;
mod credential;
mod flux;
mod lookup;
mod registry;

use rstest::rstest;

use crate::support::*;

const BY_HELM: &str = "--deployer=helm";

/// `chart` is a chart named `shop`, with this one template.
fn with_chart(template: &str) -> Project {
    let project = Project::new();
    write_chart(&project, template);
    project
}

fn write_chart(project: &Project, template: &str) {
    project.write(
        "chart/Chart.yaml",
        "{apiVersion: v2, name: shop, version: 1.0.0}",
    );
    project.write("chart/templates/a.yaml", template);
}

/// Really deploys it. `program` is `helm` or `helm3`.
#[track_caller]
fn deploy(project: &Project, program: &str, flags: &[&str]) {
    let arguments = [&["upgrade", "--install", "shop", "chart"], flags].concat();
    project.helm(program, &arguments).exits(0);
}

/// With `program` as the `helm` on PATH.
fn with_chart_for(program: &str, template: &str) -> Project {
    let mut project = with_chart(template);
    if program == "helm3" {
        project.use_helm3();
    }
    project
}

/// Other tests add kinds all the time, so those of custom groups are left out.
#[rstest]
fn a_template_sees_what_it_sees_in_the_real_upgrade(#[values("helm3", "helm")] program: &str) {
    const SEEN: &str = r#"
{{ $builtIn := list }}
{{ range .Capabilities.APIVersions }}
{{ if regexMatch "^([a-z0-9]+|[a-z.]+\\.k8s\\.io)(/|$)" . }}{{ $builtIn = append $builtIn . }}{{ end }}
{{ end }}
apiVersion: v1
kind: ConfigMap
metadata: {name: seen}
data:
  kinds: {{ sortAlpha $builtIn | join " " | quote }}
  version: {{ toJson .Capabilities.KubeVersion | quote }}
  release: {{ toJson .Release | quote }}
"#;
    let project = with_chart_for(program, &config_map("first", "{}"));
    deploy(&project, program, &[]);
    project.write("chart/templates/a.yaml", SEEN);

    let run = project.check(&[BY_HELM, "--diff"]).exits(0);

    deploy(&project, program, &[]);
    let real = &project.get("configmap/seen")["data"];
    assert_has(real["kinds"].as_str().unwrap(), " apps/v1/Scale ");
    for key in ["kinds", "version", "release"] {
        assert_eq!(
            run.after("ConfigMap", "seen", &format!(".data.{key}")),
            real[key]
        );
    }
}

#[test]
fn auto_chooses_helm_once_the_release_exists() {
    let project = with_chart(&config_map("settings", "{}"));
    let before = project.check(&[]).exits(0);
    assert_has(&before.column("deployer")[0], "kubevet: ");

    deploy(&project, "helm3", &[]);

    let after = project.check(&[]).exits(0).finds_nothing();
    let expected =
        project.expand("helm: three-way patch as helm, since the release $NS/shop exists");
    assert_eq!(after.column("deployer"), [expected]);
    let chosen = project.check(&["--server-side"]).exits(0);
    assert_has(&chosen.column("deployer")[0], "kubectl: ");
}

#[rstest]
#[case::implied(&["--no-hooks"], "helm: server-side apply as helm")]
#[case::with_the_method(&["--take-ownership", "--server-side=false"], "helm: create as helm")]
#[case::automatic(&["--server-side=auto", "--force-conflicts"], "helm: forced server-side apply as helm")]
fn an_option_that_only_helm_has_chooses_it(#[case] flags: &[&str], #[case] expected: &str) {
    let run = with_chart(&config_map("settings", "{}")).check(flags);

    assert_eq!(run.exits(0).column("deployer"), [expected]);
}

#[test]
fn an_option_of_helm_is_refused_for_another_deployer() {
    let run = with_chart("").check_text(&["--deployer=flux", "--no-hooks"]);

    run.exits(2)
        .says("--no-hooks goes only with --deployer helm");
}

#[test]
fn a_flag_does_not_undo_the_files_choice_of_helm() {
    let project = with_chart(&config_map("settings", "{}"));
    project.write(".kubevet.yaml", "deployer: helm");

    let run = project.check(&["--force-conflicts"]).exits(0);

    assert_eq!(
        run.column("deployer"),
        ["helm: forced server-side apply as helm"]
    );
}

#[test]
fn helm_3_has_no_server_side() {
    let project = with_chart_for("helm3", &config_map("settings", "{}"));

    let run = project.check(&[BY_HELM, "--server-side"]);

    run.exits(1).finds(&["deployer-option"]);
}

#[test]
fn a_blocked_release_still_has_its_objects_judged() {
    let project = with_chart(&config_map("settings", "{}"));
    deploy(&project, "helm", &[]);
    let pending = [
        "label",
        "secret/sh.helm.release.v1.shop.v1",
        "status=pending-install",
        "--overwrite",
    ];
    project.admin(&pending, "");
    project.write(
        "chart/templates/b.yaml",
        &config_map("broken", "{bad key: x}"),
    );

    let run = project.check(&[BY_HELM]).exits(1);

    assert_eq!(run.place_of("release-blocked"), "chart/Chart.yaml:1");
    assert_eq!(run.column("verdict"), ["accepted", "rejected"]);
}

#[test]
fn revisions_are_found_in_config_maps_under_that_driver() {
    let mut project = with_chart(&config_map(
        "settings",
        "{revision: '{{ .Release.Revision }}'}",
    ));
    project.set("HELM_DRIVER", "configmap");
    deploy(&project, "helm", &[]);

    let run = project.check(&[BY_HELM, "--diff"]).exits(0).finds_nothing();

    assert_eq!(run.after("ConfigMap", "settings", ".data.revision"), "2");
}

#[test]
fn a_deletion_is_only_dry_run() {
    let project = with_chart(&config_map("old", "{}"));
    deploy(&project, "helm", &[]);
    project.write("chart/templates/a.yaml", &config_map("new", "{}"));

    let run = project.check(&[BY_HELM]).exits(0);

    assert_eq!(run.count("removed"), 1);
    let deletion = project.expand("/api/v1/namespaces/$NS/configmaps/old?dryRun=All");
    eventually("the deletion is audited", || {
        plane().audited_writes().contains(&deletion)
    });
    assert_eq!(project.get("configmap/old")["metadata"]["name"], "old");
}

#[test]
fn a_chart_whose_templates_are_all_gone_still_deletes() {
    let project = with_chart(&object("v1", "ServiceAccount", "name: shop", ""));
    deploy(&project, "helm", &[]);
    project.commit();
    project.write("chart/templates/a.yaml", "");

    let run = project.check(&["--changed-since=HEAD"]).exits(0);

    assert_eq!(run.count("removed"), 1);
    run.says("will be pruned");
}
