//! The names of images, by the grammar of the `distribution/reference` library that the kubelet uses.

use std::{fmt, str::FromStr, sync::LazyLock};

use regex::Regex;

const DOCKER_HUB: &str = "docker.io";
const MAX_PATH_LENGTH: usize = 255;

static REGISTRY: LazyLock<Regex> = LazyLock::new(|| {
    let label = "[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?";
    whole(&format!(
        r"(?:{label}(?:\.{label})*|\[[a-fA-F0-9:]+\])(?::[0-9]+)?"
    ))
});
static PATH: LazyLock<Regex> = LazyLock::new(|| {
    let component = "[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*";
    whole(&format!("{component}(?:/{component})*"))
});
static TAG: LazyLock<Regex> = LazyLock::new(|| whole("[a-zA-Z0-9_][a-zA-Z0-9_.-]{0,127}"));
static DIGEST: LazyLock<Regex> =
    LazyLock::new(|| whole("sha256:[a-f0-9]{64}|sha384:[a-f0-9]{96}|sha512:[a-f0-9]{128}"));
static IMAGE_ID: LazyLock<Regex> = LazyLock::new(|| whole("[a-f0-9]{64}"));

/// An image's name, with all that it leaves out filled in.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ImageName {
    /// With its port.
    pub registry: String,
    pub repository: String,
    pub version: ImageVersion,
}

/// Beside a digest, a tag counts for nothing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ImageVersion {
    Tag(String),
    Digest(String),
}

/// The part of a name that is none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidImage {
    #[error("a repository takes only lower-case letters and digits, with `/._-` between them")]
    Repository,
    #[error("a tag takes 1 to 128 letters, digits and `_.-`")]
    Tag,
    #[error("a digest is `sha256:` and 64 hexadecimal digits in lower case")]
    Digest,
}

impl FromStr for ImageName {
    type Err = InvalidImage;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (rest, digest) = split_off(text, text.find('@'));
        let last_component = rest.rfind('/').unwrap_or(0);
        let colon = rest.rfind(':').filter(|colon| *colon >= last_component);
        let (name, tag) = split_off(rest, colon);
        let (registry, repository) = split_registry(name);

        let is_a_name = REGISTRY.is_match(registry) || PATH.is_match(registry);
        let is_a_path = PATH.is_match(&repository) && repository.len() <= MAX_PATH_LENGTH;
        if !is_a_name || !is_a_path || IMAGE_ID.is_match(text) {
            return Err(InvalidImage::Repository);
        }
        if tag.is_some_and(|tag| !TAG.is_match(tag)) {
            return Err(InvalidImage::Tag);
        }

        let version = match digest {
            Some(digest) if DIGEST.is_match(digest) => ImageVersion::Digest(digest.into()),
            Some(_) => return Err(InvalidImage::Digest),
            None => ImageVersion::Tag(tag.unwrap_or("latest").into()),
        };
        Ok(Self {
            registry: registry.into(),
            repository,
            version,
        })
    }
}

impl fmt::Display for ImageName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.registry, self.repository)?;
        match &self.version {
            ImageVersion::Tag(tag) => write!(out, ":{tag}"),
            ImageVersion::Digest(digest) => write!(out, "@{digest}"),
        }
    }
}

/// Without the separator, which stands at `index`.
fn split_off(text: &str, index: Option<usize>) -> (&str, Option<&str>) {
    match index {
        Some(index) => (&text[..index], Some(&text[index + 1..])),
        None => (text, None),
    }
}

/// The first component is a registry only if it cannot be a user of Docker Hub.
fn split_registry(name: &str) -> (&str, String) {
    let is_a_host = |first: &str| {
        first == "localhost" || first.contains(['.', ':']) || first.contains(char::is_uppercase)
    };
    let (registry, path) = match name.split_once('/') {
        Some(("index.docker.io", path)) => (DOCKER_HUB, path),
        Some((first, path)) if is_a_host(first) => (first, path),
        _ => (DOCKER_HUB, name),
    };

    if registry == DOCKER_HUB && !path.contains('/') {
        return (registry, format!("library/{path}"));
    }
    (registry, path.into())
}

fn whole(pattern: &str) -> Regex {
    Regex::new(&format!("^(?:{pattern})$")).expect("the pattern is a constant")
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    const HEX: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

    #[rstest]
    #[case("nginx", "docker.io/library/nginx:latest")]
    #[case("index.docker.io/nginx:1", "docker.io/library/nginx:1")]
    #[case("team/app:V1_rc.1", "docker.io/team/app:V1_rc.1")]
    #[case("localhost/app", "localhost/app:latest")]
    #[case("localhost:5000", "docker.io/library/localhost:5000")]
    #[case("[::1]:5000/app:1", "[::1]:5000/app:1")]
    #[case("Registry/my__team/a--b", "Registry/my__team/a--b:latest")]
    #[case("a_b.c/app", "a_b.c/app:latest")]
    #[case("a.example:5000/app:1@sha256:HEX", "a.example:5000/app@sha256:HEX")]
    fn a_name_is_completed(#[case] written: &str, #[case] in_full: &str) {
        let name: ImageName = written.replace("HEX", HEX).parse().unwrap();

        assert_eq!(name.to_string(), in_full.replace("HEX", HEX));
    }

    #[rstest]
    #[case("app:2.0261225e+07", InvalidImage::Tag)]
    #[case("app:", InvalidImage::Tag)]
    #[case("app:-rc1", InvalidImage::Tag)]
    #[case("app:%!s(<nil>)", InvalidImage::Tag)]
    #[case("app:feature/login", InvalidImage::Repository)]
    #[case("example.com/Team/app", InvalidImage::Repository)]
    #[case("https://example.com/app", InvalidImage::Repository)]
    #[case("/app:1", InvalidImage::Repository)]
    #[case("app:1:2", InvalidImage::Repository)]
    #[case("${IMAGE}", InvalidImage::Repository)]
    #[case("HEX", InvalidImage::Repository)]
    #[case("app@sha256:0123", InvalidImage::Digest)]
    #[case("app@HEX", InvalidImage::Digest)]
    fn the_part_at_fault_is_named(#[case] written: &str, #[case] fault: InvalidImage) {
        let name = written.replace("HEX", HEX).parse::<ImageName>();

        assert_eq!(name, Err(fault));
    }
}
