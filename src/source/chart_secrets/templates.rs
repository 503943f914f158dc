//! Which values a chart's templates put into a Secret, as far as their text tells.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::{Arc, LazyLock},
};

use regex::Regex;

use crate::model::{SourceFile, pattern, secret::may_hold_secrets};

/// A longer path is taken for one that no template names, since all below it would repeat it.
const MAX_PATH_BYTES: usize = 1024;

static VALUES_REFERENCE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\.Values((?:\.\w+)+)"));

static DEFINITION: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\{\{-?\s*define\s+""#));

static INCLUSION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"\b(?:include|template)\s+"([^"]+)""#));

/// A template's lines that decide whether there is a Secret, or describe it.
static NOT_CONTENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?m)^metadata:.*(?:\n(?:[ \t]|\{\{).*)*|^type:.*|\{\{-? *(?:else )?if [^}]*")
});

/// A file in the `templates` folder of a chart or of a subchart.
pub struct ChartTemplate {
    pub in_chart: PathBuf,
    pub file: Arc<SourceFile>,
}

/// The templates that hold a Secret.
#[derive(Default)]
pub struct SecretTemplates {
    pub file_names: HashSet<String>,
    /// Each path that they use, such as `.db.password`, with the deepest subchart that does.
    used: HashMap<String, usize>,
}

impl SecretTemplates {
    pub fn among(templates: &[ChartTemplate]) -> Self {
        let mut found = Self::default();
        let mut to_read = Vec::new();
        for ChartTemplate { in_chart, file } in templates {
            if !may_hold_secrets(&file.text) {
                continue;
            }
            let name = in_chart.file_name().unwrap_or_default().to_string_lossy();
            found.file_names.insert(name.into());

            let depth = in_chart.iter().filter(|folder| *folder == "charts").count();
            to_read.push((depth, file.text.as_str()));
        }

        // The deepest is read first, so that no path or helper needs a second look.
        to_read.sort_by_key(|(depth, _)| *depth);

        let helpers = helpers_in(templates);
        let mut included = HashSet::new();
        while let Some((depth, text)) = to_read.pop() {
            let content = NOT_CONTENT.replace_all(text, "");
            for reference in VALUES_REFERENCE.captures_iter(&content) {
                found.used.entry(reference[1].into()).or_insert(depth);
            }
            for inclusion in INCLUSION.captures_iter(&content) {
                if let Some((name, bodies)) = helpers.get_key_value(&inclusion[1])
                    && included.insert(name)
                {
                    to_read.extend(bodies.iter().map(|body| (depth, *body)));
                }
            }
        }
        found
    }

    /// Whether one of them uses the value at `keys`.
    pub fn use_value(&self, keys: &[&str]) -> bool {
        if keys.iter().map(|key| key.len()).sum::<usize>() > MAX_PATH_BYTES {
            return false;
        }
        // A parent has a subchart's values under a name, which the subchart's templates leave out.
        let mut path = String::new();
        for (left_out, key) in keys.iter().enumerate().rev() {
            path = format!(".{key}{path}");
            if self.used.get(&path).is_some_and(|depth| left_out <= *depth) {
                return true;
            }
        }
        false
    }
}

/// The bodies of the named templates. Each is taken to reach up to the next.
fn helpers_in(templates: &[ChartTemplate]) -> HashMap<&str, Vec<&str>> {
    let mut helpers = HashMap::<_, Vec<_>>::new();
    for template in templates {
        for definition in DEFINITION.split(&template.file.text).skip(1) {
            if let Some((name, body)) = definition.split_once('"') {
                helpers.entry(name).or_default().push(body);
            }
        }
    }
    helpers
}
