//! Which kinds the cluster serves.

use futures_util::future::join_all;
use serde_json::Value;

use super::call::{Call, Expected};
use super::connection::Connection;
use crate::model::Failure;
use crate::model::{Kinds, Object, Resource};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
                          application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";

pub async fn discover(connection: &Connection) -> Result<Kinds, Failure> {
    let (core, groups) = (
        Call::get("/api", Expected::Discovery).accepting(AGGREGATED),
        Call::get("/apis", Expected::Discovery).accepting(AGGREGATED),
    );
    let (core, groups): (Value, Value) =
        tokio::try_join!(connection.json(&core), connection.json(&groups))?;
    let mut kinds = Kinds::default();
    if groups.kind() == "APIGroupDiscoveryList" {
        core.list("items")
            .iter()
            .chain(groups.list("items"))
            .for_each(|group| add_group(&mut kinds, group));
    } else {
        one_by_one(connection, &groups, &mut kinds).await;
    }
    Ok(kinds)
}

fn add_group(kinds: &mut Kinds, group: &Value) {
    for version in group.list("versions") {
        if version.text("freshness") == "Stale" {
            kinds
                .unavailable
                .push(format!("{}/{}", group.name(), version.text("version")));
        }
        for resource in version.list("resources") {
            kinds.add(Resource {
                group: group.name().into(),
                version: version.text("version").into(),
                kind: resource.text("responseKind.kind").into(),
                plural: resource.text("resource").into(),
                namespaced: resource.text("scope") == "Namespaced",
                patchable: resource.texts("verbs").any(|verb| verb == "patch"),
            });
        }
    }
}

/// Some gateways in front of a cluster drop the `Accept` header that aggregated discovery needs.
async fn one_by_one(connection: &Connection, groups: &Value, kinds: &mut Kinds) {
    let versions = groups
        .list("groups")
        .iter()
        .flat_map(|group| group.list("versions"));
    let names: Vec<_> = std::iter::once("v1")
        .chain(versions.map(|version| version.text("groupVersion")))
        .collect();
    let lists = join_all(names.iter().map(async |name| {
        let root = if name.contains('/') { "apis" } else { "api" };
        connection
            .json::<Value>(&Call::get(format!("/{root}/{name}"), Expected::Discovery))
            .await
    }));
    for (name, list) in names.iter().zip(lists.await) {
        let Ok(list) = list else {
            kinds.unavailable.push((*name).into());
            continue;
        };
        let (group, version) = name.split_once('/').unwrap_or(("", name));
        for resource in list
            .list("resources")
            .iter()
            .filter(|resource| !resource.text("name").contains('/'))
        {
            kinds.add(Resource {
                group: group.into(),
                version: version.into(),
                kind: resource.kind().into(),
                plural: resource.text("name").into(),
                namespaced: resource.is_true("namespaced"),
                patchable: resource.texts("verbs").any(|verb| verb == "patch"),
            });
        }
    }
}
