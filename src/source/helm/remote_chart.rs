//! Fetches a remote chart. This is a step of its own, the only one that gets the user's Helm credentials.

use std::{io::Read, path::Path};

use tokio::process::Command;

use crate::source::RenderContext;
use crate::source::not_rendered;
use crate::{
    model::{Finding, Object},
    repo::git,
    source::renderer::Failure,
    system::files,
};

#[derive(Clone, Debug)]
pub struct RemoteChart {
    /// An `oci://` or HTTP repository.
    pub repository: String,
    pub name: String,
    pub version: String,
}

impl RemoteChart {
    fn is_pinned(&self) -> bool {
        let numbers = self
            .version
            .trim_start_matches('v')
            .split(['-', '+'])
            .next()
            .unwrap_or_default();
        !self.version.contains([' ', '|'])
            && numbers
                .split('.')
                .filter(|number| number.parse::<u64>().is_ok())
                .count()
                == 3
    }

    /// Writes the archive to `to`. Only an exact version is cached: what a range means changes.
    pub async fn fetch(
        &self,
        context: &RenderContext<'_>,
        helm: &Path,
        to: &Path,
    ) -> Result<(), Box<Finding>> {
        let failed = |why: String| {
            Box::new(not_rendered(format!(
                "the chart {} cannot be fetched: {why}",
                self.name
            )))
        };
        crate::repo::url::check_allowed(&self.repository, context.allowed_hosts).map_err(failed)?;
        let is_name = self.name.starts_with(char::is_alphanumeric)
            && self
                .name
                .chars()
                .all(|c| c.is_alphanumeric() || "-_./".contains(c));
        if !is_name || self.name.contains("..") || !self.repository.contains("://") {
            return Err(failed(format!(
                "`{}` in `{}` is no chart in a repository",
                self.name, self.repository
            )));
        }
        let key = files::sha256(format!(
            "{} {} {}",
            self.repository, self.name, self.version
        ));
        let cached = files::cache_dir()
            .filter(|_| self.is_pinned())
            .map(|cache| cache.join("charts").join(key));
        if cached
            .as_ref()
            .is_some_and(|cached| crate::repo::tree::copy(cached, to).is_ok())
        {
            return Ok(());
        }
        let folder = tempfile::tempdir().map_err(crate::source::renderer::staging_failed)?;
        let mut pull = with_credentials(helm, folder.path());
        pull.args(["pull", &format!("--version={}", self.version)])
            .args(self.reference(context, helm, folder.path()).await);
        crate::source::renderer::run(context, "helm pull", pull)
            .await
            .map_err(|failure| match failure {
                Failure::Refused(message) => failed(message),
                Failure::Other(finding) => finding,
            })?;
        let archive = folder
            .path()
            .read_dir()
            .ok()
            .and_then(|mut entries| std::fs::read(entries.next()?.ok()?.path()).ok());
        let archive = archive.ok_or_else(|| failed("helm left no archive".into()))?;
        cached
            .iter()
            .for_each(|cached| _ = files::replace(cached, &archive, 0o600));
        files::replace(to, &archive, 0o600).map_err(crate::source::renderer::staging_failed)
    }

    /// Helm uses a repository's credentials only when it is addressed by the name that the user added it under.
    async fn reference(
        &self,
        context: &RenderContext<'_>,
        helm: &Path,
        folder: &Path,
    ) -> Vec<String> {
        let url = self.repository.trim_end_matches('/');
        if url.starts_with("oci://") {
            return vec![format!("{url}/{}", self.name)];
        }
        let run = async |arguments: &[&str]| {
            let mut command = with_credentials(helm, folder);
            command.args(arguments);
            crate::source::renderer::run(context, "helm repo", command)
                .await
                .ok()
        };
        let added = run(&["repo", "list", "--output=json"])
            .await
            .and_then(|list| crate::yaml::read_value(&list.text).ok())
            .unwrap_or_default();
        match added
            .list("")
            .iter()
            .find(|it| it.text("url").trim_end_matches('/') == url)
        {
            Some(added) if run(&["repo", "update", added.text("name")]).await.is_some() => {
                vec![format!("{}/{}", added.text("name"), self.name)]
            }
            _ => vec![format!("--repo={url}"), self.name.clone()],
        }
    }
}

fn with_credentials(helm: &Path, folder: &Path) -> Command {
    let mut command = Command::new(helm);
    let tokens = [
        "GITHUB_TOKEN",
        "GITLAB_TOKEN",
        "CI_JOB_TOKEN",
        "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
        "ACTIONS_RUNTIME_TOKEN",
    ];
    tokens
        .iter()
        .chain(&git::LOCAL_VARIABLES)
        .for_each(|name| _ = command.env_remove(name));
    command.env("KUBECONFIG", "/dev/null").current_dir(folder);
    command
}

pub fn read_from_archive(archive: &Path, name: &str) -> std::io::Result<Vec<u8>> {
    for entry in
        tar::Archive::new(flate2::read::GzDecoder::new(std::fs::File::open(archive)?)).entries()?
    {
        let entry = entry?;
        // The first part of each path is the chart's own name.
        if entry
            .path()?
            .components()
            .skip(1)
            .eq(Path::new(name.trim_start_matches("./")).components())
        {
            let mut contents = Vec::new();
            entry
                .take(crate::yaml::MAX_FILE_BYTES)
                .read_to_end(&mut contents)?;
            return Ok(contents);
        }
    }
    Err(std::io::ErrorKind::NotFound.into())
}
