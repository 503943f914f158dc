//! What differs between the versions of Argo CD.

use std::{fmt, str::FromStr};

/// A release of Argo CD. Patch releases do not differ in anything that kubevet models.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ArgoCdVersion {
    major: u32,
    minor: u32,
}

impl ArgoCdVersion {
    const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }

    /// From the tag of an image.
    pub(super) fn of_image(image: &str) -> Option<Self> {
        let without_digest = image.split('@').next()?;
        let (_, tag) = without_digest.rsplit_once(':')?;
        Self::of_release(tag)
    }

    /// A vendor's build has numbers of its own, which say nothing.
    pub(super) fn of_release(text: &str) -> Option<Self> {
        let version: Self = text.parse().ok()?;
        if version.major < 2 {
            return None;
        }
        Some(version)
    }

    pub(super) fn tracks_by_annotation(self) -> bool {
        self >= Self::new(3, 0)
    }

    pub(super) fn migrates_from_client_side_apply(self) -> bool {
        self >= Self::new(3, 1)
    }

    pub(super) fn expands_patterns_of_value_files(self) -> bool {
        self >= Self::new(3, 4)
    }

    /// Before, only an object's own annotation could turn `Prune` or `Delete` off.
    pub(super) fn spares_by_the_applications_options(self) -> bool {
        self >= Self::new(3, 4)
    }

    /// Before, a matrix filled in its second generator's `values` with the first one's parameters.
    pub(super) fn leaves_values_to_their_generator(self) -> bool {
        self >= Self::new(3, 4)
    }
}

impl Default for ArgoCdVersion {
    fn default() -> Self {
        Self::new(3, 4)
    }
}

impl FromStr for ArgoCdVersion {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut numbers = text.trim_start_matches('v').split('.').map(str::parse);
        match (numbers.next(), numbers.next()) {
            (Some(Ok(major)), Some(Ok(minor))) => Ok(Self::new(major, minor)),
            _ => Err(format!("`{text}` is no version like {}", Self::default())),
        }
    }
}

impl fmt::Display for ArgoCdVersion {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}", self.major, self.minor)
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("registry.example/argocd:v2.14.3", Some("2.14"))]
    #[case("registry.example:5000/argocd:3.1.0-debian@sha256:ab", Some("3.1"))]
    #[case("registry.example/argocd@sha256:ab", None)]
    #[case("registry.example/argocd:latest", None)]
    #[case("registry.example/vendors-argocd:v1.15.0", None)]
    fn an_image_tells_its_version_by_its_tag(#[case] image: &str, #[case] version: Option<&str>) {
        let found = ArgoCdVersion::of_image(image).map(|version| version.to_string());

        assert_eq!(found.as_deref(), version);
    }
}
