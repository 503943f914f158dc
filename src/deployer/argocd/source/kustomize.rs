//! A Kustomize source: Argo CD edits the kustomization with `kustomize edit`, and then builds it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ApplicationSource, RepoServer, SourceFolder};
use crate::{
    deployer::declare::typed::Unquoted,
    model::Object,
    repo::Obstacle,
    source::kustomize::{self, ClusterClaims, Flags, Kustomize, kustomization},
};

/// A source's `kustomize` block.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct KustomizeOptions {
    name_prefix: Option<String>,
    name_suffix: Option<String>,
    namespace: Option<String>,
    images: Vec<String>,
    replicas: Vec<ReplicaOverride>,
    common_labels: BTreeMap<String, String>,
    force_common_labels: bool,
    label_without_selector: bool,
    label_include_templates: bool,
    common_annotations: BTreeMap<String, String>,
    force_common_annotations: bool,
    common_annotations_envsubst: bool,
    /// They go to Kustomize as they are.
    patches: Vec<Value>,
    components: Vec<String>,
    ignore_missing_components: bool,
    /// One that argocd-cm registers. kubevet builds with its own all the same.
    version: Unquoted,
    kube_version: Unquoted,
    api_versions: Vec<String>,
}

#[derive(Clone, Deserialize, Serialize)]
struct ReplicaOverride {
    name: String,
    count: Unquoted,
}

impl RepoServer<'_> {
    pub(super) fn kustomization(
        &self,
        source: &ApplicationSource,
        folder: &SourceFolder,
    ) -> Result<Kustomize, Obstacle> {
        let options = self.expanded_options(source);
        self.require_registered(&options.version)?;
        let mut file = kustomize::read(&folder.tree, &folder.path)?;

        options.set_names(&mut file);
        options.set_images_and_replicas(&mut file)?;
        options.add_labels(&mut file)?;
        options.add_annotations(&mut file)?;
        kustomization::append(&mut file, "patches", &options.patches);
        for component in options.components_in(folder) {
            if !file.list("components").contains(&component) {
                kustomization::append(&mut file, "components", &[component]);
            }
        }

        let flags = self.build_flags(source);
        let mut build = Kustomize::new(&folder.tree, &folder.path, file, flags);
        if flags.inflates_charts && !source.is_plugin() {
            build.told_of_cluster = Some(ClusterClaims {
                version: options.kube_version.to_string(),
                api_versions: options.api_versions,
            });
        }
        Ok(build)
    }

    fn require_registered(&self, version: &str) -> Result<(), Obstacle> {
        match &self.installation.config {
            Some(config) if !version.is_empty() && !config.has_kustomize(version) => {
                let why = format!("Kustomize {version} is not registered in argocd-cm");
                Err(Obstacle::Broken(why))
            }
            _ => Ok(()),
        }
    }

    fn expanded_options(&self, source: &ApplicationSource) -> KustomizeOptions {
        let mut options = source.kustomize.clone();
        let mut texts: Vec<_> = options.images.iter_mut().collect();
        texts.extend(options.common_labels.values_mut());
        if options.common_annotations_envsubst {
            texts.extend(options.common_annotations.values_mut());
        }
        for text in texts {
            *text = self.expand(text, source);
        }
        options
    }

    /// Without argocd-cm, and for a plugin, whatever a flag could allow is allowed.
    fn build_flags(&self, source: &ApplicationSource) -> Flags {
        let given = match &self.installation.config {
            Some(config) if !source.is_plugin() => {
                config.kustomize_flags(&source.kustomize.version)
            }
            _ => return Flags::BARE,
        };
        Flags {
            reads_above_root: given.contains("LoadRestrictionsNone"),
            inflates_charts: given.contains("--enable-helm"),
            may_have_plugins: true,
            may_skip_the_build: false,
        }
    }
}

impl KustomizeOptions {
    fn set_names(&self, file: &mut Value) {
        for (key, value) in [
            ("namePrefix", &self.name_prefix),
            ("nameSuffix", &self.name_suffix),
            ("namespace", &self.namespace),
        ] {
            if let Some(value) = value
                && !value.is_empty()
            {
                file.set(&[key], value.as_str());
            }
        }
    }

    fn set_images_and_replicas(&self, file: &mut Value) -> Result<(), Obstacle> {
        for image in &self.images {
            let entry = without_stars(image_entry(image), file.list("images"));
            kustomization::set_named(file, "images", entry);
        }
        for replicas in &self.replicas {
            let Ok(count) = replicas.count.parse::<i64>() else {
                return Err(Obstacle::Broken("a count of replicas is no number".into()));
            };
            let entry = json!({"name": replicas.name, "count": count});
            kustomization::set_named(file, "replicas", entry);
        }
        Ok(())
    }

    fn add_labels(&self, file: &mut Value) -> Result<(), Obstacle> {
        let labels = &self.common_labels;
        if self.label_without_selector {
            let entry = json!({"pairs": labels, "includeTemplates": self.label_include_templates});
            kustomization::append(file, "labels", &[entry]);
            return Ok(());
        }
        if !self.force_common_labels {
            refuse_overwrite(file, "commonLabels", labels, "forceCommonLabels")?;
        }
        set_all(file, "commonLabels", labels);
        Ok(())
    }

    fn add_annotations(&self, file: &mut Value) -> Result<(), Obstacle> {
        let key = "commonAnnotations";
        let annotations = &self.common_annotations;
        if !self.force_common_annotations {
            refuse_overwrite(file, key, annotations, "forceCommonAnnotations")?;
        }
        set_all(file, key, annotations);
        Ok(())
    }

    fn components_in(&self, folder: &SourceFolder) -> Vec<Value> {
        let tree = &folder.tree;
        let mut components = Vec::new();
        for component in &self.components {
            let resolved = tree.resolve(&folder.path, component);
            let exists = resolved.is_ok_and(|path| tree.is_dir(&path.real));
            if exists || !self.ignore_missing_components {
                components.push(component.as_str().into());
            }
        }
        components
    }
}

fn refuse_overwrite(
    file: &Value,
    key: &str,
    pairs: &BTreeMap<String, String>,
    force_option: &str,
) -> Result<(), Obstacle> {
    match pairs.keys().find(|name| !file[key][name].is_null()) {
        Some(name) => Err(Obstacle::Broken(format!(
            "`{name}` is in the kustomization's {key} already; set {force_option}"
        ))),
        None => Ok(()),
    }
}

fn set_all(file: &mut Value, key: &str, pairs: &BTreeMap<String, String>) {
    for (name, value) in pairs {
        file.set(&[key, name], value.as_str());
    }
}

/// From `old=new:tag`, `name:tag` or `name@digest`.
fn image_entry(image: &str) -> Value {
    let mut entry = json!({});
    let (old_name, mut name) = match image.split_once('=') {
        Some((old_name, new)) => (Some(old_name), new),
        None => (None, image),
    };

    if let Some((before, digest)) = name.split_once('@') {
        entry["digest"] = digest.into();
        name = before;
    }
    // A colon before a slash is that of a registry's port.
    if let Some((before, tag)) = name.rsplit_once(':')
        && !tag.contains('/')
    {
        entry["newTag"] = tag.into();
        name = before;
    }

    entry["name"] = old_name.unwrap_or(name).into();
    if old_name.is_some() {
        entry["newName"] = name.into();
    }
    entry
}

/// `*` keeps what the kustomization has for the image.
fn without_stars(mut entry: Value, images: &[Value]) -> Value {
    let existing = images.iter().find(|image| image["name"] == entry["name"]);
    for key in ["newName", "newTag", "digest"] {
        if entry[key] != "*" {
            continue;
        }
        entry.unset(&[key]);
        if let Some(kept) = existing.and_then(|image| image.get(key)) {
            entry[key] = kept.clone();
        }
    }
    entry
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("web:2", json!({"name": "web", "newTag": "2"}))]
    #[case("web@sha256:a", json!({"name": "web", "digest": "sha256:a"}))]
    #[case("web=mirror:5000/web", json!({"name": "web", "newName": "mirror:5000/web"}))]
    fn an_image_is_split_as_kustomize_edit_does(#[case] image: &str, #[case] entry: Value) {
        assert_eq!(image_entry(image), entry);
    }
}
