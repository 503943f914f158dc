//! Tells words and names, which any message may hold, from what looks made up. It goes by shape.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use crate::model::pattern;

/// Anything shorter turns up by chance.
pub const DISTINCTIVE_BYTES: usize = 6;

/// A longer text is rare enough to be masked anywhere, whatever its shape.
const LONGEST_NAME_BYTES: usize = 14;

static WORD: LazyLock<Regex> = LazyLock::new(|| pattern("^(?:[A-Za-z][a-z]{0,13}|[A-Z]{1,14})$"));

/// Such as `imagePullSecrets`, `oauth2ClientId`, `tlsCACert` or `v1beta1`.
static IDENTIFIER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        "^(?:(?:k8s|[a-z]+|[A-Z]+|[A-Z][a-z]+)",
        "(?:[0-9]{0,4}[A-Z][a-z]{2,}|[A-Z]{3,6}[a-z]{3,})*",
        "(?:Id|[A-Z]{0,4})[0-9]{0,4}",
        "|v[0-9](?:alpha|beta)[0-9]|b(?:32|64)(?:enc|dec)|sha[0-9]+sum)$",
    ))
});

static UNPRONOUNCEABLE: LazyLock<Regex> =
    LazyLock::new(|| pattern("[b-df-hj-np-tv-xz]{5}|[B-DF-HJ-NP-TV-XZ]{5}"));

static RUN: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"[0-9A-Za-z\x{C0}-\x{1FFF}\x{3040}-\x{D7FF}]+"));

/// One word, such as `postgres` or `Production`.
pub fn is_word(text: &str) -> bool {
    WORD.is_match(text) && !UNPRONOUNCEABLE.is_match(text)
}

/// Such as `ClusterIP`, `HTTPRoute` or `read-only`.
pub fn is_short_name(text: &str) -> bool {
    let is_allowed = |character: char| character.is_ascii_alphabetic() || character == '-';
    text.len() <= LONGEST_NAME_BYTES && text.chars().all(is_allowed) && !looks_random(text)
}

/// Unlike a word that is hard to say, such as `healthcheck`, or a number such as `1048576`.
pub fn looks_random(text: &str) -> bool {
    runs(text).any(|run| {
        let is_number = run.bytes().all(|byte| byte.is_ascii_digit());
        let is_ordinary =
            run.len() <= LONGEST_NAME_BYTES && (is_number || IDENTIFIER.is_match(run));
        !is_ordinary && is_made_up(run)
    })
}

/// Such as `DB_PASSWORD`, `tls.crt` or a sentence.
pub fn is_made_of_words(text: &str) -> bool {
    made_up_runs(text).next().is_none()
}

/// Nothing but letters of both cases and digits, which spell nothing.
pub fn looks_generated(text: &str) -> bool {
    text.chars().all(char::is_alphanumeric)
        && text.contains(char::is_lowercase)
        && text.contains(char::is_uppercase)
        && text.contains(char::is_numeric)
        && is_made_up(text)
}

/// The stretches of letters and digits.
pub fn runs(text: &str) -> impl Iterator<Item = &str> {
    RUN.find_iter(text).map(|run| run.as_str())
}

/// Where `text` has letters and digits that spell no word or identifier.
pub fn made_up_runs(text: &str) -> impl Iterator<Item = Range<usize>> {
    let made_up = RUN.find_iter(text).filter(|run| is_made_up(run.as_str()));
    made_up.map(|run| run.range())
}

fn is_made_up(run: &str) -> bool {
    run.len() >= DISTINCTIVE_BYTES && (!IDENTIFIER.is_match(run) || UNPRONOUNCEABLE.is_match(run))
}

/// Whether that part of `text` is more than a piece of a longer word, name or path.
pub fn stands_alone(text: &str, part: &Range<usize>) -> bool {
    let before = &text[..part.start];
    let after = &text[part.end..];

    let joined_before = before.strip_suffix(['.', '-', '_']).unwrap_or(before);
    let joined_after = after.strip_prefix(['.', '-', '_', '/']).unwrap_or(after);
    let continues_a_word =
        joined_before.ends_with(char::is_alphanumeric) && !ends_in_escape(before);
    !continues_a_word && !joined_after.starts_with(char::is_alphanumeric)
}

/// Such as `\n` or `\u003c`.
fn ends_in_escape(text: &str) -> bool {
    matches!(
        text.as_bytes(),
        [.., b'\\', _] | [.., b'\\', b'u', _, _, _, _]
    )
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("DB_PASSWORD", true)]
    #[case("networking.k8s.io/v1beta1", true)]
    #[case("trouble configuring builtin PatchTransformer", true)]
    #[case("at <b64enc>: patchesJson6902", true)]
    #[case("accessKeyId oauth2ClientId tlsCACert k8sToken", true)]
    #[case("Zq7walnut2Xk", false)]
    #[case("a xkqjzhwpe", false)]
    #[case("9081726354", false)]
    fn names_and_sentences_are_made_of_words(#[case] text: &str, #[case] expected: bool) {
        assert_eq!(is_made_of_words(text), expected);
    }
}
