//! What an AppProject permits, and what `resource.exclusions` hides.

use serde_json::Value;

use crate::deployer::argocd::Application;
use crate::model::{Finding, Object, Rule};

/// As in Argo CD, `*` crosses every character.
pub fn glob_matches(pattern: &str, text: &str) -> bool {
    pattern == "*"
        || pattern == text
        || globset::Glob::new(pattern).is_ok_and(|glob| glob.compile_matcher().is_match(text))
}

pub fn is_excluded(object: &Value, application: &Application) -> bool {
    application.exclusions.iter().any(|exclusion| {
        let covers = |key: &str, value: &str| {
            exclusion.list(key).is_empty() || exclusion.texts(key).any(|it| glob_matches(it, value))
        };
        covers("apiGroups", object.group())
            && covers("kinds", object.kind())
            && covers("clusters", &application.destination.0)
    })
}

pub fn denial(object: &Value, application: &Application) -> Option<Finding> {
    let project = application.project.as_ref()?;
    let lists = |key: &str| {
        project["spec"].list(key).iter().any(|entry| {
            glob_matches(entry.text("group"), object.group())
                && glob_matches(entry.kind(), object.kind())
                && entry
                    .optional_text("name")
                    .is_none_or(|name| glob_matches(name, object.name()))
        })
    };
    let (what, list) = match object.namespace() {
        None if !lists("clusterResourceWhitelist") => {
            (object.kind().into(), "clusterResourceWhitelist")
        }
        None if lists("clusterResourceBlacklist") => {
            (object.kind().into(), "clusterResourceBlacklist")
        }
        Some(_)
            if project.at("spec.namespaceResourceWhitelist").is_array()
                && !lists("namespaceResourceWhitelist") =>
        {
            (object.kind().into(), "namespaceResourceWhitelist")
        }
        Some(_) if lists("namespaceResourceBlacklist") => {
            (object.kind().into(), "namespaceResourceBlacklist")
        }
        Some(namespace) if !permits_destination(project, &application.destination, namespace) => {
            (format!("the namespace {namespace}"), "destinations")
        }
        _ => return None,
    };
    let finding = Finding::error(
        Rule::ProjectDenied,
        format!("the AppProject `{}` does not permit {what}", project.name()),
    );
    Some(finding.hint(format!(
        "change the project's `{list}`, or use another project"
    )))
}

fn permits_destination(
    project: &Value,
    (server, name): &(String, String),
    namespace: &str,
) -> bool {
    let matches = |pattern: &str, value: &str| match pattern.strip_prefix('!') {
        Some(denied) => !glob_matches(denied, value),
        None => glob_matches(pattern, value),
    };
    let mut permitted = false;
    for entry in project.list("spec.destinations") {
        // Only Argo CD knows which name goes with which server, so an entry that uses the other one may match.
        let known: Vec<_> = [("server", server), ("name", name)]
            .into_iter()
            .filter_map(|(key, value)| {
                entry
                    .optional_text(key)
                    .zip(Some(value).filter(|value| !value.is_empty()))
            })
            .collect();
        let cluster =
            known.is_empty() || known.iter().any(|(pattern, value)| matches(pattern, value));
        let in_namespace = matches(entry.text("namespace"), namespace);
        let denies_cluster = !cluster && known.iter().any(|(pattern, _)| pattern.starts_with('!'));
        if (denies_cluster && in_namespace)
            || (cluster && !in_namespace && entry.text("namespace").starts_with('!'))
        {
            return false;
        }
        permitted |= cluster && in_namespace;
    }
    permitted
}
