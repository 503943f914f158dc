//! Which branches of a clone the change will be on.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{
    Git,
    git::Refs,
    revision::{HEAD, looks_pinned},
};

const USUAL_DEFAULTS: [&str; 2] = ["main", "master"];

/// What the command line, a CI system or a push says of where a change goes.
#[derive(Clone, Default)]
pub struct Heading {
    /// The branch that a request is merged into.
    pub merged_into: Option<String>,
    /// The branch that is pushed to, or that a request comes from.
    pub pushed_to: Option<String>,
    pub default_branch: Option<String>,
    /// The revision that the change is compared with.
    pub since: Option<String>,
}

/// The branches of a clone, and those of them that get the change.
#[derive(Default)]
pub struct Branches {
    /// With the commit of each. The remote's word on a branch beats the local one.
    tips: Refs,
    default: Option<String>,
    /// Empty if nothing is known.
    targets: BTreeSet<String>,
}

/// Where a clone stands.
struct BranchStanding {
    /// Absent if it is detached.
    current: Option<String>,
    head: Option<String>,
    /// The commit that the change is compared with.
    base: Option<String>,
}

impl Branches {
    pub fn of(git: &Git, heading: &Heading) -> Result<Self> {
        let (tips, default) = git.branches()?;
        let standing = BranchStanding {
            current: git.current_branch()?,
            head: git.commit(HEAD),
            base: heading.since.as_ref().and_then(|since| git.commit(since)),
        };
        Ok(Self::new(tips, default, heading, &standing))
    }

    fn new(
        tips: Refs,
        default: Option<String>,
        heading: &Heading,
        standing: &BranchStanding,
    ) -> Self {
        let mut branches = Self {
            tips,
            default: heading.default_branch.clone().or(default),
            targets: BTreeSet::new(),
        };

        let own = match heading.pushed_to.as_ref().or(standing.current.as_ref()) {
            Some(name) => vec![name.clone()],
            None => branches.at(standing.head.as_ref()),
        };
        let mut merged_into = branches.named_targets(heading, &own);
        if merged_into.is_empty() {
            merged_into = branches.likely_targets(standing);
        }

        if !merged_into.is_empty() {
            branches.targets = merged_into.into_iter().chain(own).collect();
        }
        branches
    }

    /// To compare a change with its `own` branch says nothing of where that is merged.
    fn named_targets(&self, heading: &Heading, own: &[String]) -> Vec<String> {
        let compared_with = heading
            .since
            .as_ref()
            .and_then(|since| self.named_by(since));
        let other = compared_with.filter(|name| !own.contains(name));
        heading.merged_into.iter().cloned().chain(other).collect()
    }

    /// One too many only has a source checked that does not get the change. One too few hides a fault.
    fn likely_targets(&self, standing: &BranchStanding) -> Vec<String> {
        let mut targets = Vec::from_iter(self.default.clone());
        if targets.is_empty() {
            let usual = USUAL_DEFAULTS
                .into_iter()
                .filter(|name| self.tips.contains_key(*name));
            targets.extend(usual.map(String::from));
        }
        if !targets.is_empty() {
            targets.extend(self.at(standing.base.as_ref()));
        }
        targets
    }

    fn at(&self, commit: Option<&String>) -> Vec<String> {
        let there = self.tips.iter().filter(|(_, tip)| Some(*tip) == commit);
        there.map(|(name, _)| name.clone()).collect()
    }

    /// Such as `main`, `origin/main` or `refs/heads/main`.
    fn named_by(&self, revision: &str) -> Option<String> {
        let short = revision
            .trim_start_matches("refs/heads/")
            .trim_start_matches("refs/remotes/");
        let without_remote = short.split_once('/').map(|(_, name)| name);
        let mut names = [short].into_iter().chain(without_remote);
        names
            .find(|name| self.tips.contains_key(*name))
            .map(Into::into)
    }

    /// Whether a source that follows `revision` will have the change. A branch of which that is not
    /// known may well.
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

    /// Where the default is not known, a usual name stands for it.
    pub fn is_default(&self, revision: &str) -> bool {
        match (&self.default, self.name_of(revision)) {
            (Some(default), Some(name)) => default == name,
            (_, name) => name.is_none_or(|name| USUAL_DEFAULTS.contains(&name)),
        }
    }

    /// `None` for the default branch, if it is not known which that is.
    fn name_of<'a>(&'a self, revision: &'a str) -> Option<&'a str> {
        match revision {
            "" | HEAD => self.default.as_deref(),
            _ => Some(revision.trim_start_matches("refs/heads/")),
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn given(text: &str) -> Option<String> {
        Some(text.to_owned()).filter(|text| !text.is_empty())
    }

    /// The clone is at the commit `c`, and is compared with `b`. An empty text is not given.
    fn branches(current: &str, [merged_into, pushed_to, default, since]: [&str; 4]) -> Branches {
        let tips = [
            ("main", "a"),
            ("old", "b"),
            ("release/1", "d"),
            ("topic", "c"),
        ];
        let heading = Heading {
            merged_into: given(merged_into),
            pushed_to: given(pushed_to),
            default_branch: given(default),
            since: given(since),
        };
        let standing = BranchStanding {
            current: given(current),
            head: given("c"),
            base: heading.since.as_ref().and(given("b")),
        };
        let tips = tips.map(|(name, tip)| (name.into(), tip.into()));
        Branches::new(tips.into(), None, &heading, &standing)
    }

    #[rstest]
    #[case::by_hand("topic", ["", "", "", ""], "main topic")]
    #[case::against_a_branch("topic", ["", "", "", "origin/release/1"], "release/1 topic")]
    #[case::against_itself("topic", ["", "", "", "origin/topic"], "main old topic")]
    #[case::detached("", ["", "", "", "HEAD^1"], "main old topic")]
    #[case::request("", ["release/1", "fork", "main", "HEAD^1"], "fork release/1")]
    #[case::request_against_another("", ["old", "topic", "main", "origin/main"], "main old topic")]
    #[case::push_in_ci("", ["", "staging", "develop", "abcdef1"], "develop old staging")]
    #[case::push_to_another_name("topic", ["", "staging", "", "abcdef1"], "main old staging")]
    fn the_targets_are_its_own_branch_and_where_that_is_merged(
        #[case] current: &str,
        #[case] heading: [&str; 4],
        #[case] targets: &str,
    ) {
        assert_eq!(
            Vec::from_iter(branches(current, heading).targets).join(" "),
            targets
        );
    }

    #[rstest]
    #[case("main", "main", "HEAD", true)]
    #[case("main", "main", "refs/heads/main", true)]
    #[case("main", "main", "master", false)]
    #[case("release/1", "main", "", false)]
    #[case("release/1", "", "HEAD", true)]
    fn only_a_target_gets_the_change(
        #[case] target: &str,
        #[case] default: &str,
        #[case] revision: &str,
        #[case] gets_it: bool,
    ) {
        let branches = branches("topic", [target, "", default, ""]);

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
}
