//! What Argo CD holds against an Application itself, at each refresh and before any object.

use jiff::Timestamp;

use super::{
    application::{Application, Destination},
    installation::Installation,
    jq,
    project::AppProject,
    windows,
};
use crate::model::{FieldPath, Finding, Rule};

/// An Application, with all that it is judged by.
pub struct Validation<'a> {
    pub application: &'a Application,
    /// With its name and its server, as far as they are known.
    pub destination: &'a Destination,
    pub installation: &'a Installation<'a>,
}

impl Validation<'_> {
    /// Each error stops all syncs. The fields are the Application's.
    pub fn findings(&self, project: Option<&AppProject>) -> Vec<Finding> {
        let mut findings = Vec::from_iter(self.ambiguous_destination());
        findings.extend(self.broken_expressions());
        if let Some(project) = project {
            findings.extend(self.namespace_denied(project));
            findings.extend(self.sources_denied(project));
            findings.extend(self.destination_denied(project));
            findings.extend(self.closed_window(project, Timestamp::now()));
        }
        findings
    }

    fn ambiguous_destination(&self) -> Option<Finding> {
        let written = &self.application.spec.destination;
        if written.name.is_empty() || written.server.is_empty() {
            return None;
        }
        let message = "a destination cannot have both `name` and `server`";
        let finding = Finding::error(Rule::InvalidValue, message).hint("remove one of them");
        Some(finding.field(FieldPath::of("spec.destination.name")))
    }

    fn broken_expressions(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (index, rule) in self.application.spec.ignore_differences.iter().enumerate() {
            let field = FieldPath::of("spec.ignoreDifferences")
                .index(index)
                .key("jqPathExpressions");
            for (index, expression) in rule.jq_path_expressions.iter().enumerate() {
                if let Some(mistake) = jq::mistake_in(expression) {
                    let message = format!(
                        "the jq expression `{expression}` {mistake}, so no comparison succeeds"
                    );
                    let hint = r#"correct it; a key with `-`, `.` or `/` is written as ["a/b"]"#;
                    findings.push(
                        Finding::error(Rule::InvalidValue, message)
                            .hint(hint)
                            .field(field.index(index)),
                    );
                }
            }
        }
        findings
    }

    fn namespace_denied(&self, project: &AppProject) -> Option<Finding> {
        let namespace = self.application.metadata.namespace.as_deref()?;
        if namespace == self.installation.namespace || project.permits_applications_in(namespace) {
            return None;
        }
        let what = format!("Applications in the namespace {namespace}");
        Some(
            project
                .denied(&what, "sourceNamespaces")
                .field(FieldPath::of("spec.project")),
        )
    }

    fn sources_denied(&self, project: &AppProject) -> Vec<Finding> {
        let mut findings = Vec::new();
        for source in self.application.sources() {
            if !project.permits_repository(&source.repo_url) {
                let what = format!("the repository {}", source.shown_url());
                findings.push(
                    project
                        .denied(&what, "sourceRepos")
                        .hint(or_by_a_secret("sourceRepos"))
                        .field(source.field.key("repoURL")),
                );
            }
        }
        findings
    }

    fn destination_denied(&self, project: &AppProject) -> Option<Finding> {
        let Destination {
            name,
            server,
            namespace,
        } = self.destination;
        if project.permits_destination(self.destination, namespace) {
            return None;
        }

        let cluster = if name.is_empty() { server } else { name };
        let what = format!("the destination `{namespace}` in the cluster {cluster}");
        Some(
            project
                .denied(&what, "destinations")
                .hint(or_by_a_secret("destinations"))
                .field(FieldPath::of("spec.destination")),
        )
    }

    fn closed_window(&self, project: &AppProject, now: Timestamp) -> Option<Finding> {
        let windows = project.windows_of(&self.application.metadata.name, self.destination);
        if !windows::blocks(&windows, now) {
            return None;
        }
        let message = format!(
            "a sync window of the AppProject `{}` blocks its syncs right now",
            project.name()
        );
        Some(Finding::note(Rule::Assumed, message).field(FieldPath::of("spec.project")))
    }
}

/// A Secret can name a cluster, and can give a project a cluster or a repository.
fn or_by_a_secret(list: &str) -> String {
    format!(
        "change the project's `{list}`; if a Secret in the cluster permits it, which kubevet does not read, waive this"
    )
}

pub fn project_missing(name: &str) -> Finding {
    let message =
        format!("the AppProject `{name}` does not exist, in the cluster or in the repository");
    Finding::error(Rule::DependencyMissing, message)
        .hint("correct `project`, or add the AppProject")
        .field(FieldPath::of("spec.project"))
}
