//! Which files a source means when it names a revision of this repository.

use anyhow::Result;

/// The fewest digits to which git shortens a hash.
const SHORTEST_HASH: usize = 7;

/// These are taken for the branch under review without asking git.
const DEFAULT_BRANCHES: [&str; 4] = ["", "HEAD", "main", "master"];

/// What a source's revision stands for.
#[derive(Debug, PartialEq, Eq)]
pub enum Revision {
    /// It is read from the checkout, since the version under review is the one that will be on it.
    Branch,
    /// A tag or a hash, with its commit.
    Pinned(String),
    /// A tag, a hash or a range of versions that this clone does not have.
    NotFetched,
}

impl Revision {
    /// `find_commit` looks a name up in the clone.
    pub fn of(name: &str, find_commit: impl Fn(&str) -> Result<Option<String>>) -> Result<Self> {
        if DEFAULT_BRANCHES.contains(&name) || name.starts_with("refs/heads/") {
            return Ok(Self::Branch);
        }

        let tag = name.strip_prefix("refs/tags/").unwrap_or(name);
        if let Some(commit) = find_commit(&format!("refs/tags/{tag}"))? {
            return Ok(Self::Pinned(commit));
        }
        if is_hash(name)
            && let Some(commit) = find_commit(name)?
        {
            return Ok(Self::Pinned(commit));
        }

        // A CI job's clone lacks most branches, so an unknown name is one unless it looks pinned.
        let is_branch = !looks_pinned(name)
            || find_commit(&format!("refs/heads/{name}"))?.is_some()
            || find_commit(&format!("refs/remotes/origin/{name}"))?.is_some();
        if is_branch {
            Ok(Self::Branch)
        } else {
            Ok(Self::NotFetched)
        }
    }
}

fn looks_pinned(name: &str) -> bool {
    is_hash(name) || is_version(name) || name.starts_with("refs/") || name.contains('*')
}

fn is_hash(name: &str) -> bool {
    name.len() >= SHORTEST_HASH && name.chars().all(|digit| digit.is_ascii_hexdigit())
}

/// Such as `v1.2.3` or `>= 1.2`.
fn is_version(name: &str) -> bool {
    let number = name.trim_start_matches(['v', '>', '<', '=', '^', '~', ' ']);
    number.starts_with(|first: char| first.is_ascii_digit()) && number.contains('.')
}

#[cfg(test)]
mod tests {
    use anyhow::bail;
    use rstest::rstest;

    use super::*;

    fn find_commit(name: &str) -> Result<Option<String>> {
        Ok(match name {
            "refs/tags/v1.0.0" | "refs/tags/stable" => Some("tagged".into()),
            "abc1234" => Some("hashed".into()),
            "refs/remotes/origin/1.x" | "refs/heads/defaced" => Some("tip".into()),
            _ => None,
        })
    }

    #[rstest]
    fn a_branch_is_read_from_the_checkout(
        #[values("", "HEAD", "main", "refs/heads/v2.0", "staging", "1.x", "defaced")] name: &str,
    ) {
        assert_eq!(Revision::of(name, find_commit).unwrap(), Revision::Branch);
    }

    #[rstest]
    #[case("v1.0.0", "tagged")]
    #[case("refs/tags/v1.0.0", "tagged")]
    #[case("stable", "tagged")]
    #[case("abc1234", "hashed")]
    fn a_tag_or_hash_is_pinned(#[case] name: &str, #[case] commit: &str) {
        let revision = Revision::of(name, find_commit).unwrap();
        assert_eq!(revision, Revision::Pinned(commit.into()));
    }

    #[rstest]
    fn a_pin_that_the_clone_lacks_is_not_taken_for_a_branch(
        #[values("v2.0.0", ">= 1.2", "release-*", "fff1234", "refs/pull/1/head")] name: &str,
    ) {
        let revision = Revision::of(name, find_commit).unwrap();
        assert_eq!(revision, Revision::NotFetched);
    }

    #[test]
    fn a_failure_of_git_is_not_taken_for_a_missing_tag() {
        assert!(Revision::of("stable", |_| bail!("git failed")).is_err());
    }
}
