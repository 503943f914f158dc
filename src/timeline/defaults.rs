//! The resources that LimitRanges give to Pods, before and after the deploy.

use k8s_openapi::api::core::v1::LimitRange;
use serde_json::Value;

use super::{Step, Timeline};
use crate::{
    k8s::limit_range::Limits,
    model::{Lookup, Resource},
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

    fn changed_limit_ranges(
        &self,
        namespace: &str,
    ) -> impl Iterator<Item = &Step<'a>> + use<'_, 'a> {
        self.of_kind_in("LimitRange", namespace)
            .filter(|step| step.is_checked())
    }
}
