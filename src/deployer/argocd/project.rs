//! An AppProject, and what it permits.

use regex::Regex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    application::Destination,
    cluster::KnownCluster,
    patterns::{self, Syntax, glob_matches},
    windows::SyncWindow,
};
use crate::{
    deployer::declare::typed::Metadata,
    k8s::selector::selects,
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
    /// Patterns, which `!` negates.
    source_repos: Vec<String>,
    /// Each field is such a pattern too.
    destinations: Vec<Destination>,
    /// Where Applications may be, besides Argo CD's own namespace.
    source_namespaces: Vec<String>,
    sync_windows: Vec<SyncWindow>,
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
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn is_selected_by(&self, selector: &Value) -> bool {
        selects(
            selector,
            &json!({"metadata": {"labels": self.metadata.labels}}),
        )
    }

    /// Adds the lists of a global project to its own.
    pub fn inherit(&mut self, global: Self) {
        let (own, global) = (&mut self.spec, global.spec);
        own.source_repos.extend(global.source_repos);
        own.destinations.extend(global.destinations);
        own.sync_windows.extend(global.sync_windows);
        own.cluster_resource_whitelist
            .extend(global.cluster_resource_whitelist);
        own.cluster_resource_blacklist
            .extend(global.cluster_resource_blacklist);
        own.namespace_resource_blacklist
            .extend(global.namespace_resource_blacklist);
        for kind in global.namespace_resource_whitelist.unwrap_or_default() {
            own.namespace_resource_whitelist
                .get_or_insert_default()
                .push(kind);
        }
    }

    pub fn permit_repository(&mut self, url: String) {
        self.spec.source_repos.push(url);
    }

    pub fn permit_cluster(&mut self, cluster: &KnownCluster) {
        for namespace in cluster.namespaces.split(',').map(str::trim) {
            self.spec.destinations.push(Destination {
                server: cluster.server.clone(),
                name: String::new(),
                namespace: if namespace.is_empty() { "*" } else { namespace }.into(),
            });
        }
    }

    /// One pattern must match, and one that `!` negates matches all but what it forbids.
    pub fn permits_repository(&self, url: &str) -> bool {
        let url = normalized_url(url);
        let matches =
            |pattern: &str| patterns::compile(&normalized_url(pattern), Syntax::Url).is_match(&url);

        let mut is_permitted = false;
        for pattern in &self.spec.source_repos {
            match pattern.strip_prefix('!') {
                Some(forbidden) if matches(forbidden) => return false,
                Some(_) => is_permitted = true,
                None => is_permitted |= pattern == "*" || matches(pattern),
            }
        }
        is_permitted
    }

    pub fn permits_applications_in(&self, namespace: &str) -> bool {
        self.spec.source_namespaces.iter().any(|pattern| {
            match pattern
                .strip_prefix('/')
                .and_then(|rest| rest.strip_suffix('/'))
            {
                Some(expression) => {
                    Regex::new(expression).is_ok_and(|regex| regex.is_match(namespace))
                }
                None => glob_matches(pattern, namespace),
            }
        })
    }

    /// One entry must match, and an entry that negates the cluster or the namespace beats it. This
    /// follows `isDestinationMatched` case by case, with its quirks.
    pub fn permits_destination(&self, destination: &Destination, namespace: &str) -> bool {
        let mut is_permitted = false;
        for entry in &self.spec.destinations {
            let name = fit_if_known(&entry.name, &destination.name);
            let server = fit_if_known(&entry.server, &destination.server);

            match (name, server, fit(&entry.namespace, namespace)) {
                (Fit::Matches, _, Fit::Matches) | (_, Fit::Matches, Fit::Matches) => {
                    is_permitted = true;
                }
                (Fit::Forbidden, _, _)
                | (_, Fit::Forbidden, Fit::Matches)
                | (_, Fit::Matches, Fit::Forbidden) => return false,
                _ => {}
            }
        }
        is_permitted
    }

    pub fn windows_of(&self, application: &str, destination: &Destination) -> Vec<&SyncWindow> {
        let windows = self.spec.sync_windows.iter();
        windows
            .filter(|window| window.covers(application, destination))
            .collect()
    }

    /// The finding for an object that the project does not permit.
    pub fn denial(&self, object: &Value, destination: &Destination) -> Option<Finding> {
        if let Some(list) = self.spec.list_that_denies_kind(object) {
            return Some(self.denied(object.kind(), list));
        }
        let namespace = object.namespace()?;
        // The destination's own namespace is the Application's fault, and is reported there.
        if namespace == destination.namespace || self.permits_destination(destination, namespace) {
            return None;
        }
        Some(self.denied(&format!("the namespace {namespace}"), "destinations"))
    }

    /// `list` is the field that would have to permit it.
    pub fn denied(&self, what: &str, list: &str) -> Finding {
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
}

impl KindPattern {
    fn matches(&self, object: &Value) -> bool {
        let name = self.name.as_deref().unwrap_or("*");
        glob_matches(&self.group, object.group())
            && glob_matches(&self.kind, object.kind())
            && glob_matches(name, object.name())
    }
}

/// How a value stands to a pattern.
#[derive(Clone, Copy)]
enum Fit {
    Matches,
    /// The pattern is `!` and one that matches.
    Forbidden,
    Differs,
}

fn fit(pattern: &str, value: &str) -> Fit {
    match pattern.strip_prefix('!') {
        Some(forbidden) if glob_matches(forbidden, value) => Fit::Forbidden,
        Some(_) => Fit::Matches,
        None if glob_matches(pattern, value) => Fit::Matches,
        None => Fit::Differs,
    }
}

/// Where only Argo CD knows which name goes with which server, the unknown one may match.
fn fit_if_known(pattern: &str, value: &str) -> Fit {
    match (pattern, value) {
        ("", _) => Fit::Differs,
        (_, "") => Fit::Matches,
        _ => fit(pattern, value),
    }
}

/// As Argo CD has it: the two spellings for SSH are one, and HTTPS is another.
pub fn normalized_url(url: &str) -> String {
    let mut url = url.trim().to_lowercase();
    if !url.contains("://") && url.contains('@') {
        url = url.replacen(':', "/", 1);
    }
    let url = url.strip_suffix(".git").unwrap_or(&url);
    url.strip_prefix("ssh://").unwrap_or(url).into()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::deployer::declare::typed;

    fn project(spec: Value) -> AppProject {
        typed::read(&json!({"metadata": {}, "spec": spec})).unwrap()
    }

    const ANY: (&str, &str, &str) = ("*", "", "*");

    #[rstest]
    #[case::any(&[ANY], true)]
    #[case::none(&[], false)]
    #[case::no_cluster(&[("", "", "*")], false)]
    #[case::other_namespace(&[("", "*", "team-*")], false)]
    #[case::other_cluster(&[("", "test", "*")], false)]
    #[case::by_a_server_that_is_not_known(&[("https://a", "", "shop")], true)]
    #[case::negated_namespace(&[ANY, ("*", "", "!shop")], false)]
    #[case::negated_name(&[ANY, ("", "!live", "*")], false)]
    #[case::another_name_negated(&[("", "!test", "*")], true)]
    fn a_destination_must_match_and_not_be_negated(
        #[case] entries: &[(&str, &str, &str)],
        #[case] is_permitted: bool,
    ) {
        let as_written = |(server, name, namespace): &_| json!({"server": server, "name": name, "namespace": namespace});
        let destinations: Vec<_> = entries.iter().map(as_written).collect();
        let live = Destination {
            name: "live".into(),
            ..Destination::default()
        };

        let project = project(json!({"destinations": destinations}));
        assert_eq!(project.permits_destination(&live, "shop"), is_permitted);
    }

    #[rstest]
    #[case(&["*"], true)]
    #[case(&[], false)]
    #[case(&["ssh://git@git.example/Team/shop"], true)]
    #[case(&["git@git.example:team/*"], true)]
    #[case(&["git@git.example:*"], false)]
    #[case(&["git@git.example:**"], true)]
    #[case(&["https://git.example/team/shop"], false)]
    #[case(&["*", "!git@git.example:team/*"], false)]
    #[case(&["!git@git.example:other/*"], true)]
    fn a_repository_must_match_and_not_be_negated(
        #[case] patterns: &[&str],
        #[case] is_permitted: bool,
    ) {
        let project = project(json!({"sourceRepos": patterns}));

        assert_eq!(
            project.permits_repository("git@git.example:team/shop.git"),
            is_permitted
        );
    }

    #[rstest]
    #[case("team-*", true)]
    #[case("/^team-[ab]$/", true)]
    #[case("shop", false)]
    fn a_source_namespace_is_a_glob_or_an_expression(
        #[case] pattern: &str,
        #[case] is_permitted: bool,
    ) {
        let project = project(json!({"sourceNamespaces": [pattern]}));

        assert_eq!(project.permits_applications_in("team-a"), is_permitted);
    }
}
