//! Fetches a remote chart. This is a step of its own, the only one that gets the user's Helm
//! credentials.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
    slice,
    sync::{Arc, LazyLock},
};

use regex::Regex;
use serde::Deserialize;

use crate::{
    model::{Finding, SourceFile, pattern},
    repo::{LOCAL_VARIABLES, url},
    source::{
        RenderContext,
        confinement::Allowance,
        not_rendered,
        renderer::{self, RenderFailure, staging_failed},
        source_missing,
    },
    system::{files, program},
};

/// Helm has no use for the CI job's own tokens.
const CI_TOKENS: [&str; 5] = [
    "GITHUB_TOKEN",
    "GITLAB_TOKEN",
    "CI_JOB_TOKEN",
    "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
    "ACTIONS_RUNTIME_TOKEN",
];

/// The repository has answered, and lacks the chart. A 404 for its index is not among these: some
/// hosts give that to whoever is not signed in.
static NOT_THERE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r#"chart "[^"]*" .*not found in "#,
        r"|failed to fetch \S+\.tgz : 404",
        r"|(?m:: not found$)",
        r"|could not locate a version matching",
    ))
});

/// A chart in a repository of charts.
#[derive(Clone, Debug)]
pub struct RemoteChart {
    /// An `oci://` or HTTP repository.
    pub repository: String,
    pub name: String,
    /// A version, a range of them, or a digest.
    pub version: String,
}

impl RemoteChart {
    /// Writes the chart's archive to `to`.
    pub(super) async fn fetch(
        &self,
        context: &RenderContext<'_>,
        helm: &Path,
        to: &Path,
    ) -> Result<(), Box<Finding>> {
        self.vet(context.allowed_hosts)
            .map_err(|why| self.not_fetched(&why))?;

        let cached = self.cache_file();
        if let Some(cached) = &cached
            && files::copy(cached, to).is_ok()
        {
            return Ok(());
        }

        let archive = self.pull(context, helm).await?;
        if let Some(cached) = &cached
            && let Err(error) = files::replace(cached, &archive, files::PRIVATE)
        {
            tracing::debug!("the chart {} is not cached: {error}", self.name);
        }
        files::replace(to, &archive, files::PRIVATE).map_err(staging_failed)
    }

    /// The host must be allowed, and Helm must not take any part for a flag or a local path.
    fn vet(&self, allowed_hosts: &[String]) -> Result<(), String> {
        let Self {
            name, repository, ..
        } = self;
        url::check_allowed(repository, allowed_hosts)?;
        if !is_chart_name(name) || !repository.contains("://") {
            return Err(format!(
                "`{name}` in `{repository}` is no chart in a repository"
            ));
        }
        Ok(())
    }

    /// Only an exact version is cached: what a range means changes.
    fn cache_file(&self) -> Option<PathBuf> {
        if !is_exact(&self.version) && self.digest().is_none() {
            return None;
        }
        let key = format!("{} {} {}", self.repository, self.name, self.version);
        Some(files::cache_dir()?.join("charts").join(files::sha256(key)))
    }

    async fn pull(
        &self,
        context: &RenderContext<'_>,
        helm: &Path,
    ) -> Result<Vec<u8>, Box<Finding>> {
        let folder = tempfile::tempdir().map_err(staging_failed)?;
        let helm = HelmWithCredentials {
            context,
            program: helm,
            folder: folder.path(),
            repository: &self.repository,
        };

        let mut arguments = vec!["pull".to_owned()];
        if self.digest().is_none() {
            arguments.push(format!("--version={}", self.version));
        }
        arguments.extend(self.address(&helm).await);
        match helm.run("helm pull", &arguments).await {
            Ok(_) => {
                only_file_in(folder.path()).ok_or_else(|| self.not_fetched("helm left no archive"))
            }
            Err(RenderFailure::Refused(message)) if NOT_THERE.is_match(&message) => {
                Err(self.missing())
            }
            Err(RenderFailure::Refused(message)) => Err(self.not_fetched(&message)),
            Err(RenderFailure::NoAnswer(finding)) => Err(finding),
        }
    }

    /// The arguments that name the chart to `helm pull`.
    async fn address(&self, helm: &HelmWithCredentials<'_>) -> Vec<String> {
        let url = self.repository.trim_end_matches('/');
        if url.starts_with("oci://") {
            let pin = self.digest().map(|digest| format!("@{digest}"));
            return vec![format!("{url}/{}{}", self.name, pin.unwrap_or_default())];
        }

        // Helm uses a repository's credentials only under the name that the user added it with.
        match helm.updated_repository(url).await {
            Some(added) => vec![format!("{}/{}", added.name, self.name)],
            None => vec![format!("--repo={url}"), self.name.clone()],
        }
    }

    /// It stands alone, or after a tag and `@`.
    fn digest(&self) -> Option<&str> {
        let last = self.version.rsplit('@').next()?;
        last.starts_with("sha256:").then_some(last)
    }

    fn missing(&self) -> Box<Finding> {
        let chart = format!("{} {}", self.name, self.version);
        let repository = url::normalize(&self.repository);
        source_missing(format!(
            "the chart {} is not found in {repository}",
            chart.trim_end()
        ))
        .into()
    }

    fn not_fetched(&self, why: &str) -> Box<Finding> {
        not_rendered(format!("the chart {} cannot be fetched: {why}", self.name)).into()
    }
}

/// Helm as the user has set it up, but without a kubeconfig. It never renders a template.
struct HelmWithCredentials<'a> {
    context: &'a RenderContext<'a>,
    program: &'a Path,
    folder: &'a Path,
    repository: &'a String,
}

/// One entry of `helm repo list`.
#[derive(Deserialize)]
struct AddedRepository {
    name: String,
    url: String,
}

impl HelmWithCredentials<'_> {
    /// The repository that the user added for `url`, if there is one and its index can be updated.
    async fn updated_repository(&self, url: &str) -> Option<AddedRepository> {
        let list = ["repo", "list", "--output=json"];
        let listed = self.run("helm repo", &list).await.ok()?;
        let all: Vec<AddedRepository> = serde_json::from_str(&listed.text).ok()?;
        let added = all
            .into_iter()
            .find(|added| added.url.trim_end_matches('/') == url)?;

        let update = ["repo", "update", &added.name];
        self.run("helm repo", &update).await.ok()?;
        Some(added)
    }

    async fn run(
        &self,
        name: &str,
        arguments: &[impl AsRef<OsStr>],
    ) -> Result<Arc<SourceFile>, RenderFailure> {
        let mut command = program::async_command(self.program);
        for variable in CI_TOKENS.iter().chain(&LOCAL_VARIABLES) {
            command.env_remove(variable);
        }
        command
            .env("KUBECONFIG", "/dev/null")
            .current_dir(self.folder)
            .args(arguments);
        let allowance = Allowance {
            urls: slice::from_ref(self.repository),
            ..Allowance::default()
        };
        renderer::run(self.context, name, command, &allowance).await
    }
}

fn only_file_in(folder: &Path) -> Option<Vec<u8>> {
    let listed = files::list(folder).ok()?;
    files::read(listed.first()?).ok()
}

fn is_chart_name(name: &str) -> bool {
    let is_allowed = |character: char| character.is_alphanumeric() || "-_./".contains(character);
    name.starts_with(char::is_alphanumeric) && name.chars().all(is_allowed) && !name.contains("..")
}

/// Whether `version` is major, minor and patch, perhaps with a pre-release or a build after them.
fn is_exact(version: &str) -> bool {
    if version.contains([' ', '|']) {
        return false;
    }
    let version = version.trim_start_matches('v');
    let release = version.split(['-', '+']).next().unwrap_or_default();
    let parts = release.split('.');
    let numbers: Vec<u64> = parts.filter_map(|part| part.parse().ok()).collect();
    matches!(numbers[..], [_major, _minor, _patch])
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    fn an_exact_version_may_be_cached(#[values("1.2.3", "v1.2.3-rc.1+build")] version: &str) {
        assert!(is_exact(version));
    }

    #[rstest]
    fn a_range_is_never_cached(
        #[values("", "1.2", "1.2.x", "^1.2.3", "1.2.3 - 2.0.0", "1.2.3-a||2")] version: &str,
    ) {
        assert!(!is_exact(version));
    }

    #[rstest]
    #[case("https://charts.example", "--untar")]
    #[case("https://charts.example", "a/../b")]
    #[case("@stable", "web")]
    fn a_flag_or_a_path_is_no_chart(#[case] repository: &str, #[case] name: &str) {
        let chart = RemoteChart {
            repository: repository.into(),
            name: name.into(),
            version: String::new(),
        };
        assert!(chart.vet(&[]).is_err());
    }
}
