//! A Kustomize source: Argo CD edits the kustomization with `kustomize edit`, and then builds it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ApplicationSource, RepoServer, SourceFolder};
use crate::{
    deployer::declare::typed::Unquoted,
    model::Object,
    repo::Obstacle,
    source::kustomize::{self, Flags, Kustomize, kustomization},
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
    // These only make the block fix the source's type.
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
        let mut file = kustomize::read(&folder.tree, &folder.path)?;

        options.set_names(&mut file);
        options.set_images_and_replicas(&mut file)?;
        options.add_labels(&mut file)?;
        options.add_annotations(&mut file)?;
        kustomization::append(&mut file, "patches", &options.patches);
        kustomization::append(&mut file, "components", &options.components_in(folder));

        let flags = self.build_flags();
        Ok(Kustomize::new(&folder.tree, &folder.path, file, flags))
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

    /// Without argocd-cm, whatever a flag could allow is allowed.
    fn build_flags(&self) -> Flags {
        let Some(config) = &self.installation.config else {
            return Flags::BARE;
        };
        let given = &config.data.kustomize_flags;
        Flags {
            reads_above_root: given.contains("LoadRestrictionsNone"),
            inflates_charts: given.contains("--enable-helm"),
            may_have_plugins: true,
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
            if let Some(value) = value {
                file.set(&[key], value.as_str());
            }
        }
    }

    fn set_images_and_replicas(&self, file: &mut Value) -> Result<(), Obstacle> {
        for image in &self.images {
            kustomization::set_named(file, "images", image_entry(image));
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
