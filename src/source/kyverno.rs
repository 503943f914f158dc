//! Has the real `kyverno` program judge objects. It gets no credential and no host.
//!
//! It passes over a policy that it cannot load without a word. So each run has a witness: an object
//! for which every policy must give a result.

use std::{
    collections::{BTreeSet, HashMap},
    io,
    path::Path,
    time::Duration,
};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    confinement::{self, Allowance, Ending},
    renderer::{Scratch, not_on_path},
};
use crate::{
    model::Object,
    repo::url::NO_HOST,
    system::{files, program, stop::Stop},
};

pub const PROGRAM: &str = "kyverno";
/// The name of the witness, and of the rule or policy that is about it.
pub const WITNESS: &str = "kubevet-witness";

/// Policies of one generation, with all that they may read.
pub struct Kyverno<'a> {
    pub policies: Vec<Value>,
    pub exceptions: Vec<&'a Value>,
    pub namespaces: &'a [Value],
    pub timeout: Duration,
    pub stop: &'a Stop,
}

/// What one rule makes of one object.
#[derive(Clone, Deserialize)]
pub struct RuleResult {
    /// With its namespace before a slash, if it has one.
    pub policy: String,
    /// Empty for a policy of CEL expressions.
    #[serde(default)]
    pub rule: String,
    pub result: RuleOutcome,
    #[serde(default)]
    pub message: String,
    resources: Vec<Value>,
}

/// As a PolicyReport has it.
#[derive(Clone, Copy, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum RuleOutcome {
    Pass,
    Skip,
    #[serde(alias = "warn")]
    Fail,
    Error,
}

/// The results of all runs.
#[derive(Default)]
pub struct Judgement {
    /// In the order of the objects.
    pub by_object: Vec<Vec<RuleResult>>,
    /// The policies that have spoken of the witness.
    pub loaded: BTreeSet<String>,
}

#[derive(Deserialize)]
struct PolicyReport {
    #[serde(default)]
    results: Vec<RuleResult>,
}

/// The kind, the namespace and the name, by which a result names its object.
type Identity = [String; 3];

impl Kyverno<'_> {
    /// Each object is judged as if it were created. The error says why nothing is known.
    pub async fn judge(&self, objects: &[&Value]) -> Result<Judgement, String> {
        let mut judgement = Judgement {
            by_object: vec![Vec::new(); objects.len()],
            ..Judgement::default()
        };

        for batch in batches_of(objects) {
            let mut positions: Vec<_> = batch.values().copied().collect();
            positions.sort_unstable();
            let inputs: Vec<_> = positions
                .iter()
                .map(|position| objects[*position])
                .collect();

            for result in self.run(&inputs).await? {
                let Some(object) = result.resources.first() else {
                    continue;
                };
                let identity = identity_of(
                    object.kind(),
                    object.optional_text("namespace"),
                    object.text("name"),
                );
                if let Some(position) = batch.get(&identity) {
                    judgement.by_object[*position].push(result);
                } else if object["name"] == WITNESS {
                    judgement.loaded.insert(result.policy);
                }
            }
        }
        Ok(judgement)
    }

    async fn run(&self, objects: &[&Value]) -> Result<Vec<RuleResult>, String> {
        let program = program::find(PROGRAM).ok_or(not_on_path(PROGRAM))?;
        let scratch = Scratch::acquire()
            .await
            .map_err(|finding| finding.message)?;
        self.stage(scratch.path(), objects)
            .map_err(|error| error.to_string())?;

        let mut command = scratch.sealed_command(&program);
        command.args([
            "apply",
            "policies.yaml",
            "--resource=objects.yaml",
            "--values-file=values.yaml",
        ]);
        command.args([
            "--policy-report",
            "--output-format=json",
            "--continue-on-fail",
            "--output=mutated",
        ]);
        if !self.exceptions.is_empty() {
            command.arg("--exception=exceptions.yaml");
        }

        let allowance = Allowance {
            folder: Some(scratch.path()),
            ..Allowance::default()
        };
        let no_host = [NO_HOST.into()];
        let timed = tokio::time::timeout(
            self.timeout,
            confinement::run(command, &allowance, &no_host),
        );
        let output = match self.stop.unless_stopped(timed).await? {
            Ok(Ok(Ending::Finished(printed))) => printed.answer(PROGRAM)?,
            Ok(Ok(Ending::RefusedHost(host))) => return Err(format!("{PROGRAM} asked for {host}")),
            Ok(Err(error)) => return Err(format!("{PROGRAM} does not start: {error}")),
            Err(_elapsed) => return Err(format!("{PROGRAM} took longer than --render-timeout")),
        };

        // Its errors may quote a live object, and so are not passed on.
        let printed = String::from_utf8_lossy(&output.stdout);

        // For policies of a namespace, there is a report for each object.
        let lines = printed.lines();
        let reports: Vec<PolicyReport> = lines
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect();
        if reports.is_empty() {
            return Err(format!(
                "{PROGRAM} gives no report, as for a policy that it cannot load"
            ));
        }
        Ok(reports
            .into_iter()
            .flat_map(|report| report.results)
            .collect())
    }

    fn stage(&self, folder: &Path, objects: &[&Value]) -> io::Result<()> {
        let homes = self
            .policies
            .iter()
            .map(|policy| policy.namespace().unwrap_or("default"));
        let witnesses: Vec<_> = BTreeSet::from_iter(homes)
            .into_iter()
            .map(witness_in)
            .collect();

        let selectors = self.namespaces.iter();
        let selectors =
            selectors.map(|one| json!({"name": one.name(), "labels": one.at("metadata.labels")}));
        let values = json!({
            "apiVersion": "cli.kyverno.io/v1alpha1",
            "kind": "Values",
            "metadata": {"name": "values"},
            "namespaces": self.namespaces,
            "namespaceSelector": selectors.collect::<Value>(),
        });

        files::write(&folder.join("policies.yaml"), documents(&self.policies))?;
        files::write(
            &folder.join("exceptions.yaml"),
            documents(self.exceptions.iter().copied()),
        )?;
        files::write(
            &folder.join("objects.yaml"),
            documents(objects.iter().copied().chain(&witnesses)),
        )?;
        files::write(&folder.join("values.yaml"), values.to_string())
    }
}

/// The positions of the objects, such that no run has two of one identity.
fn batches_of(objects: &[&Value]) -> Vec<HashMap<Identity, usize>> {
    let mut batches: Vec<HashMap<_, _>> = Vec::new();
    let mut uses = HashMap::<_, usize>::new();
    for (position, object) in objects.iter().enumerate() {
        let identity = identity_of(object.kind(), object.namespace(), object.name());

        let earlier = uses.entry(identity.clone()).or_default();
        if *earlier == batches.len() {
            batches.push(HashMap::new());
        }
        batches[*earlier].insert(identity, position);
        *earlier += 1;
    }
    batches
}

/// kyverno may put an object without a namespace into the default one, whatever its kind.
fn identity_of(kind: &str, namespace: Option<&str>, name: &str) -> Identity {
    [kind, namespace.unwrap_or("default"), name].map(String::from)
}

fn witness_in(namespace: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": WITNESS, "namespace": namespace}})
}

fn documents<'a>(objects: impl IntoIterator<Item = &'a Value>) -> String {
    objects
        .into_iter()
        .map(|object| format!("---\n{object}\n"))
        .collect()
}
