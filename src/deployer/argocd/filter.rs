//! The kinds that Argo CD does not see, and so never syncs.

use serde::Deserialize;
use serde_json::Value;

use super::patterns::glob_matches;
use crate::model::{Finding, Object, Rule};

/// `resource.exclusions` and `resource.inclusions` of argocd-cm.
#[derive(Clone, Debug, Default)]
pub struct KindFilter {
    pub exclusions: Vec<FilterRule>,
    pub inclusions: Vec<FilterRule>,
}

/// An empty list stands for all.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FilterRule {
    api_groups: Vec<String>,
    kinds: Vec<String>,
    clusters: Vec<String>,
}

impl KindFilter {
    /// The warning for an object that is hidden in the cluster at `server`.
    pub fn hides(&self, object: &Value, server: &str) -> Option<Finding> {
        let mut exclusions = self.exclusions.iter().filter(|rule| rule.is_for(server));
        let inclusions: Vec<_> = self
            .inclusions
            .iter()
            .filter(|rule| rule.is_for(server))
            .collect();

        let (why, hint) = if is_always_hidden(object) {
            ("Argo CD does not see this kind", "remove the object")
        } else if exclusions.any(|rule| rule.covers(object)) {
            (
                "this kind is in Argo CD's `resource.exclusions`",
                "remove the object, or the exclusion from argocd-cm",
            )
        } else if !inclusions.is_empty() && !inclusions.iter().any(|rule| rule.covers(object)) {
            (
                "this kind is not in Argo CD's `resource.inclusions`",
                "remove the object, or include its kind in argocd-cm",
            )
        } else {
            return None;
        };
        Some(Finding::warning(Rule::NotSent, format!("{why}, so it is never synced")).hint(hint))
    }
}

impl FilterRule {
    fn is_for(&self, server: &str) -> bool {
        any_matches(&self.clusters, server)
    }

    /// A kind is no pattern, apart from a lone `*`.
    fn covers(&self, object: &Value) -> bool {
        let is_its_kind = |kind: &String| kind == "*" || kind == object.kind();
        any_matches(&self.api_groups, object.group())
            && (self.kinds.is_empty() || self.kinds.iter().any(is_its_kind))
    }
}

fn any_matches(patterns: &[String], text: &str) -> bool {
    patterns.is_empty() || patterns.iter().any(|pattern| glob_matches(pattern, text))
}

fn is_always_hidden(object: &Value) -> bool {
    ["events.k8s.io", "metrics.k8s.io"].contains(&object.group())
        || object.is("", "Event")
        || object.is("coordination.k8s.io", "Lease")
}
