//! Which commit a source means by a revision.

use anyhow::Result;

use super::{
    Git,
    git::Refs,
    versions::{VersionRange, parse_version},
};

/// The fewest digits to which git shortens a hash.
const SHORTEST_HASH: usize = 7;

pub const HEAD: &str = "HEAD";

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

pub fn looks_pinned(name: &str) -> bool {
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
