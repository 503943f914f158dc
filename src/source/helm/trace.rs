//! Traces each object that Helm rendered back to its template, by the comment that Helm puts above
//! it.

use std::{collections::HashMap, sync::Arc};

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
    let fallback = TemplateDocuments::of(Vec::from_iter(fallback_origin(chart, declared_at)));
    let pieces = yaml::pieces(output);

    let mut contents = Contents::default();
    let mut templates = HashMap::new();
    let mut name = "";
    for piece in &pieces {
        // A file of several CRDs has the comment only above the first.
        name = template_named_in(piece.text()).unwrap_or(name);
        let template = templates.entry(name).or_insert_with(|| {
            let file = chart.template(name)?;
            Some(TemplateDocuments::of(yaml::pieces(&file)))
        });

        let mut read = read_piece(piece.text(), template.as_ref().unwrap_or(&fallback));
        for manifest in &mut read.manifests {
            manifest.is_never_deleted = name.contains("/crds/") && !name.contains("/templates/");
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

/// Reads one document of the output, which came from the `template`. Its own lines are in no
/// file that the author has, so no finding keeps its place.
fn read_piece(text: &str, template: &TemplateDocuments) -> Contents {
    let piece = Arc::new(SourceFile {
        text: text.into(),
        ..SourceFile::default()
    });
    let mut contents = yaml::read_manifests(&piece, Dialect::Kubectl);

    for manifest in &mut contents.manifests {
        manifest.origin = template.likeliest(&manifest.object).cloned();
        for finding in &mut manifest.findings {
            finding.place = None;
        }
    }
    for finding in &mut contents.findings {
        finding.place = template
            .documents
            .first()
            .map(|first| yaml::locate(first, None));
    }
    contents
}

/// The documents of a template, by the lines that spell out a kind or a name.
struct TemplateDocuments {
    documents: Vec<Origin>,
    /// The positions of those that have a line, in order.
    with_line: HashMap<String, Vec<usize>>,
}

impl TemplateDocuments {
    fn of(documents: Vec<Origin>) -> Self {
        let mut with_line = HashMap::<_, Vec<_>>::new();
        for (position, document) in documents.iter().enumerate() {
            for line in document.text().lines().map(str::trim) {
                if line.starts_with("kind: ") || line.starts_with("name: ") {
                    with_line.entry(line.into()).or_default().push(position);
                }
            }
        }
        Self {
            documents,
            with_line,
        }
    }

    /// The first that spells out the object's kind, and better still its name too.
    fn likeliest(&self, object: &Value) -> Option<&Origin> {
        let with_line = |line: String| self.with_line.get(&line).map_or(&[][..], Vec::as_slice);
        let of_kind = with_line(format!("kind: {}", object.kind()));
        let of_name = with_line(format!("name: {}", object.name()));

        let of_both = of_name
            .iter()
            .find(|position| of_kind.binary_search(position).is_ok());
        let best = of_both.or(of_kind.first()).or(of_name.first());
        self.documents.get(best.copied().unwrap_or(0))
    }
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
