//! Finds etcd and a kube-apiserver of the wanted version.

use std::{
    env,
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result};

use crate::system::{files, program};

pub const ETCD: &str = "etcd";
pub const API_SERVER: &str = "kube-apiserver";

/// The two programs of a sandbox.
pub struct Programs {
    pub etcd: PathBuf,
    pub api_server: PathBuf,
    /// The API server's, such as `v1.34.3`.
    pub version: String,
}

impl Programs {
    /// The first whose minor version fits, else the nearest.
    pub async fn find(wanted: Option<&str>) -> Result<Self> {
        let mut others = Vec::new();
        for folder in folders_to_search() {
            let Some(programs) = Self::in_folder(&folder).await else {
                continue;
            };
            if programs.distance_to(wanted) == 0 {
                return Ok(programs);
            }
            others.push(programs);
        }

        others
            .into_iter()
            .min_by_key(|programs| programs.distance_to(wanted))
            .context("etcd and kube-apiserver are not on PATH, in KUBEBUILDER_ASSETS or installed")
    }

    /// In minor versions.
    pub fn distance_to(&self, wanted: Option<&str>) -> u32 {
        match (minor_of(&self.version), wanted.and_then(minor_of)) {
            (Some(own), Some(wanted)) => own.abs_diff(wanted),
            _ => 0,
        }
    }

    async fn in_folder(folder: &Path) -> Option<Self> {
        // They are started in another folder, where a relative path would lead nowhere.
        let folder = path::absolute(folder).ok()?;

        let api_server = folder.join(API_SERVER);
        if !api_server.is_file() {
            return None;
        }
        let mut etcd = folder.join(ETCD);
        if !etcd.is_file() {
            etcd = program::find(ETCD)?;
        }

        Some(Self {
            version: version_of(&api_server).await?,
            etcd,
            api_server,
        })
    }
}

/// It prints `Kubernetes v1.34.3`.
async fn version_of(api_server: &Path) -> Option<String> {
    let mut command = program::async_command(api_server);
    let output = command.arg("--version").output().await.ok()?;

    let text = String::from_utf8_lossy(&output.stdout);
    text.split_whitespace().last().map(String::from)
}

fn folders_to_search() -> Vec<PathBuf> {
    let mut folders = Vec::new();
    if let Some(assets) = env::var_os("KUBEBUILDER_ASSETS")
        && !assets.is_empty()
    {
        folders.push(assets.into());
    }
    if let Some(on_path) = program::find(API_SERVER)
        && let Some(folder) = on_path.parent()
    {
        folders.push(folder.into());
    }

    let newest_first = installed_folders().into_iter().rev();
    folders.extend(newest_first);
    folders
}

/// Where `kubevet sandbox install` puts a folder for each version.
pub fn install_root() -> Option<PathBuf> {
    Some(files::cache_dir()?.join("sandbox"))
}

pub fn installed_folders() -> Vec<PathBuf> {
    match install_root() {
        // It does not exist before the first install.
        Some(root) => files::list(root).unwrap_or_default(),
        None => Vec::new(),
    }
}

/// 34 from `1.34`, `v1.34.3` or `v1.34.3-eks-1`.
pub fn minor_of(version: &str) -> Option<u32> {
    let rest = version.trim_start_matches('v').strip_prefix("1.")?;
    let mut numbers = rest.split(|character: char| !character.is_ascii_digit());
    numbers.next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("1.34", Some(34))]
    #[case("v1.34.3-eks-1", Some(34))]
    #[case("1.34+", Some(34))]
    #[case("latest", None)]
    fn the_minor_is_read_from_any_vendors_version(
        #[case] version: &str,
        #[case] minor: Option<u32>,
    ) {
        assert_eq!(minor_of(version), minor);
    }
}
