//! Takes values files, patches and declarations apart into single values, each with its place.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::OverrideDocuments;
use crate::{
    model::{FieldPath, Object, Origin, Segment, pattern, plain},
    yaml::{self, Dialect},
};

/// The keys below which a declaration sets values of its objects.
const OF_A_DECLARATION: [&str; 10] = [
    "commonMetadata",
    "generators",
    "helm",
    "images",
    "jsonnet",
    "kustomize",
    "patches",
    "postBuild",
    "postRenderers",
    "values",
];
/// Below these at its top, a patch or a kustomization only says what it is and what it is for.
const NO_SETTINGS: [&str; 4] = ["apiVersion", "bases", "components", "kind"];
/// So many letters at their start make two keys alike, as `replicas` and `replicaCount`.
const STEM_LENGTH: usize = 7;
/// A patch in a value of a patch is as deep as real files go.
const MAX_NESTING: usize = 3;

static BLOCK_HEADER: LazyLock<Regex> = LazyLock::new(|| pattern(r"\|[-+0-9]*(\s+#.*)?$"));

/// One value of a values file, a patch or a declaration.
#[derive(Clone, Debug)]
pub struct Setting {
    pub document: Origin,
    pub path: FieldPath,
    pub text: String,
    /// The merge base does not have it.
    pub is_changed: bool,
    /// The keys that lead to it, and those that a `path` or `name` beside it spells out.
    keys: Vec<String>,
    /// The kind and name of the object that its patch is for.
    target: Option<(String, String)>,
}

/// Highest precedence first.
pub fn settings_of(documents: &OverrideDocuments) -> Vec<Setting> {
    let mut settings = Vec::new();
    if let Some(origin) = &documents.declaration
        && let Ok(document) = yaml::read_value(origin.text())
        && let Some(declaration) = origin.prefix.get(&document)
    {
        let mut scalars = FieldPath::of("spec").scalars_in(declaration);
        scalars.retain(|(path, _)| path.keys().any(|key| OF_A_DECLARATION.contains(&key)));
        for (path, value) in scalars {
            add(
                &mut settings,
                Setting::new(origin, declaration, path, value),
                0,
            );
        }
    }

    for file in &documents.files {
        for document in yaml::read_documents(file, Dialect::Kustomize).manifests {
            if let Some(origin) = &document.origin {
                add_document(&mut settings, origin, &document.object, 0);
            }
        }
    }
    settings
}

fn add_document(settings: &mut Vec<Setting>, origin: &Origin, document: &Value, depth: usize) {
    let is_a_patch = !document.kind().is_empty()
        && !document.name().is_empty()
        && !document.group().starts_with("kustomize.");
    for (path, value) in FieldPath::default().scalars_in(document) {
        let is_about_itself = path == FieldPath::of("metadata.name")
            || path
                .keys()
                .next()
                .is_some_and(|key| NO_SETTINGS.contains(&key));
        if is_about_itself || path.keys().any(|key| key == "target") {
            continue;
        }

        let mut setting = Setting::new(origin, document, path, value);
        if is_a_patch {
            setting.target = Some((document.kind().into(), document.name().into()));
        }
        add(settings, setting, depth);
    }
}

/// A text that is YAML itself, as an inline patch is, counts by its parts.
fn add(settings: &mut Vec<Setting>, setting: Setting, depth: usize) {
    if depth < MAX_NESTING
        && let Some(block) = setting.as_a_block()
        && let Ok(inner @ (Value::Object(_) | Value::Array(_))) = yaml::read_value(&setting.text)
    {
        add_document(settings, &block, &inner, depth + 1);
    }
    settings.push(setting);
}

impl Setting {
    fn new(origin: &Origin, document: &Value, path: FieldPath, value: &Value) -> Self {
        let mut keys: Vec<_> = path.keys().map(str::to_lowercase).collect();

        // As in a JSON patch, and in a list of parameters.
        let mut outer = path.clone();
        while let Some(last) = outer.0.pop() {
            if last == Segment::Key("value".into())
                && let Some(entry) = outer.get(document)
            {
                let spelt_out = entry.optional_text("path").unwrap_or(entry.text("name"));
                keys.extend(spelt_out.split(['/', '.']).map(str::to_lowercase));
            }
        }

        Self {
            document: origin.clone(),
            path,
            text: plain(value),
            is_changed: false,
            keys,
            target: None,
        }
    }

    /// What stays the same when it moves within its file.
    pub fn identity(&self) -> String {
        let file = &self.document.file.name;
        format!("{file} {:?} {:?} {}", self.target, self.keys, self.text)
    }

    /// Prefixes and suffixes leave the name in a patch inside the final one.
    pub fn may_be_for(&self, object: &Value) -> bool {
        let target = self.target.as_ref();
        target.is_none_or(|(kind, name)| kind == object.kind() && object.name().contains(name))
    }

    pub fn has_key_like(&self, key: &str) -> bool {
        let key = key.to_lowercase();
        let stem = key.get(..STEM_LENGTH).unwrap_or(&key);
        self.keys
            .iter()
            .any(|own| own.starts_with(stem) || own.ends_with(&key))
    }

    /// Its lines in the file, if it is written as a literal block.
    fn as_a_block(&self) -> Option<Origin> {
        if !self.text.contains('\n') {
            return None;
        }
        let place = yaml::locate(&self.document, Some(&self.path));
        let mut lines = self.document.text().split_inclusive('\n');
        let above = lines.by_ref().take(place.line - self.document.first_line);
        let mut start = self.document.bytes.start + above.map(str::len).sum::<usize>();

        // The place of a list's item is that of its text, and the place of a key is above that.
        let mut first_line = place.line;
        let mut lines = lines.peekable();
        if let Some(header) = lines.next_if(|line| BLOCK_HEADER.is_match(line.trim_end())) {
            start += header.len();
            first_line += 1;
        } else if !matches!(self.path.0.last(), Some(Segment::Index(_))) {
            return None;
        }

        let length: usize = lines.take(self.text.lines().count()).map(str::len).sum();
        Some(Origin {
            file: self.document.file.clone(),
            bytes: start..start + length,
            first_line,
            prefix: FieldPath::default(),
        })
    }
}
