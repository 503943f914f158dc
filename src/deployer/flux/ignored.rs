//! What source-controller leaves out of a GitRepository's artifact.
//!
//! The patterns look like git's, but the last one that matches a path or any folder above it
//! decides. So, unlike in git, a file can be brought back from a folder that is ignored.

use std::path::{Path, PathBuf};

use globset::GlobSet;

use crate::repo::{
    Obstacle, PathKind, Sieve,
    glob::{self, Star},
};

pub const IGNORE_FILE: &str = ".sourceignore";

/// Each is tried on every file.
const MAX_PATTERNS: usize = 2_000;

const ALWAYS: &str = ".git/ .gitignore .gitmodules .gitattributes";
/// Any pattern of the user's, wherever it stands, takes the place of all of these.
const BY_DEFAULT: &str = "*.jpg *.jpeg *.gif *.png *.wmv *.flv *.tar.gz *.zip \
    .github/ .circleci/ .travis.yml .gitlab-ci.yml appveyor.yml .drone.yml cloudbuild.yaml \
    codeship-services.yml codeship-steps.yml .goreleaser.yml .sops.yaml .flux.yaml";

/// The text of a `.sourceignore`, or of `spec.ignore`.
pub struct IgnoreList {
    /// What a message calls it.
    pub name: String,
    /// Its patterns are relative to this.
    pub folder: PathBuf,
    pub text: String,
}

/// The patterns of one GitRepository, from the weakest to the strongest.
pub struct Ignored(Vec<IgnorePattern>);

struct IgnorePattern {
    glob: GlobSet,
    folder: PathBuf,
    is_for_folders: bool,
    /// Why what it matches is left out. Absent for a pattern with `!`, which keeps it.
    objection: Option<String>,
}

impl Ignored {
    /// A later list overrules an earlier one.
    pub fn by(lists: &[IgnoreList]) -> Result<Self, Obstacle> {
        let count: usize = lists.iter().map(|list| list.lines().count()).sum();
        if count > MAX_PATTERNS {
            let why = format!("its source has more than {MAX_PATTERNS} patterns to ignore");
            return Err(Obstacle::Unsupported(why));
        }

        let mut patterns = IgnoreList::of_flux("Flux", ALWAYS).patterns();
        if count == 0 {
            patterns.extend(IgnoreList::of_flux("Flux by default", BY_DEFAULT).patterns());
        }
        patterns.extend(lists.iter().flat_map(IgnoreList::patterns));
        Ok(Self(patterns))
    }
}

impl Sieve for Ignored {
    fn objection(&self, path: &Path, kind: PathKind) -> Option<String> {
        let mut strongest_first = self.0.iter().rev();
        let decisive = strongest_first.find(|pattern| pattern.matches(path, kind))?;
        decisive.objection.clone()
    }
}

impl IgnoreList {
    fn of_flux(name: &str, words: &str) -> Self {
        Self {
            name: name.into(),
            folder: PathBuf::new(),
            text: words.replace(' ', "\n"),
        }
    }

    fn lines(&self) -> impl Iterator<Item = &str> {
        let lines = self.text.lines();
        lines.filter(|line| !line.starts_with('#') && !line.trim().is_empty())
    }

    fn patterns(&self) -> Vec<IgnorePattern> {
        self.lines().filter_map(|line| self.pattern(line)).collect()
    }

    /// `None` for a line that can match nothing.
    fn pattern(&self, line: &str) -> Option<IgnorePattern> {
        let (written, objection) = match line.strip_prefix('!') {
            Some(kept) => (kept, None),
            None => (line, Some(format!("{} ignores `{line}`", self.name))),
        };
        let written = if written.ends_with(r"\ ") {
            written
        } else {
            written.trim_end_matches(' ')
        };

        let folder_name = written.strip_suffix('/');
        let glob = as_glob(folder_name.unwrap_or(written))?;
        Some(IgnorePattern {
            glob: glob::compile(&glob, Star::StopsAtSlash).ok()?,
            folder: self.folder.clone(),
            is_for_folders: folder_name.is_some(),
            objection,
        })
    }
}

/// Without a slash, a pattern is for a name at any depth.
fn as_glob(pattern: &str) -> Option<String> {
    if pattern.is_empty() {
        return None;
    }
    if !pattern.contains('/') {
        return Some(format!("**/{}", glob::from_go(pattern)));
    }

    // What matches a folder matches all below it anyway.
    let parts = pattern.trim_end_matches("/**").split('/');
    let mut globs = Vec::new();
    for part in parts.filter(|part| !part.is_empty()) {
        match part {
            "**" => globs.push(part.to_owned()),
            _ if part.contains("**") => return None,
            _ => globs.push(glob::from_go(part)),
        }
    }
    Some(globs.join("/"))
}

impl IgnorePattern {
    fn matches(&self, path: &Path, kind: PathKind) -> bool {
        let Ok(inside) = path.strip_prefix(&self.folder) else {
            return false;
        };
        let skips_itself = self.is_for_folders && kind == PathKind::File;
        let mut candidates = inside.ancestors().skip(skips_itself.into());
        candidates.any(|part| part != Path::new("") && self.glob.is_match(part))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use flate2::read::GzDecoder;
    use rstest::rstest;

    use super::*;
    use crate::system::{files, program};

    const FILES: [&str; 8] = [
        "a.yaml",
        "apps/a.yaml",
        "apps/docs",
        "apps/live/a.yaml",
        "apps/live/{b}.md",
        "apps/test/apps/c.yaml",
        "docs/a.md",
        "logo.png",
    ];

    fn list(folder: &str, text: &str) -> IgnoreList {
        IgnoreList {
            name: "the list".into(),
            folder: folder.into(),
            text: text.into(),
        }
    }

    fn kept(lists: &[IgnoreList]) -> BTreeSet<PathBuf> {
        let ignored = Ignored::by(lists).unwrap();
        let mut files = BTreeSet::from(FILES.map(PathBuf::from));
        files.retain(|file| ignored.objection(file, PathKind::File).is_none());
        files
    }

    /// The command has the matcher of source-controller.
    fn kept_by_flux(patterns: &str) -> BTreeSet<PathBuf> {
        let folder = tempfile::tempdir().unwrap();
        for file in FILES {
            files::write(&folder.path().join("source").join(file), "").unwrap();
        }
        let output = program::command("flux")
            .args(["build", "artifact", "--path=source", "--output=a.tgz"])
            .arg(format!("--ignore-paths={}", patterns.replace('\n', ",")))
            .current_dir(&folder)
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");

        let packed = files::open(folder.path().join("a.tgz")).unwrap();
        let mut archive = tar::Archive::new(GzDecoder::new(packed));
        let entries = archive.entries().unwrap().map(Result::unwrap);
        entries
            .filter(|entry| entry.header().entry_type().is_file())
            .map(|entry| entry.path().unwrap().into_owned())
            .collect()
    }

    #[rstest]
    #[case::name("a.yaml")]
    #[case::from_the_root("/a.yaml\n/apps/docs")]
    #[case::with_a_slash("apps/*.yaml")]
    #[case::only_folders("docs/")]
    #[case::any_depth("**/live\napps/**/c.yaml")]
    #[case::all_below("apps/**")]
    #[case::stars_in_a_name("apps/**.yaml\n**.png")]
    #[case::brought_back("/*\n!/apps/live/")]
    #[case::last_one_wins("!*.yaml\napps")]
    #[case::braces_and_classes("{b}.md\n[a-b].y?ml\n[")]
    #[case::comments_and_spaces("#a.yaml\n*.md  \n a.yaml\n/\n/**")]
    fn patterns_keep_what_they_keep_in_flux(#[case] patterns: &str) {
        assert_eq!(kept(&[list("", patterns)]), kept_by_flux(patterns));
    }

    #[rstest]
    #[case::no_pattern("# none", false)]
    #[case::any_pattern("other", true)]
    fn the_defaults_give_way_to_any_pattern(#[case] text: &str, #[case] is_kept: bool) {
        let files = kept(&[list("docs", text)]);

        assert_eq!(files.contains(Path::new("logo.png")), is_kept);
    }

    #[test]
    fn a_list_is_for_its_own_folder_and_overrules_those_before() {
        let files = kept(&[list("", "*"), list("apps", "!/a.yaml")]);

        assert_eq!(Vec::from_iter(files), [Path::new("apps/a.yaml")]);
    }

    #[test]
    fn too_many_patterns_are_not_tried() {
        let result = Ignored::by(&[list("", &"a\n".repeat(MAX_PATTERNS + 1))]);

        assert!(matches!(result, Err(Obstacle::Unsupported(_))));
    }
}
