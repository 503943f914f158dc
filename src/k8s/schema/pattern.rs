//! The keyword `pattern`, which holds a regular expression in Go's dialect.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use regex::{Regex, RegexBuilder};

use super::{Problem, Schema, Violation};
use crate::model::FieldPath;

/// Patterns come with the change, so the cache takes only so many, and only small ones.
const MAX_CACHED_PATTERNS: usize = 256;
const MAX_CACHED_REGEX_BYTES: usize = 256 << 10;

/// Go's classes are ASCII only.
const ASCII_CLASSES: [(&str, &str); 3] = [
    (r"\w", "[[:word:]]"),
    (r"\d", "[[:digit:]]"),
    (r"\s", "[[:space:]]"),
];

pub fn mismatch(schema: Schema<'_>, text: &str, path: &FieldPath) -> Option<Violation> {
    let pattern = schema.text("pattern");
    if pattern.is_empty() {
        return None;
    }

    let Ok(regex) = compiled(pattern) else {
        let detail = format!("the pattern `{pattern}` was not checked");
        return Some(Violation::new(Problem::NotEvaluated, path.clone(), detail));
    };
    if regex.is_match(text) {
        return None;
    }

    let detail = format!("must match `{pattern}`");
    Some(Violation::new(Problem::Invalid, path.clone(), detail))
}

/// Compiling takes far longer than matching, and one pattern meets many values.
fn compiled(pattern: &str) -> Result<Arc<Regex>, regex::Error> {
    if let Some(regex) = cache().get(pattern) {
        return Ok(Arc::clone(regex));
    }

    let translated = from_go(pattern);
    let small = RegexBuilder::new(&translated)
        .size_limit(MAX_CACHED_REGEX_BYTES)
        .dfa_size_limit(MAX_CACHED_REGEX_BYTES)
        .build();
    let Ok(regex) = small.map(Arc::new) else {
        return compiled_large(&translated);
    };

    let mut cache = cache();
    if cache.len() < MAX_CACHED_PATTERNS {
        cache.insert(pattern.into(), Arc::clone(&regex));
    }
    Ok(regex)
}

/// Only the last is kept, which spares the items of a list from compiling it one by one.
fn compiled_large(pattern: &str) -> Result<Arc<Regex>, regex::Error> {
    type Compiled = Result<Arc<Regex>, regex::Error>;
    static LAST: Mutex<Option<(String, Compiled)>> = Mutex::new(None);

    let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((known, compiled)) = &*last
        && known == pattern
    {
        return compiled.clone();
    }
    let compiled = Regex::new(pattern).map(Arc::new);
    *last = Some((pattern.into(), compiled.clone()));
    compiled
}

fn cache() -> MutexGuard<'static, BTreeMap<String, Arc<Regex>>> {
    static CACHE: Mutex<BTreeMap<String, Arc<Regex>>> = Mutex::new(BTreeMap::new());
    CACHE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn from_go(pattern: &str) -> String {
    // An escaped backslash starts no class, whatever letter follows it.
    const BACKSLASH: &str = r"\\";

    let parts: Vec<String> = pattern.split(BACKSLASH).map(with_ascii_classes).collect();
    parts.join(BACKSLASH)
}

fn with_ascii_classes(part: &str) -> String {
    let mut part = part.to_owned();
    for (class, ascii) in ASCII_CLASSES {
        // To Go, a `-` after a class is just a dash, and no range.
        part = part.replace(&format!("{class}-"), &format!(r"{ascii}\-"));
        part = part.replace(class, ascii);
    }
    part
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_compiled_once() {
        let first = compiled("^[a-z]+$").unwrap();
        let second = compiled("^[a-z]+$").unwrap();

        assert!(Arc::ptr_eq(&first, &second));
    }

    #[test]
    fn a_large_pattern_is_checked_but_not_kept() {
        let pattern = r"^\pL{1,50}$";

        assert!(compiled(pattern).unwrap().is_match("é"));
        assert!(!cache().contains_key(pattern));
    }
}
