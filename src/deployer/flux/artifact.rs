//! An ArtifactGenerator's copy rules.

use std::path::{Component, Path, PathBuf};

use serde::Deserialize;

use super::common::ObjectReference;
use crate::repo::{
    Obstacle,
    glob::{self, Star},
};

/// Puts artifacts together from the files of other sources.
#[derive(Deserialize)]
pub struct ArtifactGenerator {
    spec: ArtifactGeneratorSpec,
}

#[derive(Deserialize)]
struct ArtifactGeneratorSpec {
    sources: Vec<AliasedSource>,
    artifacts: Vec<ArtifactSpec>,
}

#[derive(Deserialize)]
struct AliasedSource {
    alias: String,
    kind: String,
    name: String,
    namespace: Option<String>,
}

/// One artifact of a generator, and the rules that fill it.
#[derive(Deserialize)]
pub struct ArtifactSpec {
    name: String,
    pub copy: Vec<CopyRule>,
}

/// Copies `@alias/path` to `@artifact/path`.
#[derive(Default, Deserialize)]
pub struct CopyRule {
    from: String,
    to: String,
    #[serde(default)]
    exclude: Vec<String>,
    strategy: Option<String>,
}

impl ArtifactGenerator {
    pub fn artifact(&self, name: &str) -> Option<&ArtifactSpec> {
        let mut artifacts = self.spec.artifacts.iter();
        artifacts.find(|artifact| artifact.name == name)
    }

    pub fn source_of(&self, rule: &CopyRule) -> Result<ObjectReference, Obstacle> {
        let from = rule.from.trim_start_matches('@');
        let alias = from.split('/').next().unwrap_or_default();
        let mut sources = self.spec.sources.iter();
        let Some(source) = sources.find(|source| source.alias == alias) else {
            let why = format!("the ArtifactGenerator has no source `{alias}`");
            return Err(Obstacle::Broken(why));
        };
        Ok(ObjectReference {
            kind: source.kind.clone(),
            name: source.name.clone(),
            namespace: source.namespace.clone(),
        })
    }
}

impl CopyRule {
    pub fn merges(&self) -> bool {
        !matches!(self.strategy.as_deref(), None | Some("Overwrite"))
    }

    /// Where the rule puts `file`, if it takes it. It works like `cp -r`.
    pub fn target_of(&self, file: &Path) -> Option<PathBuf> {
        let (_alias, from) = self.from.split_once('/')?;
        let to = self.to.strip_prefix("@artifact/")?;
        let fixed: PathBuf = from.split('/').take_while(|part| !is_glob(part)).collect();
        let inside = file.strip_prefix(&fixed).ok()?;
        if (is_glob(from) && !glob_takes(from, file)) || self.excludes(file, inside) {
            return None;
        }

        let is_to_folder = to.is_empty() || to.ends_with('/');
        let target = if is_glob(from) {
            Path::new(to).join(inside)
        } else if file == fixed && !is_to_folder {
            PathBuf::from(to)
        } else {
            let above = fixed.parent().unwrap_or(&fixed);
            Path::new(to).join(file.strip_prefix(above).ok()?)
        };
        stays_inside(&target).then_some(target)
    }

    /// A pattern may match the whole path, the part `inside` what is copied, or the name.
    fn excludes(&self, file: &Path, inside: &Path) -> bool {
        let name = Path::new(file.file_name().unwrap_or_default());
        self.exclude.iter().any(|pattern| {
            glob_takes(pattern, file) || glob_takes(pattern, inside) || glob_takes(pattern, name)
        })
    }
}

fn is_glob(path: &str) -> bool {
    path.contains(['*', '?', '[', '{'])
}

fn glob_takes(pattern: &str, path: &Path) -> bool {
    let glob = glob::compile(pattern, Star::StopsAtSlash);
    glob.is_ok_and(|glob| glob.is_match(path))
}

fn stays_inside(path: &Path) -> bool {
    path.components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("@r/apps/**", "@artifact/", Some("base/a.yaml"))]
    #[case("@r/apps/base", "@artifact/x/", Some("x/base/a.yaml"))]
    #[case("@r/apps/base/a.yaml", "@artifact/b.yaml", Some("b.yaml"))]
    #[case("@r/apps/*.yaml", "@artifact/", None)]
    #[case("@r/apps/**", "@artifact/../", None)]
    fn copy_rules_work_like_cp_and_stay_in_the_artifact(
        #[case] from: &str,
        #[case] to: &str,
        #[case] target: Option<&str>,
    ) {
        let rule = CopyRule {
            from: from.into(),
            to: to.into(),
            ..CopyRule::default()
        };

        let found = rule.target_of(Path::new("apps/base/a.yaml"));

        assert_eq!(found, target.map(PathBuf::from));
    }
}
