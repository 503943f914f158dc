//! Builds one document's value from parser events: typing, aliases, merge keys and limits.

use std::collections::{HashMap, HashSet};

use granit_parser::{Event, Marker, Parser, ScalarStyle, Span, StrInput};
use serde_json::{Map, Value};

use super::{Dialect, scalar};

/// The deepest CRDs of well-known operators reach about 40 levels.
pub const MAX_DEPTH: usize = 100;
const MAX_ALIAS_BYTES: usize = 64 << 20;
/// About what a value takes in memory.
const SCALAR_BYTES: usize = 64;
const COLLECTION_BYTES: usize = 640;

/// How much memory the anchors and aliases of one file have taken.
#[derive(Default)]
pub struct Budget(usize);

pub struct Parsed {
    pub value: Value,
    pub duplicate_keys: Vec<(String, Marker)>,
    /// Where the document ends, if more text follows it.
    pub lost_after: Option<Marker>,
}

pub struct Error {
    pub message: String,
    pub at: Marker,
    pub is_limit: bool,
}

#[derive(Clone)]
struct Node {
    value: Value,
    bytes: usize,
    height: usize,
}

struct Builder<'a> {
    parser: Parser<'a, StrInput<'a>>,
    dialect: Dialect,
    budget: &'a mut Budget,
    anchors: HashMap<usize, Node>,
    duplicate_keys: Vec<(String, Marker)>,
}

/// Like kubectl, this stops after the first document: text after `...` is lost.
pub fn parse(text: &str, dialect: Dialect, budget: &mut Budget) -> Result<Parsed, Error> {
    let parser = Parser::new_from_str(text);
    let mut builder = Builder {
        parser,
        dialect,
        budget,
        anchors: HashMap::new(),
        duplicate_keys: Vec::new(),
    };
    let mut value = Value::Null;
    loop {
        match builder.next()? {
            (Event::StreamEnd { .. } | Event::DocumentEnd { .. }, span) => {
                let lost_after = (!matches!(builder.next(), Ok((Event::StreamEnd { .. }, _))))
                    .then_some(span.start);
                return Ok(Parsed {
                    value,
                    duplicate_keys: builder.duplicate_keys,
                    lost_after,
                });
            }
            (event, span) if event.is_node() => value = builder.node(event, span, 0)?.value,
            _ => {}
        }
    }
}

fn invalid(message: impl Into<String>, span: Span) -> Error {
    Error {
        message: message.into(),
        at: span.start,
        is_limit: false,
    }
}

fn too_deep(span: Span) -> Error {
    Error {
        message: format!("nesting is deeper than {MAX_DEPTH} levels"),
        at: span.start,
        is_limit: true,
    }
}

impl<'a> Builder<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Span), Error> {
        match self.parser.next_event() {
            Some(Ok(event)) => Ok(event),
            Some(Err(error)) => Err(Error {
                message: error.info(),
                at: *error.marker(),
                is_limit: false,
            }),
            None => Ok((Event::stream_end(), Span::empty(Marker::new(0, 1, 0)))),
        }
    }

    fn node(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<Node, Error> {
        if depth > MAX_DEPTH {
            return Err(too_deep(span));
        }
        let node = match &event {
            Event::Scalar {
                value, style, tag, ..
            } => {
                let plain = matches!(style, ScalarStyle::Plain { .. });
                let tag = tag.as_ref().map(|tag| {
                    tag.suffix_in_namespace("tag:yaml.org,2002:")
                        .unwrap_or_default()
                });
                let resolved = scalar::resolve(value, plain, tag.as_deref(), self.dialect);
                Node {
                    value: resolved.map_err(|why| invalid(why, span))?,
                    bytes: SCALAR_BYTES + value.len(),
                    height: 0,
                }
            }
            Event::SequenceStart { .. } => self.sequence(depth)?,
            Event::MappingStart { .. } => self.mapping(depth)?,
            Event::Alias { anchor_id, .. } => return self.alias(*anchor_id, span, depth),
            _ => return Err(invalid("a value is missing", span)),
        };
        if let Some(anchor) = event.anchor_id() {
            self.spend(node.bytes, span)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn alias(&mut self, anchor: usize, span: Span, depth: usize) -> Result<Node, Error> {
        let node = self
            .anchors
            .get(&anchor)
            .ok_or_else(|| invalid("this alias is inside its own anchor", span))?;
        if depth + node.height > MAX_DEPTH {
            return Err(too_deep(span));
        }
        self.spend(node.bytes, span)?;
        Ok(self.anchors[&anchor].clone())
    }

    fn spend(&mut self, bytes: usize, span: Span) -> Result<(), Error> {
        self.budget.0 += bytes;
        if self.budget.0 <= MAX_ALIAS_BYTES {
            return Ok(());
        }
        let message = format!("aliases expand to more than {} MiB", MAX_ALIAS_BYTES >> 20);
        Err(Error {
            message,
            at: span.start,
            is_limit: true,
        })
    }

    fn sequence(&mut self, depth: usize) -> Result<Node, Error> {
        let (mut items, mut bytes, mut height) = (Vec::new(), COLLECTION_BYTES, 0);
        loop {
            let (event, span) = self.next()?;
            if matches!(event, Event::SequenceEnd { .. }) {
                return Ok(Node {
                    value: items.into(),
                    bytes,
                    height: height + 1,
                });
            }
            let item = self.node(event, span, depth + 1)?;
            (bytes, height) = (bytes + item.bytes, height.max(item.height));
            items.push(item.value);
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<Node, Error> {
        let (mut map, mut bytes, mut height) = (Map::new(), COLLECTION_BYTES, 0);
        let mut merged_keys = HashSet::new();
        loop {
            let (event, key_span) = self.next()?;
            if matches!(event, Event::MappingEnd { .. }) {
                return Ok(Node {
                    value: map.into(),
                    bytes,
                    height: height + 1,
                });
            }
            let is_merge = matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. })));
            let key = self.key(event, key_span, depth)?;
            let (event, span) = self.next()?;
            let entry = self.node(event, span, depth + 1)?;
            (bytes, height) = (bytes + key.len() + entry.bytes, height.max(entry.height));
            if is_merge {
                for (key, value) in
                    merge_sources(entry.value).ok_or_else(|| invalid("`<<` needs maps", span))?
                {
                    // In kubectl a merge overrides even the keys written above it.
                    if self.dialect == Dialect::Kubectl || !map.contains_key(&key) {
                        merged_keys.insert(key.clone());
                        map.insert(key, value);
                    }
                }
                continue;
            }
            if map.contains_key(&key) && !merged_keys.remove(&key) {
                if self.dialect == Dialect::Kustomize {
                    return Err(invalid(format!("the key `{key}` stands twice"), key_span));
                }
                self.duplicate_keys.push((key.clone(), key_span.start));
            }
            map.insert(key, entry.value);
        }
    }

    fn key(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<String, Error> {
        let written = event.scalar().map(|(text, _)| text.to_owned());
        let value = self.node(event, span, depth + 1)?.value;
        let written = written.unwrap_or_else(|| value.to_string());
        scalar::key(&written, value, self.dialect).map_err(|why| invalid(why, span))
    }
}

/// Of several maps, the earlier one wins.
fn merge_sources(value: Value) -> Option<Map<String, Value>> {
    match value {
        Value::Object(map) => Some(map),
        Value::Array(maps) => maps
            .into_iter()
            .rev()
            .try_fold(Map::new(), |mut all, item| {
                let Value::Object(map) = item else {
                    return None;
                };
                all.extend(map);
                Some(all)
            }),
        _ => None,
    }
}
