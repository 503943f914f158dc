//! Units are asked about while others still render, and that changes no verdict.

use std::fs;

use rstest::rstest;

use crate::support::*;

const OBJECTS: usize = 40;

/// The overlay `slow` is rendered only once the cluster has been sent a dry run. With a merge base,
/// that holds for its second rendering.
fn with_an_overlay_that_waits(renderings_before: usize) -> (Project, proxy::Traffic) {
    let mut project = Project::new();
    for name in ["quick", "slow"] {
        project.write(&format!("{name}/kustomization.yaml"), "resources: [a.yaml]");
    }
    project.write("quick/a.yaml", &many_config_maps(OBJECTS));
    project.write("slow/a.yaml", &config_map("slow", "{}"));
    project.commit();

    let (asked, started) = (
        project.outside.join("asked"),
        project.outside.join("started"),
    );
    let kustomize = project
        .run("sh", &["-c", "command -v kustomize"], "")
        .stdout;
    let script = format!(
        r#"case "$*" in */slow*)
            echo >>{started}
            [ "$(wc -l <{started})" -le {renderings_before} ] || until [ -e {asked} ]; do sleep 0.1; done
        esac
        exec {kustomize} "$@""#,
        started = started.display(),
        asked = asked.display(),
        kustomize = kustomize.trim(),
    );
    project.script("kustomize", &script);
    project.prefer_scripts();

    let traffic = project.through("ci", move |request| {
        if request.is_dry_run() {
            fs::write(&asked, "").unwrap();
        }
        proxy::forward(request)
    });
    (project, traffic)
}

#[rstest]
#[case::everything(0, &[])]
#[case::a_change(1, &["--changed-since=HEAD"])]
fn a_ready_unit_is_sent_once_while_another_renders(
    #[case] renderings_before: usize,
    #[case] flags: &[&str],
) {
    let (project, traffic) = with_an_overlay_that_waits(renderings_before);
    project.write("quick/a.yaml", &many_config_maps(OBJECTS + 1));
    project.write("slow/a.yaml", &config_map("slow", "{a: b}"));

    let run = project.check(flags).exits(0).finds_nothing();

    assert_eq!(run.count("accepted") as usize, OBJECTS + 2);
    assert_eq!(traffic.take_answered_dry_runs().len(), OBJECTS + 2);
}

#[test]
fn what_is_asked_early_is_still_judged_with_the_whole_change() {
    let (project, _traffic) = with_an_overlay_that_waits(0);
    let web =
        deployment("web", "", "").replace("{containers", "{serviceAccountName: late, containers");
    project.write_all(
        "quick/a.yaml",
        &[many_config_maps(OBJECTS), web, config_map("bad", "{a: 1}")],
    );
    project.write(
        "slow/a.yaml",
        &object("v1", "ServiceAccount", "name: late", ""),
    );

    let run = project.check(&[]).exits(1);

    run.finds(&["wrong-type"])
        .says("late comes with this change");
}

#[test]
fn a_unit_that_renders_as_before_is_not_sent() {
    let (project, traffic) = with_an_overlay_that_waits(1);
    project.write("slow/a.yaml", &config_map("slow", "{a: b}"));
    project.write(
        "same/kustomization.yaml",
        "{namePrefix: same-, resources: [a.yaml]}",
    );
    project.write("same/a.yaml", &many_config_maps(OBJECTS));
    project.git(&["add", "same"]);
    project.git(&["commit", "--message=same"]);
    project.write(
        "same/a.yaml",
        &format!("# a remark\n{}", many_config_maps(OBJECTS)),
    );
    project.write("quick/a.yaml", &many_config_maps(OBJECTS + 1));

    project.check(&["--changed-since=HEAD"]).exits(0);

    assert_eq!(traffic.take_answered_dry_runs().len(), OBJECTS + 2);
}
