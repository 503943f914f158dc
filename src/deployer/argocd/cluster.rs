//! The clusters that Argo CD deploys to, as far as the repository tells of them.

use std::collections::BTreeMap;

use serde_json::Value;

use super::application::Destination;
use crate::{
    deployer::clusters::{IN_CLUSTER_NAME, IN_CLUSTER_SERVER, Mapping, is_same_server},
    k8s::data::text_of,
    model::Object,
};

/// The label by which Argo CD finds its Secrets for clusters and repositories.
pub const SECRET_TYPE: &str = "argocd.argoproj.io/secret-type";

/// A cluster that a Secret or `.kubevet.yaml` describes. Its name or its server may be empty.
#[derive(Clone, Debug, Default)]
pub struct KnownCluster {
    pub name: String,
    pub server: String,
    /// The AppProject that it belongs to.
    pub project: String,
    /// Those to which it is limited, with commas between them.
    pub namespaces: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    /// Without its Secret, it may have further labels and annotations.
    pub has_secret: bool,
}

/// An entry of `.kubevet.yaml` adds to the Secret that has its name or its server.
pub fn known_clusters(secrets: &[&Value], mappings: &[Mapping]) -> Vec<KnownCluster> {
    let mut clusters = Vec::new();
    for secret in secrets {
        clusters.extend(KnownCluster::of_secret(secret));
    }

    for mapped in mappings.iter().filter_map(KnownCluster::of_mapping) {
        let mut known = clusters.iter_mut();
        match known.find(|known| known.has_secret && known.is(&mapped.server, &mapped.name)) {
            Some(known) => {
                known.labels.extend(mapped.labels);
                known.annotations.extend(mapped.annotations);
            }
            None => clusters.push(mapped),
        }
    }
    clusters
}

/// With both its name and its server, where the one that it lacks is known.
pub fn resolve(destination: &Destination, clusters: &[KnownCluster]) -> Destination {
    let local = KnownCluster::local();
    let mut known = clusters.iter().chain([&local]);

    let mut resolved = destination.clone();
    if let Some(cluster) = known.find(|known| known.is(&destination.server, &destination.name)) {
        if resolved.name.is_empty() {
            resolved.name.clone_from(&cluster.name);
        }
        if resolved.server.is_empty() {
            resolved.server.clone_from(&cluster.server);
        }
    }
    resolved
}

impl KnownCluster {
    /// The one that Argo CD runs in, which needs no Secret.
    pub fn local() -> Self {
        Self {
            name: IN_CLUSTER_NAME.into(),
            server: IN_CLUSTER_SERVER.into(),
            ..Self::default()
        }
    }

    pub fn is_local(&self) -> bool {
        is_same_server(&self.server, IN_CLUSTER_SERVER)
    }

    fn is(&self, server: &str, name: &str) -> bool {
        (!server.is_empty() && is_same_server(&self.server, server))
            || (!name.is_empty() && self.name == name)
    }

    /// `None` for another kind of Secret, and for an encrypted one.
    fn of_secret(secret: &Value) -> Option<Self> {
        if secret.label(SECRET_TYPE) != Some("cluster") || secret.get("sops").is_some() {
            return None;
        }
        Some(Self {
            name: text_of(secret, "name").unwrap_or_default(),
            server: text_of(secret, "server")?,
            project: text_of(secret, "project").unwrap_or_default(),
            namespaces: text_of(secret, "namespaces").unwrap_or_default(),
            labels: texts_at(secret, "metadata.labels"),
            annotations: texts_at(secret, "metadata.annotations"),
            has_secret: true,
        })
    }

    /// `None` for a mapping that is no destination of Argo CD's.
    fn of_mapping(mapping: &Mapping) -> Option<Self> {
        if mapping.name.is_none() && mapping.server.is_none() {
            return None;
        }

        let mut cluster = Self::default();
        if mapping.is_local() {
            cluster = Self::local();
        }
        cluster.name = mapping.name.clone().unwrap_or(cluster.name);
        cluster.server = mapping.server.clone().unwrap_or(cluster.server);
        cluster.labels.clone_from(&mapping.labels);
        cluster.labels.insert(SECRET_TYPE.into(), "cluster".into());
        cluster.annotations.clone_from(&mapping.annotations);
        Some(cluster)
    }
}

fn texts_at(object: &Value, field: &str) -> BTreeMap<String, String> {
    let entries = object.entries(field);
    entries
        .map(|(key, value)| (key.clone(), value.text("").into()))
        .collect()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    fn clusters() -> Vec<KnownCluster> {
        let secret = json!({
            "metadata": {"labels": {SECRET_TYPE: "cluster", "tier": "test"}},
            "stringData": {"name": "hub"},
            "data": {"server": "aHR0cHM6Ly9odWIuZXhhbXBsZQ=="},
        });
        let mappings = json!([
            {"context": "a", "name": "hub", "labels": {"zone": "north"}},
            {"context": "b", "name": "edge"},
            {"context": "c", "paths": ["clusters/c"]},
        ]);
        let mappings: Vec<Mapping> = serde_json::from_value(mappings).unwrap();
        known_clusters(&[&secret], &mappings)
    }

    #[test]
    fn a_mapping_adds_to_the_secret_of_its_cluster() {
        let clusters = clusters();

        assert_eq!(clusters.len(), 2);
        assert_eq!(clusters[0].labels["tier"], "test");
        assert_eq!(clusters[0].labels["zone"], "north");
    }

    #[rstest]
    #[case(("", "hub"), ("https://hub.example", "hub"))]
    #[case(("https://hub.example/", ""), ("https://hub.example/", "hub"))]
    #[case(("", "in-cluster"), (IN_CLUSTER_SERVER, "in-cluster"))]
    #[case((IN_CLUSTER_SERVER, ""), (IN_CLUSTER_SERVER, "in-cluster"))]
    #[case(("", "edge"), ("", "edge"))]
    #[case(("https://other.example", ""), ("https://other.example", ""))]
    fn a_destination_gets_the_half_that_it_lacks(
        #[case] (server, name): (&str, &str),
        #[case] expected: (&str, &str),
    ) {
        let written = Destination {
            server: server.into(),
            name: name.into(),
            namespace: String::new(),
        };
        let resolved = resolve(&written, &clusters());

        assert_eq!((&*resolved.server, &*resolved.name), expected);
    }
}
