//! A repository of 200 units, half of them overlays and half charts. kubevet stands beside the bare
//! renderers, and beside what a team would otherwise script.

use std::{array, fs, path::Path};

use crate::{
    BINARY, Bench, RUNS_OF_SLOW_STEPS, application, commit_and_then,
    cost::{Cost, measure_once},
};

const OVERLAYS: usize = 100;
const BASES: usize = 10;
const CHARTS: usize = 100;

const ALL_ACCEPTED: &str = "passed: 800 accepted";
const EDIT: &str = "echo 'tag: \"4.3\"' >charts/107/values.yaml";

/// Renders each unit, four at a time, and pipes it to `$1`.
const SCRIPT: &str = r#"
    ls -d overlays/* charts/* | xargs -n 1 -P 4 bash -o pipefail -c '
        case $1 in
            charts/*) helm template "$1" ;;
            *) kustomize build "$1" ;;
        esac | $0' "$1"
"#;

pub fn measure_all(bench: &Bench) {
    let folder = bench.plane.folder.join("monorepo");
    write_overlays(&folder);
    write_charts(&folder);
    commit_and_then(&folder, EDIT);

    let script = |sink: &str, proof: &str| {
        let mut shell = bench.command("sh", bench.far_port, &folder);
        measure_once(shell.args(["-ec", SCRIPT, "script", sink]), proof)
    };
    let check = |cache: &str, flags: &[&str], proof: &str| {
        let mut check = bench.command(BINARY, bench.far_port, &folder);
        check.env("KUBEVET_CACHE_DIR", bench.plane.folder.join(cache));
        measure_once(check.arg("check").args(flags), proof)
    };

    let scripted = script(
        "kubectl apply --dry-run=server --filename=-",
        "(server dry run)",
    );
    let rounds: [_; RUNS_OF_SLOW_STEPS] = array::from_fn(|round| {
        let cache = format!("cache-{round}");
        [
            script("cat", "kind: Deployment"),
            check(&cache, &[], ALL_ACCEPTED),
            check(&cache, &[], ALL_ACCEPTED),
            check(
                &format!("empty-{cache}"),
                &["--changed-since=HEAD"],
                "passed: 4 accepted",
            ),
        ]
    });
    let [bare, cold, warm, changed] =
        array::from_fn(|which| Cost::typical_of(&rounds.map(|round| round[which])));

    println!(
        "200 units, 30 ms: the script {:.1} s; the bare renderers {:.2} s of CPU",
        scripted.seconds, bare.cpu_seconds
    );
    for (name, cost) in [("cold", cold), ("warm", warm)] {
        println!(
            "  {name}: {:.2} s, {:.1}x as fast as the script; {:.2} s of CPU, {:.2}x the renderers'",
            cost.seconds,
            scripted.seconds / cost.seconds,
            cost.cpu_seconds,
            cost.cpu_seconds / bare.cpu_seconds
        );
    }
    println!(
        "  one line changed, with no cache: {:.2} s, {:.2}x the cold run",
        changed.seconds,
        changed.seconds / cold.seconds
    );
}

fn write_overlays(folder: &Path) {
    for number in 0..BASES {
        let base = folder.join(format!("bases/{number}"));
        write(&base.join("all.yaml"), &documents_of(number).join("---\n"));
        write(&base.join("kustomization.yaml"), "resources: [all.yaml]\n");
    }
    for number in 0..OVERLAYS {
        let base = number % BASES;
        let overlay = format!(
            "resources: [../../bases/{base}]\n\
             namePrefix: team-{number}-\n\
             labels: [{{pairs: {{team: team-{number}}}, includeSelectors: true}}]\n\
             replicas: [{{name: service-{base}, count: 2}}]\n"
        );
        write(
            &folder.join(format!("overlays/{number}/kustomization.yaml")),
            &overlay,
        );
    }
}

fn write_charts(folder: &Path) {
    for number in OVERLAYS..OVERLAYS + CHARTS {
        let chart = folder.join(format!("charts/{number}"));
        let about = format!("{{apiVersion: v2, name: chart-{number}, version: 1.0.0}}");
        write(&chart.join("Chart.yaml"), &about);
        write(&chart.join("values.yaml"), "tag: \"4.2\"\n");

        for (index, document) in documents_of(number).iter().enumerate() {
            let template = document.replace(":4.2", ":{{ .Values.tag }}");
            write(&chart.join(format!("templates/{index}.yaml")), &template);
        }
    }
}

fn documents_of(number: usize) -> Vec<String> {
    let objects = application(number).into_iter();
    objects
        .map(|object| serde_saphyr::to_string(&object).unwrap())
        .collect()
}

pub fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}
