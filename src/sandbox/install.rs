//! `kubevet sandbox install`: fetches etcd and kube-apiserver from the Kubernetes project's envtest releases.

use std::{io::Read, path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;
use sha2::{Digest, Sha512};

use super::{minor_of, programs::installed_in};
use crate::{model::Object, system::files, yaml};

pub const INDEX: &str =
    "https://raw.githubusercontent.com/kubernetes-sigs/controller-tools/HEAD/envtest-releases.yaml";
const PROGRAMS: [&str; 2] = ["etcd", "kube-apiserver"];

/// Returns the folder that holds the programs.
pub async fn install(index_url: &str, wanted: Option<&str>) -> Result<PathBuf> {
    let root = installed_in().context("there is no cache folder; set KUBEVET_CACHE_DIR")?;
    let is_complete = |folder: &PathBuf| PROGRAMS.iter().all(|name| folder.join(name).is_file());
    let mut present = root
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .filter(|it| wanted.is_some_and(|wanted| fits(&it.file_name().to_string_lossy(), wanted)));
    if let Some(folder) = present.find_map(|entry| Some(entry.path()).filter(is_complete)) {
        return Ok(folder);
    }
    let client = reqwest::Client::builder()
        .connect_timeout(Duration::from_secs(20))
        .read_timeout(Duration::from_secs(60))
        .build()?;
    let index = String::from_utf8(download(&client, index_url).await?)?;
    let index = yaml::read_value(&index)
        .map_err(anyhow::Error::msg)
        .context("the index of releases is not YAML")?;
    let (version, archive) = pick(&index, wanted)?;
    let folder = root.join(version);
    if is_complete(&folder) {
        return Ok(folder);
    }
    let bytes = download(&client, archive.text("selfLink")).await?;
    ensure!(
        format!("{:x}", Sha512::digest(&bytes)) == archive.text("hash"),
        "the download does not match its checksum, so nothing was installed; try again"
    );
    for entry in tar::Archive::new(flate2::read::GzDecoder::new(bytes.as_slice())).entries()? {
        let mut entry = entry?;
        // Only our own two names are ever used as paths, whatever the archive holds.
        if let Some(name) = PROGRAMS
            .iter()
            .find(|name| entry.path().is_ok_and(|path| path.ends_with(name)))
        {
            let mut contents = Vec::new();
            entry.read_to_end(&mut contents)?;
            files::replace(&folder.join(name), &contents, 0o755)?;
        }
    }
    ensure!(
        is_complete(&folder),
        "the archive lacks etcd or kube-apiserver"
    );
    Ok(folder)
}

/// Not every patch version is published, and the minor version is what decides.
fn fits(version: &str, wanted: &str) -> bool {
    minor_of(version) == minor_of(wanted)
}

fn pick<'a>(index: &'a Value, wanted: Option<&str>) -> Result<(&'a str, &'a Value)> {
    let system = std::env::consts::OS.replace("macos", "darwin");
    let processor = std::env::consts::ARCH
        .replace("x86_64", "amd64")
        .replace("aarch64", "arm64");
    let stable = index.entries("releases").filter_map(|(version, archives)| {
        let numbers: Vec<u32> = version
            .strip_prefix('v')?
            .split('.')
            .map(str::parse)
            .collect::<Result<_, _>>()
            .ok()?;
        Some((
            numbers,
            version.as_str(),
            archives.get(format!("envtest-{version}-{system}-{processor}.tar.gz"))?,
        ))
    });
    let newest = stable
        .filter(|(_, version, _)| wanted.is_none_or(|wanted| fits(version, wanted)))
        .max_by_key(|(numbers, ..)| numbers.clone());
    let missing = || {
        format!(
            "there is no release {} for {system}-{processor}; try another --kube-version",
            wanted.unwrap_or("at all")
        )
    };
    newest
        .map(|(_, version, archive)| (version, archive))
        .with_context(missing)
}

async fn download(client: &reqwest::Client, url: &str) -> Result<Vec<u8>> {
    let failed = || format!("cannot download {url}");
    let mut response = client
        .get(url)
        .send()
        .await
        .and_then(reqwest::Response::error_for_status)
        .with_context(failed)?;
    let style = ProgressStyle::with_template("{bar:30} {bytes}/{total_bytes}")?;
    let progress = ProgressBar::new(response.content_length().unwrap_or(0)).with_style(style);
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.with_context(failed)? {
        progress.inc(chunk.len() as u64);
        bytes.extend_from_slice(&chunk);
    }
    progress.finish_and_clear();
    Ok(bytes)
}
