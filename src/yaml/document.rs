//! Builds one document's value from parser events: typing, aliases, merge keys and limits.

use std::collections::{HashMap, HashSet};

use granit_parser::{Event, Marker, Parser, ScalarStyle, Span, StrInput};
use serde_json::{Map, Value};

use super::{Dialect, scalar};

/// The deepest CRDs of well-known operators reach about 40 levels.
const MAX_DEPTH: usize = 100;
const MAX_ALIAS_BYTES: usize = 64 << 20;

/// About what a value takes in memory.
const SCALAR_BYTES: usize = 64;
const COLLECTION_BYTES: usize = 640;

/// What `!!` stands for in a tag.
const STANDARD_TAGS: &str = "tag:yaml.org,2002:";

/// A document's value, and what the deployer would pass over in silence.
pub struct ParsedDocument {
    pub value: Value,
    pub duplicate_keys: Vec<DuplicateKey>,
    /// Where the document ends, if more text follows it.
    pub lost_after: Option<Marker>,
}

/// A key that its map has already.
pub struct DuplicateKey {
    pub key: String,
    pub at: Marker,
}

/// Why a document has no value.
pub struct Unparsed {
    pub message: String,
    pub at: Marker,
    /// It may be valid, but is more than kubevet will read.
    pub is_limit: bool,
}

impl Unparsed {
    pub fn invalid(message: impl Into<String>, at: Marker) -> Self {
        Self {
            message: message.into(),
            at,
            is_limit: false,
        }
    }

    fn over_limit(message: String, at: Marker) -> Self {
        Self {
            message,
            at,
            is_limit: true,
        }
    }
}

/// How much memory the anchors and aliases of one file have taken.
#[derive(Default)]
pub struct AliasBudget {
    spent: usize,
}

impl AliasBudget {
    fn spend(&mut self, bytes: usize, at: Marker) -> Result<(), Unparsed> {
        self.spent += bytes;
        if self.spent > MAX_ALIAS_BYTES {
            let message = format!("aliases expand to more than {} MiB", MAX_ALIAS_BYTES >> 20);
            return Err(Unparsed::over_limit(message, at));
        }
        Ok(())
    }
}

/// Like kubectl, this stops after the first document: text after `...` is lost.
pub fn parse(
    text: &str,
    dialect: Dialect,
    budget: &mut AliasBudget,
) -> Result<ParsedDocument, Unparsed> {
    let builder = ValueBuilder {
        parser: Parser::new_from_str(text),
        dialect,
        budget,
        anchors: HashMap::new(),
        duplicate_keys: Vec::new(),
    };
    builder.document()
}

struct ValueBuilder<'a> {
    parser: Parser<'a, StrInput<'a>>,
    dialect: Dialect,
    budget: &'a mut AliasBudget,
    anchors: HashMap<usize, Measured>,
    duplicate_keys: Vec<DuplicateKey>,
}

impl<'a> ValueBuilder<'a> {
    fn document(mut self) -> Result<ParsedDocument, Unparsed> {
        let mut value = Value::Null;
        let end = loop {
            let (event, span) = self.next()?;
            match event {
                Event::StreamEnd { .. } | Event::DocumentEnd { .. } => break span.start,
                _ if event.is_node() => value = self.node(&event, span.start, 0)?.value,
                _ => {}
            }
        };

        let lost_after = match self.next() {
            Ok((Event::StreamEnd { .. }, _)) => None,
            _ => Some(end),
        };
        Ok(ParsedDocument {
            value,
            duplicate_keys: self.duplicate_keys,
            lost_after,
        })
    }

    /// Reads the node that `start` opens.
    fn node(&mut self, start: &Event<'a>, at: Marker, depth: usize) -> Result<Measured, Unparsed> {
        check_depth(depth, at)?;
        let node = match start {
            Event::Alias { anchor_id, .. } => return self.alias(*anchor_id, at, depth),
            Event::SequenceStart { .. } => self.sequence(depth)?,
            Event::MappingStart { .. } => self.mapping(depth)?,
            _ => self
                .scalar(start)
                .map_err(|why| Unparsed::invalid(why, at))?,
        };

        if let Some(anchor) = start.anchor_id() {
            self.budget.spend(node.size.bytes, at)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn scalar(&self, event: &Event<'a>) -> Result<Measured, String> {
        let Event::Scalar {
            value: text,
            style,
            tag,
            ..
        } = event
        else {
            return Err("a value is missing".into());
        };

        let value = match (tag, style) {
            (Some(tag), _) => {
                let name = tag.suffix_in_namespace(STANDARD_TAGS).unwrap_or_default();
                scalar::tagged(text, &name)?
            }
            (None, ScalarStyle::Plain { .. }) => scalar::plain(text, self.dialect)?,
            (None, _) => Value::String(text.to_string()),
        };
        Ok(Footprint::of_scalar(text).with(value))
    }

    fn alias(&mut self, anchor: usize, at: Marker, depth: usize) -> Result<Measured, Unparsed> {
        let Some(node) = self.anchors.get(&anchor) else {
            return Err(Unparsed::invalid("this alias is inside its own anchor", at));
        };
        check_depth(depth + node.size.height, at)?;
        self.budget.spend(node.size.bytes, at)?;
        Ok(node.clone())
    }

    fn sequence(&mut self, depth: usize) -> Result<Measured, Unparsed> {
        let mut items = Vec::new();
        let mut size = Footprint::EMPTY_COLLECTION;
        loop {
            let (event, span) = self.next()?;
            if matches!(event, Event::SequenceEnd { .. }) {
                return Ok(size.with(items.into()));
            }

            let item = self.node(&event, span.start, depth + 1)?;
            size.add_child(item.size);
            items.push(item.value);
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<Measured, Unparsed> {
        let mut map = MergedMap::default();
        let mut size = Footprint::EMPTY_COLLECTION;
        loop {
            let (key_event, key_span) = self.next()?;
            if matches!(key_event, Event::MappingEnd { .. }) {
                return Ok(size.with(map.entries.into()));
            }

            let key = self.key(&key_event, key_span.start, depth + 1)?;
            let (event, span) = self.next()?;
            let entry = self.node(&event, span.start, depth + 1)?;
            size.bytes += key.len();
            size.add_child(entry.size);

            if is_merge_key(&key_event) {
                let merged = maps_to_merge(entry.value)
                    .ok_or_else(|| Unparsed::invalid("`<<` needs maps", span.start))?;
                map.merge(merged, self.dialect);
                continue;
            }
            if map.has_written(&key) {
                self.duplicate_key(&key, key_span.start)?;
            }
            map.write(key, entry.value);
        }
    }

    fn key(&mut self, event: &Event<'a>, at: Marker, depth: usize) -> Result<String, Unparsed> {
        let value = self.node(event, at, depth)?.value;
        let key = match event.scalar() {
            Some((written, _)) => scalar::key(written, value, self.dialect),
            None => scalar::key(&value.to_string(), value, self.dialect),
        };
        key.map_err(|why| Unparsed::invalid(why, at))
    }

    /// In kubectl the last one wins, and the others refuse it.
    fn duplicate_key(&mut self, key: &str, at: Marker) -> Result<(), Unparsed> {
        if self.dialect != Dialect::Kubectl {
            let message = format!("the key `{key}` stands twice");
            return Err(Unparsed::invalid(message, at));
        }
        let key = key.to_owned();
        self.duplicate_keys.push(DuplicateKey { key, at });
        Ok(())
    }

    fn next(&mut self) -> Result<(Event<'a>, Span), Unparsed> {
        match self.parser.next_event() {
            Some(Ok(event)) => Ok(event),
            Some(Err(error)) => Err(Unparsed::invalid(error.info(), *error.marker())),
            None => Ok((Event::stream_end(), Span::empty(Marker::new(0, 1, 0)))),
        }
    }
}

fn check_depth(depth: usize, at: Marker) -> Result<(), Unparsed> {
    if depth > MAX_DEPTH {
        let message = format!("nesting is deeper than {MAX_DEPTH} levels");
        return Err(Unparsed::over_limit(message, at));
    }
    Ok(())
}

/// A value, and what an alias of it would cost.
#[derive(Clone)]
struct Measured {
    value: Value,
    size: Footprint,
}

#[derive(Clone, Copy)]
struct Footprint {
    bytes: usize,
    /// The levels of nesting in the value.
    height: usize,
}

impl Footprint {
    const EMPTY_COLLECTION: Self = Self {
        bytes: COLLECTION_BYTES,
        height: 1,
    };

    fn of_scalar(text: &str) -> Self {
        Self {
            bytes: SCALAR_BYTES + text.len(),
            height: 0,
        }
    }

    fn add_child(&mut self, child: Self) {
        self.bytes += child.bytes;
        self.height = self.height.max(child.height + 1);
    }

    fn with(self, value: Value) -> Measured {
        Measured { value, size: self }
    }
}

/// A map that knows which of its keys came by `<<`, since overriding those is no duplicate.
#[derive(Default)]
struct MergedMap {
    entries: Map<String, Value>,
    merged_keys: HashSet<String>,
}

impl MergedMap {
    fn has_written(&self, key: &str) -> bool {
        self.entries.contains_key(key) && !self.merged_keys.contains(key)
    }

    fn write(&mut self, key: String, value: Value) {
        self.merged_keys.remove(&key);
        self.entries.insert(key, value);
    }

    fn merge(&mut self, merged: Map<String, Value>, dialect: Dialect) {
        for (key, value) in merged {
            // In kubectl a merge overrides even the keys written above it.
            if dialect == Dialect::Kubectl || !self.entries.contains_key(&key) {
                self.merged_keys.insert(key.clone());
                self.entries.insert(key, value);
            }
        }
    }
}

fn is_merge_key(event: &Event<'_>) -> bool {
    matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. })))
}

/// The value of `<<` is a map, or a list of maps of which the earlier one wins.
fn maps_to_merge(value: Value) -> Option<Map<String, Value>> {
    let items = match value {
        Value::Object(map) => return Some(map),
        Value::Array(items) => items,
        _ => return None,
    };

    let mut merged = Map::new();
    for item in items.into_iter().rev() {
        let Value::Object(map) = item else {
            return None;
        };
        merged.extend(map);
    }
    Some(merged)
}
