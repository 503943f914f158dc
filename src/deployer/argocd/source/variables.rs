//! `$ARGOCD_APP_NAME` and its kin, which some options of a source may use.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::{ApplicationSource, RepoServer};

/// Those that a plugin finds in its environment.
pub(super) const BUILD_VARIABLES: [&str; 9] = [
    "ARGOCD_APP_NAME",
    "ARGOCD_APP_NAMESPACE",
    "ARGOCD_APP_PROJECT_NAME",
    "ARGOCD_APP_REVISION",
    "ARGOCD_APP_REVISION_SHORT",
    "ARGOCD_APP_REVISION_SHORT_8",
    "ARGOCD_APP_SOURCE_REPO_URL",
    "ARGOCD_APP_SOURCE_PATH",
    "ARGOCD_APP_SOURCE_TARGET_REVISION",
];

impl RepoServer<'_> {
    /// Any other variable is empty, and `$$` is `$`.
    pub(super) fn expand(&self, text: &str, source: &ApplicationSource) -> String {
        static VARIABLE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\$(?:\$|\{\w+\}|\w+)").expect("a valid pattern"));

        let expanded = VARIABLE.replace_all(text, |found: &Captures<'_>| match &found[0] {
            "$$" => "$".into(),
            variable => self.value_of(variable.trim_matches(['$', '{', '}']), source),
        });
        expanded.into()
    }

    fn value_of(&self, name: &str, source: &ApplicationSource) -> String {
        let spec = &self.application.spec;
        match name {
            "ARGOCD_APP_NAME" => self.application.metadata.name.clone(),
            "ARGOCD_APP_NAMESPACE" => spec.destination.namespace.clone(),
            "ARGOCD_APP_PROJECT_NAME" => self.application.project().into(),
            "ARGOCD_APP_REVISION" => self.revision(source),
            "ARGOCD_APP_REVISION_SHORT" => format!("{:.7}", self.revision(source)),
            "ARGOCD_APP_REVISION_SHORT_8" => format!("{:.8}", self.revision(source)),
            "ARGOCD_APP_SOURCE_REPO_URL" => source.repo_url.clone(),
            "ARGOCD_APP_SOURCE_PATH" => source.path.clone(),
            "ARGOCD_APP_SOURCE_TARGET_REVISION" => source.target_revision.to_string(),
            _ => String::new(),
        }
    }

    /// The commit of a source in this repository, or else the version that it asks for.
    fn revision(&self, source: &ApplicationSource) -> String {
        if let Ok(tree) = self.tree_of(source)
            && let Some(commit) = tree.head()
        {
            return commit.into();
        }
        source.target_revision.to_string()
    }
}
