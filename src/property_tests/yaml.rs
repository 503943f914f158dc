//! The input is a file.

use std::sync::Arc;

use serde_json::Value;

use super::fields_of;
use crate::{
    model::{FieldPath, Manifest, Origin, Place, SourceFile},
    yaml::{Dialect, decode, locate, pieces, read_documents, read_manifests, write},
};

const DIALECTS: [Dialect; 2] = [Dialect::Kubectl, Dialect::Kustomize];

pub fn check(input: &[u8]) {
    let Ok(text) = decode(input.to_vec()) else {
        return;
    };
    let file = file_of(text);

    splitting_drops_only_separators(&file);
    a_field_has_a_place_even_if_nothing_parses(&file);
    for dialect in DIALECTS {
        findings_are_within_the_file(&file, dialect);

        for document in read_documents(&file, dialect).manifests {
            fields_are_within_their_document(&document);
            if document.object.is_object() {
                what_is_written_reads_back(&document.object);
            }
        }
    }
}

fn splitting_drops_only_separators(file: &Arc<SourceFile>) {
    let mut end = 0;
    for piece in pieces(file) {
        let dropped = &file.text[end..piece.bytes.start];
        assert!(dropped.lines().all(|line| line.starts_with("---")));

        if !piece.bytes.is_empty() {
            let lines_before = file.text[..piece.bytes.start].matches('\n').count();
            assert_eq!(piece.first_line, lines_before + 1);
        }
        end = piece.bytes.end;
    }
    assert_eq!(file.text[end..].trim(), "");
}

fn a_field_has_a_place_even_if_nothing_parses(file: &Arc<SourceFile>) {
    let template = Origin::whole(file.clone());
    let field = FieldPath::of("items").index(0).key("data");
    assert_is_within(&locate(&template, Some(&field)), &template);
}

fn findings_are_within_the_file(file: &Arc<SourceFile>, dialect: Dialect) {
    let contents = read_manifests(file, dialect);
    let manifests = contents.manifests.iter();
    let warnings = manifests.flat_map(|manifest| &manifest.findings);

    for finding in contents.findings.iter().chain(warnings) {
        let place = finding.place.as_ref().expect("a finding has a place");
        assert_is_within(place, &Origin::whole(file.clone()));
    }
}

fn fields_are_within_their_document(document: &Manifest) {
    let origin = document.origin.as_ref().expect("it is from a file");
    for field in fields_of(&document.object) {
        assert_is_within(&locate(origin, Some(&field)), origin);
    }
}

fn what_is_written_reads_back(value: &Value) {
    let file = file_of(write(value));
    for dialect in DIALECTS {
        let documents = read_documents(&file, dialect).manifests;
        let values: Vec<_> = documents.iter().map(|document| &document.object).collect();
        assert_eq!(values, [value], "{dialect:?} misreads:\n{}", file.text);
    }
}

fn assert_is_within(place: &Place, origin: &Origin) {
    let line_count = origin.text().lines().count().max(1);
    let lines = origin.first_line..origin.first_line + line_count;
    assert!(lines.contains(&place.line), "{place:?} is not in {lines:?}");
    assert!(place.column >= 1);

    if let Some(excerpt) = &place.excerpt {
        let underlined = excerpt.text.get(excerpt.span.clone());
        assert!(underlined.is_some(), "{excerpt:?} cannot be underlined");
    }
}

fn file_of(text: String) -> Arc<SourceFile> {
    Arc::new(SourceFile {
        text,
        ..SourceFile::default()
    })
}
