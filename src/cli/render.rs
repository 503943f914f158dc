//! `kubevet render`: what would be deployed, unit by unit, for other tools to read.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::Args;

use super::{job::Job, options::CheckOptions, output::READABLE_BY_ALL};
use crate::{
    deployer::Unit,
    forge::Platform,
    model::{Finding, Manifest, Outcome, Report, Role, Rule, count},
    report::{
        self, Detail,
        mask::{self, Masked},
    },
    run,
    system::{files, stop::Stop},
    yaml,
};

/// What to render, and where to.
#[derive(Args)]
pub struct RenderArguments {
    /// Files, folders, or - for standard input [default: the configuration's paths, else .]
    paths: Vec<PathBuf>,

    /// Write a file for each unit into this folder, in place of printing
    #[arg(long, value_name = "DIR")]
    to: Option<PathBuf>,

    #[command(flatten)]
    options: CheckOptions,
}

/// Whatever could be rendered is given, also when something else could not.
pub async fn render(arguments: RenderArguments, detail: Detail) -> Result<Outcome> {
    let RenderArguments { paths, to, options } = arguments;
    let stop = Stop::on_signal_or_after(options.timeout)?;
    let job = Job::new(paths, &options, Platform::detect().as_ref(), detail)?;

    let clusters = run::Clusters::new(&job.settings, &stop);
    let mut loaded = run::render(&job.settings, &job.scope()?, &clusters, &stop).await;
    loaded.units.retain(|unit| deployed(unit).next().is_some());

    match to {
        Some(folder) => write_each(&loaded.units, &folder)?,
        None => files::print(&mask::concat(loaded.units.iter().map(text_of)))?,
    }

    let of_objects = loaded.units.iter().flat_map(findings_of_its_objects);
    loaded.findings.extend(of_objects.collect::<Vec<_>>());
    // Without a cluster, charts are rendered with Helm's defaults, but its Applications are missed.
    if !job.settings.load.apps_from_cluster {
        loaded
            .findings
            .retain(|finding| finding.rule != Rule::NoCluster);
    }
    let mut report = Report {
        findings: loaded.findings,
        exit_rules: job.settings.exit_rules,
        ..Report::default()
    };
    run::waive(&job.settings, &mut report);

    let report = mask::report(report);
    files::print_error(&report::findings_alone(&report, detail))?;
    Ok(report.outcome())
}

fn deployed(unit: &Unit) -> impl Iterator<Item = &Manifest> {
    let manifests = unit.manifests.iter();
    manifests.filter(|manifest| manifest.role == Role::Check)
}

fn findings_of_its_objects(unit: &Unit) -> Vec<Finding> {
    let mut all = Vec::new();
    for manifest in deployed(unit) {
        let mut findings = manifest.findings.clone();
        yaml::place_findings(&mut findings, manifest.origin.as_ref());
        all.extend(findings);
    }
    all
}

fn text_of(unit: &Unit) -> Masked<String> {
    // As JSON, a name cannot end the comment.
    let mut about = format!("---\n# unit: {}", serde_json::json!(unit.label));
    if let Some(namespace) = unit.default_namespace() {
        about += &format!(", namespace: {}", serde_json::json!(namespace));
    }
    about.push('\n');

    let documents = deployed(unit)
        .flat_map(|manifest| [mask::message(&about), mask::manifest(&manifest.object)]);
    mask::concat(documents)
}

fn write_each(units: &[Unit], folder: &Path) -> Result<()> {
    let mut uses = HashMap::<_, usize>::new();
    for unit in units {
        let stem = stem_for(&unit.label);
        let number = uses.entry(stem.to_lowercase()).or_default();
        *number += 1;
        let name = if *number == 1 {
            format!("{stem}.yaml")
        } else {
            format!("{stem}.{number}.yaml")
        };

        let path = folder.join(name);
        files::replace(&path, text_of(unit).as_bytes(), READABLE_BY_ALL)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }

    let message = format!(
        "wrote {} to {}\n",
        count(units.len(), "unit"),
        folder.display()
    );
    Ok(files::print(&mask::message(&message))?)
}

/// A label comes from the change, and so must not make a path.
fn stem_for(label: &str) -> String {
    const LONGEST: usize = 200;

    let words =
        label.split(|character: char| !character.is_ascii_alphanumeric() && character != '_');
    let stem = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-");
    match stem.get(..LONGEST).unwrap_or(&stem) {
        "" => "root".into(),
        stem => stem.into(),
    }
}
