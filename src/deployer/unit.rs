//! A unit is what one sync or one apply deploys: objects, a cluster, a destination and a deployer.

use serde_json::Value;

use crate::model::ClusterRef;
use crate::model::{Manifest, Origin};

#[derive(Clone, Debug, Default)]
pub struct Unit {
    pub name: String,
    pub cluster: ClusterRef,
    /// The namespace of objects that name none. Without it, the kubeconfig context's.
    pub namespace: Option<String>,
    pub create_namespace: bool,
    pub deployer: Deployer,
    /// Overrides the deployer's own field manager.
    pub field_manager: Option<String>,
    /// The units that are fully deployed before this one starts.
    pub depends_on: Vec<String>,
    /// Whether objects that leave the repository are deleted from the cluster.
    pub prunes: bool,
    /// Whether its objects are deleted when the unit itself is.
    pub cascades: bool,
    /// A chart that could not be rendered, and so may bring any kind or namespace.
    pub is_opaque: bool,
    /// The Application, Kustomization or HelmRelease that declares the unit.
    pub declared_at: Option<Origin>,
    pub manifests: Vec<Manifest>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Deployer {
    #[default]
    Auto,
    Kubectl {
        server_side: bool,
        force_conflicts: bool,
    },
    ArgoCd(ArgoCd),
    Flux(Flux),
    /// Flux's helm-controller.
    HelmRelease,
    Spinnaker,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ArgoCd {
    pub sync_options: Vec<String>,
    pub migrate_manager: Option<String>,
    /// Absent when the options come from the command line.
    pub application: Option<Box<Application>>,
}

impl ArgoCd {
    pub fn has(&self, option: &str) -> bool {
        self.sync_options.iter().any(|given| given == option)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Application {
    /// The name in tracking metadata.
    pub instance: String,
    pub tracking: Tracking,
    pub ignored: Vec<IgnoredFields>,
    /// The destination's server URL and name, either of which may be empty.
    pub destination: (String, String),
    pub project: Option<Value>,
    /// The entries of `resource.exclusions`.
    pub exclusions: Vec<Value>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tracking {
    pub annotation: bool,
    pub label: Option<String>,
    pub installation_id: Option<String>,
}

/// An entry of an Application's `ignoreDifferences`.
#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct IgnoredFields {
    pub group: String,
    pub kind: String,
    pub name: Option<String>,
    pub namespace: Option<String>,
    pub json_pointers: Vec<String>,
    pub jq_path_expressions: Vec<String>,
    pub managed_fields_managers: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Flux {
    pub force: bool,
    /// The namespace and name of the Kustomization. Absent when the deployer comes from the command line.
    pub kustomization: Option<(String, String)>,
    pub decrypts: bool,
}

impl Flux {
    /// Stands for a variable whose value lives in a Secret. It is valid as a name, a label and base64.
    pub const PLACEHOLDER: &str = "kubevetplaceholder00";
}
