//! The language of `--set`, as Helm's `strvals` package reads it. Flux uses it for `targetPath`.

use std::{iter::Peekable, str::Chars};

use serde_json::{Map, Value};

use crate::model::Segment;

/// Helm's own bounds.
const MAX_INDEX: usize = 65536;
const MAX_DEPTH: usize = 30;

/// One `a.b[0]=c`.
#[derive(Debug, PartialEq)]
pub struct Assignment {
    path: Vec<Segment>,
    pub value: Value,
}

/// What becomes of `1`, `true` and `null`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Typing {
    Guessed,
    AllText,
}

/// It quotes nothing, since the text may be a password.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadAssignment {
    #[error("a comma starts another assignment, which has no value")]
    NoValue,
    #[error("a list has no closing brace")]
    OpenList,
    #[error("an index is no number up to {MAX_INDEX}, or the path is too deep")]
    Path,
    #[error("the path leads through a value of another type")]
    Clash,
}

struct AssignmentReader<'a> {
    rest: Peekable<Chars<'a>>,
    typing: Typing,
}

impl Assignment {
    pub fn all_in(text: &str, typing: Typing) -> Result<Vec<Self>, BadAssignment> {
        let mut reader = AssignmentReader {
            rest: text.chars().peekable(),
            typing,
        };
        let mut all = Vec::new();
        while reader.rest.peek().is_some() {
            let path = reader.path()?;
            let value = reader.value()?;
            all.push(Self { path, value });
        }
        Ok(all)
    }

    pub fn apply_to(self, mut values: &mut Value) -> Result<(), BadAssignment> {
        for segment in self.path {
            values = below(values, segment).ok_or(BadAssignment::Clash)?;
        }
        *values = self.value;
        Ok(())
    }
}

/// Makes what is not there yet.
fn below(parent: &mut Value, segment: Segment) -> Option<&mut Value> {
    if parent.is_null() {
        *parent = match segment {
            Segment::Key(_) => Map::new().into(),
            Segment::Index(_) => Value::Array(Vec::new()),
        };
    }
    match segment {
        Segment::Key(key) => Some(parent.as_object_mut()?.entry(key).or_insert(Value::Null)),
        Segment::Index(index) => {
            let items = parent.as_array_mut()?;
            items.resize(items.len().max(index + 1), Value::Null);
            items.get_mut(index)
        }
    }
}

impl AssignmentReader<'_> {
    /// Up to and with the `=`.
    fn path(&mut self) -> Result<Vec<Segment>, BadAssignment> {
        let mut path = Vec::new();
        while path.len() <= MAX_DEPTH {
            let (key, end) = self.until(&['=', '[', ',', '.']);
            if !key.is_empty() {
                path.push(Segment::Key(key));
            }
            match end {
                Some('=') if !path.is_empty() => return Ok(path),
                Some('.') => {}
                Some('[') => path.push(self.index()?),
                _ => return Err(BadAssignment::NoValue),
            }
        }
        Err(BadAssignment::Path)
    }

    fn index(&mut self) -> Result<Segment, BadAssignment> {
        match self.until(&[']']).0.parse() {
            Ok(index @ ..=MAX_INDEX) => Ok(Segment::Index(index)),
            _ => Err(BadAssignment::Path),
        }
    }

    /// Up to and with the comma after it.
    fn value(&mut self) -> Result<Value, BadAssignment> {
        if self.rest.next_if_eq(&'{').is_none() {
            let (text, _) = self.until(&[',']);
            return Ok(self.typed(text));
        }

        let mut items = Vec::new();
        loop {
            let (text, end) = self.until(&[',', '}']);
            items.push(self.typed(text));
            if end.ok_or(BadAssignment::OpenList)? == '}' {
                self.rest.next_if_eq(&',');
                return Ok(items.into());
            }
        }
    }

    /// The text before the first of `ends` that has no backslash, and that one.
    fn until(&mut self, ends: &[char]) -> (String, Option<char>) {
        let mut text = String::new();
        while let Some(character) = self.rest.next() {
            match character {
                '\\' => text.extend(self.rest.next()),
                _ if ends.contains(&character) => return (text, Some(character)),
                _ => text.push(character),
            }
        }
        (text, None)
    }

    fn typed(&self, text: String) -> Value {
        let has_leading_zero = text.len() > 1 && text.starts_with('0');
        match (text.to_lowercase().as_str(), text.parse::<i64>()) {
            _ if self.typing == Typing::AllText => text.into(),
            ("true", _) => true.into(),
            ("false", _) => false.into(),
            ("null", _) => Value::Null,
            (_, Ok(number)) if !has_leading_zero => number.into(),
            _ => text.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    fn assigned(text: &str) -> Result<Value, BadAssignment> {
        let mut values = Value::Null;
        for assignment in Assignment::all_in(text, Typing::Guessed)? {
            assignment.apply_to(&mut values)?;
        }
        Ok(values)
    }

    #[rstest]
    #[case("a.b=1,c=TRUE,d=", json!({"a": {"b": 1}, "c": true, "d": ""}))]
    #[case("a=007,b=1.5,c=x=y", json!({"a": "007", "b": "1.5", "c": "x=y"}))]
    #[case(r"app\.conf=a\,b", json!({"app.conf": "a,b"}))]
    #[case("a={x,2},b=y", json!({"a": ["x", 2], "b": "y"}))]
    #[case("a[1].b=x,a[0][0]=y", json!({"a": [["y"], {"b": "x"}]}))]
    fn a_text_is_read_as_helm_reads_it(#[case] text: &str, #[case] expected: Value) {
        assert_eq!(assigned(text), Ok(expected));
    }

    #[rstest]
    #[case("password=abc,def", BadAssignment::NoValue)]
    #[case("a={x", BadAssignment::OpenList)]
    #[case("a[99999999]=x", BadAssignment::Path)]
    #[case("a=1,a.b=2", BadAssignment::Clash)]
    fn what_helm_refuses_is_refused(#[case] text: &str, #[case] fault: BadAssignment) {
        assert_eq!(assigned(text), Err(fault));
    }
}
