//! The quotas of a namespace, before and after the deploy.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{LimitRange, ResourceQuota};
use serde_json::Value;

use super::{Step, Timeline};
use crate::{
    cluster::{Read, Reads},
    model::{Lookup, Object, ObjectKey, Resource},
};

/// One quota as it is and as it will be.
pub struct QuotaVersions<'a> {
    pub key: ObjectKey,
    pub before: Option<&'a Value>,
    pub after: &'a Value,
}

impl Timeline<'_> {
    pub fn needs_quotas(&self, reads: &mut Reads) {
        let namespaces: BTreeSet<_> = self.checked_steps().filter_map(Step::namespace).collect();
        for namespace in namespaces {
            let list = |resource| Read::List(resource, Some(namespace.into()));
            reads.add_for_check(
                list(Resource::of::<ResourceQuota>()),
                "the change was not added up against quota",
            );
            if self.has_quota(namespace) {
                reads.add_for_check(
                    list(Resource::of::<LimitRange>()),
                    "default resources were not counted against quota",
                );
            }
        }
    }

    /// Whether a quota is known to bear on the namespace, now or after the deploy.
    pub fn has_quota(&self, namespace: &str) -> bool {
        let is_live = matches!(self.live_quotas(namespace), Lookup::Found([_, ..]));
        is_live || self.of_kind_in("ResourceQuota", namespace).next().is_some()
    }

    /// Whether all quotas of the namespace are known.
    pub fn knows_quotas(&self, namespace: &str) -> bool {
        self.live_quotas(namespace).known().is_ok()
    }

    pub fn changes_quota(&self, namespace: &str, name: &str) -> bool {
        self.altering(&key_of(namespace, name)).next().is_some()
    }

    /// Those that are known, by name.
    pub fn quotas_of(&self, namespace: &str) -> Vec<QuotaVersions<'_>> {
        let mut quotas = BTreeMap::new();
        if let Lookup::Found(live) = self.live_quotas(namespace) {
            for quota in live {
                let key = key_of(namespace, quota.name());
                quotas.insert(
                    quota.name(),
                    QuotaVersions {
                        key,
                        before: Some(quota),
                        after: quota,
                    },
                );
            }
        }

        for step in self.of_kind_in("ResourceQuota", namespace) {
            let name = step.key.name.as_str();
            let before = quotas
                .get(name)
                .and_then(|quota: &QuotaVersions<'_>| quota.before);
            quotas.insert(
                name,
                QuotaVersions {
                    key: step.key.clone(),
                    before,
                    after: step.object(),
                },
            );
        }
        quotas.into_values().collect()
    }

    fn live_quotas(&self, namespace: &str) -> Lookup<&[Value]> {
        self.facts
            .list(&Resource::of::<ResourceQuota>(), Some(namespace))
    }
}

pub(super) fn key_of(namespace: &str, name: &str) -> ObjectKey {
    ObjectKey::new("", "ResourceQuota", Some(namespace), name)
}
