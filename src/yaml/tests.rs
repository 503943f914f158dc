//! Reading and writing YAML, from a text to its objects and findings.

use std::sync::Arc;

use rstest::rstest;
use serde_json::{Value, json};

use super::*;
use crate::model::{FieldPath, Object, Origin, Rule, SourceFile};

const HEAD: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n";

fn file(text: &str) -> Arc<SourceFile> {
    Arc::new(SourceFile {
        name: "a.yaml".into(),
        repo_path: None,
        text: text.into(),
        ..SourceFile::default()
    })
}

fn read(text: &str) -> Contents {
    read_manifests(&file(text), Dialect::Kubectl)
}

fn data(text: &str, dialect: Dialect) -> Option<Value> {
    read_manifests(&file(&format!("{HEAD}data: {text}")), dialect)
        .manifests
        .pop()
        .map(|manifest| manifest.object["data"].clone())
}

fn problems(text: &str) -> Vec<(Rule, usize)> {
    read(text)
        .findings
        .iter()
        .map(|finding| (finding.rule, finding.place.as_ref().unwrap().line))
        .collect()
}

#[test]
fn the_two_dialects_differ_where_kubectl_and_kustomize_do() {
    for (text, kubectl, kustomize) in [
        ("yes", Some(json!(true)), Some(json!("yes"))),
        (
            "[0644, 0x1F, 1_000, 1e3, 089]",
            Some(json!([420, 31, 1000, 1000, 89])),
            Some(json!([420, 31, 1000, 1000, 89])),
        ),
        (
            "2024-01-02",
            Some(json!("2024-01-02")),
            Some(json!("2024-01-02T00:00:00Z")),
        ),
        ("{a: 1, a: 2}", Some(json!({"a": 2})), None),
        (
            "{a: 1, <<: {a: 2}}",
            Some(json!({"a": 2})),
            Some(json!({"a": 1})),
        ),
        ("{on: 1}", Some(json!({"true": 1})), Some(json!({"on": 1}))),
        ("{80: 1}", Some(json!({"80": 1})), None),
        (".inf", None, None),
    ] {
        assert_eq!(
            (data(text, Dialect::Kubectl), data(text, Dialect::Kustomize)),
            (kubectl, kustomize),
            "{text}"
        );
    }
}

#[test]
fn a_broken_document_does_not_hide_the_next() {
    let text = format!("{HEAD}data: [\n---\n{HEAD}--- oops\nkind: X\n");
    assert_eq!(read(&text).manifests.len(), 1);
    assert_eq!(
        problems(&text),
        [
            (Rule::ParseError, 4),
            (Rule::ParseError, 9),
            (Rule::NotAManifest, 10)
        ]
    );
}

#[test]
fn overriding_a_merged_key_is_no_duplicate() {
    let warnings = |data: &str| {
        read(&format!("{HEAD}data: {data}")).manifests[0]
            .findings
            .len()
    };
    assert_eq!(
        (warnings("{<<: {a: x}, a: z}"), warnings("{a: x, a: z}")),
        (0, 1)
    );
}

#[test]
fn text_that_kubectl_silently_drops_gets_a_warning() {
    let warnings = |text: String| {
        read(&text)
            .manifests
            .iter()
            .map(|manifest| manifest.findings.len())
            .collect::<Vec<_>>()
    };
    assert_eq!(warnings(format!("{HEAD}...\n# only a comment\n")), [0]);
    assert_eq!(warnings(format!("{HEAD}...\n{HEAD}")), [1]);
    assert_eq!(
        warnings(format!("{HEAD}---\n{HEAD}").replace('\n', "\r")),
        [1]
    );
}

#[test]
fn alias_bombs_and_deep_nesting_are_refused() {
    let levels: String = (1..12)
        .map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)))
        .collect();
    assert_eq!(
        problems(&format!("a0: &a0 x\n{levels}"))[0].0,
        Rule::InputLimit
    );
    assert_eq!(
        problems(&format!("a: {}{}", "[".repeat(200), "]".repeat(200)))[0].0,
        Rule::InputLimit
    );
}

#[test]
fn utf16_is_text_and_latin1_is_not() {
    let utf16 = "\u{FEFF}é: 1"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert_eq!(decode(utf16), Ok("é: 1".into()));
    assert_eq!(decode(b"a: 1\nb: \xE9".to_vec()), Err(NotText { line: 2 }));
}

#[test]
fn a_field_is_found_in_lists_json_streams_and_templates() {
    let line = |origin: &Origin, path: &str| locate(origin, Some(&FieldPath::of(path))).line;
    let list = read(
        "# note\nkind: List\nitems:\n- apiVersion: v1\n  kind: Pod\n  metadata:\n    name: a\n",
    );
    let origin = list.manifests[0].origin.as_ref().unwrap();
    assert_eq!(
        (
            line(origin, "metadata.name"),
            line(origin, "metadata.nope"),
            line(origin, "")
        ),
        (7, 6, 4)
    );

    let stream = read(
        &"{\"apiVersion\": \"v1\",\n\t\"kind\": \"Pod\", \"metadata\": {\"name\": \"a\"}}\n"
            .repeat(2),
    );
    assert_eq!(
        line(stream.manifests[1].origin.as_ref().unwrap(), "kind"),
        4
    );

    let template = file(
        "{{- if .on }}\nmetadata:\n  name: {{ .x }}\n\
         spec:\n  a:\n    name: 1\n  name: 2\n{{- end }}",
    );
    assert_eq!(line(&Origin::whole(template), "spec.name"), 7);
}

#[test]
fn a_secrets_line_is_quoted_without_its_values() {
    let secret = read(
        "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\ndata: {a: one, pin: two, z: three}",
    );
    let place = locate(
        secret.manifests[0].origin.as_ref().unwrap(),
        Some(&FieldPath::of("data.pin")),
    );
    assert_eq!(place.excerpt.unwrap().text.trim(), "pin: ***");
}

#[rstest]
#[case::cut_in_two("kind: Secret\nstringData:\n  a: |\n    b\n---\n    word: sesame")]
#[case::cut_file_with_a_kind("kind: Secret\n---\n  word: sesame\n  kind: Config")]
#[case::misspelt_kind(r#"{"kind": "Secert", "data": {"word": "sesame"}}"#)]
#[case::no_kind("data: {word: sesame}")]
#[case::value_as_key("kind: Secret\ndata: {a: b,7sesame7, c: d,7sesame7}")]
#[case::credential_in_values("kind: HelmRelease\nvalues:\n  password: sesame: x")]
fn no_finding_quotes_what_may_be_a_secrets_value(#[case] text: &str) {
    for dialect in [Dialect::Kubectl, Dialect::Kustomize] {
        let mut findings = read_manifests(&file(text), dialect).findings;
        for document in read_documents(&file(text), dialect).manifests {
            findings.extend(document.findings);
        }

        assert!(findings.iter().all(|finding| finding.place.is_some()));
        assert!(!findings.is_empty());
        assert!(!format!("{findings:?}").contains("sesame"), "{findings:?}");
    }
}

#[test]
fn an_object_beside_a_secret_is_quoted_in_full() {
    let contents = read("kind: Secret\n---\nkind: Pod\nsecretName: a: b");
    let place = contents.findings[0].place.clone().unwrap();

    assert_eq!(place.excerpt.unwrap().text, "secretName: a: b");
}

#[test]
fn written_yaml_keeps_strings_that_look_typed() {
    let value = json!({
        "data": {"a": "yes", "b": "0644", "c": "2024-01-02", "on": "1_000", "e": "x\n  y\n"},
    });
    assert_eq!(
        read_value(&write(&value)).unwrap().at("data"),
        &value["data"]
    );
}
