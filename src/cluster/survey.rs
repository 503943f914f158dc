//! Reads the live objects that a change concerns, in as few requests as is gentle.

use std::collections::{BTreeMap, HashMap};

use futures_util::future::join_all;

use super::{Facts, Target, facts::LiveObject};
use crate::model::{Effect, Finding, Lookup, Object, ObjectKey, Resource, Unread};

/// From this many objects of one kind in one namespace, a list is cheaper than a request for each.
const LIST_FROM: usize = 4;
/// A list may bring this many objects per wanted one, so a small change never downloads a large
/// namespace.
const LIST_FACTOR: usize = 4;
/// A list would fetch Secrets that are none of our business, and CRDs of a megabyte each.
const NEVER_LISTED: [&str; 2] = ["Secret", "CustomResourceDefinition"];

/// So many of those take more than one round trip.
const COSTLY_FROM: usize = 32;

/// One thing to find out about a cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Read {
    Object(Resource, ObjectKey),
    /// Only whether the object is there.
    Existence(Resource, ObjectKey),
    /// In one namespace, or in all.
    List(Resource, Option<String>),
}

/// All that is to be found out, each with what goes unchecked if that fails.
#[derive(Default)]
pub struct Reads(BTreeMap<Read, Option<&'static str>>);

impl Reads {
    /// A read that a check rests on. If it fails, the report says so, and `consequence` follows
    /// "cannot list …, so".
    pub fn add_for_check(&mut self, read: Read, consequence: &'static str) {
        self.0.entry(read).or_default().get_or_insert(consequence);
    }

    /// A read whose failure shows in the answer for an object.
    pub fn add_for_answer(&mut self, read: Read) {
        self.0.entry(read).or_default();
    }

    /// Makes the reads that have not been tried yet.
    pub async fn make(&self, target: &Target, facts: &mut Facts) {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        let mut existences = Vec::new();
        let mut lists = Vec::new();
        for read in self.0.keys().filter(|read| !facts.has_tried(read)) {
            match read {
                Read::Object(resource, key) => groups
                    .entry((resource, &key.namespace))
                    .or_default()
                    .push(key),
                Read::Existence(resource, key) => existences.push((resource, key)),
                Read::List(resource, namespace) => lists.push((resource, namespace.as_deref())),
            }
        }

        // Before many are read one by one, it pays to learn whether their namespace exists.
        let (mut costly, groups): (Groups<'_>, Groups<'_>) =
            groups.into_iter().partition(|((resource, _), keys)| {
                is_never_listed(resource) && keys.len() >= COSTLY_FROM
            });

        let (grouped, existing, listed) = tokio::join!(
            read_groups(target, &groups),
            join_all(
                existences
                    .iter()
                    .map(|(resource, key)| read_existence(target, resource, key))
            ),
            join_all(
                lists
                    .iter()
                    .map(|(resource, namespace)| read_list(target, resource, *namespace))
            ),
        );

        for (resource, key, lookup) in grouped {
            facts.record_object(resource, key, lookup);
        }
        for ((_, key), lookup) in existences.into_iter().zip(existing) {
            facts.record_existence(key, lookup);
        }
        for ((resource, namespace), objects) in lists.into_iter().zip(listed) {
            facts.record_list(resource, namespace, objects);
        }

        let is_lacking = |namespace: &Option<String>| {
            namespace
                .as_deref()
                .is_some_and(|name| facts.lacks_namespace(name))
        };
        let nowhere: Groups<'_> = costly
            .extract_if(.., |(_, namespace), _| is_lacking(namespace))
            .collect();
        for ((resource, _), keys) in nowhere {
            for key in keys {
                facts.record_object(resource, key, Lookup::Absent);
            }
        }
        for (resource, key, lookup) in read_groups(target, &costly).await {
            facts.record_object(resource, key, lookup);
        }
    }

    /// The findings for the supporting reads that failed.
    pub async fn failures(&self, target: &Target, facts: &Facts) -> Vec<Finding> {
        let mut failed = BTreeMap::<_, Vec<Unread>>::new();
        let mut withheld = BTreeMap::<_, Vec<Unread>>::new();
        for (read, consequence) in &self.0 {
            let (Some(consequence), Some(unread)) = (consequence, facts.failure_of(read)) else {
                continue;
            };
            if unread.failure.is_missing_right() && target.withholds(read.resource()).await {
                withheld.entry(consequence).or_default().push(unread);
            } else {
                failed.entry(consequence).or_default().push(unread);
            }
        }

        let mut findings = Vec::new();
        for (consequence, reads) in failed {
            findings.extend(Unread::findings(&reads, consequence));
        }
        // No healthy change could be rid of a warning for what the credential lacks on purpose.
        for (consequence, reads) in withheld {
            for finding in Unread::findings(&reads, consequence) {
                let hint = "`kubevet rbac --help` says which kinds are withheld, and why";
                findings.push(finding.with_effect(Effect::Note).hint(hint));
            }
        }
        findings
    }
}

impl Read {
    fn resource(&self) -> &Resource {
        match self {
            Self::Object(resource, _) | Self::Existence(resource, _) | Self::List(resource, _) => {
                resource
            }
        }
    }
}

/// The start of a list, by name.
#[derive(Default)]
struct Listed {
    objects: HashMap<String, LiveObject>,
    is_complete: bool,
}

/// The keys that are wanted, by kind and namespace.
type Groups<'a> = BTreeMap<(&'a Resource, &'a Option<String>), Vec<&'a ObjectKey>>;

async fn read_groups<'a>(
    target: &Target,
    groups: &Groups<'a>,
) -> Vec<(&'a Resource, &'a ObjectKey, Lookup<LiveObject>)> {
    let reads = groups
        .iter()
        .map(|((resource, _), keys)| read_group(target, resource, keys));

    let mut found = Vec::new();
    for (((resource, _), keys), lookups) in groups.iter().zip(join_all(reads).await) {
        found.extend(
            keys.iter()
                .zip(lookups)
                .map(|(key, lookup)| (*resource, *key, lookup)),
        );
    }
    found
}

fn is_never_listed(resource: &Resource) -> bool {
    NEVER_LISTED.contains(&resource.kind.as_str())
}

/// The keys are of one kind and namespace.
async fn read_group(
    target: &Target,
    resource: &Resource,
    keys: &[&ObjectKey],
) -> Vec<Lookup<LiveObject>> {
    let mut listed = list_if_cheaper(target, resource, keys).await;
    let is_complete = listed.is_complete;

    let lookups = keys.iter().map(|key| {
        let found = listed.objects.remove(&key.name);
        async move {
            match found {
                Some(live) => Lookup::Found(live),
                None if is_complete => Lookup::Absent,
                // Boxed, or every name would set aside room for a request that few of them make.
                None => {
                    Box::pin(target.read_unparsed(resource, key.namespace.as_deref(), &key.name))
                        .await
                }
            }
        }
    });
    join_all(lookups).await
}

async fn list_if_cheaper(target: &Target, resource: &Resource, keys: &[&ObjectKey]) -> Listed {
    let mut listed = Listed::default();
    if keys.len() < LIST_FROM || is_never_listed(resource) {
        return listed;
    }

    // Where the list fails, each object is read on its own.
    let namespace = keys[0].namespace.as_deref();
    if let Ok(page) = target
        .page(resource, namespace, keys.len() * LIST_FACTOR, "")
        .await
    {
        listed.is_complete = page.next().is_none();
        for live in page.items.into_iter().flatten() {
            if let Some(name) = live.name() {
                listed.objects.insert(name, live);
            }
        }
    }
    listed
}

async fn read_existence(target: &Target, resource: &Resource, key: &ObjectKey) -> Lookup<()> {
    Box::pin(target.exists(resource, key.namespace.as_deref(), &key.name)).await
}

async fn read_list(
    target: &Target,
    resource: &Resource,
    namespace: Option<&str>,
) -> Result<Vec<serde_json::Value>, Unread> {
    let mut objects = target.list(resource, namespace).await?;
    for object in &mut objects {
        // No check reads these, and they are most of an object's size.
        object.unset(&["metadata", "managedFields"]);
    }
    Ok(objects)
}
