//! What Kustomizations and HelmReleases have in common: references, dependencies and a cluster.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::{
    deployer::{
        Unit,
        declare::{
            DeclareContext, Dependency, HoldsBack, SuspendSwitch, UnitDraft,
            typed::{self, Unquoted},
        },
    },
    model::{ClusterRef, FieldPath, Manifest, Object, ObjectKey, UnitId},
};

/// Matches the `apiVersion` of any of Flux's objects.
pub const FILE_PATTERN: &str = r"\.fluxcd\.io/v\d";

const USUAL_NAMESPACE: &str = "flux-system";

/// Names another object, by default in the same namespace.
#[derive(Clone, Debug, Deserialize)]
pub struct ObjectReference {
    pub kind: String,
    pub name: String,
    pub namespace: Option<String>,
}

/// The part of a ConfigMap that Flux reads.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ConfigMapData {
    pub data: BTreeMap<String, Unquoted>,
}

/// The fields of `spec` that say where a unit goes, and after which others.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Whereabouts {
    depends_on: Vec<DependencyReference>,
    kube_config: RemoteKubeConfig,
}

#[derive(Deserialize)]
struct PlacedObject {
    spec: Whereabouts,
}

#[derive(Deserialize)]
struct DependencyReference {
    name: String,
    namespace: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RemoteKubeConfig {
    secret_ref: Option<LocalReference>,
    config_map_ref: Option<LocalReference>,
}

/// Names an object of a known kind in the same namespace.
#[derive(Deserialize)]
pub struct LocalReference {
    pub name: String,
}

impl ObjectReference {
    /// `namespace` is that of the object that has the reference.
    pub fn key(&self, group: &str, namespace: &str) -> ObjectKey {
        let namespace = self.namespace.as_deref().unwrap_or(namespace);
        ObjectKey::new(group, &self.kind, Some(namespace), &self.name)
    }
}

pub fn namespace_of(manifest: &Manifest) -> &str {
    manifest.object.namespace().unwrap_or(USUAL_NAMESPACE)
}

pub fn key_of(manifest: &Manifest) -> ObjectKey {
    ObjectKey {
        namespace: Some(namespace_of(manifest).into()),
        ..ObjectKey::of(&manifest.object)
    }
}

/// `manifest` is the repository's version of the object, if it has one.
pub fn suspend_switch(
    key: ObjectKey,
    holds_back: HoldsBack,
    manifest: Option<&Manifest>,
) -> SuspendSwitch {
    SuspendSwitch::new(key, holds_back, FieldPath::of("spec.suspend"), true.into())
        .written_in(manifest)
}

/// A draft with the unit's identity, which a malformed object must keep, or it would look deleted.
pub fn start_draft(manifest: &Manifest, label: String, context: &DeclareContext<'_>) -> UnitDraft {
    let mut draft = UnitDraft::new(Unit {
        id: UnitId::declared(context.home.clone(), key_of(manifest)),
        label,
        declared_at: manifest.origin.clone(),
        ..Unit::default()
    });
    draft.spec = Some(manifest.object["spec"].clone());
    draft
}

/// Sets the unit's cluster, and what it may wait for: its dependencies, and to be resumed.
pub fn place(
    draft: &mut UnitDraft,
    manifest: &Manifest,
    context: &DeclareContext<'_>,
) -> Result<(), typed::Malformed> {
    let PlacedObject { spec } = typed::read(&manifest.object)?;
    let cluster = spec.kube_config.cluster(context);

    let switch = suspend_switch(key_of(manifest), HoldsBack::Everything, Some(manifest));
    draft.consulted.switches.push(switch);

    // An object can depend only on others of its own kind.
    for (index, dependency) in spec.depends_on.into_iter().enumerate() {
        let mut key = key_of(manifest);
        key.name = dependency.name;
        key.namespace = dependency.namespace.or(key.namespace);

        let field = FieldPath::of("spec.dependsOn").index(index);
        draft
            .depends_on
            .push(UnitId::declared(cluster.clone(), key.clone()));
        draft.waits_for.push(Dependency { key, field });
    }
    draft.unit.id.cluster = cluster;
    Ok(())
}

impl RemoteKubeConfig {
    /// Another cluster goes by the name of the object that holds its kubeconfig.
    fn cluster(&self, context: &DeclareContext<'_>) -> ClusterRef {
        match self.secret_ref.as_ref().or(self.config_map_ref.as_ref()) {
            Some(holder) => context.cluster_at("", &holder.name),
            None => context.home.clone(),
        }
    }
}
