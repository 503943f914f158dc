//! `.kubevet.yaml`. It comes with the change, so its paths are confined to the repository like any
//! other of the change.

mod base;
mod keys;
mod named;
mod schema;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use self::keys::Withheld;
pub use self::{base::Baseline, schema::schema};
use super::options::SharedOptions;
use crate::{
    deployer::{argocd::Plugins, clusters::Mapping},
    discover::{CHART_FILE, ListedRelease},
    k8s::schema::{Problem, Violation, check_document},
    model::{Effect, ExitRule, FieldPath, Finding, Manifest, Object, Origin, Rule, SourceFile},
    repo::Tree,
    report::waivers::{Waiver, WrittenWaiver},
    yaml::{self, Dialect},
};

pub const FILE_NAME: &str = ".kubevet.yaml";

/// Options that the hook and both CI systems share. Flags and KUBEVET_* variables override them.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case")]
#[schemars(title = FILE_NAME, deny_unknown_fields)]
pub struct Config {
    /// The version of this format
    #[serde(rename = "version")]
    #[schemars(extend("enum" = [1]))]
    _version: Option<u32>,

    #[serde(flatten)]
    pub shared: SharedOptions,

    /// What to check when the command line names nothing
    pub paths: Vec<PathBuf>,

    /// The kubeconfig context of units that `clusters` does not map
    pub context: Option<String>,

    /// Which kubeconfig context each destination or path is checked against
    pub clusters: Vec<Mapping>,

    /// The releases of charts that nothing declares, one entry for each environment
    pub charts: Vec<ListedRelease>,

    /// The Argo CD plugins that only wrap a renderer: `kustomize`, `helm` or `directory` by name, or for `*`
    pub plugins: Plugins,

    /// Findings that are listed, but do not decide the outcome
    #[schemars(with = "Vec<WrittenWaiver>")]
    pub waivers: Vec<Waiver>,

    /// What a cluster that cannot be reached, or a missing right, does to a push [default: warn]
    pub on_unreachable: Option<ExitRule>,

    #[serde(skip)]
    origin: Option<Origin>,

    /// What [`Self::within`] has taken away.
    #[serde(skip)]
    pub withheld: Withheld,
}

impl Config {
    /// Reads the file that `--config` names, or else the tree's own. The paths in the result are
    /// canonical, and lead into the checkout even where `tree` is a copy of a commit.
    pub fn read(tree: &Tree, named: Option<&Path>) -> Result<Self, Vec<Finding>> {
        let file = match named {
            Some(path) => named::read(path, tree),
            None if tree.is_file(Path::new(FILE_NAME)) => {
                tree.read_reference(Path::new(""), FILE_NAME)
            }
            None => return Ok(Self::default()),
        };
        let file = file.map_err(|finding| as_wrong_usage(vec![*finding]))?;

        let mut config = Self::parse(&file)?;
        if let Err(mut findings) = config.confine_paths(tree) {
            yaml::place_findings(&mut findings, config.origin.as_ref());
            return Err(as_wrong_usage(findings));
        }
        Ok(config)
    }

    fn parse(file: &Arc<SourceFile>) -> Result<Self, Vec<Finding>> {
        let contents = yaml::read_documents(file, Dialect::Kubectl);
        if !contents.findings.is_empty() {
            return Err(as_wrong_usage(contents.findings));
        }
        let Some(document) = contents.manifests.first() else {
            return Ok(Self::default());
        };

        Self::from_document(document).map_err(|mut findings| {
            yaml::place_findings(&mut findings, document.origin.as_ref());
            as_wrong_usage(findings)
        })
    }

    fn from_document(document: &Manifest) -> Result<Self, Vec<Finding>> {
        if !document.findings.is_empty() {
            return Err(document.findings.clone());
        }
        if document.object.is_null() {
            return Ok(Self::default());
        }

        let value = without_empty_keys(document.object.clone());
        let mistakes = mistakes_in(&value);
        if !mistakes.is_empty() {
            return Err(mistakes);
        }

        let mut config = Self::deserialize(&value)
            .map_err(|error| vec![Finding::error(Rule::Usage, error.to_string())])?;
        config.origin.clone_from(&document.origin);
        Ok(config)
    }

    fn confine_paths(&mut self, tree: &Tree) -> Result<(), Vec<Finding>> {
        for path in &mut self.paths {
            *path = confined(path, FieldPath::of("paths"), tree)?;
        }
        for path in &mut self.shared.values {
            *path = confined(path, FieldPath::of("values"), tree)?;
        }
        for (index, release) in self.charts.iter_mut().enumerate() {
            confine_release(release, &FieldPath::of("charts").index(index), tree)?;
        }
        if let Some(path) = &mut self.shared.canary {
            *path = confined(path, FieldPath::of("canary"), tree)?;
        }
        Ok(())
    }

    /// What to check when the command line names nothing.
    pub fn paths_or(&self, whole: &Path) -> Vec<PathBuf> {
        if self.paths.is_empty() {
            return vec![whole.into()];
        }
        self.paths.clone()
    }
}

/// An entry that names no chart would be passed over without a word.
fn confine_release(
    release: &mut ListedRelease,
    entry: &FieldPath,
    tree: &Tree,
) -> Result<(), Vec<Finding>> {
    let chart_file = tree.resolve(Path::new(""), release.path.join(CHART_FILE));
    if chart_file.is_ok_and(|file| !tree.is_file(&file.real)) {
        let message = format!("{} has no {CHART_FILE}", release.path.display());
        let finding = Finding::error(Rule::Usage, message)
            .hint("name the folder of a chart, from the repository's root");
        return Err(vec![finding.field(entry.key("path"))]);
    }

    release.path = confined(&release.path, entry.key("path"), tree)?;
    for (index, path) in release.values.iter_mut().enumerate() {
        *path = confined(path, entry.key("values").index(index), tree)?;
    }
    Ok(())
}

fn confined(path: &Path, field: FieldPath, tree: &Tree) -> Result<PathBuf, Vec<Finding>> {
    match tree.resolve(Path::new(""), path) {
        Ok(resolved) => Ok(tree.in_checkout(&resolved.real)),
        Err(finding) => Err(vec![finding.field(field)]),
    }
}

/// A key with nothing after it, such as a list whose entries are all commented out, is as good as
/// absent.
fn without_empty_keys(mut document: Value) -> Value {
    if let Some(keys) = document.as_object_mut() {
        keys.retain(|_, value| !value.is_null());
    }
    document
}

/// Unlike serde, this finds all of them, each with its field and a suggestion.
fn mistakes_in(document: &Value) -> Vec<Finding> {
    let violations = check_document(schema().as_value(), document);
    if !violations.is_empty() {
        return violations.iter().map(finding_of).collect();
    }

    let mut mistakes = Vec::new();
    for (index, waiver) in document.list("waivers").iter().enumerate() {
        if let Err(error) = Waiver::deserialize(waiver) {
            let finding = Finding::error(Rule::Usage, error.to_string())
                .hint("correct this waiver")
                .field(FieldPath::of("waivers").index(index));
            mistakes.push(finding);
        }
    }
    mistakes
}

fn finding_of(violation: &Violation) -> Finding {
    // A key that is no slip for a known one is most likely a flag that the file may not set.
    if violation.problem == Problem::Unknown && violation.hint.is_none() {
        return violation.finding().hint(
            "remove it; credentials, servers, programs and outputs \
             can be set only by flags and variables",
        );
    }
    violation.finding()
}

/// Whatever is wrong with the configuration, no object is to blame, and the run cannot start.
fn as_wrong_usage(mut findings: Vec<Finding>) -> Vec<Finding> {
    for finding in &mut findings {
        finding.rule = Rule::Usage;
        finding.effect = Effect::NoVerdict;
    }
    findings
}
