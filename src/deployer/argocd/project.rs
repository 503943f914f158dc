//! An AppProject, and what it permits.

use serde::Deserialize;
use serde_json::Value;

use super::{application::Destination, glob_matches};
use crate::{
    deployer::declare::typed::Metadata,
    model::{Finding, Object, Rule},
};

/// Limits what its Applications may deploy, and where.
#[derive(Debug, Deserialize)]
pub struct AppProject {
    metadata: Metadata,
    #[serde(default)]
    spec: ProjectSpec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ProjectSpec {
    /// Each field is a pattern, which `!` negates.
    destinations: Vec<Destination>,
    cluster_resource_whitelist: Vec<KindPattern>,
    cluster_resource_blacklist: Vec<KindPattern>,
    /// Without it, every namespaced kind is permitted.
    namespace_resource_whitelist: Option<Vec<KindPattern>>,
    namespace_resource_blacklist: Vec<KindPattern>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct KindPattern {
    group: String,
    kind: String,
    name: Option<String>,
}

impl AppProject {
    /// The finding for an object that the project does not permit.
    pub fn denial(&self, object: &Value, destination: &Destination) -> Option<Finding> {
        if let Some(list) = self.spec.list_that_denies_kind(object) {
            return Some(self.denied(object.kind(), list));
        }
        let namespace = object.namespace()?;
        if self.spec.permits_destination(destination, namespace) {
            return None;
        }
        Some(self.denied(&format!("the namespace {namespace}"), "destinations"))
    }

    fn denied(&self, what: &str, list: &str) -> Finding {
        let name = &self.metadata.name;
        let message = format!("the AppProject `{name}` does not permit {what}");
        let hint = format!("change the project's `{list}`, or use another project");
        Finding::error(Rule::ProjectDenied, message).hint(hint)
    }
}

impl ProjectSpec {
    fn list_that_denies_kind(&self, object: &Value) -> Option<&'static str> {
        let is_in = |list: &[KindPattern]| list.iter().any(|pattern| pattern.matches(object));

        if object.namespace().is_none() {
            if !is_in(&self.cluster_resource_whitelist) {
                return Some("clusterResourceWhitelist");
            }
            if is_in(&self.cluster_resource_blacklist) {
                return Some("clusterResourceBlacklist");
            }
            return None;
        }

        if let Some(whitelist) = &self.namespace_resource_whitelist
            && !is_in(whitelist)
        {
            return Some("namespaceResourceWhitelist");
        }
        if is_in(&self.namespace_resource_blacklist) {
            return Some("namespaceResourceBlacklist");
        }
        None
    }

    /// One entry must match, and an entry that negates the cluster or the namespace beats it.
    fn permits_destination(&self, destination: &Destination, namespace: &str) -> bool {
        let mut is_permitted = false;
        for entry in &self.destinations {
            match (
                match_cluster(entry, destination),
                match_pattern(&entry.namespace, namespace),
            ) {
                (PatternFit::Matches, PatternFit::Matches) => is_permitted = true,
                (PatternFit::Negated, PatternFit::Matches)
                | (PatternFit::Matches, PatternFit::Negated) => return false,
                _ => {}
            }
        }
        is_permitted
    }
}

impl KindPattern {
    fn matches(&self, object: &Value) -> bool {
        let name = self.name.as_deref().unwrap_or("*");
        glob_matches(&self.group, object.group())
            && glob_matches(&self.kind, object.kind())
            && glob_matches(name, object.name())
    }
}

/// How a value stands to a pattern. Of several patterns, the first in this order counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum PatternFit {
    Matches,
    /// The pattern is `!` and one that matches.
    Negated,
    Differs,
}

fn match_pattern(pattern: &str, value: &str) -> PatternFit {
    match pattern.strip_prefix('!') {
        Some(denied) if glob_matches(denied, value) => PatternFit::Negated,
        Some(_) => PatternFit::Matches,
        None if glob_matches(pattern, value) => PatternFit::Matches,
        None => PatternFit::Differs,
    }
}

/// Only Argo CD knows which name goes with which server, so an entry that uses the other of the two
/// may match.
fn match_cluster(entry: &Destination, destination: &Destination) -> PatternFit {
    let pairs = [
        (&entry.server, &destination.server),
        (&entry.name, &destination.name),
    ];
    pairs
        .into_iter()
        .filter(|(pattern, value)| !pattern.is_empty() && !value.is_empty())
        .map(|(pattern, value)| match_pattern(pattern, value))
        .min()
        .unwrap_or(PatternFit::Matches)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;
    use crate::deployer::declare::typed;

    #[rstest]
    #[case::any(json!([{"name": "*", "namespace": "*"}]), true)]
    #[case::none(json!(null), false)]
    #[case::other_namespace(json!([{"name": "*", "namespace": "team-*"}]), false)]
    #[case::other_cluster(json!([{"name": "test", "namespace": "*"}]), false)]
    #[case::by_server(json!([{"server": "https://a", "namespace": "shop"}]), true)]
    #[case::negated_namespace(json!([{"namespace": "*"}, {"namespace": "!shop"}]), false)]
    #[case::negated_name(json!([{"namespace": "*"}, {"name": "!live", "namespace": "*"}]), false)]
    fn a_destination_must_match_and_not_be_negated(
        #[case] destinations: Value,
        #[case] is_permitted: bool,
    ) {
        let spec: ProjectSpec = typed::read(&json!({"destinations": destinations})).unwrap();
        let live = Destination {
            name: "live".into(),
            ..Destination::default()
        };

        assert_eq!(spec.permits_destination(&live, "shop"), is_permitted);
    }
}
