//! What the `chart` of a release means: a folder, a repository's chart, or an OCI address.

use std::path::{Path, PathBuf};

use super::{
    files::{Files, is_remote, not_fetched},
    load::refused,
    state::{Repository, WrittenRelease},
};
use crate::{
    model::Finding,
    source::{helm::RemoteChart, not_rendered},
};

/// Where a release's chart is.
#[derive(Debug)]
pub(super) enum NamedChart {
    Local(PathBuf),
    Remote(RemoteChart),
}

/// `folder` is that of the state file.
pub(super) fn find(
    release: &WrittenRelease,
    repositories: &[Repository],
    files: &Files<'_>,
    folder: &Path,
) -> Result<NamedChart, Box<Finding>> {
    let chart = release.chart.as_str();
    if let Some(remote) = remote(chart, &release.version, repositories) {
        return Ok(NamedChart::Remote(remote));
    }
    if is_remote(chart) {
        return Err(not_fetched(chart).into());
    }

    let path = files.record(&files.resolve(folder, chart)?)?;
    files.record_folder(&path);
    let tree = files.tree;
    let why = match chart.split_once('/') {
        _ if tree.is_file(&path.join("Chart.yaml")) => return Ok(NamedChart::Local(path)),
        _ if tree.absent_submodule_around(&path).is_some() => {
            format!("its chart `{chart}` is in a submodule that is not checked out")
        }
        _ if tree.is_dir(&path) => {
            format!("`{chart}` has no Chart.yaml, so helmfile makes a chart of it first")
        }
        _ if tree.is_file(&path) => format!("its chart `{chart}` is an archive"),
        // Helm may know it from `helm repo add`.
        Some((name, _)) if !name.starts_with('.') && !tree.is_dir(&folder.join(name)) => {
            format!("`repositories` does not list `{name}`")
        }
        _ => return Err(refused(&format!("the chart `{chart}` does not exist")).into()),
    };
    Err(not_rendered(why).into())
}

fn remote(chart: &str, version: &str, repositories: &[Repository]) -> Option<RemoteChart> {
    let (start, name) = chart.split_once('/')?;
    let repository = repositories.iter().find(|listed| listed.name == start);
    let address = match repository {
        Some(repository) if !repository.oci => {
            return Some(RemoteChart {
                repository: repository.url.clone(),
                name: name.into(),
                version: version.into(),
            });
        }
        Some(repository) => {
            let registry = repository.url.trim_start_matches("oci://");
            format!("oci://{}/{name}", registry.trim_end_matches('/'))
        }
        None if chart.starts_with("oci://") => chart.into(),
        None => return None,
    };

    // The last name may have a tag or a digest, and a digest counts for more than any version.
    let (repository, last) = address.rsplit_once('/')?;
    let (name, pin) = last.split_once([':', '@']).unwrap_or((last, ""));
    let is_pinned = version.is_empty() || pin.contains("sha256:");
    Some(RemoteChart {
        repository: repository.into(),
        name: name.into(),
        version: if is_pinned { pin } else { version }.into(),
    })
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    #[rstest]
    #[case("stable/web", "1.2", Some("https://charts.example web 1.2"))]
    #[case(
        "hub/team/web",
        "1.2",
        Some("oci://hub.example:5000/charts/team web 1.2")
    )]
    #[case("oci://hub.example/web", "1.2", Some("oci://hub.example web 1.2"))]
    #[case("oci://hub.example/web:1.3", "", Some("oci://hub.example web 1.3"))]
    #[case(
        "oci://hub.example/web@sha256:ab",
        "1.2",
        Some("oci://hub.example web sha256:ab")
    )]
    #[case("charts/web", "", None)]
    fn a_remote_chart_is_told_by_its_first_name(
        #[case] chart: &str,
        #[case] version: &str,
        #[case] expected: Option<&str>,
    ) {
        let repositories: Vec<Repository> = serde_json::from_value(json!([
            {"name": "stable", "url": "https://charts.example"},
            {"name": "hub", "url": "hub.example:5000/charts", "oci": true},
        ]))
        .unwrap();

        let found = remote(chart, version, &repositories)
            .map(|chart| format!("{} {} {}", chart.repository, chart.name, chart.version));

        assert_eq!(found.as_deref(), expected);
    }
}
