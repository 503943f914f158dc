//! Foresees the size of a result, for the template functions that can multiply their arguments'.
//! Measuring it afterwards would be too late.

use super::{
    functions::{Arguments, length_of_sequence},
    limits::{BYTES_PER_STEP, steps_of},
};

/// To which the engine cuts a width or a precision in `printf`.
const MAX_PADDING: usize = u16::MAX as usize;
/// That of a value at the limit of nesting.
const DEEPEST_YAML_INDENT: usize = 200;

/// `function` is the first of its names. Zero for one whose result is at most a few times its arguments.
pub fn foreseen_bytes(function: &str, given: &Arguments) -> usize {
    let occurrences = |text: usize| given.text(text).matches(given.text(0)).count();
    let (times, bytes) = match function {
        "replace" => (occurrences(2), given.text(1).len()),
        "split" | "splitList" => (occurrences(1), BYTES_PER_STEP),
        "splitn" => (occurrences(2), BYTES_PER_STEP),
        "join" => (given.list(1).len(), given.text(0).len()),
        "repeat" => (given.count(0), given.text(1).len()),
        "indent" | "nindent" => (given.text(1).split('\n').count(), given.count(0)),
        "wrapWith" => (given.text(2).len(), given.text(1).len()),
        "until" | "untilStep" | "seq" => (length_of_sequence(function, given), BYTES_PER_STEP),
        // A pattern may match at every byte.
        "regexFindAll" | "regexSplit" => (given.text(1).len(), BYTES_PER_STEP),
        "regexReplaceAll" | "regexReplaceAllLiteral" => {
            (given.text(1).len() + 1, given.text(2).len())
        }
        "toYaml" => {
            let line_breaks = given.value(0).to_string().matches(r"\n").count();
            (line_breaks, DEEPEST_YAML_INDENT)
        }
        "printf" => return of_printf(given),
        _ => return 0,
    };
    times.saturating_mul(bytes)
}

fn of_printf(given: &Arguments) -> usize {
    // A verb pads each item of a list, and has no more items than the list has steps.
    let mut most_items = 1;
    let mut most_bytes = 0;
    for argument in given.0.iter().skip(1) {
        let steps = steps_of(argument).unwrap_or(usize::MAX);
        most_bytes = most_bytes.max(steps.saturating_mul(BYTES_PER_STEP));
        if argument.is_array() || argument.is_object() {
            most_items = most_items.max(steps);
        }
    }

    let mut bytes: usize = 0;
    for verb in given.text(0).split('%').skip(1) {
        let flags = verb.split(char::is_alphabetic).next().unwrap_or_default();
        bytes = bytes.saturating_add(padding(flags).saturating_mul(most_items));
        // Only with an index, as in `%[1]s`, is an argument printed again.
        if flags.contains('[') {
            bytes = bytes.saturating_add(most_bytes.saturating_mul(given.0.len()));
        }
    }
    bytes
}

fn padding(flags: &str) -> usize {
    if flags.contains('*') {
        return MAX_PADDING;
    }
    let numbers = flags.split(|character: char| !character.is_ascii_digit());
    numbers
        .filter(|digits| !digits.is_empty())
        .map(|digits| digits.parse().unwrap_or(MAX_PADDING).min(MAX_PADDING))
        .sum()
}
