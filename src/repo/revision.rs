//! Which commit a source means by a revision, and whether the change is on its way there.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{
    Git,
    git::Refs,
    versions::{VersionRange, parse_version},
};

/// The fewest digits to which git shortens a hash.
const SHORTEST_HASH: usize = 7;

const HEAD: &str = "HEAD";
const USUAL_DEFAULTS: [&str; 2] = ["main", "master"];

/// The branches of a clone, and those of them that the change will be on.
#[derive(Default)]
pub struct Branches {
    /// With the commit of each. The remote's word on a branch beats the local one.
    tips: Refs,
    default: Option<String>,
    targets: BTreeSet<String>,
}

/// What is known of where a change goes.
#[derive(Clone, Default)]
pub struct Heading {
    /// The branch that a request names as its target.
    pub branch: Option<String>,
    /// The revision that the change is compared with.
    pub since: Option<String>,
}

impl Branches {
    /// The targets are the branch that is checked out, and the one that the change is merged into:
    /// the one that is named, else those at the commit that it is compared with, else the default.
    pub fn of(git: &Git, heading: &Heading) -> Result<Self> {
        let (tips, default) = git.branches()?;
        let default = default.or_else(|| {
            let mut usual = USUAL_DEFAULTS.into_iter();
            usual.find(|name| tips.contains_key(*name)).map(Into::into)
        });

        let mut targets = BTreeSet::from_iter(heading.branch.clone());
        if let Some(since) = &heading.since
            && targets.is_empty()
        {
            targets = branches_meant_by(since, git.commit(since).as_deref(), &tips);
        }

        // A push is compared with its own branch, which says nothing of where that is merged.
        let current = git.current_branch()?;
        let is_named = heading.branch.is_some();
        if !is_named && targets.iter().all(|name| Some(name) == current.as_ref()) {
            targets.extend(default.clone());
        }
        if !targets.is_empty() {
            targets.extend(current);
        }
        Ok(Self {
            tips,
            default,
            targets,
        })
    }

    /// Whether a source that follows `revision` will have the change. Where no target is known, any
    /// branch may be the one.
    pub fn lead_to_the_change(&self, revision: &str) -> bool {
        if self.targets.is_empty() {
            return !looks_pinned(revision) || self.tip_of(revision).is_some();
        }
        self.name_of(revision)
            .is_none_or(|name| self.targets.contains(name))
    }

    pub fn tip_of(&self, revision: &str) -> Option<&String> {
        self.tips.get(self.name_of(revision)?)
    }

    /// `None` for the default branch, if it is not known which that is.
    fn name_of<'a>(&'a self, revision: &'a str) -> Option<&'a str> {
        match revision {
            "" | HEAD => self.default.as_deref(),
            _ => Some(revision.trim_start_matches("refs/heads/")),
        }
    }
}

fn branches_meant_by(revision: &str, commit: Option<&str>, tips: &Refs) -> BTreeSet<String> {
    let short = revision
        .trim_start_matches("refs/")
        .trim_start_matches("heads/")
        .trim_start_matches("remotes/");
    let without_remote = short.split_once('/').map(|(_, name)| name);
    for name in [Some(short), without_remote].into_iter().flatten() {
        if tips.contains_key(name) {
            return [name.into()].into();
        }
    }

    let at_the_commit = tips.iter().filter(|(_, tip)| Some(tip.as_str()) == commit);
    at_the_commit.map(|(name, _)| name.clone()).collect()
}

/// The commit of a tag or a hash, if the clone has it.
pub fn pinned_in(git: &Git, revision: &str) -> Result<Option<String>> {
    if ["", HEAD].contains(&revision) || revision.starts_with("refs/heads/") {
        return Ok(None);
    }
    let tag = revision.trim_start_matches("refs/tags/");
    match git.find_commit(&format!("refs/tags/{tag}"))? {
        None if is_hash(revision) => git.find_commit(revision),
        found => Ok(found),
    }
}

/// A branch, a tag or the highest tag in a range. No name is an alias of another.
pub fn resolve<'a>(revision: &str, refs: &'a Refs) -> Option<&'a String> {
    let name = if revision.is_empty() { HEAD } else { revision };
    for prefix in ["", "refs/heads/", "refs/tags/"] {
        if let Some(commit) = refs.get(&format!("{prefix}{name}")) {
            return Some(commit);
        }
    }

    // A plain version names a tag letter by letter.
    if parse_version(revision).is_some() {
        return None;
    }
    let range = VersionRange::parse(revision)?;
    let mut in_range = Vec::new();
    for (name, commit) in refs {
        if let Some(version) = name.strip_prefix("refs/tags/").and_then(parse_version)
            && range.contains(&version)
        {
            in_range.push((version, commit));
        }
    }
    in_range.into_iter().max().map(|(_, commit)| commit)
}

pub fn is_hash(name: &str) -> bool {
    name.len() >= SHORTEST_HASH && name.chars().all(|digit| digit.is_ascii_hexdigit())
}

fn looks_pinned(name: &str) -> bool {
    let is_other_ref = name.starts_with("refs/") && !name.starts_with("refs/heads/");
    is_hash(name) || is_version(name) || is_other_ref || name.contains('*')
}

/// Such as `v1.2.3` or `>= 1.2`.
fn is_version(name: &str) -> bool {
    let number = name.trim_start_matches(['v', '>', '<', '=', '^', '~', ' ']);
    number.starts_with(|first: char| first.is_ascii_digit()) && number.contains('.')
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn refs(pairs: &[(&str, &str)]) -> Refs {
        let pairs = pairs.iter();
        pairs
            .map(|(name, commit)| ((*name).into(), (*commit).into()))
            .collect()
    }

    fn tips() -> Refs {
        refs(&[("main", "a"), ("copy", "a"), ("release/1", "b")])
    }

    #[rstest]
    #[case("main", &["main"])]
    #[case("origin/release/1", &["release/1"])]
    #[case("refs/remotes/origin/main", &["main"])]
    #[case("HEAD^1", &["copy", "main"])]
    fn a_base_means_its_branch_or_else_those_at_its_commit(
        #[case] since: &str,
        #[case] meant: &[&str],
    ) {
        assert_eq!(
            Vec::from_iter(branches_meant_by(since, Some("a"), &tips())),
            meant
        );
    }

    #[rstest]
    #[case("main", "HEAD", true)]
    #[case("main", "refs/heads/main", true)]
    #[case("main", "master", false)]
    #[case("main", "release/1", false)]
    #[case("release/1", "release/1", true)]
    #[case("release/1", "", false)]
    fn only_the_target_gets_the_change(
        #[case] target: &str,
        #[case] revision: &str,
        #[case] gets_it: bool,
    ) {
        let branches = Branches {
            tips: tips(),
            default: Some("main".into()),
            targets: [target.into()].into(),
        };

        assert_eq!(branches.lead_to_the_change(revision), gets_it);
    }

    #[rstest]
    #[case("staging", true)]
    #[case("refs/heads/v2.0", true)]
    #[case("v2.0.0", false)]
    #[case("release-*", false)]
    #[case("fff1234", false)]
    #[case("refs/pull/1/head", false)]
    fn without_a_target_any_branch_may_get_it(#[case] revision: &str, #[case] gets_it: bool) {
        assert_eq!(Branches::default().lead_to_the_change(revision), gets_it);
    }

    #[rstest]
    #[case("", Some("tip"))]
    #[case("main", Some("tip"))]
    #[case("master", None)]
    #[case("v1.2.0", Some("old"))]
    #[case("1.2.0", None)]
    #[case("1.*", Some("new"))]
    #[case(">=3", None)]
    fn a_revision_is_a_ref_or_a_range_of_tags(
        #[case] revision: &str,
        #[case] commit: Option<&str>,
    ) {
        let refs = refs(&[
            ("HEAD", "tip"),
            ("refs/heads/main", "tip"),
            ("refs/tags/v1.2.0", "old"),
            ("refs/tags/v1.10.0", "new"),
            ("refs/tags/v2.0.0", "next"),
        ]);

        assert_eq!(resolve(revision, &refs).map(String::as_str), commit);
    }
}
