//! What the change does to the limits that Pods meet: LimitRanges, Pod Security, and the demands of
//! quotas.

use k8s_openapi::api::core::v1::LimitRange;
use serde_json::Value;

use super::{Step, Timeline};
use crate::{
    k8s::{
        limit_range::{Breach, Limits},
        pod_security::SecurityLevel,
        quota::Quota,
        usage::PodTraits,
        wording::Cause,
    },
    model::{Lookup, ObjectKey, Resource},
};

impl<'a> Timeline<'a> {
    /// A Pod or template with the resources that the namespace gives it today.
    pub fn with_defaults_before(&self, pod: &Value, namespace: &str) -> Value {
        let mut pod = pod.clone();
        // A failed read is reported with the quota that the defaults count against.
        if let Lookup::Found(ranges) = self
            .facts
            .list(&Resource::of::<LimitRange>(), Some(namespace))
        {
            for limits in ranges.iter().filter_map(Limits::of) {
                limits.add_defaults(&mut pod);
            }
        }
        pod
    }

    /// A Pod or template with the resources that the namespace gives it after the deploy.
    pub fn with_defaults_after(&self, pod: &Value, namespace: &str) -> Value {
        let mut pod = pod.clone();
        for range in self.changed_limit_ranges(namespace) {
            if let Some(limits) = Limits::of(range.object()) {
                limits.add_defaults(&mut pod);
            }
        }
        self.with_defaults_before(&pod, namespace)
    }

    /// The first LimitRange of the change that gives the Pod resources, and the Pod with them.
    pub fn new_defaults_for(&self, pod: &Value, namespace: &str) -> Option<(&Step<'a>, Value)> {
        for range in self.changed_limit_ranges(namespace) {
            let mut defaulted = pod.clone();
            if let Some(limits) = Limits::of(range.object()) {
                limits.add_defaults(&mut defaulted);
            }
            if defaulted != *pod {
                return Some((range, defaulted));
            }
        }
        None
    }

    /// The step of the change that lifts this refusal of a Pod.
    pub fn lifting(&self, cause: &Cause, namespace: &str) -> Option<&Step<'a>> {
        match cause {
            Cause::PodSecurity { refused_from } => {
                let step = self.changing(&ObjectKey::of_namespace(namespace))?;
                let level = SecurityLevel::enforced_in(step.object())?;
                (level < *refused_from).then_some(step)
            }
            Cause::LimitRange { breaches } if !breaches.is_empty() => self
                .changed_limit_ranges(namespace)
                .find(|range| self.widens(range, breaches)),
            Cause::QuotaNeedsResources { quota, resources } => {
                let step = self.changing(&super::quotas::key_of(namespace, quota))?;
                let quota = Quota::of(step.object())?;
                let still_demands = resources
                    .iter()
                    .any(|resource| quota.hard.contains_key(resource));
                (!still_demands).then_some(step)
            }
            _ => None,
        }
    }

    /// The step that brings a quota which covers the Pod.
    pub fn covering_quota(&self, pod: &Value, namespace: &str, cause: &Cause) -> Option<&Step<'a>> {
        let Cause::NoCoveringQuota { needs_scopes } = *cause else {
            return None;
        };
        let traits = PodTraits::of(&pod["spec"]);
        let covers =
            |quota: Quota| quota.counts(Some(&traits)) && (quota.has_scopes() || !needs_scopes);

        let mut quotas = self.of_kind_in("ResourceQuota", namespace);
        quotas.find(|step| step.is_checked() && Quota::of(step.object()).is_some_and(covers))
    }

    fn changed_limit_ranges(
        &self,
        namespace: &str,
    ) -> impl Iterator<Item = &Step<'a>> + use<'_, 'a> {
        self.of_kind_in("LimitRange", namespace)
            .filter(|step| step.is_checked())
    }

    /// Whether each bound that was breached is this range's, and wide enough in its new version.
    fn widens(&self, range: &Step<'_>, breaches: &[Breach]) -> bool {
        let Lookup::Found(live) = self.live(range) else {
            return false;
        };
        let (Some(old), Some(new)) = (Limits::of(&live), Limits::of(range.object())) else {
            return false;
        };
        breaches
            .iter()
            .all(|breach| old.is_breached_by(breach) && new.allows(breach))
    }
}
