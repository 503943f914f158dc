//! Where the values of a release come from.

use std::{
    io::{self, ErrorKind, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use flate2::read::GzDecoder;
use tar::Archive;

use super::{Helm, LocalChart};
use crate::{
    model::{Finding, Object, Rule, SourceFile},
    repo::Tree,
    source::Input,
    system::files,
    yaml::{self, MAX_FILE_BYTES},
};

/// One set of values. An `optional` file reads as empty if it does not exist.
pub enum Values {
    /// A file in the repository. `path` must have been resolved.
    File {
        tree: Arc<Tree>,
        path: PathBuf,
        optional: bool,
    },
    /// A file in a remote chart's archive.
    InChart { name: String, optional: bool },
    /// Written in the object that declares the release.
    Text(String),
    /// A file from the command line, which may be anywhere.
    Trusted(PathBuf),
}

/// One `--set-file`: a value that is the whole text of a file.
pub struct SetFile {
    pub name: String,
    pub contents: Values,
}

impl Helm {
    /// Whether the release is given any value at all. A file that is broken counts as one.
    pub fn is_given_values(&self) -> bool {
        let is_empty = |values: &Values| {
            let text = values.text().unwrap_or_default();
            yaml::read_value(&text).is_ok_and(|values| values.entries("").next().is_none())
        };
        !self.files.is_empty()
            || self.flags.iter().any(|flag| flag.starts_with("--set"))
            || !self.values.iter().all(is_empty)
    }
}

impl Values {
    /// `None` if they cannot be read, or are a part of a remote chart.
    pub(super) fn text(&self) -> Option<String> {
        if matches!(self, Self::InChart { .. }) {
            return None;
        }
        let bytes = self.read(Path::new("")).ok()?;
        Some(String::from_utf8_lossy(&bytes).into())
    }

    /// The file in the repository, if that is where the values are.
    pub(super) fn input(&self) -> Option<Input<'_>> {
        match self {
            Self::File { tree, path, .. } => Some(Input { tree, path }),
            _ => None,
        }
    }

    /// The same as text, and also if the command line names a file of the chart's repository.
    pub(super) fn file(&self, chart: Option<&LocalChart>) -> Option<Arc<SourceFile>> {
        match self {
            Self::File { tree, path, .. } => tree.read(path).ok(),
            Self::Trusted(path) => {
                let tree = &chart?.tree;
                tree.read_reference(Path::new(""), tree.holding(path)?).ok()
            }
            Self::InChart { .. } | Self::Text(_) => None,
        }
    }

    pub(super) fn read(&self, staged_chart: &Path) -> Result<Vec<u8>, Box<Finding>> {
        let (contents, shown) = match self {
            Self::Text(text) => return Ok(text.clone().into()),
            Self::File { tree, path, .. } => (tree.read_bytes(path), tree.shown(path)),
            Self::InChart { name, .. } => (read_from_archive(staged_chart, name), name.clone()),
            Self::Trusted(path) => (files::read(path), path.display().to_string()),
        };

        match contents {
            Ok(contents) => Ok(contents),
            Err(error) if self.is_optional() && is_absence(&error) => Ok(Vec::new()),
            Err(error) => {
                let message = format!("cannot read {shown}: {error}");
                let finding = Finding::error(Rule::RenderError, message);
                Err(finding.hint("correct the path of the values file").into())
            }
        }
    }

    fn is_optional(&self) -> bool {
        match self {
            Self::File { optional, .. } | Self::InChart { optional, .. } => *optional,
            Self::Text(_) | Self::Trusted(_) => false,
        }
    }
}

fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

fn read_from_archive(archive: &Path, name: &str) -> io::Result<Vec<u8>> {
    let wanted = Path::new(name.trim_start_matches("./"));
    let mut archive = Archive::new(GzDecoder::new(files::open(archive)?));
    for entry in archive.entries()? {
        let entry = entry?;
        // The first part of each path is the chart's own name.
        let in_chart: PathBuf = entry.path()?.components().skip(1).collect();
        if in_chart == wanted {
            let mut contents = Vec::new();
            entry.take(MAX_FILE_BYTES).read_to_end(&mut contents)?;
            return Ok(contents);
        }
    }
    Err(ErrorKind::NotFound.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_optional(path: &str) -> Result<Vec<u8>, Box<Finding>> {
        let values = Values::File {
            tree: Arc::new(Tree::of_files(&[("folder/values.yaml", "")])),
            path: path.into(),
            optional: true,
        };
        values.read(Path::new("chart"))
    }

    #[test]
    fn an_optional_file_may_be_absent_but_not_unreadable() {
        assert_eq!(read_optional("absent.yaml"), Ok(Vec::new()));
        assert!(read_optional("folder").is_err());
    }
}
