//! The format of a case. In its texts, `$NS` is its namespace, `$REPO` the URL of its repository,
//! `$BASE` its first commit, `$FILLn` n characters, and `$NOISEn` n that do not compress.

use std::{collections::BTreeMap, fs, path::Path};

use serde::Deserialize;

use crate::support::{Value, json};

/// By path. Each is text, an object or a list of objects, in full or in the short form. Null
/// removes the file.
pub type Files = BTreeMap<String, Value>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub about: String,
    #[serde(default)]
    pub deployer: Deployer,

    /// Objects that kubectl applies first.
    #[serde(default)]
    pub cluster: Value,
    #[serde(default)]
    pub namespace_is_missing: bool,
    /// The data of argocd-cm.
    #[serde(default)]
    pub settings: BTreeMap<String, String>,
    #[serde(default)]
    pub before: Files,
    /// Other branches of the remote, each with its files over `before`.
    #[serde(default)]
    pub branches: BTreeMap<String, Files>,
    /// kubectl commands that run once `before` is deployed.
    #[serde(default)]
    pub drift: Vec<Vec<String>>,
    pub change: Files,
    /// Laid over the usual Application, which deploys `app/`. With null there is none.
    #[serde(default = "no_difference")]
    pub application: Value,
    /// The same for the first commit, if it differs.
    pub application_before: Option<Value>,
    /// Of `helm upgrade --install`. Under Helm, kubevet gets them too. Under Flux they stand for the
    /// fields of the HelmRelease.
    #[serde(default)]
    pub helm_flags: Vec<String>,
    /// Those for the first commit, if they differ.
    pub helm_flags_before: Option<Vec<String>>,
    /// The Helm that deploys the first commit, if it is another.
    pub deployer_before: Option<Deployer>,
    /// The deploy of the first commit fails.
    #[serde(default)]
    pub before_fails: bool,
    #[serde(default = "usual_release")]
    pub release: String,
    /// Revisions that are stored after the first commit, and that no deploy here could leave.
    #[serde(default)]
    pub history: Vec<Revision>,
    /// kubectl commands that undo what would disturb other cases.
    #[serde(default)]
    pub cleanup: Vec<Vec<String>>,

    /// More arguments for kubevet.
    #[serde(default)]
    pub flags: Vec<String>,
    pub outcome: Outcome,
    /// A pattern for an error, and for the real deploy's failure.
    #[serde(default)]
    pub mentions: String,
    /// A pattern for a warning.
    pub warns: Option<String>,
    /// There is no warning at all.
    #[serde(default)]
    pub quiet: bool,
    /// A pattern for what no finding may say, notes included.
    pub never: Option<String>,
    /// The number of results.
    pub checks: Option<usize>,
    /// Counts of the JSON summary.
    #[serde(default)]
    pub summary: BTreeMap<String, u64>,
    /// `file:line` of an error.
    pub at: Option<String>,

    /// The record rests on the deployer's source, since no program here can show it.
    #[serde(default)]
    pub is_from_source: bool,
    /// The deploy has worked only once its Pods run.
    #[serde(default)]
    pub rollout: bool,
    /// kubevet only warns, and the real roll-out stalls as `mentions` says.
    #[serde(default)]
    pub stalls: bool,
    /// The Deployments are restarted after the deploy, to show what their next Pods meet.
    #[serde(default)]
    pub restart: bool,
    /// Arguments of `kubectl get`, each with a pattern for what it prints after the deploy.
    #[serde(default)]
    pub shows: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Revision {
    pub version: u32,
    pub status: String,
    #[serde(default)]
    pub manifest: String,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum Deployer {
    /// It syncs the Applications in `argocd/`, each of which has `$NS` in its name.
    #[default]
    Argocd,
    /// It reconciles the Kustomizations in `flux/`. The GitRepository `shop` is the repository.
    Flux,
    /// It upgrades or installs `chart/`.
    Helm3,
    Helm4,
    /// It applies `app/`, and waits for the roll-out.
    Kubectl,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Pass,
    Fail,
    /// The deploy fails, and kubevet may have no verdict.
    NotPass,
}

impl Case {
    pub fn read(file: &Path) -> Self {
        serde_saphyr::from_str(&fs::read_to_string(file).unwrap()).unwrap()
    }

    /// Whether it alters what all cases share.
    pub fn runs_alone(&self) -> bool {
        !self.settings.is_empty() || !self.cleanup.is_empty()
    }

    pub fn has_a_chart(&self) -> bool {
        let mut paths = self.before.keys().chain(self.change.keys());
        paths.any(|path| path.starts_with("chart/"))
    }

    /// Helm is quick enough for every run. Flux's controllers cannot run here, but Helm can stand in
    /// for one of them.
    pub fn is_deployed_by_helm(&self) -> bool {
        match self.deployer {
            Deployer::Helm3 | Deployer::Helm4 => true,
            Deployer::Flux => self.has_a_chart(),
            Deployer::Argocd | Deployer::Kubectl => false,
        }
    }

    pub fn awaits_its_rollout(&self) -> bool {
        self.rollout || self.restart || self.deployer == Deployer::Kubectl
    }

    /// Only Argo CD is too slow for that.
    pub fn is_deployed_in_every_run(&self) -> bool {
        self.is_deployed_by_helm() || self.deployer == Deployer::Kubectl
    }

    pub fn can_be_deployed(&self) -> bool {
        !self.is_from_source && (self.deployer != Deployer::Flux || self.is_deployed_by_helm())
    }
}

fn usual_release() -> String {
    "shop".into()
}

fn no_difference() -> Value {
    json!({})
}
