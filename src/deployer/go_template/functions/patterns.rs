//! Regular expressions. Go's and Rust's are nearly the same, and both take linear time.

use regex::{NoExpand, Regex, RegexBuilder};

use super::{Arguments, CallFailure, Function, Outcome, function, ok};

const MAX_COMPILED_BYTES: usize = 1 << 20;

pub const FUNCTIONS: &[Function] = &[
    function("regexMatch mustRegexMatch", "ss", |given| {
        ok(compile(given)?.is_match(given.text(1)))
    }),
    function("regexFind mustRegexFind", "ss", find),
    function("regexFindAll mustRegexFindAll", "ssi", find_all),
    function("regexReplaceAll mustRegexReplaceAll", "sss", replace),
    function(
        "regexReplaceAllLiteral mustRegexReplaceAllLiteral",
        "sss",
        replace_literally,
    ),
    function("regexSplit mustRegexSplit", "ssi", split),
    function("regexQuoteMeta", "s", quote),
];

/// Go may take what does not compile here.
fn compile(given: &Arguments) -> Result<Regex, CallFailure> {
    let mut builder = RegexBuilder::new(given.text(0));
    let compiled = builder.size_limit(MAX_COMPILED_BYTES).build();
    compiled.or(Err(CallFailure::NotEvaluated))
}

/// A negative count is no limit.
fn limit(given: &Arguments) -> usize {
    given.integer(2).try_into().unwrap_or(usize::MAX)
}

fn find(given: &Arguments) -> Outcome {
    let found = compile(given)?.find(given.text(1));
    ok(found.map_or("", |found| found.as_str()))
}

/// `regexFindAll PATTERN TEXT COUNT`
fn find_all(given: &Arguments) -> Outcome {
    let pattern = compile(given)?;
    let found = pattern.find_iter(given.text(1)).take(limit(given));
    Ok(found.map(|found| found.as_str()).collect())
}

/// `regexReplaceAll PATTERN TEXT REPLACEMENT`
fn replace(given: &Arguments) -> Outcome {
    ok(compile(given)?.replace_all(given.text(1), given.text(2)))
}

fn replace_literally(given: &Arguments) -> Outcome {
    ok(compile(given)?.replace_all(given.text(1), NoExpand(given.text(2))))
}

/// `regexSplit PATTERN TEXT COUNT`
fn split(given: &Arguments) -> Outcome {
    Ok(compile(given)?
        .splitn(given.text(1), limit(given))
        .collect())
}

/// Rust's own escapes more characters.
fn quote(given: &Arguments) -> Outcome {
    let mut quoted = String::new();
    for character in given.text(0).chars() {
        if r"\.+*?()|[]{}^$".contains(character) {
            quoted.push('\\');
        }
        quoted.push(character);
    }
    ok(quoted)
}
