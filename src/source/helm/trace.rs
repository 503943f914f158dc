//! Traces each object that Helm rendered back to its template, by the comment that Helm puts above
//! it.

use std::sync::Arc;

use serde_json::Value;

use super::Chart;
use crate::{
    model::{FieldPath, Object, Origin, SourceFile},
    yaml::{self, Contents, Dialect},
};

/// The objects in Helm's output, each with its origin in the repository. `declared_at` is the
/// object that declares the release.
pub(super) fn trace(
    output: &Arc<SourceFile>,
    chart: &Chart,
    declared_at: Option<&Origin>,
) -> Contents {
    let fallback = fallback_origin(chart, declared_at);
    let mut contents = Contents::default();
    let mut template_documents = Vec::new();
    let mut is_from_crds = false;
    for piece in yaml::pieces(output) {
        // A file of several CRDs has the comment only above the first.
        if let Some(name) = template_named_in(piece.text()) {
            let template = chart.template(name);
            template_documents = template.as_ref().map(yaml::pieces).unwrap_or_default();
            is_from_crds = name.contains("/crds/") && !name.contains("/templates/");
        }

        let candidates = if template_documents.is_empty() {
            fallback.as_slice()
        } else {
            &template_documents
        };
        let mut read = read_piece(piece.text(), candidates);
        for manifest in &mut read.manifests {
            manifest.is_never_deleted = is_from_crds;
        }
        contents.extend(read);
    }
    contents
}

/// Where an object points whose template is not in the repository.
pub(super) fn fallback_origin(chart: &Chart, declared_at: Option<&Origin>) -> Option<Origin> {
    match chart {
        Chart::Local(chart) => {
            let file = chart.tree.read_reference(&chart.folder, "Chart.yaml");
            file.ok().map(Origin::whole)
        }
        Chart::Remote(_) => {
            // No field of the object is below this path, so every finding lands on it.
            let mut origin = declared_at?.clone();
            origin.prefix = origin.prefix.join(&FieldPath::of("metadata.name").0);
            Some(origin)
        }
    }
}

fn template_named_in(piece: &str) -> Option<&str> {
    let mut lines = piece.lines();
    let name = lines.find_map(|line| line.strip_prefix("# Source: "))?;
    Some(name.trim())
}

/// Reads one document of the output, which came from one of `candidates`. Its own lines are in no
/// file that the author has, so no finding keeps its place.
fn read_piece(text: &str, candidates: &[Origin]) -> Contents {
    let piece = Arc::new(SourceFile {
        text: text.into(),
        ..SourceFile::default()
    });
    let mut contents = yaml::read_manifests(&piece, Dialect::Kubectl);

    for manifest in &mut contents.manifests {
        manifest.origin = likeliest(candidates, &manifest.object).cloned();
        for finding in &mut manifest.findings {
            finding.place = None;
        }
    }
    for finding in &mut contents.findings {
        finding.place = candidates.first().map(|first| yaml::locate(first, None));
    }
    contents
}

/// The first document that spells out the object's kind, and better still its name too.
fn likeliest<'a>(documents: &'a [Origin], object: &Value) -> Option<&'a Origin> {
    let kind = format!("kind: {}", object.kind());
    let name = format!("name: {}", object.name());

    // Of equals, `max_by_key` takes the last.
    let backwards = documents.iter().rev();
    backwards.max_by_key(|document| (has_line(document, &kind), has_line(document, &name)))
}

fn has_line(document: &Origin, wanted: &str) -> bool {
    document.text().lines().any(|line| line.trim() == wanted)
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::{repo::Tree, source::helm::local_chart::LocalChart};

    const OUTPUT: &str = "\
        # Source: shop/templates/all.yaml\n\
        {apiVersion: v1, kind: Service, metadata: {name: a}}\n\
        ---\n\
        {apiVersion: v1, kind: Pod, metadata: {name: a}}\n\
        ---\n\
        # Source: shop/charts/redis/templates/all.yaml\n\
        {apiVersion: v1, kind: Pod, metadata: {name: b}}\n";

    #[test]
    fn an_object_is_traced_to_its_document_in_the_template_or_else_to_the_chart() {
        let tree = Arc::new(Tree::of_files(&[
            ("shop/Chart.yaml", "name: shop\n"),
            ("shop/templates/all.yaml", "kind: Pod\n---\nkind: Service\n"),
        ]));
        let chart = Chart::Local(LocalChart::of(&tree, Path::new("shop")));
        let output = Arc::new(SourceFile {
            text: OUTPUT.into(),
            ..SourceFile::default()
        });

        let manifests = trace(&output, &chart, None).manifests;

        let origins = manifests
            .iter()
            .filter_map(|manifest| manifest.origin.as_ref());
        let texts: Vec<_> = origins.map(Origin::text).collect();
        assert_eq!(texts, ["kind: Service\n", "kind: Pod\n", "name: shop\n"]);
    }
}
