//! Puts text from the change into Markdown. Any word that could be markup, a mention or a link
//! goes into a code span.

use std::sync::LazyLock;

use regex::Regex;

use crate::{
    model::{list_some, pattern},
    report::text::{defused, one_line, shortened},
};

const MAX_PROSE_BYTES: usize = 1200;
const MAX_CODE_BYTES: usize = 300;
const MOST_NAMES: usize = 3;
const SHORTEST_BLOCK_FENCE: usize = 3;
/// A number of this many digits could be a commit, and become a link to it.
const SHORTEST_COMMIT: usize = 7;

/// What the text itself has in backticks counts as one word, with any spaces in it.
static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:`[^`]+`|\S)+"));

/// A sentence. Its plain words stay prose.
pub fn prose(text: &str) -> String {
    let text = one_line(&shortened(text, MAX_PROSE_BYTES));
    let words: Vec<String> = WORD
        .find_iter(&text)
        .map(|word| word_with_punctuation(word.as_str()))
        .collect();
    words.join(" ")
}

fn word_with_punctuation(text: &str) -> String {
    let rest = text.trim_start_matches('(');
    let word = rest.trim_end_matches([',', '.', ';', ':', '?', ')']);
    if is_plain(word) {
        return text.into();
    }

    let before = &text[..text.len() - rest.len()];
    let after = &rest[word.len()..];
    format!("{before}{}{after}", code(without_backticks(word)))
}

fn is_plain(word: &str) -> bool {
    let is_flag = word.starts_with("--");
    let is_letters = word
        .chars()
        .all(|character| character.is_alphabetic() || matches!(character, '\'' | '"' | '-'));
    let is_small_number =
        word.len() < SHORTEST_COMMIT && word.chars().all(|digit| digit.is_ascii_digit());

    !is_flag && (is_letters || is_small_number)
}

fn without_backticks(word: &str) -> &str {
    if let Some(opened) = word.strip_prefix('`')
        && let Some(inside) = opened.strip_suffix('`')
        && !inside.contains('`')
    {
        return inside;
    }
    word
}

/// A code span that nothing in `text` can close.
pub fn code(text: &str) -> String {
    let text = defused(&one_line(&shortened(text, MAX_CODE_BYTES)));
    let fence = "`".repeat(longest_backtick_run(&text) + 1);

    let would_merge_with_fence = text.contains('`') || text.trim().is_empty();
    if would_merge_with_fence {
        format!("{fence} {text} {fence}")
    } else {
        format!("{fence}{text}{fence}")
    }
}

/// The first few, each in a code span, and how many more there are.
pub fn names<T: AsRef<str>>(all: &[T]) -> String {
    let spans: Vec<_> = all.iter().map(|name| code(name.as_ref())).collect();
    list_some(&spans, MOST_NAMES)
}

/// In a table, a bar would end its cell even within a code span.
pub fn table_row(cells: &[String]) -> String {
    let cells: Vec<_> = cells.iter().map(|cell| cell.replace('|', "¦")).collect();
    format!("| {} |\n", cells.join(" | "))
}

/// A code block that nothing in `lines` can close.
pub fn diff_block(lines: &[String]) -> String {
    let body = defused(&lines.join("\n"));
    let fence = "`".repeat(SHORTEST_BLOCK_FENCE.max(longest_backtick_run(&body) + 1));
    format!("{fence}diff\n{body}\n{fence}")
}

fn longest_backtick_run(text: &str) -> usize {
    let runs = text.split(|character| character != '`');
    runs.map(str::len).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::plain("it needs 3 replicas (at least)", "it needs 3 replicas (at least)")]
    #[case::mention("ask @team, then (#12).", "ask `@team`, then (`#12`).")]
    #[case::flag("pass --diff", "pass `--diff`")]
    #[case::commit("see 1234567", "see `1234567`")]
    #[case::own_span("did you mean `a b`?", "did you mean `a b`?")]
    #[case::stray_backtick("a`b", "`` a`b ``")]
    fn only_plain_words_stay_prose(#[case] text: &str, #[case] written: &str) {
        assert_eq!(prose(text), written);
    }
}
