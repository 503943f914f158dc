//! Which kinds the cluster serves.
//!
//! Aggregated discovery tells that in two requests. Some gateways in front of a cluster drop the
//! `Accept` header that it needs, and then each group version is asked for its own kinds. Either
//! way, one that cannot be read is recorded as unavailable: its kinds are unknown, not absent.

use futures_util::future::join_all;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroupList, APIResourceList, ObjectMeta};
use serde::Deserialize;

use super::{
    call::{Call, Expected},
    connection::Connection,
};
use crate::model::{Failure, Kinds, Resource, Subresource};

const AGGREGATED_IF_POSSIBLE: &str = "\
    application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,\
    application/json";

/// The only version of the core group.
const CORE_VERSION: &str = "v1";

pub async fn discover(connection: &Connection) -> Result<Kinds, Failure> {
    let (core, named_groups) = tokio::try_join!(
        read_root(connection, "/api"),
        read_root(connection, "/apis")
    )?;

    let mut kinds = Kinds::default();
    let mut still_to_ask = Vec::new();
    for root in [core, named_groups] {
        match root {
            DiscoveryRoot::Aggregated { items } => {
                for group in items.iter().flatten() {
                    add_group(&mut kinds, group);
                }
            }
            DiscoveryRoot::CoreVersions {} => still_to_ask.push(CORE_VERSION.to_owned()),
            DiscoveryRoot::GroupNames(list) => still_to_ask.extend(api_versions_in(list)),
        }
    }

    ask_one_by_one(connection, &still_to_ask, &mut kinds).await;
    Ok(kinds)
}

async fn read_root(connection: &Connection, path: &str) -> Result<DiscoveryRoot, Failure> {
    let call = Call::get(path, Expected::Discovery).accepting(AGGREGATED_IF_POSSIBLE);
    connection.json(&call).await
}

/// What `/api` or `/apis` answers.
#[derive(Deserialize)]
#[serde(tag = "kind")]
enum DiscoveryRoot {
    #[serde(rename = "APIGroupDiscoveryList")]
    Aggregated { items: Option<Vec<ServedGroup>> },
    #[serde(rename = "APIVersions")]
    CoreVersions {},
    #[serde(rename = "APIGroupList")]
    GroupNames(APIGroupList),
}

#[derive(Deserialize)]
struct ServedGroup {
    /// The core group has no name.
    metadata: Option<ObjectMeta>,
    versions: Option<Vec<ServedVersion>>,
}

#[derive(Deserialize)]
struct ServedVersion {
    version: String,
    /// `Stale` if the group's own server does not answer.
    freshness: Option<String>,
    resources: Option<Vec<ServedResource>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ServedResource {
    resource: String,
    /// Absent for a resource that has only subresources.
    response_kind: Option<ServedKind>,
    scope: Option<String>,
    verbs: Option<Vec<String>>,
    subresources: Option<Vec<ServedSubresource>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ServedSubresource {
    subresource: String,
    response_kind: Option<ServedKind>,
}

#[derive(Deserialize)]
struct ServedKind {
    kind: String,
}

fn add_group(kinds: &mut Kinds, group: &ServedGroup) {
    let metadata = group.metadata.as_ref();
    let name = metadata.and_then(|metadata| metadata.name.as_deref());

    for version in group.versions.iter().flatten() {
        add_version(kinds, name.unwrap_or_default(), version);
    }
}

fn add_version(kinds: &mut Kinds, group: &str, served: &ServedVersion) {
    let version = &served.version;
    let api_version = match group {
        "" => version.clone(),
        _ => format!("{group}/{version}"),
    };
    if served.freshness.as_deref() == Some("Stale") {
        kinds.unavailable.push(api_version.clone());
    }

    for resource in served.resources.iter().flatten() {
        add_subresources(kinds, &api_version, resource);
        let Some(response) = &resource.response_kind else {
            continue;
        };
        kinds.add(Resource {
            group: group.into(),
            version: version.clone(),
            kind: response.kind.clone(),
            plural: resource.resource.clone(),
            namespaced: resource.scope.as_deref() == Some("Namespaced"),
            patchable: allows_patch(resource.verbs.as_deref().unwrap_or_default()),
        });
    }
}

fn add_subresources(kinds: &mut Kinds, api_version: &str, resource: &ServedResource) {
    for served in resource.subresources.iter().flatten() {
        if let Some(response) = &served.response_kind {
            kinds.subresources.push(Subresource {
                api_version: api_version.into(),
                name: format!("{}/{}", resource.resource, served.subresource),
                kind: response.kind.clone(),
            });
        }
    }
}

fn api_versions_in(list: APIGroupList) -> impl Iterator<Item = String> {
    let versions = list.groups.into_iter().flat_map(|group| group.versions);
    versions.map(|version| version.group_version)
}

async fn ask_one_by_one(connection: &Connection, api_versions: &[String], kinds: &mut Kinds) {
    let reads = api_versions
        .iter()
        .map(|api_version| read_resources(connection, api_version));
    let lists = join_all(reads).await;

    for (api_version, list) in api_versions.iter().zip(lists) {
        match list {
            Ok(list) => add_resources(kinds, api_version, list),
            Err(_) => kinds.unavailable.push(api_version.clone()),
        }
    }
}

async fn read_resources(
    connection: &Connection,
    api_version: &str,
) -> Result<APIResourceList, Failure> {
    let path = match api_version {
        CORE_VERSION => format!("/api/{api_version}"),
        _ => format!("/apis/{api_version}"),
    };
    connection.json(&Call::get(path, Expected::Discovery)).await
}

fn add_resources(kinds: &mut Kinds, api_version: &str, list: APIResourceList) {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));

    for resource in list.resources {
        if resource.name.contains('/') {
            kinds.subresources.push(Subresource {
                api_version: api_version.into(),
                name: resource.name,
                kind: resource.kind,
            });
            continue;
        }
        kinds.add(Resource {
            group: group.into(),
            version: version.into(),
            kind: resource.kind,
            plural: resource.name,
            namespaced: resource.namespaced,
            patchable: allows_patch(&resource.verbs),
        });
    }
}

fn allows_patch(verbs: &[String]) -> bool {
    verbs.iter().any(|verb| verb == "patch")
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;
    use serde_json::{Value, from_value, json};

    use super::*;

    fn kinds_of_group(group: Value) -> Kinds {
        let mut kinds = Kinds::default();
        add_group(&mut kinds, &from_value(group).unwrap());
        kinds
    }

    #[test]
    fn a_group_whose_server_is_down_is_unavailable() {
        let kinds = kinds_of_group(json!({
            "metadata": {"name": "metrics.k8s.io"},
            "versions": [{"version": "v1beta1", "freshness": "Stale"}],
        }));

        assert_eq!(kinds.unavailable, ["metrics.k8s.io/v1beta1"]);
    }

    #[test]
    fn both_forms_of_discovery_give_the_kinds_without_their_subresources() {
        let aggregated = kinds_of_group(json!({"versions": [{"version": "v1", "resources": [
            {
                "resource": "pods",
                "responseKind": {"kind": "Pod"},
                "scope": "Namespaced",
                "verbs": ["patch"],
            },
            {"resource": "consoles", "verbs": null},
        ]}]}));

        let list = json!({"kind": "APIResourceList", "resources": [
            {"name": "pods", "kind": "Pod", "namespaced": true, "verbs": ["patch"]},
            {"name": "pods/status", "kind": "Pod", "namespaced": true, "verbs": null},
        ]});
        let mut one_by_one = Kinds::default();
        add_resources(&mut one_by_one, "v1", from_value(list).unwrap());

        for kinds in [aggregated, one_by_one] {
            assert_eq!(Vec::from_iter(kinds.all()), [&Resource::of::<Pod>()]);
        }
    }

    #[test]
    fn a_root_without_aggregation_names_what_to_ask_for() {
        let core = json!({"kind": "APIVersions", "versions": ["v1"]});
        assert!(matches!(
            from_value(core),
            Ok(DiscoveryRoot::CoreVersions {})
        ));

        let apps = json!({"name": "apps", "versions": [{"groupVersion": "apps/v1"}]});
        let groups = json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": [apps]});
        let Ok(DiscoveryRoot::GroupNames(list)) = from_value(groups) else {
            panic!("a list of groups was not read as one");
        };
        assert_eq!(Vec::from_iter(api_versions_in(list)), ["apps/v1"]);
    }
}
