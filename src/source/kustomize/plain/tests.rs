//! What is read without a build, beside what the real Kustomize builds.

use std::{path::Path, sync::Arc};

use rstest::rstest;
use serde_json::{Value, json};

use crate::{
    repo::Tree,
    source::{
        kustomize::{Flags, Kustomize},
        renderer::as_output,
    },
    system::{files, program},
    yaml::{self, Contents, Dialect},
};

const SETTINGS: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n";

fn with_data(data: &str) -> String {
    format!("{SETTINGS}data:\n  {data}\n")
}

fn with_metadata(metadata: &str) -> String {
    SETTINGS.replace("name: a", metadata)
}

fn of_kind(api_version: &str, kind: &str, rest: &str) -> String {
    format!("apiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: a}}\n{rest}\n")
}

fn binding(subject: &str) -> String {
    let rest = format!(
        "roleRef: {{kind: Role, name: a}}\n\
         subjects: [{{kind: ServiceAccount, name: a, {subject}}}]"
    );
    of_kind("rbac.authorization.k8s.io/v1", "RoleBinding", &rest)
}

fn objects_in(contents: Contents) -> Vec<Value> {
    let manifests = contents.manifests.into_iter();
    manifests.map(|manifest| manifest.object).collect()
}

fn read_under(kustomization: Value, text: &str) -> Option<Vec<Value>> {
    let tree = Tree::of_files(&[("a.yaml", text), ("base/a.yaml", text)]);
    let build = Kustomize::new(&Arc::new(tree), Path::new(""), kustomization, Flags::FLUX);
    build.plain_manifests().map(objects_in)
}

fn read(text: &str) -> Option<Vec<Value>> {
    read_under(json!({"resources": ["a.yaml"]}), text)
}

/// `None` if Kustomize fails.
fn built(text: &str) -> Option<Vec<Value>> {
    let folder = tempfile::tempdir().unwrap();
    let kustomization = "{resources: [a.yaml], sortOptions: {order: fifo}}";
    files::write(&folder.path().join("kustomization.yaml"), kustomization).unwrap();
    files::write(&folder.path().join("a.yaml"), text).unwrap();

    let mut kustomize = program::command("kustomize");
    let output = kustomize.arg("build").arg(folder.path()).output().unwrap();
    if !output.status.success() {
        return None;
    }
    let printed = as_output(String::from_utf8(output.stdout).unwrap());
    Some(objects_in(yaml::read_manifests(&printed, Dialect::Kubectl)))
}

#[rstest]
#[case::several_documents(format!("---\n# a\n{SETTINGS}---\n---\n{}", with_metadata("name: b")))]
#[case::windows_line_ends(with_data("a: |\n    b\n    c").replace('\n', "\r\n"))]
#[case::scalars(with_data("a: [yes, 0644, 1e3, 1.10, 100m, ~, '1', größe]"))]
#[case::escapes(with_data(r#"a: "\"b\"\n\\/""#))]
#[case::folded_line(with_data("a: >-\n    b\n    c"))]
#[case::value_left_out(with_data("a:"))]
#[case::variable_of_kubernetes(with_data("a: $(NAME)"))]
#[case::metadata(with_metadata("name: a, namespace: b, labels: {c: on}, annotations: {d: e}"))]
#[case::custom_resource(of_kind("shop.example/v1", "Queue", "spec: {template: a}"))]
#[case::binding(binding("namespace: b"))]
#[case::json(r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}"#.into())]
fn plain_manifests_are_those_of_a_build(#[case] text: String) {
    assert_eq!(read(&text).unwrap(), built(&text).unwrap());
}

#[rstest]
#[case::namesakes(format!("{SETTINGS}---\n{}", with_metadata("name: a, namespace: default")))]
#[case::no_name(with_metadata("generateName: a"))]
#[case::list(format!("apiVersion: v1\nkind: List\nitems: [{}]\n", json!(read(SETTINGS).unwrap()[0])))]
#[case::local(with_metadata("name: a, annotations: {config.kubernetes.io/local-config: a}"))]
#[case::own_note(with_metadata("name: a, annotations: {config.k8s.io/id: a}"))]
#[case::number_as_annotation(with_metadata("name: a, annotations: {b: 1}"))]
#[case::no_annotations(with_metadata("name: a, annotations: {}"))]
#[case::namesake_of_a_kind(of_kind("shop.example/v1", "Job", "spec: {template: a}"))]
#[case::subject_with_no_namespace(binding("namespace: ~"))]
#[case::bad_reference_that_is_never_sent(
    of_kind("v1", "ServiceAccount", "imagePullSecrets: [b]")
        .replace("name: a", "name: a, labels: {kustomize.toolkit.fluxcd.io/ssa: Ignore}")
)]
#[case::time(with_data("a: 2024-01-02 03:04:05"))]
#[case::quoted_merge_key(with_data("'<<': {a: b}"))]
#[case::query_in_brackets(with_data("a: [http://shop?b]"))]
#[case::value_left_out_in_brackets(with_data("a: {b}"))]
#[case::key_over_two_lines(with_data("a: {b\n    : c}"))]
#[case::escaped_slash(with_data(r#"a: "\/""#))]
#[case::indented_in_a_fold(with_data("a: >\n    b\n     c\n    d"))]
#[case::block_at_the_very_end(with_data("a: |\n    b").trim_end().into())]
#[case::text_after_the_end(format!("---\n...\n{SETTINGS}"))]
#[case::control_character(with_data("a: '\u{80}'"))]
fn what_kustomize_edits_or_refuses_is_left_to_it(#[case] text: String) {
    let as_written = yaml::read_documents(&as_output(text.clone()), Dialect::Kustomize);

    assert_ne!(built(&text), Some(objects_in(as_written)));
    assert_eq!(read(&text), None);
}

#[rstest]
fn what_flux_may_substitute_in_is_built(#[values("${A}", "$${A}", "a$$b")] value: &str) {
    assert_eq!(read(&with_data(&format!("a: {value}"))), None);
}

#[rstest]
#[case::with_its_type(
    json!({
        "apiVersion": "kustomize.config.k8s.io/v1beta1",
        "kind": "Kustomization",
        "resources": ["./a.yaml"],
    }),
    true
)]
#[case::edit(json!({"resources": ["a.yaml"], "namespace": "b"}), false)]
#[case::component(json!({"resources": ["a.yaml"], "kind": "Component"}), false)]
#[case::folder(json!({"resources": ["base"]}), false)]
#[case::missing_file(json!({"resources": ["b.yaml"]}), false)]
#[case::file_twice(json!({"resources": ["a.yaml", "a.yaml"]}), false)]
#[case::nothing(json!({"resources": []}), false)]
fn only_a_mere_list_of_files_needs_no_build(#[case] kustomization: Value, #[case] is_read: bool) {
    assert_eq!(read_under(kustomization, SETTINGS).is_some(), is_read);
}

#[rstest]
#[case(3, true)]
#[case(5, false)]
fn much_text_is_left_to_a_build_and_its_limits(#[case] entries: usize, #[case] is_read: bool) {
    let mebibyte = format!("#{}\n", "a".repeat(1 << 20));
    let kustomization = json!({"resources": vec!["a.yaml"; entries]});

    assert_eq!(read_under(kustomization, &mebibyte).is_some(), is_read);
}
