//! The path to a field of an object, and how to get one from the server's several spellings.

use std::fmt;

use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Segment {
    Key(String),
    Index(usize),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FieldPath(pub Vec<Segment>);

impl FieldPath {
    /// From dotted keys that hold no dot themselves.
    pub fn of(dotted: &str) -> Self {
        Self(
            dotted
                .split('.')
                .filter(|key| !key.is_empty())
                .map(|key| Segment::Key(key.into()))
                .collect(),
        )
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
        self.0.iter().rev().find_map(|segment| match segment {
            Segment::Key(key) => Some(key.as_str()),
            Segment::Index(_) => None,
        })
    }

    pub fn parent(&self) -> Self {
        Self(self.0[..self.0.len().saturating_sub(1)].to_vec())
    }

    pub fn get<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        self.0
            .iter()
            .try_fold(object, |value, segment| match segment {
                Segment::Key(key) => value.get(key),
                Segment::Index(index) => value.get(index),
            })
    }

    pub fn get_mut<'a>(&self, object: &'a mut Value) -> Option<&'a mut Value> {
        self.0
            .iter()
            .try_fold(object, |value, segment| match segment {
                Segment::Key(key) => value.get_mut(key),
                Segment::Index(index) => value.get_mut(index),
            })
    }

    /// Removes the map entry that this path names.
    pub fn remove(&self, object: &mut Value) -> Option<Value> {
        let Segment::Key(key) = self.0.last()? else {
            return None;
        };
        self.parent().get_mut(object)?.as_object_mut()?.remove(key)
    }

    /// Reads `spec.ports[0]`, `.spec.ports[port=80,protocol="TCP"]` or `data[app.conf]`. The server does not escape
    /// dots in keys, so only the object can tell where a key ends.
    pub fn resolve(text: &str, object: &Value) -> Self {
        let (mut path, mut node, mut rest) = (Vec::new(), object, text);
        loop {
            rest = rest.strip_prefix('.').unwrap_or(rest);
            if rest.is_empty() {
                return Self(path);
            }
            let segment;
            (segment, rest) = match rest
                .strip_prefix('[')
                .and_then(|inner| inner.split_once(']'))
            {
                Some((subscript, after)) => (subscript_of(subscript, node), after),
                None => {
                    let (key, after) = rest.split_at(key_length(rest, node));
                    (Segment::Key(key.into()), after)
                }
            };
            node = match &segment {
                Segment::Key(key) => &node[key],
                Segment::Index(index) => &node[index],
            };
            path.push(segment);
        }
    }
}

fn key_length(text: &str, node: &Value) -> usize {
    let ends_here = |key: &&String| {
        !key.is_empty()
            && text
                .strip_prefix(*key)
                .is_some_and(|after| after.is_empty() || after.starts_with(['.', '[']))
    };
    let known = node
        .as_object()
        .into_iter()
        .flat_map(|map| map.keys())
        .filter(ends_here)
        .map(String::len)
        .max();
    let next_separator = text
        .char_indices()
        .skip(1)
        .find(|(_, c)| matches!(c, '.' | '['));
    known.unwrap_or(next_separator.map_or(text.len(), |(at, _)| at))
}

fn subscript_of(subscript: &str, node: &Value) -> Segment {
    if let (Ok(index), false) = (subscript.parse(), node.is_object()) {
        return Segment::Index(index);
    }
    let selects = |item: &Value| {
        subscript.split(',').all(|pair| {
            let Some((key, wanted)) = pair.split_once('=') else {
                return false;
            };
            let actual = if key.is_empty() { item } else { &item[key] };
            // The server fills in defaulted keys, such as a port's protocol.
            actual.is_null()
                || serde_json::from_str::<Value>(wanted).is_ok_and(|wanted| wanted == *actual)
        })
    };
    let position = node
        .as_array()
        .and_then(|items| items.iter().position(selects));
    position.map_or_else(|| Segment::Key(subscript.into()), Segment::Index)
}

impl fmt::Display for FieldPath {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|segment| match segment {
            Segment::Key(key) => write!(out, ".{key}"),
            Segment::Index(index) => write!(out, "[{index}]"),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_spelling_of_the_server_finds_the_field() {
        let object = json!({"data": {"a": 0, "a.b": 1, "80": 2}, "ports": [{"port": 1}, {"port": 80, "name": 3}]});
        for (text, value) in [
            (".data.a.b", 1),
            ("data[a.b]", 1),
            ("data[80]", 2),
            ("ports[1].name", 3),
            (r#".ports[port=80,protocol="TCP"].name"#, 3),
        ] {
            assert_eq!(
                FieldPath::resolve(text, &object).get(&object),
                Some(&json!(value)),
                "{text}"
            );
        }
    }

    #[test]
    fn a_path_beyond_the_object_is_kept() {
        assert_eq!(
            FieldPath::resolve("spec.é[0].[x", &json!({})).to_string(),
            ".spec.é[0].[x"
        );
    }
}
