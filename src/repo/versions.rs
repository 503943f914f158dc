//! Versions and ranges of them, as Helm, Argo CD and Sprig read them with Masterminds' semver. Cargo's
//! and npm's ranges both differ from those.

use std::sync::LazyLock;

use regex::Regex;
use semver::{BuildMetadata, Prerelease, Version};

use crate::model::pattern;

/// Any number may be left out or be a wildcard.
const PARTIAL_VERSION: &str = r"v?(?<major>\d+|[xX*])(?:\.(?<minor>\d+|[xX*]))?(?:\.(?<patch>\d+|[xX*]))?(?:-(?<pre>[\w.-]+))?(?:\+(?<build>[\w.-]+))?";

/// Alternatives, in each of which all comparisons must hold.
pub struct VersionRange(Vec<Vec<Comparison>>);

struct Comparison {
    operator: String,
    /// With zeros for the numbers that are not given.
    version: Version,
    numbers_given: usize,
}

/// Forgives a leading `v`, and a missing minor or patch number.
pub fn parse_version(text: &str) -> Option<Version> {
    let (comparison, "") = Comparison::read(text)? else {
        return None;
    };
    let release = text.split(['-', '+']).next()?;
    if !comparison.operator.is_empty() || release.contains(['x', 'X', '*']) {
        return None;
    }
    Some(comparison.version)
}

impl VersionRange {
    pub fn parse(text: &str) -> Option<Self> {
        static SPAN: LazyLock<Regex> = LazyLock::new(|| pattern(r"(\S+)\s+-\s+(\S+)"));

        let mut alternatives = Vec::new();
        for alternative in SPAN.replace_all(text, ">=$1 <=$2").split("||") {
            let mut comparisons = Vec::new();
            let mut rest = alternative.trim();
            while comparisons.is_empty() || !rest.is_empty() {
                let (comparison, after) = Comparison::read(rest)?;
                comparisons.push(comparison);
                rest = after.trim_start_matches([',', ' ']);
            }
            alternatives.push(comparisons);
        }
        Some(Self(alternatives))
    }

    /// A pre-release is only in an alternative that names one.
    pub fn contains(&self, version: &Version) -> bool {
        self.0.iter().any(|comparisons| {
            let mut bounds = comparisons.iter().map(|comparison| &comparison.version);
            (version.pre.is_empty() || bounds.any(|bound| !bound.pre.is_empty()))
                && comparisons
                    .iter()
                    .all(|comparison| comparison.holds_for(version))
        })
    }
}

impl Comparison {
    /// The one that `text` starts with, and the rest.
    fn read(text: &str) -> Option<(Self, &str)> {
        static COMPARISON: LazyLock<Regex> = LazyLock::new(|| {
            pattern(&format!(
                r"^(?<operator>!=|>=|=>|<=|=<|~>|[=<>~^]?)\s*{PARTIAL_VERSION}"
            ))
        });
        let found = COMPARISON.captures(text)?;
        let part = |name| found.name(name).map_or("", |part| part.as_str());

        let numbers = ["major", "minor", "patch"].into_iter();
        let mut numbers: Vec<u64> = numbers.map_while(|name| part(name).parse().ok()).collect();
        let numbers_given = numbers.len();
        numbers.resize(3, 0);

        let version = Version {
            pre: Prerelease::new(part("pre")).ok()?,
            build: BuildMetadata::new(part("build")).ok()?,
            ..Version::new(numbers[0], numbers[1], numbers[2])
        };
        let comparison = Self {
            operator: part("operator").into(),
            version,
            numbers_given,
        };
        Some((comparison, &text[found.get_match().end()..]))
    }

    fn holds_for(&self, version: &Version) -> bool {
        let numbers_of = |version: &Version| [version.major, version.minor, version.patch];
        let (own, other) = (numbers_of(&self.version), numbers_of(version));
        let starts_alike = |count: usize| own[..count] == other[..count];

        let order = version.cmp_precedence(&self.version);
        let is_equal = match self.numbers_given {
            3 => order.is_eq(),
            count => starts_alike(count),
        };
        let up_to_the_first_non_zero = 1 + own.iter().take_while(|number| **number == 0).count();

        match self.operator.as_str() {
            "!=" => !is_equal,
            ">" => order.is_gt() && !is_equal,
            "<" => order.is_lt(),
            ">=" | "=>" => order.is_ge(),
            "<=" | "=<" => order.is_le() || is_equal,
            "~" | "~>" => order.is_ge() && starts_alike(self.numbers_given.min(2)),
            "^" => order.is_ge() && starts_alike(self.numbers_given.min(up_to_the_first_non_zero)),
            _ => is_equal,
        }
    }
}
