//! Compiles the patterns of paths and names that come with the change.

use globset::{GlobBuilder, GlobSet};

/// As long as a path can be. It also bounds how deep braces nest, which costs stack.
const MAX_PATTERN_BYTES: usize = 4096;

/// What `*` does in a pattern.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Star {
    CrossesSlashes,
    StopsAtSlash,
}

/// Why a text is no pattern.
#[derive(Debug, thiserror::Error)]
pub enum BadGlob {
    #[error("the pattern is longer than {MAX_PATTERN_BYTES} bytes")]
    TooLong,
    #[error(transparent)]
    Invalid(#[from] globset::Error),
}

/// A set of one, since the matcher of a single glob panics where a set gives an error.
pub fn compile(pattern: &str, star: Star) -> Result<GlobSet, BadGlob> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(BadGlob::TooLong);
    }
    let glob = GlobBuilder::new(pattern)
        .literal_separator(star == Star::StopsAtSlash)
        .build()?;
    Ok(GlobSet::new([glob])?)
}

/// A pattern of Go's `path.Match` in the syntax of [`compile`]. To Go, braces are plain text, and
/// two stars are no more than one.
pub fn from_go(pattern: &str) -> String {
    let mut translated = String::new();
    let mut characters = pattern.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '*' if characters.peek() == Some(&'*') => {}
            '{' | '}' => translated.extend(['\\', character]),
            '\\' => translated.extend([character].into_iter().chain(characters.next())),
            _ => translated.push(character),
        }
    }
    translated
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn nested(depth: usize) -> String {
        format!("{}b{}", "{a,".repeat(depth), "}".repeat(depth))
    }

    #[rstest]
    fn braces_nested_too_deep_are_an_error(#[values(1_000, 100_000)] depth: usize) {
        assert!(compile(&nested(depth), Star::StopsAtSlash).is_err());
    }

    #[test]
    fn braces_may_nest() {
        assert!(
            compile(&nested(5), Star::StopsAtSlash)
                .unwrap()
                .is_match("b")
        );
    }
}
