//! A unit is what one sync or one apply deploys: objects, a destination and a deployer.

use std::sync::Arc;

use serde_json::Value;

use super::{Deployer, Overrides, Predecessors, auto::Auto};
use crate::model::{Manifest, Object, ObjectKey, Origin, Role, UnitId, bare_namespace};

/// What one sync or one apply deploys.
#[derive(Clone, Debug)]
pub struct Unit {
    pub id: UnitId,
    /// Its name in reports.
    pub label: String,
    /// The namespace of objects that name none. Without it, the kubeconfig context's.
    pub namespace: Option<String>,
    pub create_namespace: bool,
    pub deployer: Arc<dyn Deployer>,
    /// Overrides the deployer's own field manager.
    pub field_manager: Option<String>,
    pub predecessors: Predecessors,
    /// Whether objects that leave the repository are deleted from the cluster.
    pub prunes: bool,
    /// Whether its objects are deleted when the unit itself is.
    pub cascades: bool,
    /// Its objects declare other units, which speak for them when they are deleted.
    pub is_generator: bool,
    /// It stays when the object that generates it no longer does.
    pub outlives_its_generation: bool,
    /// The name under which its deployer keeps its objects. With another, it deletes them all, and
    /// deploys them anew.
    pub installed_as: Option<String>,
    /// It is not or could not be rendered, and so may hold any kind or namespace.
    pub is_opaque: bool,
    /// The unit that deploys its declaration.
    pub parent: Option<UnitId>,
    /// The object that the parent deploys: the declaration, or the one that generates that.
    pub declared_by: Option<ObjectKey>,
    /// Where that object is written.
    pub declared_at: Option<Origin>,
    pub manifests: Vec<Manifest>,
    pub overrides: Overrides,
    /// What its deployer has on record as the unit's, and the unit no longer has.
    pub leftovers: Vec<Manifest>,
    /// Those of the declarations among its manifests.
    pub requirements: Vec<Requirement>,
}

/// An object without which a declaration deploys nothing, such as its source.
#[derive(Clone, Debug)]
pub struct Requirement {
    pub by: ObjectKey,
    pub at: Option<Origin>,
    pub target: ObjectKey,
}

impl Default for Unit {
    fn default() -> Self {
        Self {
            id: UnitId::default(),
            label: String::new(),
            namespace: None,
            create_namespace: false,
            deployer: Arc::new(Auto),
            field_manager: None,
            predecessors: Predecessors::default(),
            prunes: false,
            cascades: false,
            is_generator: false,
            outlives_its_generation: false,
            installed_as: None,
            is_opaque: false,
            parent: None,
            declared_by: None,
            declared_at: None,
            overrides: Overrides::default(),
            manifests: Vec::new(),
            leftovers: Vec::new(),
            requirements: Vec::new(),
        }
    }
}

impl Unit {
    pub fn is_declared(&self) -> bool {
        self.id.declaration().is_some()
    }

    /// Two overlays that no deployer declares may be meant for different clusters.
    pub fn surely_shares_a_cluster_with(&self, other: &Self) -> bool {
        self.id == other.id || (self.is_declared() && other.is_declared())
    }

    pub fn without_manifests(&self) -> Self {
        Self {
            manifests: Vec::new(),
            leftovers: Vec::new(),
            ..self.clone()
        }
    }

    /// The namespace that it gives to objects that name none, if it is known to give one.
    pub fn default_namespace(&self) -> Option<&str> {
        self.namespace.as_deref().filter(|name| !name.is_empty())
    }

    /// The key of one of its objects before a cluster is asked. A cluster-scoped kind that does not
    /// show in its name gets a namespace too, but the same one at both revisions.
    pub fn likely_key_of(&self, object: &Value) -> ObjectKey {
        let mut key = ObjectKey::of(object);
        let is_cluster_scoped = object.is_crd()
            || key.kind == "Namespace"
            || key.kind.starts_with("Cluster")
            || key.group == "admissionregistration.k8s.io";

        if is_cluster_scoped {
            key.namespace = None;
        } else if key.namespace.is_none() {
            key.namespace = self.default_namespace().map(Into::into);
        }
        key
    }
}

/// The Namespace that a deployer creates for its destination.
pub fn implied_namespace(name: &str, origin: Option<Origin>) -> Manifest {
    Manifest {
        role: Role::Implied,
        is_never_deleted: true,
        ..Manifest::new(bare_namespace(name), origin)
    }
}
