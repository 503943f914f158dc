//! Loads one state file, which is helmfile's word for a helmfile with its bases.
//!
//! What a template prints may name any file or program. So each part is first rendered, then
//! reduced, and only then given to helmfile to act on.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::{Map, Value, json};

use super::{
    AllowedVariables, document,
    files::Files,
    nested::Nested,
    parts::{documents_of, parts_of},
    program::{Halt, Layers, Part, Program, Template, text_of},
    withheld::WithheldPart,
};
use crate::{
    model::{Finding, Object, Origin, Rule, SourceFile},
    source::not_rendered,
};

const TEMPLATE_EXTENSION: &str = "gotmpl";

/// The keys that the values of a template depend on.
const VALUES_KEYS: [&str; 4] = ["bases", "environments", "values", "missingFileHandler"];

/// Stages one state file, and notes what helmfile is not told of it.
pub(super) struct StateLoader<'a> {
    pub program: Program<'a>,
    pub files: &'a Files<'a>,
    pub variables: &'a AllowedVariables,
    /// Where its paths start, even those of its bases.
    pub folder: &'a Path,
    pub notes: Notes,
}

/// What turned up in a state file.
#[derive(Default)]
pub(super) struct Notes {
    /// The file itself, then its bases.
    pub sources: Vec<Arc<SourceFile>>,
    pub environments: BTreeSet<String>,
    /// The encrypted files of the environment.
    pub secrets: Vec<PathBuf>,
    pub nested: Vec<Nested>,
    pub has_hooks: bool,
    /// The first placeholder that helmfile was given, which may be why it fails.
    pub withheld: Option<WithheldPart>,
    lock_file: Option<String>,
}

/// A file's parts in full, and with only what the values of a template depend on.
#[derive(Default)]
struct LoadedState {
    whole: Vec<Part>,
    values: Vec<Part>,
    nested: Vec<Nested>,
}

/// Whether a file may have bases of its own.
#[derive(Clone, Copy)]
enum Level {
    State,
    Base,
}

impl StateLoader<'_> {
    pub async fn load(&mut self, path: &Path, overrides: Vec<PathBuf>) -> Result<Layers, Halt> {
        let mut layers = Layers {
            folder: self.folder.into(),
            overrides,
            parts: Vec::new(),
        };
        let loaded = self.load_file(path, &layers, Level::State).await?;
        self.notes.nested = loaded.nested;
        layers.parts = loaded.whole;

        if let Some(lock_file) = self.stage_lock_file(path)?
            && let Some(last) = layers.parts.iter_mut().flatten().last()
        {
            last.insert("lockFilePath".into(), json!(lock_file));
        }
        Ok(layers)
    }

    /// `before` has the values that its first part sees.
    async fn load_file(
        &mut self,
        path: &Path,
        before: &Layers,
        level: Level,
    ) -> Result<LoadedState, Halt> {
        let file = self.files.read(path)?;
        self.notes.sources.push(file.clone());

        let mut loaded = LoadedState::default();
        for origin in parts_of(&file) {
            let mut visible = before.clone();
            visible.parts.extend(loaded.values.iter().cloned());

            let mut rendered = None;
            if is_template(path) && origin.text().contains("{{") {
                rendered = Some(self.render(&origin, &visible).await?);
            }

            let mut part = LoadedState::default();
            for document in documents_of(&origin, rendered)? {
                let added = self.add_document(document, &origin, &visible, level, &mut part);
                added.await.map_err(|halt| placed(halt, &origin))?;
            }
            loaded.whole.push(part.whole.concat());
            loaded.values.push(part.values.concat());
            // The lists of one part add up, and replace those of the parts before.
            if !part.nested.is_empty() {
                loaded.nested = part.nested;
            }
        }
        Ok(loaded)
    }

    async fn render(&mut self, origin: &Origin, visible: &Layers) -> Result<String, Halt> {
        let template = Template {
            folder: self.folder.into(),
            origin: origin.clone(),
            data: ".".into(),
        };
        let templates = [&template];
        let rendered = self.program.render(visible.clone(), &templates, origin);
        Ok(rendered.await?.concat())
    }

    async fn add_document(
        &mut self,
        document: Value,
        origin: &Origin,
        visible: &Layers,
        level: Level,
        part: &mut LoadedState,
    ) -> Result<(), Halt> {
        let mut whole = self.reduce(&document)?;
        let mut values = whole.clone();
        values.retain(|key, _| VALUES_KEYS.contains(&key.as_str()));

        let mut whole_bases = Vec::new();
        let mut values_bases = Vec::new();
        for name in document.list("bases").iter().filter_map(Value::as_str) {
            let base = self.load_base(name, visible, level).await?;
            let origin = Origin::whole(self.notes.sources[self.notes.sources.len() - 1].clone());
            let mut stage = |parts| self.program.stage("yaml", &text_of(parts), &origin);
            whole_bases.push(stage(&base.whole)?);
            values_bases.push(stage(&base.values)?);
            part.nested.extend(base.nested);
        }
        if !whole_bases.is_empty() {
            whole.insert("bases".into(), json!(whole_bases));
            values.insert("bases".into(), json!(values_bases));
        }

        part.whole.push(vec![whole]);
        part.values.push(vec![values]);
        part.nested
            .extend(Nested::all_in(&document, self.folder, origin)?);
        Ok(())
    }

    async fn load_base(
        &mut self,
        name: &str,
        visible: &Layers,
        level: Level,
    ) -> Result<LoadedState, Halt> {
        if matches!(level, Level::Base) {
            return Err(refused("a base cannot have `bases` of its own").into());
        }
        let path = self.files.resolve(self.folder, name)?;
        if !self.files.tree.is_file(&path) {
            return Err(refused(&format!("the base `{name}` does not exist")).into());
        }
        Box::pin(self.load_file(&path, visible, Level::Base)).await
    }

    /// The document without its bases, and with copies in place of its files.
    fn reduce(&mut self, document: &Value) -> Result<Map<String, Value>, Halt> {
        let Value::Object(keys) = document else {
            return Err(refused("a helmfile must be a map of keys such as `releases`").into());
        };
        require_lists(document, &["bases", "helmfiles", "values"])?;
        if document.optional_text("chart").is_some() {
            return Err(not_rendered("it sets one `chart` for all releases".into()).into());
        }
        self.notes.has_hooks |= !document.list("hooks").is_empty();
        if let Some(name) = document.optional_text("lockFilePath") {
            self.notes.lock_file = Some(name.into());
        }

        let mut reduced = document::reduce(keys.clone(), self.variables)?;
        for (key, value) in &mut reduced {
            match (key.as_str(), &keys[key]) {
                ("values", Value::Array(entries)) => {
                    *value = self.stage_values(entries, self.folder)?.into();
                }
                ("environments", Value::Object(environments)) => {
                    *value = self.stage_environments(environments)?;
                }
                ("environments", other) if !other.is_null() => {
                    return Err(refused("`environments` must be a map").into());
                }
                _ => {}
            }
        }

        self.note_placeholders(&json!(reduced).to_string());
        Ok(reduced)
    }

    pub fn note_placeholders(&mut self, text: &str) {
        if self.notes.withheld.is_none() {
            self.notes.withheld = WithheldPart::found_in(text);
        }
    }

    /// It pins the versions of charts. By default it is named like the state file.
    fn stage_lock_file(&mut self, state_file: &Path) -> Result<Option<PathBuf>, Box<Finding>> {
        let name = self.notes.lock_file.take().unwrap_or_else(|| {
            let name = state_file.file_name().unwrap_or_default().to_string_lossy();
            let name = name.trim_end_matches(".gotmpl").trim_end_matches(".yaml");
            format!("{}.lock", name.trim_end_matches(".yml"))
        });
        let path = self.files.resolve(self.folder, &name)?;
        if !self.files.tree.is_file(&path) {
            return Ok(None);
        }
        let origin = Origin::whole(self.files.read(&path)?);
        let staged = self.program.stage("lock", origin.text(), &origin)?;
        Ok(Some(staged))
    }
}

pub(super) fn is_template(path: &Path) -> bool {
    path.extension()
        .is_some_and(|own| own == TEMPLATE_EXTENSION)
}

/// The finding for what helmfile itself would refuse.
pub(super) fn refused(why: &str) -> Finding {
    Finding::error(Rule::RenderError, why).hint("helmfile fails on this too; correct it")
}

/// helmfile cannot say so itself, since it never sees what these keys hold.
pub(super) fn require_lists(map: &Value, keys: &[&str]) -> Result<(), Box<Finding>> {
    for &key in keys {
        if !map[key].is_array() && !map[key].is_null() {
            return Err(refused(&format!("`{key}` must be a list")).into());
        }
    }
    Ok(())
}

fn placed(mut halt: Halt, origin: &Origin) -> Halt {
    if let Halt::Failed(finding) = &mut halt {
        let start = || origin.file.place(origin.first_line);
        finding.place.get_or_insert_with(start);
    }
    halt
}
