//! What Flux does to the objects of a build: it substitutes variables, and adds common metadata.

use std::{collections::BTreeMap, rc::Rc};

use futures_util::{FutureExt, future::LocalBoxFuture};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    PREFIX,
    apply::is_disabled,
    common::ConfigMapData,
    sources::absent_config_map,
    substitute::{
        SubstitutionError, Undefined, Variables, has_valid_syntax, is_valid_name, substitute,
    },
};
use crate::{
    deployer::declare::{Consulted, DeclareContext, PostRender, Referent, typed::Unquoted},
    model::{
        FieldPath, Finding, Manifest, Object, ObjectKey, Role, Rule, list_some,
        secret::{MASK, is_made_of_words, is_meant_as_secret},
    },
    repo::Obstacle,
    source::{Rendered, kustomize::Kustomize},
    yaml,
};

const MOST_NAMES_SHOWN: usize = 5;

/// A Kustomization's `postBuild`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PostBuildSpec {
    substitute: BTreeMap<String, Unquoted>,
    substitute_from: Vec<VariablesReference>,
    substitute_strategy: String,
}

#[derive(Deserialize)]
struct VariablesReference {
    kind: String,
    name: String,
    #[serde(default)]
    optional: bool,
}

/// A Kustomization's `commonMetadata`. The values go into manifests, and so stay raw.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CommonMetadata {
    pub labels: Map<String, Value>,
    pub annotations: Map<String, Value>,
}

/// All that follows the build of one Kustomization.
pub struct PostBuild {
    pub build: Rc<Kustomize>,
    /// The Kustomization's own, where its ConfigMaps are.
    pub namespace: String,
    pub spec: PostBuildSpec,
    pub common_metadata: CommonMetadata,
}

/// Why an object keeps its variables.
enum Unsubstituted {
    /// Flux fails on it too.
    Broken(String),
    OverLimit(String),
}

impl PostRender for PostBuild {
    fn reads(&self) -> Vec<ObjectKey> {
        let references = self.spec.substitute_from.iter();
        references
            .filter_map(|reference| self.config_map_of(reference))
            .collect()
    }

    fn apply<'a>(
        &'a self,
        rendered: &'a mut Rendered,
        context: &'a DeclareContext<'a>,
        consulted: &'a mut Consulted,
    ) -> LocalBoxFuture<'a, Result<(), Obstacle>> {
        async move {
            let (variables, invalid_names) = self.variables(context, consulted).await?;
            let mut manifests = rendered.contents.manifests.iter();
            if manifests.any(is_substituted_in) {
                rendered.contents.findings.extend(invalid_names);
            }
            if !variables.is_empty() || self.spec.substitute_strategy == "Always" {
                self.substitute_all(rendered, &variables);
            }
            for manifest in &mut rendered.contents.manifests {
                self.common_metadata.add_to(&mut manifest.object);
            }
            Ok(())
        }
        .boxed_local()
    }
}

impl PostBuild {
    /// The only other kind is a Secret, which is never read.
    fn config_map_of(&self, reference: &VariablesReference) -> Option<ObjectKey> {
        let VariablesReference { kind, name, .. } = reference;
        (kind == "ConfigMap").then(|| ObjectKey::new("", kind, Some(&self.namespace), name))
    }

    /// Later sources win, and the inline variables win over all. The findings are for the names
    /// that Flux refuses.
    async fn variables(
        &self,
        context: &DeclareContext<'_>,
        consulted: &mut Consulted,
    ) -> Result<(Variables, Vec<Finding>), Obstacle> {
        let mut variables = Variables::default();
        let mut findings = Vec::new();
        for (index, reference) in self.spec.substitute_from.iter().enumerate() {
            let Some(key) = self.config_map_of(reference) else {
                variables.undefined = Undefined::MayBeInSecret;
                continue;
            };

            if reference.optional {
                consulted.optional.insert(key.clone());
            }
            let consequence = "its variables were not substituted";
            match context.find_values(&key, consequence, consulted).await {
                Referent::Found(ConfigMapData { data }) => {
                    let field = FieldPath::of("spec.postBuild.substituteFrom").index(index);
                    for name in data.keys().filter(|name| !is_valid_name(name)) {
                        let finding = invalid_name(&format!("the key `{name}` of {key}"));
                        findings.push(finding.field(field.clone()));
                    }
                    variables.define(&data);
                }
                Referent::Absent if reference.optional => {}
                Referent::Absent => return Err(absent_config_map(&key)),
                Referent::Unknown => {
                    variables.undefined = variables.undefined.max(Undefined::MayBeInUnreadMap);
                }
            }
        }

        let inline = &self.spec.substitute;
        for name in inline.keys().filter(|name| !is_valid_name(name)) {
            let field = FieldPath::of("spec.postBuild.substitute").key(name);
            findings.push(invalid_name(&format!("`{name}`")).field(field));
        }
        variables.define(inline);
        Ok((variables, findings))
    }

    fn substitute_all(&self, rendered: &mut Rendered, variables: &Variables) {
        let contents = &mut rendered.contents;
        for (manifest, text) in contents.manifests.iter_mut().zip(&rendered.texts) {
            if !text.contains('$') || !is_substituted_in(manifest) {
                continue;
            }
            let secret_field = secret_field_with_variable(&manifest.object);
            match self.substitute_one(manifest, text, variables) {
                Ok(undefined) if undefined.is_empty() => {}
                Ok(undefined) if variables.undefined == Undefined::MayBeInUnreadMap => {
                    let names = list_some(&undefined, MOST_NAMES_SHOWN);
                    let why = format!("a ConfigMap that cannot be read may define {names}");
                    let finding = set_aside(manifest, Rule::NotRendered, &why)
                        .hint("let the checker read the ConfigMap, or keep it in the repository");
                    contents.findings.push(finding);
                }
                Ok(undefined) => {
                    let names = list_some(&undefined, MOST_NAMES_SHOWN);
                    let finding = failed(&format!("nothing defines {names}"), secret_field);
                    manifest.findings.push(finding);
                }
                Err(Unsubstituted::Broken(why)) => {
                    let field = field_with_bad_syntax(&manifest.object, FieldPath::default());
                    manifest.findings.push(failed(&why, field.or(secret_field)));
                }
                Err(Unsubstituted::OverLimit(why)) => {
                    let finding = set_aside(manifest, Rule::InputLimit, &why).hint(
                        "look for a replacement within a replacement, or a long value that is \
                         used often",
                    );
                    contents.findings.push(finding);
                }
            }
        }
    }

    /// Flux substitutes in the object's text, and parses it again. Returns the undefined variables.
    fn substitute_one(
        &self,
        manifest: &mut Manifest,
        text: &str,
        variables: &Variables,
    ) -> Result<Vec<String>, Unsubstituted> {
        let is_secret = is_meant_as_secret(&manifest.object);
        let mut substituted = match substitute(text, variables) {
            Ok(substituted) => substituted,
            Err(SubstitutionError::Bad(error)) if is_secret => {
                return Err(Unsubstituted::Broken(error.without_quote()));
            }
            Err(SubstitutionError::Bad(error)) => {
                return Err(Unsubstituted::Broken(error.to_string()));
            }
            Err(limit) => return Err(Unsubstituted::OverLimit(limit.to_string())),
        };
        for name in &mut substituted.undefined {
            if is_secret && !is_surely_a_variable(name) {
                *name = format!("`${{{MASK}}}`");
            }
        }

        manifest.object = yaml::read_value(&substituted.text).map_err(Unsubstituted::Broken)?;
        self.build.untrace(&mut manifest.object);
        Ok(substituted.undefined)
    }
}

impl CommonMetadata {
    pub fn add_to(&self, object: &mut Value) {
        for (key, value) in &self.labels {
            object.set_label(key, value.clone());
        }
        for (key, value) in &self.annotations {
            object.set_annotation(key, value.clone());
        }
    }
}

fn is_substituted_in(manifest: &Manifest) -> bool {
    !is_disabled(&manifest.object, "substitute")
}

/// The first one below `field`, which is where `value` stands.
fn field_with_bad_syntax(value: &Value, field: FieldPath) -> Option<FieldPath> {
    match value {
        Value::String(text) if !has_valid_syntax(text) => Some(field),
        Value::Array(items) => {
            let mut items = items.iter().enumerate();
            items.find_map(|(index, item)| field_with_bad_syntax(item, field.index(index)))
        }
        _ => {
            let mut entries = value.entries("");
            entries.find_map(|(key, child)| field_with_bad_syntax(child, field.key(key)))
        }
    }
}

/// In a Secret, `${…}` may be a piece of a password. A name such as `DB_PASSWORD` is not.
fn is_surely_a_variable(name: &str) -> bool {
    is_made_of_words(name) && (name.contains('_') || !name.contains(char::is_lowercase))
}

/// Since a finding may not name the variable in a Secret, it points to the entry if only one has any.
fn secret_field_with_variable(object: &Value) -> Option<FieldPath> {
    let mut fields = Vec::new();
    for section in ["stringData", "data"] {
        for (key, value) in object.entries(section) {
            if value.as_str().is_some_and(|text| text.contains("${")) {
                fields.push(FieldPath::of(section).key(key));
            }
        }
    }

    if !is_meant_as_secret(object) || fields.len() > 1 {
        return None;
    }
    fields.pop()
}

/// One such name fails the whole Kustomization, although nothing can use it.
fn invalid_name(subject: &str) -> Finding {
    let message = format!("variable substitution fails: {subject} is no valid name of a variable");
    Finding::error(Rule::RenderError, message)
        .hint("use only letters, digits and `_`, and no digit at the start")
}

fn failed(why: &str, field: Option<FieldPath>) -> Finding {
    let message = format!("variable substitution fails: {why}");
    let finding = Finding::error(Rule::RenderError, message).hint(format!(
        "define it under `postBuild`, write `$${{…}}` for a literal, or set {PREFIX}substitute: \
         disabled"
    ));
    Finding { field, ..finding }
}

/// Keeps the object from being checked, as a verdict on other values than Flux's proves nothing.
fn set_aside(manifest: &mut Manifest, rule: Rule, why: &str) -> Finding {
    manifest.role = Role::Context;

    let key = ObjectKey::of(&manifest.object);
    let mut finding = Finding::unchecked(rule, format!("{key} is not checked, since {why}"));
    let origin = manifest.origin.as_ref();
    finding.place = origin.map(|origin| yaml::locate(origin, None));
    finding
}
