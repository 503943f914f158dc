//! Stages the values of an environment. They are only data, so helmfile renders and merges them.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::{
    document::keep_only,
    load::{StateLoader, is_template, require_lists},
    template::rewrite,
    withheld::WithheldPart,
};
use crate::{
    model::{Finding, Object, Origin},
    yaml,
};

const ENVIRONMENT_KEYS: &str = "kubeContext missingFileHandler mergeStrategy";

impl StateLoader<'_> {
    /// Those that are not chosen keep only their names.
    pub fn stage_environments(
        &mut self,
        environments: &Map<String, Value>,
    ) -> Result<Value, Box<Finding>> {
        let mut staged = Map::new();
        for (name, environment) in environments {
            self.notes.environments.insert(name.clone());

            let mut keys = Map::new();
            if name == self.program.environment {
                require_lists(environment, &["values", "secrets"])?;
                keys = environment.as_object().cloned().unwrap_or_default();
                keep_only(&mut keys, &[ENVIRONMENT_KEYS]);
                let mut values = self.stage_values(environment.list("values"), self.folder)?;
                values.extend(self.placeholders_for(environment.list("secrets"))?);
                keys.insert("values".into(), values.into());
            }
            staged.insert(name.clone(), keys.into());
        }
        Ok(staged.into())
    }

    /// Each entry is a map, or a pattern of files in `folder`.
    pub fn stage_values(
        &mut self,
        entries: &[Value],
        folder: &Path,
    ) -> Result<Vec<Value>, Box<Finding>> {
        let mut staged = Vec::new();
        for entry in entries {
            let Some(pattern) = entry.as_str() else {
                staged.push(entry.clone());
                continue;
            };
            let paths = self.files.matching(folder, pattern)?;
            if paths.is_empty() {
                staged.push(self.absent(pattern));
            }
            for path in paths {
                staged.push(json!(self.stage_values_file(&path)?));
            }
        }
        Ok(staged)
    }

    fn stage_values_file(&mut self, path: &Path) -> Result<PathBuf, Box<Finding>> {
        let origin = Origin::whole(self.files.read(path)?);
        if !is_template(path) {
            let is_hcl = path.extension().is_some_and(|own| own == "hcl");
            let extension = if is_hcl { "hcl" } else { "yaml" };
            return self.program.stage(extension, origin.text(), &origin);
        }

        self.note_placeholders(&rewrite(origin.text(), self.variables));
        self.program
            .stage_template(&origin, path.parent().unwrap_or(path))
    }

    /// An encrypted file shows its keys, which is enough for the releases that use none of them.
    fn placeholders_for(&mut self, secrets: &[Value]) -> Result<Vec<Value>, Box<Finding>> {
        let mut entries = Vec::new();
        for pattern in secrets.iter().filter_map(Value::as_str) {
            let paths = self.files.matching(self.folder, pattern)?;
            if paths.is_empty() {
                entries.push(self.absent(pattern));
            }
            for path in paths {
                let Ok(mut values @ Value::Object(_)) =
                    yaml::read_value(&self.files.read(&path)?.text)
                else {
                    return Err(WithheldPart::Secret.finding().into());
                };
                values.unset(&["sops"]);
                withhold(&mut values);
                entries.push(values);
                self.notes.secrets.push(path);
            }
        }
        Ok(entries)
    }

    /// A path without a file, for helmfile's `missingFileHandler` to judge.
    fn absent(&mut self, pattern: &str) -> Value {
        json!(self.program.reserve("yaml", pattern, None))
    }
}

fn withhold(values: &mut Value) {
    let mut open = vec![values];
    while let Some(value) = open.pop() {
        match value {
            Value::Object(entries) => open.extend(entries.values_mut()),
            Value::Array(items) => open.extend(items),
            scalar => *scalar = WithheldPart::Secret.placeholder().into(),
        }
    }
}
