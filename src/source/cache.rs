//! Keeps what a renderer has printed, under a digest of all that it was given.
//!
//! A renderer reads only its scratch folder. So the files there, its arguments and its version decide
//! what it prints, and an entry can only ever answer the very same question.

use std::{
    ffi::OsStr,
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::{Once, OnceLock},
};

use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};
use tokio::process::Command;

use super::renderer::Scratch;
use crate::{model::secret::holds_a_secret, repo::Git, system::files, yaml::Contents};

/// Beyond this, the entries that were used longest ago are removed.
const MOST_BYTES: u64 = 128 << 20;

/// The folder of entries. No failure of it is an error: what it lacks is rendered.
#[derive(Clone, Debug)]
pub struct RenderCache {
    named: PathBuf,
    /// Absent if it cannot be used.
    vetted: OnceLock<Option<PathBuf>>,
}

/// The place of one rendering, whether or not that is there yet.
pub struct CacheEntry<'a> {
    folder: &'a Path,
    key: String,
}

impl RenderCache {
    pub fn new(folder: PathBuf) -> Self {
        Self {
            named: folder,
            vetted: OnceLock::new(),
        }
    }

    /// For the `command` that is about to run in `scratch`. `besides` is all else that it goes by,
    /// such as its version.
    pub(super) fn entry(
        &self,
        scratch: &Scratch,
        command: &Command,
        besides: &[&str],
    ) -> Option<CacheEntry<'_>> {
        let folder = self.vetted.get_or_init(|| vet(&self.named)).as_deref()?;
        let key = key_of(scratch.path(), command, besides).ok()?;
        Some(CacheEntry { folder, key })
    }
}

impl CacheEntry<'_> {
    /// One that is damaged, or has another's name, is as good as absent.
    pub fn read<T: DeserializeOwned>(&self) -> Option<T> {
        let path = self.folder.join(&self.key);
        let stored = files::read_text(&path).ok()?;
        let (checksum, body) = stored.split_once('\n')?;
        if checksum != self.checksum_of(body) {
            return None;
        }

        tracing::debug!("rendered before, as {}", self.key);
        _ = files::touch(&path);
        serde_json::from_str(body).ok()
    }

    /// `contents` are what was read from the `output`. Where they may have a Secret, nothing is kept.
    pub fn keep(&self, output: &impl Serialize, contents: &Contents) {
        static PRUNED: Once = Once::new();

        let mut manifests = contents.manifests.iter();
        if !contents.findings.is_empty()
            || manifests.any(|manifest| holds_a_secret(&manifest.object))
        {
            return;
        }
        PRUNED.call_once(|| _ = prune(self.folder, MOST_BYTES));

        let body = serde_json::json!(output).to_string();
        let stored = format!("{}\n{body}", self.checksum_of(&body));
        _ = files::replace(
            &self.folder.join(&self.key),
            stored.as_bytes(),
            files::PRIVATE,
        );
    }

    fn checksum_of(&self, body: &str) -> String {
        let digest = Sha256::new_with_prefix(&self.key).chain_update(body);
        format!("{:x}", digest.finalize())
    }
}

/// Where git tracks a file, or a symlink on the way, a change could bring entries of its own making.
fn vet(folder: &Path) -> Option<PathBuf> {
    let folder = std::path::absolute(folder).ok()?;
    let links = folder.ancestors().filter(|part| part.is_symlink());
    let mut places: Vec<_> = links
        .filter_map(|link| Some(link.parent()?.canonicalize().ok()?.join(link.file_name()?)))
        .collect();
    places.extend(folder.canonicalize());

    let is_tracked = |path: &PathBuf| {
        let git = path.parent().and_then(Git::around);
        git.is_some_and(|git| git.tracks(path).unwrap_or(true))
    };
    if places.iter().any(is_tracked) {
        tracing::warn!(
            "nothing is cached in {}, since git tracks files there",
            folder.display()
        );
        return None;
    }
    Some(folder)
}

fn key_of(scratch: &Path, command: &Command, besides: &[&str]) -> io::Result<String> {
    let command = command.as_std();
    let mut key = CacheKey {
        digest: Sha256::new(),
        scratch,
    };
    key.add("kubevet", env!("CARGO_PKG_VERSION").as_bytes());
    // Builds from source all have the same version.
    key.add(
        "size",
        &Path::new(command.get_program())
            .metadata()?
            .len()
            .to_le_bytes(),
    );
    for text in besides {
        key.add("besides", text.as_bytes());
    }
    for argument in command.get_args() {
        key.add_name("argument", argument);
    }
    key.add_folder(scratch)?;
    Ok(format!("{:x}", key.digest.finalize()))
}

struct CacheKey<'a> {
    digest: Sha256,
    /// Its name differs from run to run, and is no part of the key.
    scratch: &'a Path,
}

impl CacheKey<'_> {
    fn add_folder(&mut self, folder: &Path) -> io::Result<()> {
        for path in files::list(folder)? {
            let kind = path.symlink_metadata()?.file_type();
            self.add_name("path", path.as_os_str());

            if kind.is_dir() {
                self.add_folder(&path)?;
            } else if kind.is_file() {
                self.add("contents", &files::read(&path)?);
            } else if let Ok(inside) = path.read_link()?.strip_prefix(self.scratch) {
                // The other symlinks lead to kubevet itself, wherever that is installed.
                self.add_name("target", inside.as_os_str());
            }
        }
        Ok(())
    }

    fn add_name(&mut self, role: &str, name: &OsStr) {
        match Path::new(name).strip_prefix(self.scratch) {
            Ok(inside) => self.add(&format!("staged {role}"), inside.as_os_str().as_bytes()),
            Err(_) => self.add(role, name.as_bytes()),
        }
    }

    /// With its role and length, so that no two different inputs run together to the same bytes.
    fn add(&mut self, role: &str, bytes: &[u8]) {
        self.digest.update(format!("{role} {}\n", bytes.len()));
        self.digest.update(bytes);
    }
}

fn prune(folder: &Path, most_bytes: u64) -> io::Result<()> {
    let mut entries = Vec::new();
    for path in files::list(folder)?
        .into_iter()
        .filter(|path| is_an_entry(path))
    {
        let metadata = path.metadata()?;
        entries.push((metadata.modified()?, metadata.len(), path));
    }
    entries.sort();

    let mut bytes_so_far = 0;
    for (_, bytes, path) in entries.iter().rev() {
        bytes_so_far += bytes;
        if bytes_so_far > most_bytes {
            files::remove(path)?;
        }
    }
    Ok(())
}

fn is_an_entry(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_bytes();
    name.len() == 2 * Sha256::output_size() && name.iter().all(u8::is_ascii_hexdigit)
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use rstest::rstest;

    use super::*;
    use crate::system::program;

    fn key(staged: &[(&str, &str)], argument: &str, version: &str) -> String {
        let scratch = tempfile::tempdir().unwrap();
        for (path, text) in staged {
            files::write(&scratch.path().join(path), text).unwrap();
        }
        let mut command = program::async_command("/bin/sh");
        command.arg(argument).arg(scratch.path().join("chart"));
        key_of(scratch.path(), &command, &[version]).unwrap()
    }

    #[rstest]
    #[case::another_scratch_folder(key(&[("chart/a", "bc")], "-x", "v1"), true)]
    #[case::contents(key(&[("chart/a", "bd")], "-x", "v1"), false)]
    #[case::name(key(&[("chart/b", "bc")], "-x", "v1"), false)]
    #[case::name_that_runs_into_the_contents(key(&[("chart/ab", "c")], "-x", "v1"), false)]
    #[case::empty_file(key(&[("chart/a", "bc"), ("chart/b", "")], "-x", "v1"), false)]
    #[case::argument(key(&[("chart/a", "bc")], "-y", "v1"), false)]
    #[case::version(key(&[("chart/a", "bc")], "-x", "v2"), false)]
    fn a_key_goes_by_all_that_a_renderer_is_given(#[case] other: String, #[case] is_same: bool) {
        assert_eq!(key(&[("chart/a", "bc")], "-x", "v1") == other, is_same);
    }

    #[test]
    fn the_entry_that_was_used_longest_ago_goes_first() {
        let folder = tempfile::tempdir().unwrap();
        let [a, b, c, other] =
            ["a", "b", "c", "x"].map(|digit| folder.path().join(digit.repeat(64)));
        for (path, second) in [&other, &a, &b, &c].into_iter().zip(1..) {
            let file = files::create(path).unwrap();
            file.set_len(10).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(second))
                .unwrap();
        }
        files::touch(&a).unwrap();

        prune(folder.path(), 20).unwrap();

        assert_eq!(files::list(folder.path()).unwrap(), [a, c, other]);
    }
}
