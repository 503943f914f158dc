//! Finds etcd and a kube-apiserver of the wanted version.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::system::files;

pub struct Programs {
    pub etcd: PathBuf,
    pub apiserver: PathBuf,
    pub version: String,
}

/// 34 from `1.34`, `v1.34.3` or `v1.34.3-eks-1`.
pub fn minor_of(version: &str) -> Option<u32> {
    let rest = version.trim_start_matches('v').strip_prefix("1.")?;
    rest.split(|c: char| !c.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}

pub fn installed_in() -> Option<PathBuf> {
    Some(files::cache_dir()?.join("sandbox"))
}

impl Programs {
    /// The first whose minor version fits, else the nearest.
    pub async fn find(wanted: Option<&str>) -> Result<Self> {
        let wanted = wanted.and_then(minor_of);
        let distance = |programs: &Self| {
            wanted
                .zip(minor_of(&programs.version))
                .map_or(0, |(a, b)| a.abs_diff(b))
        };
        let mut found = Vec::new();
        for folder in folders() {
            found.extend(Self::in_folder(&folder).await);
            if found.last().is_some_and(|programs| distance(programs) == 0) {
                break;
            }
        }
        found
            .into_iter()
            .min_by_key(distance)
            .context("etcd and kube-apiserver are not on PATH, in KUBEBUILDER_ASSETS or installed")
    }

    async fn in_folder(folder: &Path) -> Option<Self> {
        let apiserver = std::path::absolute(folder.join("kube-apiserver"))
            .ok()
            .filter(|path| path.is_file())?;
        let etcd = Some(apiserver.with_file_name("etcd"))
            .filter(|path| path.is_file())
            .or_else(|| which::which("etcd").ok())?;
        let output = tokio::process::Command::new(&apiserver)
            .arg("--version")
            .output()
            .await
            .ok()?;
        let version = String::from_utf8_lossy(&output.stdout)
            .split_whitespace()
            .last()?
            .to_owned();
        Some(Self {
            etcd,
            apiserver,
            version,
        })
    }
}

fn folders() -> Vec<PathBuf> {
    let assets = std::env::var_os("KUBEBUILDER_ASSETS")
        .filter(|it| !it.is_empty())
        .map(PathBuf::from);
    let on_path = which::which("kube-apiserver")
        .ok()
        .and_then(|path| Some(path.parent()?.to_owned()));
    let installed = installed_in()
        .and_then(|folder| folder.read_dir().ok())
        .into_iter()
        .flatten()
        .flatten();
    let mut installed: Vec<_> = installed.map(|entry| entry.path()).collect();
    installed.sort_by(|a, b| b.cmp(a));
    assets.into_iter().chain(on_path).chain(installed).collect()
}
