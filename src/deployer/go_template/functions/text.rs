//! Cutting, joining and searching text.

use serde_json::{Map, Value};

use super::{Arguments, Function, Outcome, function, ok, refused};
use crate::deployer::go_template::go_values::printed;

const ELLIPSIS: &str = "...";

pub const FUNCTIONS: &[Function] = &[
    function("hello", "", |_| ok("Hello!")),
    function("toString", "a", |given| ok(printed(given.value(0)))),
    function("contains", "ss", |given| {
        ok(given.text(1).contains(given.text(0)))
    }),
    function("hasPrefix", "ss", |given| {
        ok(given.text(1).starts_with(given.text(0)))
    }),
    function("hasSuffix", "ss", |given| {
        ok(given.text(1).ends_with(given.text(0)))
    }),
    function("trim", "s", |given| ok(given.text(0).trim())),
    function("trimAll trimall", "ss", trim_all),
    function("trimPrefix", "ss", trim_prefix),
    function("trimSuffix", "ss", trim_suffix),
    function("nospace", "s", |given| {
        ok(given.text(0).replace(char::is_whitespace, ""))
    }),
    function("trunc", "is", truncate),
    function("substr", "iis", substring),
    function("abbrev", "is", |given| {
        abbreviate(given.text(1), 0, given.count(0))
    }),
    function("abbrevboth", "iis", |given| {
        abbreviate(given.text(2), given.count(0), given.count(1))
    }),
    function("replace", "sss", |given| {
        ok(given.text(2).replace(given.text(0), given.text(1)))
    }),
    function("repeat", "is", repeat),
    function("plural", "ssi", |given| {
        ok(given.text(usize::from(given.integer(2) != 1)))
    }),
    function("cat", "a*", |given| ok(each_joined(given, |text| text))),
    function("quote", "a*", |given| {
        ok(each_joined(given, |text| Value::from(text).to_string()))
    }),
    function("squote", "a*", |given| {
        ok(each_joined(given, |text| format!("'{text}'")))
    }),
    function("indent", "is", |given| ok(indent(given))),
    function("nindent", "is", |given| ok(format!("\n{}", indent(given)))),
    function("wrap", "is", |given| {
        ok(wrap(given.text(1), given.count(0), LongWords::Kept).join("\n"))
    }),
    function("wrapWith", "iss", wrap_with),
    function("splitList", "ss", |given| {
        ok(split(given.text(1), given.text(0), usize::MAX))
    }),
    function("split", "ss", |given| {
        numbered(split(given.text(1), given.text(0), usize::MAX))
    }),
    function("splitn", "sis", split_into),
];

#[derive(PartialEq)]
enum LongWords {
    Kept,
    Broken,
}

/// `trimAll CHARACTERS TEXT`
fn trim_all(given: &Arguments) -> Outcome {
    ok(given
        .text(1)
        .trim_matches(|character| given.text(0).contains(character)))
}

fn trim_prefix(given: &Arguments) -> Outcome {
    let text = given.text(1);
    ok(text.strip_prefix(given.text(0)).unwrap_or(text))
}

fn trim_suffix(given: &Arguments) -> Outcome {
    let text = given.text(1);
    ok(text.strip_suffix(given.text(0)).unwrap_or(text))
}

/// Go counts bytes, and may so cut a character in two.
fn bytes_of(text: &str, start: usize, end: usize) -> Outcome {
    match text.as_bytes().get(start..end.min(text.len())) {
        Some(bytes) => ok(String::from_utf8_lossy(bytes)),
        None => refused("slice bounds out of range"),
    }
}

/// `trunc COUNT TEXT`, where a negative count keeps the end.
fn truncate(given: &Arguments) -> Outcome {
    let text = given.text(1);
    let kept = usize::try_from(given.integer(0).unsigned_abs()).unwrap_or(usize::MAX);
    if given.integer(0) < 0 {
        return bytes_of(text, text.len().saturating_sub(kept), text.len());
    }
    bytes_of(text, 0, kept)
}

/// `substr START END TEXT`, where a negative end is that of the text.
fn substring(given: &Arguments) -> Outcome {
    let end = given.integer(1).try_into().unwrap_or(usize::MAX);
    bytes_of(given.text(2), given.count(0), end)
}

/// Keeps `width` bytes around `offset`, ellipses included.
fn abbreviate(text: &str, offset: usize, width: usize) -> Outcome {
    let least_width = if offset > 0 { 7 } else { 4 };
    if width < least_width || text.len() <= width {
        return ok(text);
    }

    let room = width - ELLIPSIS.len();
    let part = |start, end| String::from_utf8_lossy(&text.as_bytes()[start..end]);
    let offset = offset.min(text.len() - room);
    if offset <= ELLIPSIS.len() + 1 {
        ok(format!("{}{ELLIPSIS}", part(0, room)))
    } else if offset + room < text.len() {
        let end = offset + room - ELLIPSIS.len();
        ok(format!("{ELLIPSIS}{}{ELLIPSIS}", part(offset, end)))
    } else {
        ok(format!("{ELLIPSIS}{}", part(offset, text.len())))
    }
}

fn repeat(given: &Arguments) -> Outcome {
    if given.integer(0) < 0 {
        return refused("negative Repeat count");
    }
    ok(given.text(1).repeat(given.count(0)))
}

fn each_joined(given: &Arguments, adorn: fn(String) -> String) -> String {
    let present = given.0.iter().filter(|value| !value.is_null());
    let texts: Vec<_> = present.map(|value| adorn(printed(value))).collect();
    texts.join(" ")
}

/// `indent WIDTH TEXT`
fn indent(given: &Arguments) -> String {
    let margin = " ".repeat(given.count(0));
    let text = given.text(1).replace('\n', &format!("\n{margin}"));
    margin + &text
}

/// `wrapWith WIDTH SEPARATOR TEXT`
fn wrap_with(given: &Arguments) -> Outcome {
    ok(wrap(given.text(2), given.count(0), LongWords::Broken).join(given.text(1)))
}

fn wrap(text: &str, width: usize, long_words: LongWords) -> Vec<&str> {
    let mut lines = Vec::new();
    let mut rest = text;
    while rest.len() > width.max(1) {
        if let Some(trimmed) = rest.strip_prefix(' ') {
            rest = trimmed;
            continue;
        }

        let limit = rest.ceil_char_boundary(width.max(1));
        let last_space = rest[..rest.ceil_char_boundary(limit + 1)].rfind(' ');
        let end = match last_space {
            Some(space) => space,
            None if long_words == LongWords::Broken => limit,
            None => match rest.find(' ') {
                Some(space) => space,
                None => break,
            },
        };
        lines.push(&rest[..end]);
        rest = rest[end..].strip_prefix(' ').unwrap_or(&rest[end..]);
    }
    lines.push(rest);
    lines
}

fn split<'a>(text: &'a str, separator: &str, most: usize) -> Vec<&'a str> {
    if separator.is_empty() {
        return text.split_inclusive(|_| true).take(most).collect();
    }
    text.splitn(most, separator).collect()
}

/// `splitn SEPARATOR COUNT TEXT`
fn split_into(given: &Arguments) -> Outcome {
    let most = given.integer(1).try_into().unwrap_or(usize::MAX);
    numbered(split(given.text(2), given.text(0), most))
}

/// With the keys `_0`, `_1` and so on.
fn numbered(parts: Vec<&str>) -> Outcome {
    let mut map = Map::new();
    for (index, part) in parts.into_iter().enumerate() {
        map.insert(format!("_{index}"), part.into());
    }
    ok(map)
}
