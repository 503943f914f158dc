//! What is secret among the inputs of a build, and an error of Kustomize's without it.

use std::{
    path::Path,
    sync::{Arc, LazyLock},
};

use regex::Regex;
use serde_json::Value;

use super::{Kustomize, kustomization::with_usual_keys};
use crate::{
    model::{
        Object, SourceFile, pattern,
        secret::{MASK, Secrets, is_made_of_words, may_hold_secrets},
    },
    repo::Tree,
    source::chart_secrets::{ChartSecrets, ChartTemplate},
    yaml::{self, Dialect},
};

/// Kustomize prints whole patches, configurations, objects and lists of literals.
static PRINTED_INPUT: LazyLock<[Regex; 5]> = LazyLock::new(|| {
    [
        r"(?s)(?<before>with config: `).*(?<after>`:)",
        r#"(?<before>\[patch: ")(?:[^"\\]|\\.)*(?<after>"\])"#,
        r"(?s)(?<before>literal sources \[).*(?<after>\]: )",
        r"(?s)(?<before>invalid literal source ).*(?<after>, expected)",
        r#"(?<before>"(?:stringData|data)": ?\{).*(?<after>\})"#,
    ]
    .map(pattern)
});

/// What is secret about one build.
#[derive(Default)]
pub struct BuildSecrets {
    secrets: Secrets,
    /// Of the charts that it inflates.
    charts: ChartSecrets,
    has_secret: bool,
    has_secret_generator: bool,
}

impl Kustomize {
    pub(super) fn secrets(&self) -> BuildSecrets {
        let mut found = BuildSecrets::default();
        let mut templates = Vec::new();
        let mut others = Vec::new();
        for path in self.closure.paths() {
            // An input may be a folder, or absent.
            let Ok(file) = self.tree.read(path) else {
                continue;
            };
            if path.iter().any(|folder| folder == "templates") {
                templates.push(ChartTemplate {
                    in_chart: path_in_chart(&self.tree, path).into(),
                    file: file.clone(),
                });
            }
            others.push((path.parent().unwrap_or(path), file));
        }
        found.charts.set_templates(&templates);
        if !self.closure.remotes.is_empty() {
            found.charts.add_unseen_templates();
        }

        found.add_document(&self.tree, &self.folder, &self.top);
        for (folder, file) in others {
            found.add_file(&self.tree, folder, &file);
        }
        found
    }
}

/// From the outermost chart that holds it.
fn path_in_chart<'a>(tree: &Tree, path: &'a Path) -> &'a Path {
    let folders = path.ancestors().skip(1);
    let charts = folders.filter(|folder| tree.is_file(&folder.join("Chart.yaml")));
    let outermost = charts.last().unwrap_or(Path::new(""));
    path.strip_prefix(outermost).unwrap_or(path)
}

impl BuildSecrets {
    /// An error that has nothing to do with a Secret stays whole.
    pub fn conceal(&self, message: &str) -> String {
        let message = self.charts.conceal(message);
        if !self.may_be_about_a_secret(&message) {
            return message;
        }

        let mut message = message;
        for printed in PRINTED_INPUT.iter() {
            let without = printed.replace_all(&message, format!("${{before}}{MASK}${{after}}"));
            message = without.into();
        }
        self.secrets.mask_strictly(&message)
    }

    /// Without those of its charts, which are a guess.
    pub fn into_secrets(self) -> Secrets {
        self.secrets
    }

    fn may_be_about_a_secret(&self, message: &str) -> bool {
        let says = |phrase| message.contains(phrase);
        let patches_data = (says("/data") || says("data:")) && !says("ConfigMap");

        may_hold_secrets(message)
            || !self.secrets.found_in(message).is_empty()
            || (self.has_secret && (says("Secret") || patches_data))
            || (self.has_secret_generator && says("KV pairs") && self.secrets.occur_in(message))
    }

    fn add_file(&mut self, tree: &Tree, folder: &Path, file: &Arc<SourceFile>) {
        let contents = yaml::read_documents(file, Dialect::Kubectl);
        for document in &contents.manifests {
            self.add_document(tree, folder, &document.object);
        }
        if !contents.findings.is_empty() && may_hold_secrets(&file.text) {
            self.has_secret = true;
            self.secrets.learn_from_text(&file.text);
        }
    }

    /// Any input: an object, a List, a patch, a kustomization, a plugin's configuration, or values.
    fn add_document(&mut self, tree: &Tree, folder: &Path, document: &Value) {
        for object in document.list("items").iter().chain([document]) {
            self.has_secret |= object.kind() == "Secret";
            self.secrets.learn(object);
        }

        let config = with_usual_keys(document).unwrap_or_default();
        for generator in config.list("secretGenerator") {
            self.add_generator(tree, folder, generator);
        }
        if config.kind() == "SecretGenerator" {
            self.add_generator(tree, folder, &config);
        }
        for patch in [config.list("patches"), config.list("patchesJson6902")].concat() {
            self.add_patch(tree, folder, &patch);
        }

        for chart in config.list("helmCharts") {
            self.charts.add_values(&chart["valuesInline"]);
        }
        let is_kustomization = ["resources", "helmCharts", "secretGenerator", "patches"]
            .iter()
            .any(|key| config[key].is_array());
        if config.kind().is_empty() && config.is_object() && !is_kustomization {
            self.charts.add_values(document);
        }
    }

    fn add_generator(&mut self, tree: &Tree, folder: &Path, generator: &Value) {
        self.has_secret = true;
        self.has_secret_generator = true;

        for literal in generator.list("literals") {
            match literal.as_str() {
                Some(literal) => self.add_assignment(literal),
                None => self.secrets.learn_all(literal),
            }
        }
        for entry in generator.texts("files") {
            let path = entry.split_once('=').map_or(entry, |(_key, path)| path);
            match tree.read_reference(folder, path) {
                Ok(file) => self.secrets.learn_value(&file.text),
                Err(_) => self.add_if_meant_as_literal(entry),
            }
        }
        for entry in generator
            .texts("envs")
            .chain(generator.optional_text("env"))
        {
            let Ok(file) = tree.read_reference(folder, entry) else {
                self.add_if_meant_as_literal(entry);
                continue;
            };
            for line in file.text.lines().filter(|line| !line.starts_with('#')) {
                self.add_assignment(line);
            }
        }
    }

    /// Without a key, or with one that is none, all of it may be a value.
    fn add_assignment(&mut self, text: &str) {
        const QUOTES: [char; 2] = ['"', '\''];
        match text.split_once('=') {
            Some((key, value)) if is_made_of_words(key) => {
                self.secrets.learn_entry(key, value.trim_matches(QUOTES));
            }
            _ => self.secrets.learn_value(text.trim_matches(QUOTES)),
        }
    }

    /// The name of a file that is merely missing must stay readable.
    fn add_if_meant_as_literal(&mut self, entry: &str) {
        let has_key_and_no_path = entry.contains('=') && !entry.contains(['.', '/']);
        if has_key_and_no_path || entry.contains("://") || !is_made_of_words(entry) {
            self.add_assignment(entry);
        }
    }

    fn add_patch(&mut self, tree: &Tree, folder: &Path, entry: &Value) {
        let file = tree.read_reference(folder, entry.text("path"));
        let text = file.as_ref().map_or(entry.text("patch"), |file| &file.text);
        if entry.text("target.kind") != "Secret" && !may_hold_secrets(text) {
            return;
        }

        self.has_secret = true;
        let Ok(patch) = yaml::read_value(text) else {
            self.secrets.learn_from_text(text);
            return;
        };
        self.secrets.learn_all(&patch["data"]);
        self.secrets.learn_all(&patch["stringData"]);
        for operation in patch.list("") {
            if !operation.text("path").starts_with("/metadata") {
                self.secrets.learn_all(&operation["value"]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;
    use crate::source::kustomize::Flags;

    fn concealed(message: &str) -> String {
        let tree = Arc::new(Tree::of_files(&[("web/login.env", "user=postgres\n")]));
        let generator = json!({
            "envs": ["login.env"],
            "literals": ["sesame"],
            "files": ["pin=walnut", "tls.key=keys/absent.pem"],
        });
        let top = json!({"secretGenerator": [generator]});

        let build = Kustomize::new(&tree, Path::new("web"), top, Flags::BARE);
        build.secrets().conceal(message)
    }

    #[rstest]
    #[case::patch(
        "trouble with config: `\npatch: |-\n  stringData: {a: b}\n`: unable to parse \
         from [patch: \"stringData: {a: \\\"b\\\"}\"]",
        "trouble with config: `***`: unable to parse from [patch: \"***\"]"
    )]
    #[case::patch_without_target(
        r#"must specify a target for JSON patch [patch: "- path: /data/a\n  value: b"]"#,
        r#"must specify a target for JSON patch [patch: "***"]"#
    )]
    #[case::bare_literal(
        "loading KV pairs: literal sources [a=b sesame]: invalid literal source sesame, expected",
        "loading KV pairs: literal sources [***]: invalid literal source ***, expected"
    )]
    #[case::literal_as_file(
        "loading KV pairs: file sources: [pin=walnut]: lstat web/walnut: no such file",
        "loading KV pairs: file sources: [pin=***]: lstat web/***: no such file"
    )]
    fn an_error_keeps_its_cause_and_loses_the_value(#[case] printed: &str, #[case] shown: &str) {
        assert_eq!(concealed(printed), shown);
    }

    #[rstest]
    #[case(r#"must specify a target for JSON patch [patch: "- path: /spec/a\n  value: 3f9c2ab"]"#)]
    #[case("no matches for Id Deployment.v1.apps/postgres.[noNs]")]
    #[case("loading KV pairs: lstat web/keys/absent.pem: no such file")]
    #[case("loading KV pairs: literal sources [color]: invalid literal source color, expected")]
    fn an_error_that_quotes_no_secret_stays_whole(#[case] printed: &str) {
        assert_eq!(concealed(printed), printed);
    }
}
