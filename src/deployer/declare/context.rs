//! What a declarer may ask while it works out a unit, and the record of what it asked.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Catalog, Holder, ObjectKind, SuspendSwitch, typed};
use crate::{
    cluster::LiveClusters,
    deployer::{
        argocd::{ArgoCdVersion, Plugins},
        clusters::{self, Mapping},
        helmfile::HelmfileSetup,
    },
    model::{ClusterRef, Failure, Finding, Lookup, Manifest, ObjectKey, Origin, Rule},
    repo::{GitSources, Obstacle, Tree},
    source::RenderContext,
    yaml,
};

/// The surroundings of one declaration.
pub struct DeclareContext<'a> {
    /// The cluster that the declaration itself is deployed to.
    pub home: &'a ClusterRef,
    /// The unit that deploys the declaration.
    pub holder: Holder,
    pub declared_at: Option<&'a Origin>,
    pub tree: &'a Arc<Tree>,
    pub git_sources: &'a GitSources,
    pub mappings: &'a [Mapping],
    pub setup: &'a Setup,
    /// That of `--field-manager`.
    pub field_manager: Option<&'a str>,
    pub catalog: &'a Catalog,
    pub clusters: &'a dyn LiveClusters,
    /// For a declaration that takes a program to read.
    pub rendering: RenderContext<'a>,
}

/// What the user says of the deployers, for where neither the repository nor the cluster does.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    pub argocd_version: ArgoCdVersion,
    pub plugins: Plugins,
    pub helmfile: HelmfileSetup,
}

/// An object that a declaration refers to.
#[must_use]
pub enum Referent<T> {
    Found(T),
    Absent,
    /// It could not be read, or is malformed. [`Consulted`] has the finding.
    Unknown,
}

/// What came of looking up the objects that one unit refers to.
#[derive(Clone, Default)]
pub struct Consulted {
    /// A change to one of these is a change to the unit.
    pub asked: BTreeSet<ObjectKey>,
    /// Those of them that it can do without.
    pub optional: BTreeSet<ObjectKey>,
    /// The files that decide what those objects serve. A change to one has the unit rendered.
    pub files: BTreeSet<PathBuf>,
    /// Those that can suspend the unit's declaration or its sources.
    pub switches: Vec<SuspendSwitch>,
    /// Why each that is unknown could not be read, or is malformed.
    pub failures: BTreeMap<ObjectKey, Finding>,
    /// Why their cluster could not be asked at all.
    pub not_connected: Option<Finding>,
    /// Values or variables are those of a ConfigMap that only the cluster has.
    pub has_live_values: bool,
    /// Which version it got of each that the repository has.
    digests: BTreeMap<ObjectKey, u64>,
}

impl Consulted {
    /// Whether both got the same version of each object that both looked up.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let mut digests = self.digests.iter();
        digests.all(|(key, own)| other.digests.get(key).is_none_or(|digest| digest == own))
    }
}

impl<'a> DeclareContext<'a> {
    /// The repository's version comes first, since it is the one that will be there; then the
    /// cluster's. `consequence` says what goes unchecked if the object is unknown.
    pub async fn find<T: DeserializeOwned>(
        &self,
        key: &ObjectKey,
        consequence: &str,
        consulted: &mut Consulted,
    ) -> Referent<T> {
        consulted.asked.insert(key.clone());

        let found = match self.catalog.truest(self.home, key, self.holder) {
            Some(entry) => {
                consulted.digests.insert(key.clone(), entry.digest);
                read(key, &entry.manifest.object, entry.manifest.origin.as_ref())
            }
            None => match self.catalog.live(self.clusters, self.home, key).await {
                Lookup::Found(object) => read(key, &object, None),
                Lookup::Absent => return Referent::Absent,
                Lookup::Unknown(unread) => {
                    if let Failure::NotConnected(finding) = unread.failure {
                        consulted.not_connected = Some(*finding);
                        return Referent::Unknown;
                    }
                    Err(self.at_declaration(unread.finding(consequence)).into())
                }
            },
        };

        match found {
            Ok(object) => Referent::Found(object),
            Err(finding) => {
                consulted.failures.insert(key.clone(), *finding);
                Referent::Unknown
            }
        }
    }

    /// For a ConfigMap whose data goes into what is rendered.
    pub async fn find_values<T: DeserializeOwned>(
        &self,
        key: &ObjectKey,
        consequence: &str,
        consulted: &mut Consulted,
    ) -> Referent<T> {
        let referent = self.find(key, consequence, consulted).await;
        if matches!(referent, Referent::Found(_)) && self.in_repository(key).is_none() {
            consulted.has_live_values = true;
        }
        referent
    }

    /// For an object that the checker is not expected to read, so that a missing right is the
    /// caller's to mention.
    pub async fn find_if_allowed<T: DeserializeOwned>(
        &self,
        key: &ObjectKey,
        consequence: &str,
        consulted: &mut Consulted,
    ) -> Referent<T> {
        let referent = self.find(key, consequence, consulted).await;
        if consulted
            .failures
            .get(key)
            .is_some_and(|failure| failure.rule == Rule::NoAccess)
        {
            consulted.failures.remove(key);
        }
        referent
    }

    /// For an object of the cluster that only refines a default, so that a missing right is not
    /// worth a word.
    pub async fn live_if_allowed(
        &self,
        key: &ObjectKey,
        consequence: &str,
        consulted: &mut Consulted,
    ) -> Option<Value> {
        let unread = match self
            .catalog
            .live(self.clusters, self.home, key)
            .await
            .known()
        {
            Ok(object) => return object,
            Err(unread) => unread,
        };
        if !matches!(
            unread.failure,
            Failure::NoAccess(_) | Failure::NotConnected(_)
        ) {
            let finding = self.at_declaration(unread.finding(consequence));
            consulted.failures.insert(key.clone(), finding);
        }
        None
    }

    fn at_declaration(&self, mut finding: Finding) -> Finding {
        finding.place = self.declared_at.map(|origin| yaml::locate(origin, None));
        finding
    }

    /// The version that `find` takes, unless that is the cluster's.
    pub fn in_repository(&self, key: &ObjectKey) -> Option<&'a Manifest> {
        let entry = self.catalog.truest(self.home, key, self.holder)?;
        Some(&entry.manifest)
    }

    /// The keys of the repository's objects of one kind in one namespace.
    pub fn keys_in_repository(&self, kind: ObjectKind, namespace: &str) -> Vec<ObjectKey> {
        self.catalog.keys(self.home, kind, namespace)
    }

    /// Those objects themselves.
    pub fn all_in_repository(&self, kind: ObjectKind, namespace: &str) -> Vec<&'a Value> {
        let keys = self.keys_in_repository(kind, namespace);
        let entries = keys
            .iter()
            .filter_map(|key| self.catalog.truest(self.home, key, self.holder));
        entries.map(|entry| &entry.manifest.object).collect()
    }

    /// The files of a git source.
    pub fn tree_at(&self, url: &str, revision: &str) -> Result<Arc<Tree>, Obstacle> {
        self.git_sources.tree(self.tree, url, revision)
    }

    /// The cluster of a destination, which has a `server` or a `name`.
    pub fn cluster_at(&self, server: &str, name: &str) -> ClusterRef {
        clusters::for_destination(self.mappings, server, name, self.home)
    }
}

/// A finding is about the object that is referred to, and has its place there.
fn read<T: DeserializeOwned>(
    key: &ObjectKey,
    object: &Value,
    origin: Option<&Origin>,
) -> Result<T, Box<Finding>> {
    typed::read(object).map_err(|malformed| {
        let mut finding = malformed.finding().prefixed(&key.to_string());
        finding.place = origin.map(|origin| yaml::locate(origin, finding.field.as_ref()));
        finding.into()
    })
}
