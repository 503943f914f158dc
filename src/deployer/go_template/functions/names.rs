//! Letter case, and Argo CD's own ways to make a name.

use super::{Arguments, Function, Outcome, function, ok};

const MAX_NAME_LENGTH: usize = 253;
const DEFAULT_SLUG_LENGTH: usize = 50;

pub const FUNCTIONS: &[Function] = &[
    function("lower", "s", |given| ok(given.text(0).to_lowercase())),
    function("upper", "s", |given| ok(given.text(0).to_uppercase())),
    function("title", "s", title),
    function("untitle", "s", untitle),
    function("swapcase", "s", swap_case),
    function("initials", "s", initials),
    function("camelcase", "s", camel_case),
    function("snakecase", "s", |given| ok(connected(given.text(0), '_'))),
    function("kebabcase", "s", |given| ok(connected(given.text(0), '-'))),
    function("normalize", "s", |given| ok(normalize(given.text(0)))),
    function("slugify", "a*", slugify),
];

fn with_first(word: &str, convert: fn(&str) -> String) -> String {
    let (first, rest) = word.split_at(word.ceil_char_boundary(1));
    convert(first) + rest
}

fn title(given: &Arguments) -> Outcome {
    let ends_a_word = |character: char| !character.is_alphanumeric() && character != '_';
    let words = given.text(0).split_inclusive(ends_a_word);
    ok(String::from_iter(
        words.map(|word| with_first(word, str::to_uppercase)),
    ))
}

fn untitle(given: &Arguments) -> Outcome {
    let words = given.text(0).split_inclusive(char::is_whitespace);
    ok(String::from_iter(
        words.map(|word| with_first(word, str::to_lowercase)),
    ))
}

fn swap_case(given: &Arguments) -> Outcome {
    let mut swapped = String::new();
    for character in given.text(0).chars() {
        if character.is_uppercase() {
            swapped.extend(character.to_lowercase());
        } else {
            swapped.extend(character.to_uppercase());
        }
    }
    ok(swapped)
}

fn initials(given: &Arguments) -> Outcome {
    let words = given.text(0).split_whitespace();
    ok(String::from_iter(
        words.filter_map(|word| word.chars().next()),
    ))
}

fn is_connector(character: char) -> bool {
    character == '-' || character == '_' || character.is_whitespace()
}

fn camel_case(given: &Arguments) -> Outcome {
    let mut joined = String::new();
    for piece in given.text(0).split_inclusive(is_connector) {
        let word = piece.trim_end_matches(is_connector);

        // Of the connectors between two words, only the last goes. Those at either end stay.
        if !word.is_empty() && joined.contains(|character| !is_connector(character)) {
            joined.pop();
        }
        if word.contains(char::is_lowercase) {
            joined += &with_first(piece, str::to_uppercase);
        } else {
            joined += &with_first(&piece.to_lowercase(), str::to_uppercase);
        }
    }
    ok(joined)
}

/// In lower case, with the connector between words: `HTTP2xxServer` becomes `http_2xx_server`.
fn connected(text: &str, connector: char) -> String {
    let mut joined = String::new();
    let mut previous = connector;
    for (index, character) in text.char_indices() {
        let rest = &text[index + character.len_utf8()..];
        let starts_a_word = if character.is_uppercase() {
            let ends_an_acronym = previous.is_uppercase() && rest.starts_with(char::is_lowercase);
            previous.is_lowercase() || previous.is_numeric() || ends_an_acronym
        } else {
            character.is_numeric()
                && previous.is_alphabetic()
                && rest
                    .trim_start_matches(char::is_numeric)
                    .starts_with(char::is_lowercase)
        };

        if starts_a_word || is_connector(character) {
            joined.push(connector);
        }
        if !is_connector(character) {
            joined.extend(character.to_lowercase());
        }
        previous = character;
    }
    joined
}

/// Makes a valid name of any text.
pub fn normalize(text: &str) -> String {
    let mut name = String::new();
    for character in text.to_lowercase().chars().take(MAX_NAME_LENGTH) {
        let is_allowed = character.is_ascii_alphanumeric() || character == '.';
        name.push(if is_allowed { character } else { '-' });
    }
    name.trim_matches(['-', '.']).into()
}

/// `slugify [LENGTH [KEEPS_WORDS_WHOLE]] TEXT`
fn slugify(given: &Arguments) -> Outcome {
    let (signature, length, keeps_words_whole) = match given.0.len() {
        0 | 1 => ("s", DEFAULT_SLUG_LENGTH, true),
        2 => ("is", given.count(0), true),
        _ => ("ibs", given.count(0), given.value(1) == true),
    };
    given.check(signature)?;

    let name = normalize(given.text(signature.len() - 1));
    let words: Vec<_> = name
        .split(['-', '.'])
        .filter(|word| !word.is_empty())
        .collect();
    let slug = words.join("-");
    if length == 0 || slug.len() <= length {
        return ok(slug);
    }
    if keeps_words_whole {
        return ok(shortened_to_words(&slug, length));
    }
    ok(&slug[..length])
}

/// `slug` must be ASCII. Only a first word that is too long is cut.
pub fn shortened_to_words(slug: &str, length: usize) -> &str {
    match slug.get(..=length) {
        Some(start) => &slug[..start.rfind('-').unwrap_or(length)],
        None => slug,
    }
}
