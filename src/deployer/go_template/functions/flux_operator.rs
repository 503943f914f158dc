//! The Flux Operator's own functions, which differ from Argo CD's of the same names.

use super::{Arguments, CallFailure, Function, Outcome, function, names::shortened_to_words, ok};
use crate::yaml;

/// That of a label's value.
const MAX_SLUG_LENGTH: usize = 63;

pub const FUNCTIONS: &[Function] = &[
    function("slugify", "s", slugify),
    function("toYaml mustToYaml", "a", |given| {
        ok(yaml::write_as_go_does(given.value(0)))
    }),
];

fn slugify(given: &Arguments) -> Outcome {
    let text = given.text(0);
    // The library has a table by which it spells any script in ASCII.
    if !text.is_ascii() {
        return Err(CallFailure::NotEvaluated);
    }

    let spelt = text.to_lowercase().replace('&', "and").replace('@', "at");
    let spelt = spelt.replace(['"', '\''], "");
    let ends_a_word = |character: char| !character.is_alphanumeric() && character != '_';
    let words = spelt.split(ends_a_word).filter(|word| !word.is_empty());
    let slug = Vec::from_iter(words).join("-");
    ok(shortened_to_words(
        slug.trim_matches(['-', '_']),
        MAX_SLUG_LENGTH,
    ))
}
