//! The kustomization that Flux builds for a path: the one that is there or a generated one, with the
//! edits of the Flux Kustomization.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    slice,
};

use serde::Deserialize;
use serde_json::Value;

use crate::{
    model::Object,
    repo::{Obstacle, Tree, url},
    source::kustomize::kustomization,
};

/// The fields of a Flux Kustomization's `spec` that edit its kustomization.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BuildEdits {
    pub target_namespace: Option<String>,
    name_prefix: Option<String>,
    name_suffix: Option<String>,
    components: Vec<String>,
    ignore_missing_components: bool,
    // These three go to Kustomize as they are.
    patches: Vec<Value>,
    images: Vec<Value>,
    build_metadata: Vec<Value>,
}

impl BuildEdits {
    /// `file` is the kustomization of `folder`.
    pub fn apply(&self, file: &mut Value, tree: &Tree, folder: &Path) -> Result<(), Obstacle> {
        for (key, value) in [
            ("namespace", &self.target_namespace),
            ("namePrefix", &self.name_prefix),
            ("nameSuffix", &self.name_suffix),
        ] {
            if let Some(value) = value {
                file.set(&[key], value.as_str());
            }
        }
        kustomization::append(file, "patches", &self.patches);
        kustomization::append(file, "components", &self.components(tree, folder)?);
        for image in &self.images {
            merge_image(file, image);
        }
        if !self.build_metadata.is_empty() {
            file.set(&["buildMetadata"], self.build_metadata.clone());
        }
        Ok(())
    }

    fn components(&self, tree: &Tree, folder: &Path) -> Result<Vec<Value>, Obstacle> {
        let mut components = Vec::new();
        for (index, component) in self.components.iter().enumerate() {
            let exists = tree.exists(&tree.resolve(folder, component)?.real);
            if !exists && url::is_remote(component) {
                let why = format!("`spec.components[{index}]` is a URL, and Flux takes only paths");
                return Err(Obstacle::Broken(why));
            }
            if exists || !self.ignore_missing_components {
                components.push(component.as_str().into());
            }
        }
        Ok(components)
    }
}

/// As from kustomize-controller 1.9.4. A tag and a digest both pick the version, so either replaces
/// both.
fn merge_image(file: &mut Value, image: &Value) {
    const GROUPS: [&[&str]; 2] = [&["newName"], &["newTag", "digest"]];

    let mut entries = file.list_mut("images").iter_mut();
    let Some(entry) = entries.find(|entry| entry["name"] == image["name"]) else {
        return kustomization::append(file, "images", slice::from_ref(image));
    };
    for keys in GROUPS {
        if keys.iter().any(|key| image.optional_text(key).is_some()) {
            for key in keys {
                entry.set(&[key], image.text(key));
            }
        }
    }
}

/// For a folder without a kustomization, Flux lists every YAML file below it. A subfolder that has
/// one is listed whole.
pub fn generated_resources(files: &[PathBuf], folder: &Path) -> Vec<String> {
    let files: Vec<_> = files
        .iter()
        .filter_map(|file| file.strip_prefix(folder).ok())
        .collect();
    let with_kustomization: HashSet<_> = files
        .iter()
        .filter(|file| is_kustomization(file))
        .filter_map(|file| file.parent())
        .collect();

    let mut resources = Vec::new();
    for file in files {
        let folders = file.ancestors();
        let outermost = folders
            .filter(|folder| with_kustomization.contains(folder))
            .last();
        match outermost {
            Some(folder) => resources.push(format!("./{}", folder.display())),
            None if is_yaml(file) => resources.push(format!("./{}", file.display())),
            None => {}
        }
    }
    resources.dedup();
    resources
}

fn is_kustomization(file: &Path) -> bool {
    let mut names = kustomization::FILE_NAMES.iter();
    names.any(|name| file.ends_with(name))
}

fn is_yaml(file: &Path) -> bool {
    let extension = file.extension().unwrap_or_default();
    extension == "yaml" || extension == "yml"
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    fn edited(mut file: Value, spec: Value) -> Result<Value, Obstacle> {
        let tree = Tree::of_files(&[("probe/kustomization.yaml", "")]);
        let edits = BuildEdits::deserialize(spec).unwrap();
        edits.apply(&mut file, &tree, Path::new("app"))?;
        Ok(file)
    }

    #[rstest]
    #[case::name_keeps_the_tag(json!({"name": "web", "newName": "b"}), ["b", "1", ""])]
    #[case::tag_keeps_the_name(json!({"name": "web", "newTag": "2"}), ["a", "2", ""])]
    #[case::digest_ends_the_tag(json!({"name": "web", "digest": "d"}), ["a", "", "d"])]
    #[case::another_image(json!({"name": "db", "newTag": "2"}), ["a", "1", ""])]
    fn an_image_is_merged_into_its_namesake(#[case] image: Value, #[case] expected: [&str; 3]) {
        let file = json!({"images": [{"name": "web", "newName": "a", "newTag": "1"}]});

        let file = edited(file, json!({"images": [image]})).unwrap();

        let merged = ["newName", "newTag", "digest"].map(|key| file["images"][0].text(key));
        assert_eq!(merged, expected);
    }

    #[rstest]
    #[case(json!(true), json!(["../probe"]))]
    #[case(json!(false), json!(["../probe", "../gone"]))]
    fn a_missing_component_is_dropped_on_request(#[case] switch: Value, #[case] expected: Value) {
        let spec =
            json!({"components": ["../probe", "../gone"], "ignoreMissingComponents": switch});

        assert_eq!(edited(json!({}), spec).unwrap()["components"], expected);
    }

    #[rstest]
    fn a_component_must_be_in_the_source(
        #[values("https://git.example/probe", "/probe", "../../probe")] component: &str,
    ) {
        let spec = json!({"components": [component], "ignoreMissingComponents": true});

        assert!(matches!(edited(json!({}), spec), Err(Obstacle::Broken(_))));
    }
}
