//! The path to a field of an object, and how to get one from the server's several spellings.

use std::fmt;

use serde_json::Value;

/// What a segment ends at, in the server's spelling of a path.
const SEPARATORS: [char; 2] = ['.', '['];

/// One step of a path: into a map or into a list.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Segment {
    Key(String),
    Index(usize),
}

/// The steps from an object's root to one of its fields. It prints as `.spec.ports[0].name`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FieldPath(pub Vec<Segment>);

impl Segment {
    /// The part of `value` that this step leads to.
    pub fn get<'a>(&self, value: &'a Value) -> Option<&'a Value> {
        match self {
            Self::Key(key) => value.get(key),
            Self::Index(index) => value.get(index),
        }
    }

    fn get_mut<'a>(&self, value: &'a mut Value) -> Option<&'a mut Value> {
        match self {
            Self::Key(key) => value.get_mut(key),
            Self::Index(index) => value.get_mut(index),
        }
    }
}

impl FieldPath {
    /// From dotted keys that hold no dot themselves.
    pub fn of(dotted: &str) -> Self {
        let keys = dotted.split('.').filter(|key| !key.is_empty());
        Self(keys.map(|key| Segment::Key(key.into())).collect())
    }

    pub fn annotation(key: &str) -> Self {
        Self::of("metadata.annotations").key(key)
    }

    pub fn key(&self, key: &str) -> Self {
        self.join(&[Segment::Key(key.into())])
    }

    pub fn index(&self, index: usize) -> Self {
        self.join(&[Segment::Index(index)])
    }

    pub fn join(&self, tail: &[Segment]) -> Self {
        Self([&self.0, tail].concat())
    }

    pub fn starts_with(&self, prefix: &Self) -> bool {
        self.0.starts_with(&prefix.0)
    }

    pub fn last_key(&self) -> Option<&str> {
        self.keys().next_back()
    }

    /// The root is its own parent.
    pub fn parent(&self) -> Self {
        let mut parent = self.clone();
        parent.0.pop();
        parent
    }

    pub fn get<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        let mut value = object;
        for segment in &self.0 {
            value = segment.get(value)?;
        }
        Some(value)
    }

    pub fn get_mut<'a>(&self, object: &'a mut Value) -> Option<&'a mut Value> {
        let mut value = object;
        for segment in &self.0 {
            value = segment.get_mut(value)?;
        }
        Some(value)
    }

    /// Each value at or below this path that is neither a map nor a list, with its own path.
    pub fn scalars_in<'a>(&self, object: &'a Value) -> Vec<(Self, &'a Value)> {
        let mut scalars = Vec::new();
        let mut open = Vec::from_iter(self.get(object).map(|value| (self.clone(), value)));
        while let Some((path, value)) = open.pop() {
            match value {
                Value::Object(map) => {
                    open.extend(map.iter().rev().map(|(key, inner)| (path.key(key), inner)));
                }
                Value::Array(items) => {
                    let items = items.iter().enumerate().rev();
                    open.extend(items.map(|(index, inner)| (path.index(index), inner)));
                }
                _ => scalars.push((path, value)),
            }
        }
        scalars
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.iter().filter_map(|segment| match segment {
            Segment::Key(key) => Some(key.as_str()),
            Segment::Index(_) => None,
        })
    }

    /// Removes the map entry that this path names.
    pub fn remove(&self, object: &mut Value) -> Option<Value> {
        let Segment::Key(key) = self.0.last()? else {
            return None;
        };
        self.parent().get_mut(object)?.as_object_mut()?.remove(key)
    }

    /// Gives `to` the value that `from` has at this key of a map, or takes it away if that has none.
    pub fn copy(&self, from: &Value, to: &mut Value) {
        self.remove(to);
        if let (Some(value), Some(key)) = (self.get(from), self.last_key())
            && let Some(Value::Object(map)) = self.parent().get_mut(to)
        {
            map.insert(key.into(), value.clone());
        }
    }

    /// Reads `spec.ports[0]`, `.spec.ports[port=80,protocol="TCP"]` or `data[app.conf]`. The server
    /// does not escape dots in keys, so only the object can tell where a key ends.
    pub fn resolve(text: &str, object: &Value) -> Self {
        let mut segments = Vec::new();
        let mut node = object;
        let mut rest = text;

        loop {
            rest = rest.strip_prefix('.').unwrap_or(rest);
            if rest.is_empty() {
                return Self(segments);
            }

            let segment = take_segment(&mut rest, node);
            node = segment.get(node).unwrap_or(&Value::Null);
            segments.push(segment);
        }
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for segment in &self.0 {
            match segment {
                Segment::Key(key) => write!(out, ".{key}")?,
                Segment::Index(index) => write!(out, "[{index}]")?,
            }
        }
        Ok(())
    }
}

/// Takes the first key or `[subscript]` off `text`, which is a path into `node`.
fn take_segment(text: &mut &str, node: &Value) -> Segment {
    if let Some(inside) = text.strip_prefix('[')
        && let Some((subscript, rest)) = inside.split_once(']')
    {
        *text = rest;
        return resolve_subscript(subscript, node);
    }

    let length = longest_known_key(text, node).unwrap_or_else(|| next_separator(text));
    let (key, rest) = text.split_at(length);
    *text = rest;
    Segment::Key(key.into())
}

/// The length of the longest key of `node` that is a whole first segment of `text`.
fn longest_known_key(text: &str, node: &Value) -> Option<usize> {
    let keys = node.as_object()?.keys();
    keys.filter(|key| is_first_segment(key, text))
        .map(String::len)
        .max()
}

fn is_first_segment(key: &str, text: &str) -> bool {
    let Some(rest) = text.strip_prefix(key) else {
        return false;
    };
    !key.is_empty() && (rest.is_empty() || rest.starts_with(SEPARATORS))
}

/// A separator at the very start is part of the key, so that every segment consumes some text.
fn next_separator(text: &str) -> usize {
    let mut offsets = text.match_indices(SEPARATORS).map(|(offset, _)| offset);
    offsets.find(|offset| *offset > 0).unwrap_or(text.len())
}

/// A subscript is a list's index, the keys of one of its items, or a map's key.
fn resolve_subscript(subscript: &str, node: &Value) -> Segment {
    if let Ok(index) = subscript.parse()
        && !node.is_object()
    {
        return Segment::Index(index);
    }
    if let Some(items) = node.as_array()
        && let Some(index) = items.iter().position(|item| has_keys(item, subscript))
    {
        return Segment::Index(index);
    }
    Segment::Key(subscript.into())
}

/// Whether the item is the one that `port=80,protocol="TCP"`, or for a scalar `="text"`, means.
fn has_keys(item: &Value, subscript: &str) -> bool {
    subscript.split(',').all(|pair| match pair.split_once('=') {
        Some(("", wanted)) => may_be(item, wanted),
        Some((key, wanted)) => may_be(&item[key], wanted),
        None => false,
    })
}

/// What is absent may be anything: the server fills in defaulted keys, such as a port's protocol.
fn may_be(value: &Value, json: &str) -> bool {
    value.is_null() || serde_json::from_str::<Value>(json).is_ok_and(|wanted| wanted == *value)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    #[rstest]
    #[case::dotted_key(".data.a.b", 1)]
    #[case::key_as_subscript("data[a.b]", 1)]
    #[case::number_as_key("data[80]", 2)]
    #[case::index("ports[1].name", 3)]
    #[case::item_by_its_keys(r#".ports[port=80,protocol="TCP"].name"#, 3)]
    #[case::item_by_its_value(".codes[=5]", 5)]
    fn every_spelling_of_the_server_finds_the_field(#[case] text: &str, #[case] expected: u32) {
        let object = json!({
            "data": {"a": 0, "a.b": 1, "80": 2},
            "ports": [{"port": 1}, {"port": 80, "name": 3}],
            "codes": [4, 5],
        });

        let path = FieldPath::resolve(text, &object);

        assert_eq!(path.get(&object), Some(&json!(expected)));
    }

    #[test]
    fn a_path_beyond_the_object_is_kept() {
        let path = FieldPath::resolve("spec.é[0].[x", &json!({}));

        assert_eq!(path.to_string(), ".spec.é[0].[x");
    }
}
