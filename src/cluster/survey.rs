//! Reads the live objects that a change concerns, in as few requests as is gentle.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures_util::future::{OptionFuture, join_all};
use k8s_openapi::api::core::v1::{LimitRange, ResourceQuota, Service};
use serde::Deserialize;

use super::ClusterFacts;
use super::Target;
use super::facts::LiveObject;
use crate::model::{Lookup, Object, Resource};

/// From this many objects of one kind in one namespace, a list is cheaper than a request for each.
const LIST_FROM: usize = 4;
/// A list may bring this many objects per wanted one, so a small change never downloads a large namespace.
const LIST_FACTOR: usize = 4;

#[derive(Default)]
pub struct Wanted {
    objects: BTreeMap<(Resource, Option<String>), BTreeSet<String>>,
    pub quotas_in: BTreeSet<String>,
    pub services: bool,
}

impl Wanted {
    pub fn object(&mut self, resource: &Resource, namespace: Option<&str>, name: &str) {
        self.objects
            .entry((resource.clone(), namespace.map(Into::into)))
            .or_default()
            .insert(name.into());
    }
}

pub async fn survey(target: &Target, wanted: &Wanted) -> ClusterFacts {
    let (quota, service) = (Resource::of::<ResourceQuota>(), Resource::of::<Service>());
    let (groups, quotas, services) = tokio::join!(
        join_all(
            wanted
                .objects
                .iter()
                .map(|((resource, namespace), names)| read_group(
                    target,
                    resource,
                    namespace.as_deref(),
                    names
                ))
        ),
        join_all(
            wanted
                .quotas_in
                .iter()
                .map(|namespace| target.list(&quota, Some(namespace)))
        ),
        OptionFuture::from(wanted.services.then(|| target.list(&service, None))),
    );
    let mut facts = ClusterFacts::default();
    for ((resource, namespace), lookups) in wanted.objects.keys().zip(groups) {
        for (name, lookup) in lookups {
            facts.record(resource, resource.key(namespace.as_deref(), name), lookup);
        }
    }
    facts.quotas = wanted
        .quotas_in
        .iter()
        .zip(quotas)
        .filter_map(|(name, list)| Some((name.clone(), list.ok()?)))
        .collect();
    let (limit_range, with_quota) = (
        Resource::of::<LimitRange>(),
        facts.quotas.iter().filter(|(_, quotas)| !quotas.is_empty()),
    );
    let ranges = with_quota.map(async |(name, _)| {
        (
            name.clone(),
            target
                .list(&limit_range, Some(name))
                .await
                .unwrap_or_default(),
        )
    });
    facts.limit_ranges = join_all(ranges).await.into_iter().collect();
    facts.services = services.and_then(Result::ok).map(|mut services| {
        services
            .iter_mut()
            .for_each(|service| _ = service.unset(&["metadata", "managedFields"]));
        services
    });
    facts
}

async fn read_group<'a>(
    target: &Target,
    resource: &Resource,
    namespace: Option<&str>,
    names: &'a BTreeSet<String>,
) -> Vec<(&'a String, Lookup<LiveObject>)> {
    // Listing would fetch Secrets that are none of our business, and CRDs of a megabyte each.
    let listable = names.len() >= LIST_FROM
        && !matches!(
            resource.kind.as_str(),
            "Secret" | "CustomResourceDefinition"
        );
    let page = OptionFuture::from(
        listable.then(|| target.page(resource, namespace, names.len() * LIST_FACTOR, "")),
    )
    .await;
    let page = page.and_then(Result::ok);
    let complete = page.as_ref().is_some_and(|page| page.next().is_none());
    let items = page.and_then(|page| page.items).unwrap_or_default();
    let mut listed: HashMap<_, _> = items
        .into_iter()
        .filter_map(|live| Some((name_of(&live)?, live)))
        .collect();
    join_all(names.iter().map(|name| {
        let found = listed.remove(name);
        async move {
            match found {
                Some(live) => (name, Lookup::Found(live)),
                None if complete => (name, Lookup::Absent),
                // Boxed, or every name would set aside room for a request that few of them make.
                None => (
                    name,
                    Box::pin(target.read_unparsed(resource, namespace, name)).await,
                ),
            }
        }
    }))
    .await
}

fn name_of(live: &LiveObject) -> Option<String> {
    #[derive(Deserialize)]
    struct Named {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    struct Metadata {
        name: String,
    }
    serde_json::from_str::<Named>(live.0.get())
        .ok()
        .map(|named| named.metadata.name)
}
