//! Cuts a helmfile into the parts that are rendered one by one, and reads what each comes to.

use std::sync::Arc;

use serde_json::Value;

use super::withheld::WithheldPart;
use crate::{
    model::{Finding, Origin, SourceFile},
    source::not_rendered,
    yaml::{self, Dialect},
};

const PART_SEPARATOR: &str = "\n---\n";

pub(super) fn parts_of(file: &SourceFile) -> Vec<Origin> {
    let file = Arc::new(SourceFile {
        name: file.name.clone(),
        repo_path: file.repo_path.clone(),
        text: file.text.replace("\r\n", "\n"),
        ..SourceFile::default()
    });

    let mut parts = Vec::new();
    let mut start = 0;
    let mut first_line = 1;
    for text in file.text.split(PART_SEPARATOR) {
        parts.push(Origin {
            bytes: start..start + text.len(),
            first_line,
            ..Origin::whole(file.clone())
        });
        start += text.len() + PART_SEPARATOR.len();
        first_line += text.matches('\n').count() + PART_SEPARATOR.matches('\n').count();
    }
    parts
}

/// `rendered` is what the part gives, if it is a template.
pub(super) fn documents_of(
    part: &Origin,
    rendered: Option<String>,
) -> Result<Vec<Value>, Box<Finding>> {
    let is_rendered = rendered.is_some();
    let file = Arc::new(SourceFile {
        text: rendered.unwrap_or_else(|| part.text().into()),
        ..SourceFile::default()
    });
    let contents = yaml::read_documents(&file, Dialect::Helmfile);
    let Some(mut finding) = contents.findings.into_iter().next() else {
        let documents = contents.manifests.into_iter();
        return Ok(documents.map(|document| document.object).collect());
    };

    let mut line = finding.place.as_ref().map_or(1, |place| place.line);
    let faulty = file.text.lines().nth(line - 1).unwrap_or_default();
    if let Some(withheld) = WithheldPart::found_in(faulty) {
        finding = withheld.finding();
    } else if !is_rendered && faulty.contains("{{") {
        // Before version 1, helmfile rendered every file.
        finding = not_rendered("it has a template, and its name does not end in .gotmpl".into())
            .hint("rename it, as helmfile 1 requires");
    } else if is_rendered {
        finding = finding.prefixed(&format!("line {line} of what this renders to"));
    }
    if is_rendered {
        line = 1;
    }
    Err(finding
        .at(part.file.place(part.first_line + line - 1))
        .into())
}
