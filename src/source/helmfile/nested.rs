//! The entries of `helmfiles`. kubevet follows them itself, so that one which fails loses no other.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use serde_json::Value;

use super::load::refused;
use crate::{
    model::{Finding, Object, Origin, Place},
    source::not_rendered,
};

/// One entry of `helmfiles`.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Nested {
    /// A pattern of files or folders.
    pub path: String,
    /// Without any, it has those of the helmfile that names it.
    pub selectors: Option<Vec<String>>,
    pub values: Option<Vec<Value>>,
    /// Where its paths start.
    #[serde(skip)]
    pub folder: PathBuf,
    #[serde(skip)]
    pub place: Place,
}

impl Nested {
    pub fn all_in(
        document: &Value,
        folder: &Path,
        part: &Origin,
    ) -> Result<Vec<Self>, Box<Finding>> {
        let mut all = Vec::new();
        for entry in document.list("helmfiles") {
            if !entry.list("inherits").is_empty() {
                return Err(not_rendered("an entry of `helmfiles` has `inherits`".into()).into());
            }
            let mut nested = match entry.as_str() {
                Some(path) => Self {
                    path: path.into(),
                    ..Self::default()
                },
                None => Self::deserialize(entry).map_err(|_| {
                    refused("an entry of `helmfiles` must be a path, or a map with a `path`")
                })?,
            };

            let mut lines = part.text().lines();
            let line = lines.position(|line| line.contains(&nested.path));
            nested.place = part.file.place(part.first_line + line.unwrap_or_default());
            nested.folder = folder.into();
            all.push(nested);
        }
        Ok(all)
    }
}

/// One selector must match, with all of its terms. Without selectors, every release is selected.
pub(super) fn is_selected(selectors: &[String], labels: &BTreeMap<String, String>) -> bool {
    let has = |key: &str, value: &str| labels.get(key).is_some_and(|own| own == value);
    let holds = |term: &str| match (term.split_once("!="), term.split_once('=')) {
        (Some((key, value)), _) => !has(key, value),
        (None, Some((key, value))) => has(key, value),
        (None, None) => false,
    };
    let matches = |selector: &String| selector.split(',').all(holds);
    selectors.is_empty() || selectors.iter().any(matches)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(&[], true)]
    #[case(&["tier=web"], true)]
    #[case(&["tier=web,name=cart"], false)]
    #[case(&["tier=db", "name=shop"], true)]
    #[case(&["tier!=web"], false)]
    #[case(&["team!=a"], true)]
    fn terms_narrow_and_selectors_widen(#[case] selectors: &[&str], #[case] expected: bool) {
        let selectors: Vec<_> = selectors.iter().map(ToString::to_string).collect();
        let labels = [("tier", "web"), ("name", "shop")];
        let labels = labels.map(|(key, value)| (key.into(), value.into())).into();

        assert_eq!(is_selected(&selectors, &labels), expected);
    }
}
