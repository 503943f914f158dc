//! Rewrites one schema so that every link in it is known to be safe: it stays in the schema, names
//! a draft that Helm has built in, or leads to one of kubevet's copies.
//!
//! A link can point into any part of a schema, even an example, so links are rewritten in all.

use std::{collections::HashMap, path::Path, sync::LazyLock};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;
use reqwest::Url;
use serde_json::{Map, Value};

use crate::{model::pattern, system::files};

/// Any other text under a keyword with `$` is dropped: to today's Helm it means nothing, and to a
/// later one it might be a link.
const LINK_KEYS: [&str; 4] = ["$ref", "$dynamicRef", "$recursiveRef", "$schema"];
const INERT_KEYS: [&str; 4] = ["$id", "$anchor", "$dynamicAnchor", "$comment"];

/// These hold values, in which a key such as `$patch` is no keyword.
const DATA_KEYS: [&str; 4] = ["enum", "const", "default", "examples"];

/// A longer address or pointer is ignored, since every link below it would repeat it.
const MAX_ADDRESS_BYTES: usize = 1024;

static BUILT_IN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^https?://json-schema\.org/",
        r"(schema|draft-0[467]/schema|draft/(2019-09|2020-12)/(schema|meta/[a-z-]+))$",
    ))
});

/// What a link names outside its own schema.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Linked {
    Remote(Url),
    /// As the link spells it. It is never opened, so its copy never exists.
    File(String),
}

impl Linked {
    /// The file that stands for it.
    pub fn name_of_copy(&self) -> String {
        match self {
            Self::Remote(address) => files::sha256(address.as_str()),
            Self::File(link) => files::sha256(format!("file {link}")),
        }
    }
}

/// What a part of a schema is, unless a link points into it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Content {
    Keywords,
    Data,
}

/// Rewrites the links of one schema.
pub struct Relinker<'a> {
    copies: &'a Path,
    own_name: &'a str,
    /// The JSON pointer of each part that has an address, as it is written in a URL.
    own_parts: HashMap<Url, String>,
    linked: Vec<Linked>,
}

impl<'a> Relinker<'a> {
    /// `schema` was found at `address`, and will be kept as `own_name` in `copies`. Returns what
    /// else its links now expect there.
    pub fn relink(
        schema: &mut Value,
        address: &Url,
        copies: &'a Path,
        own_name: &'a str,
    ) -> Result<Vec<Linked>, String> {
        let mut relinker = Self {
            copies,
            own_name,
            own_parts: HashMap::from([(address.clone(), String::new())]),
            linked: Vec::new(),
        };
        relinker.find_own_parts(schema, address, &mut Vec::new());
        relinker.relink_all(schema, address, Content::Keywords)?;
        Ok(relinker.linked)
    }

    /// `trail` has the keys that lead to `value`.
    fn find_own_parts(&mut self, value: &Value, base: &Url, trail: &mut Vec<String>) {
        let id = value.as_object().and_then(|map| id_of(map, base));
        let trail_bytes: usize = trail.iter().map(String::len).sum();
        if let Some(id) = &id
            && trail_bytes <= MAX_ADDRESS_BYTES
        {
            let part = self.own_parts.entry(id.clone());
            part.or_insert_with(|| pointer_of(trail));
        }

        for (key, child) in children(value) {
            trail.push(key);
            self.find_own_parts(child, id.as_ref().unwrap_or(base), trail);
            trail.pop();
        }
    }

    fn relink_all(
        &mut self,
        value: &mut Value,
        base: &Url,
        content: Content,
    ) -> Result<(), String> {
        match value {
            Value::Array(items) => {
                for item in items {
                    self.relink_all(item, base, content)?;
                }
            }
            Value::Object(map) => {
                let id = id_of(map, base);
                let base = id.as_ref().unwrap_or(base);
                if content == Content::Keywords {
                    map.retain(|key, entry| !entry.is_string() || is_known(key));
                }

                for (key, entry) in map {
                    match entry {
                        Value::String(link) if LINK_KEYS.contains(&key.as_str()) => {
                            *link = self.safe_link(link, base)?;
                        }
                        data if DATA_KEYS.contains(&key.as_str()) => {
                            self.relink_all(data, base, Content::Data)?;
                        }
                        nested => self.relink_all(nested, base, content)?,
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn safe_link(&mut self, link: &str, base: &Url) -> Result<String, String> {
        if link.starts_with('#') {
            return Ok(link.into());
        }
        let (document, fragment) = link.split_once('#').unwrap_or((link, ""));
        if BUILT_IN.is_match(document) || self.is_copy(document) {
            return Ok(link.into());
        }

        let target = base.join(document).ok();
        if let Some(pointer) = target.as_ref().and_then(|url| self.own_parts.get(url)) {
            return self.link_to_copy(self.own_name, &format!("{pointer}{fragment}"));
        }
        let linked = match target {
            // Helm looks these up nowhere.
            Some(_) if link.starts_with("urn:") => return Ok(link.into()),
            Some(url) if matches!(url.scheme(), "http" | "https") => Linked::Remote(url),
            _ => Linked::File(document.into()),
        };
        let name = linked.name_of_copy();
        self.linked.push(linked);
        self.link_to_copy(&name, fragment)
    }

    /// Kustomize can inflate one chart twice, and its links are rewritten by then.
    fn is_copy(&self, document: &str) -> bool {
        let Ok(folder) = Url::from_directory_path(self.copies) else {
            return false;
        };
        let name = document.strip_prefix(folder.as_str());
        name.is_some_and(|name| name.chars().all(|digit| digit.is_ascii_hexdigit()))
    }

    fn link_to_copy(&self, name: &str, fragment: &str) -> Result<String, String> {
        let file = Url::from_file_path(self.copies.join(name));
        let file = file.map_err(|()| "its temporary folder has no whole path")?;
        Ok(format!("{file}#{fragment}"))
    }
}

fn is_known(key: &str) -> bool {
    !key.starts_with('$') || LINK_KEYS.contains(&key) || INERT_KEYS.contains(&key)
}

/// The address that a part gives itself, against which its links are read. Draft 4 calls it `id`.
fn id_of(part: &Map<String, Value>, base: &Url) -> Option<Url> {
    let id = part.get("$id").or(part.get("id"))?.as_str()?;
    let mut address = base.join(id).ok()?;
    address.set_fragment(None);
    if address.as_str().len() > MAX_ADDRESS_BYTES {
        return None;
    }
    Some(address)
}

fn children(value: &Value) -> Vec<(String, &Value)> {
    match value {
        Value::Object(map) => map.iter().map(|(key, part)| (key.clone(), part)).collect(),
        Value::Array(items) => (0..).map(|at: usize| at.to_string()).zip(items).collect(),
        _ => Vec::new(),
    }
}

fn pointer_of(trail: &[String]) -> String {
    let mut pointer = String::new();
    for key in trail {
        let escaped = key.replace('~', "~0").replace('/', "~1");
        pointer += &format!("/{}", utf8_percent_encode(&escaped, NON_ALPHANUMERIC));
    }
    pointer
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    fn relink(schema: &mut Value) -> Result<Vec<Linked>, String> {
        let address = Url::parse("file:///values.schema.json").unwrap();
        Relinker::relink(schema, &address, Path::new("/copies"), "own")
    }

    #[rstest]
    #[case("$ref", "#/definitions/image")]
    #[case("$ref", "urn:example:image")]
    #[case("$schema", "http://json-schema.org/schema#")]
    #[case("$schema", "http://json-schema.org/draft-07/schema#")]
    #[case("$schema", "https://json-schema.org/draft/2020-12/schema")]
    #[case("$id", "https://schemas.example/values.json")]
    #[case("description", "file:///etc")]
    fn what_leads_nowhere_stays_as_it_is(#[case] key: &str, #[case] text: &str) {
        let written = json!({"allOf": [{key: text}], "properties": {"$ref": {"type": "string"}}});
        let mut schema = written.clone();

        assert_eq!(relink(&mut schema), Ok(Vec::new()));
        assert_eq!(schema, written);
    }

    #[rstest]
    fn a_link_to_a_file_never_leads_there(
        #[values("$ref", "$dynamicRef", "$schema")] key: &str,
        #[values("file:///a.json", "FILE:/a", "../a.json", "http/../../a.json")] link: &str,
    ) {
        let mut schema = json!({"examples": [{key: link}]});
        let file = Linked::File(link.into());
        let copy = format!("file:///copies/{}#", file.name_of_copy());

        assert_eq!(relink(&mut schema), Ok(vec![file]));
        assert_eq!(schema["examples"][0][key], copy);
    }

    #[rstest]
    fn a_link_to_a_host_leads_to_a_copy(
        #[values("$ref", "$schema")] key: &str,
        #[values("https://schemas.example/b/a.json#/c", "a.json#/c")] link: &str,
    ) {
        let address = "https://schemas.example/b/a.json";
        let mut schema = json!({"$id": "https://schemas.example/b/own.json", key: link});

        let remote = Linked::Remote(address.parse().unwrap());
        assert_eq!(relink(&mut schema), Ok(vec![remote]));
        let copy = files::sha256(address);
        assert_eq!(schema[key], format!("file:///copies/{copy}#/c"));
    }

    #[test]
    fn an_id_cannot_vouch_for_a_file() {
        let mut schema = json!({"examples": [{"$id": "file:///a"}], "$ref": "file:///a#/b"});

        assert_eq!(relink(&mut schema), Ok(Vec::new()));
        assert_eq!(schema["$ref"], "file:///copies/own#/examples/0/b");
    }

    #[test]
    fn an_unknown_keyword_is_dropped() {
        let mut schema = json!({"$include": "file:///a", "type": "object"});

        assert_eq!(relink(&mut schema), Ok(Vec::new()));
        assert_eq!(schema, json!({"type": "object"}));
    }

    #[rstest]
    fn data_keeps_its_keys(#[values("enum", "const", "default", "examples")] key: &str) {
        let written = json!({"properties": {"a": {key: [{"b": {"$patch": "delete"}}]}}});
        let mut schema = written.clone();

        assert_eq!(relink(&mut schema), Ok(Vec::new()));
        assert_eq!(schema, written);
    }
}
