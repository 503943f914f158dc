//! Traces each object that Kustomize built back to its file, by the annotation that Kustomize adds
//! on request.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::Deserialize;
use serde_json::Value;

use super::{Kustomize, kustomization};
use crate::{
    model::{Manifest, Object, Origin, SourceFile},
    repo::Tree,
    source::Rendered,
    yaml::{self, Dialect},
};

const ORIGIN_ANNOTATION: &str = "config.kubernetes.io/origin";
/// The entry of `buildMetadata` that asks for the annotation.
const ORIGIN_OPTION: &str = "originAnnotations";

impl Kustomize {
    /// The top kustomization, edited to ask for the annotation.
    pub(super) fn top_with_origins(&self) -> Value {
        let mut top = self.top.clone();
        if !self.author_wants_origins() {
            kustomization::append(&mut top, "buildMetadata", &[ORIGIN_OPTION.into()]);
        }
        top
    }

    /// The objects in Kustomize's output, each with its origin in the repository.
    pub(super) fn trace(&self, output: &Arc<SourceFile>) -> Rendered {
        let mut contents = yaml::read_manifests(output, Dialect::Kubectl);
        let mut texts = Vec::new();
        let mut files = HashMap::new();
        for manifest in &mut contents.manifests {
            let in_output = manifest.origin.take();
            texts.push(in_output.as_ref().map_or("", Origin::text).to_owned());

            if let Some(path) = self.file_of(&manifest.object) {
                let file = files
                    .entry(path)
                    .or_insert_with_key(|path| ResourceFile::read(&self.tree, path));
                manifest.origin = file.origin_of(&manifest.object);
            }
            self.untrace(&mut manifest.object);
        }
        Rendered { contents, texts }
    }

    /// Removes the annotation that was asked for only to trace the object.
    pub fn untrace(&self, object: &mut Value) {
        if self.author_wants_origins() {
            return;
        }
        let removed = object.unset(&["metadata", "annotations", ORIGIN_ANNOTATION]);
        if removed.is_some() && object.entries("metadata.annotations").next().is_none() {
            object.unset(&["metadata", "annotations"]);
        }
    }

    fn author_wants_origins(&self) -> bool {
        let mut options = self.top.texts("buildMetadata");
        options.any(|option| option == ORIGIN_OPTION)
    }

    /// The file that `object` came from, or else the top kustomization.
    fn file_of(&self, object: &Value) -> Option<PathBuf> {
        if let Some(annotation) = OriginAnnotation::of(object)
            && let Some(path) = annotation.local_path()
            && let Ok(resolved) = self.tree.resolve(&self.folder, path)
        {
            return Some(resolved.real);
        }
        self.file()
    }
}

/// Where Kustomize says that an object came from. Paths are relative to the folder that was built.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OriginAnnotation {
    /// The file of a resource.
    path: Option<String>,
    /// The file that configures a generator.
    configured_in: Option<String>,
    /// The repository of a remote base.
    repo: Option<String>,
}

impl OriginAnnotation {
    fn of(object: &Value) -> Option<Self> {
        let value = yaml::read_value(object.annotation(ORIGIN_ANNOTATION)?).ok()?;
        serde_json::from_value(value).ok()
    }

    fn local_path(self) -> Option<String> {
        if self.repo.is_some() {
            return None;
        }
        self.path.or(self.configured_in)
    }
}

/// A file that objects came from. It is read once for all of them.
#[derive(Default)]
struct ResourceFile {
    documents: Vec<Manifest>,
    /// The positions of the documents with each name.
    named: HashMap<String, Vec<usize>>,
    name_lengths: BTreeSet<usize>,
    whole: Option<Origin>,
}

impl ResourceFile {
    fn read(tree: &Tree, path: &Path) -> Self {
        let Ok(file) = tree.read(path) else {
            return Self::default();
        };
        let documents = yaml::read_manifests(&file, Dialect::Kubectl).manifests;

        let mut named = HashMap::<String, Vec<_>>::new();
        for (position, document) in documents.iter().enumerate() {
            named
                .entry(document.object.name().into())
                .or_default()
                .push(position);
        }
        Self {
            documents,
            name_lengths: named.keys().map(String::len).collect(),
            named,
            whole: Some(Origin::whole(file)),
        }
    }

    /// Prefixes and suffixes leave the written name inside the final one. Of the documents that may
    /// have become `built`, the longest name wins, then the namespace.
    fn origin_of(&self, built: &Value) -> Option<Origin> {
        let name = built.name();
        for &length in self.name_lengths.range(..=name.len()).rev() {
            let parts =
                (0..=name.len() - length).filter_map(|start| name.get(start..start + length));
            let named = parts.filter_map(|part| self.named.get(part)).flatten();
            let of_its_kind =
                named.filter(|position| self.documents[**position].object.kind() == built.kind());

            let best = of_its_kind.max_by_key(|position| {
                let written = &self.documents[**position].object;
                (written.namespace() == built.namespace(), **position)
            });
            if let Some(position) = best {
                return self.documents[*position].origin.clone();
            }
        }
        self.whole.clone()
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;
    use crate::source::kustomize::Flags;

    const SERVICES: &str = "\
        {apiVersion: v1, kind: Service, metadata: {name: web-admin}}\n\
        ---\n\
        {apiVersion: v1, kind: Service, metadata: {name: web}}\n";

    fn trace(name: &str, annotation: &str) -> Manifest {
        let tree = Tree::of_files(&[("app/kustomization.yaml", ""), ("base.yaml", SERVICES)]);
        let build = Kustomize::new(&Arc::new(tree), Path::new("app"), json!({}), Flags::BARE);
        let built = json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": name, "annotations": {ORIGIN_ANNOTATION: annotation}},
        });
        let output = Arc::new(SourceFile {
            text: built.to_string(),
            ..SourceFile::default()
        });
        build.trace(&output).contents.manifests.remove(0)
    }

    #[rstest]
    #[case("prod-web", 3)]
    #[case("prod-web-admin", 1)]
    fn a_renamed_object_is_traced_to_its_document(#[case] name: &str, #[case] line: usize) {
        let manifest = trace(name, "path: ../base.yaml");

        let origin = manifest.origin.unwrap();
        assert!(origin.file.name.ends_with("base.yaml"));
        assert_eq!(origin.first_line, line);
        assert_eq!(manifest.object["metadata"], json!({"name": name}));
    }

    #[rstest]
    fn an_object_from_elsewhere_is_traced_to_the_kustomization(
        #[values("{path: ../base.yaml, repo: x}", "path: ../../base.yaml")] annotation: &str,
    ) {
        let origin = trace("web", annotation).origin.unwrap();
        assert!(origin.file.name.ends_with("kustomization.yaml"));
    }
}
