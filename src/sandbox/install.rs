//! `kubevet sandbox install`: fetches etcd and kube-apiserver from the Kubernetes project's envtest
//! releases.

use std::{
    collections::BTreeMap,
    env::consts,
    io::Read,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use flate2::read::GzDecoder;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Deserialize;
use sha2::{Digest, Sha512};

use super::{
    minor_of,
    programs::{API_SERVER, ETCD, install_root, installed_folders},
};
use crate::{system::files, yaml};

pub const INDEX: &str =
    "https://raw.githubusercontent.com/kubernetes-sigs/controller-tools/HEAD/envtest-releases.yaml";

/// The newest version that kubevet supports.
const NEWEST_MINOR: u32 = 34;
const PROGRAMS: [&str; 2] = [ETCD, API_SERVER];
const EXECUTABLE: u32 = 0o755;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const READ_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
struct EnvtestIndex {
    /// By version, then by the archive's name.
    releases: BTreeMap<String, BTreeMap<String, EnvtestArchive>>,
}

#[derive(Deserialize)]
struct EnvtestArchive {
    #[serde(rename = "selfLink")]
    url: String,
    #[serde(rename = "hash")]
    sha512: String,
}

/// A stable version that has an archive for this machine.
struct EnvtestRelease<'a> {
    version: &'a str,
    /// Major, minor and patch.
    numbers: Vec<u32>,
    archive: &'a EnvtestArchive,
}

/// Returns the folder that holds the programs.
pub async fn install(index_url: &str, wanted: Option<&str>) -> Result<PathBuf> {
    let root = install_root().context("there is no cache folder; set KUBEVET_CACHE_DIR")?;
    if let Some(folder) = wanted.and_then(already_installed) {
        return Ok(folder);
    }

    let client = reqwest::Client::builder()
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(READ_TIMEOUT)
        .build()?;
    let index = parse_index(download(&client, index_url).await?)?;
    let release = index.newest(wanted)?;

    let folder = root.join(release.version);
    if is_complete(&folder) {
        return Ok(folder);
    }

    let archive = download(&client, &release.archive.url).await?;
    if format!("{:x}", Sha512::digest(&archive)) != release.archive.sha512 {
        bail!("the download does not match its checksum, so nothing was installed; try again");
    }
    unpack(&archive, &folder)?;
    Ok(folder)
}

fn already_installed(wanted: &str) -> Option<PathBuf> {
    for folder in installed_folders() {
        let version = folder.file_name().unwrap_or_default().to_string_lossy();
        if fits(&version, wanted) && is_complete(&folder) {
            return Some(folder);
        }
    }
    None
}

fn is_complete(folder: &Path) -> bool {
    PROGRAMS.iter().all(|name| folder.join(name).is_file())
}

/// Not every patch version is published, and the minor version is what decides.
fn fits(version: &str, wanted: &str) -> bool {
    minor_of(version) == minor_of(wanted)
}

fn parse_index(bytes: Vec<u8>) -> Result<EnvtestIndex> {
    let value = yaml::read_value(&String::from_utf8(bytes)?)
        .map_err(anyhow::Error::msg)
        .context("the index of releases is not YAML")?;
    serde_json::from_value(value).context("the index of releases is not in envtest's format")
}

impl EnvtestIndex {
    fn newest(&self, wanted: Option<&str>) -> Result<EnvtestRelease<'_>> {
        let platform = platform();
        let newest = self
            .releases
            .keys()
            .filter(|version| match wanted {
                Some(wanted) => fits(version, wanted),
                None => minor_of(version) <= Some(NEWEST_MINOR),
            })
            .filter_map(|version| self.release(version, &platform))
            .max_by(|left, right| left.numbers.cmp(&right.numbers));

        let wanted = wanted.unwrap_or("at all");
        newest.with_context(|| {
            format!("there is no release {wanted} for {platform}; try another --kube-version")
        })
    }

    /// `None` for an alpha or a beta. So a version that names a folder is only digits and dots.
    fn release<'a>(&'a self, version: &'a str, platform: &str) -> Option<EnvtestRelease<'a>> {
        let mut numbers = Vec::new();
        for part in version.strip_prefix('v')?.split('.') {
            numbers.push(part.parse().ok()?);
        }

        let name = format!("envtest-{version}-{platform}.tar.gz");
        Some(EnvtestRelease {
            version,
            numbers,
            archive: self.releases.get(version)?.get(&name)?,
        })
    }
}

/// This machine, as Go names it.
fn platform() -> String {
    let system = match consts::OS {
        "macos" => "darwin",
        other => other,
    };
    let processor = match consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    format!("{system}-{processor}")
}

async fn download(client: &reqwest::Client, url: &str) -> Result<Vec<u8>> {
    let bytes = download_with_progress(client, url).await;
    bytes.with_context(|| format!("cannot download {url}"))
}

async fn download_with_progress(client: &reqwest::Client, url: &str) -> Result<Vec<u8>> {
    let mut response = client.get(url).send().await?.error_for_status()?;

    let style = ProgressStyle::with_template("{bar:30} {bytes}/{total_bytes}")?;
    let progress = ProgressBar::new(response.content_length().unwrap_or(0)).with_style(style);

    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        progress.inc(chunk.len() as u64);
        bytes.extend_from_slice(&chunk);
    }
    progress.finish_and_clear();
    Ok(bytes)
}

fn unpack(archive: &[u8], folder: &Path) -> Result<()> {
    for entry in tar::Archive::new(GzDecoder::new(archive)).entries()? {
        let mut entry = entry?;
        let path = entry.path()?;

        // Only our own two names are ever used as paths, whatever the archive holds.
        if let Some(name) = PROGRAMS.iter().find(|name| path.ends_with(name)) {
            let mut contents = Vec::new();
            entry.read_to_end(&mut contents)?;
            files::replace(&folder.join(name), &contents, EXECUTABLE)?;
        }
    }

    if !is_complete(folder) {
        bail!("the archive lacks etcd or kube-apiserver");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn index_of(versions: &[&str]) -> EnvtestIndex {
        let mut releases = BTreeMap::new();
        for version in versions {
            let name = format!("envtest-{version}-{}.tar.gz", platform());
            let archive = EnvtestArchive {
                url: String::new(),
                sha512: String::new(),
            };
            releases.insert(version.to_string(), BTreeMap::from([(name, archive)]));
        }
        EnvtestIndex { releases }
    }

    #[test]
    fn the_newest_stable_release_of_the_wanted_minor_is_picked() {
        let index = index_of(&["v1.33.9", "v1.33.10", "v1.34.1", "v1.35.0-alpha.1"]);

        assert_eq!(index.newest(Some("1.33.2")).unwrap().version, "v1.33.10");
        assert_eq!(index.newest(None).unwrap().version, "v1.34.1");
        assert!(index.newest(Some("1.35")).is_err());
    }
}
