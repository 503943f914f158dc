use rstest::rstest;
use serde_json::json;

use super::*;

const TEMPLATE: &str =
    "kind: Deployment\nspec:\n  minReadySeconds: 7\n  replicas: {{ .Values.x }}\n";

fn file(name: &str, text: &str) -> Arc<SourceFile> {
    Arc::new(SourceFile {
        name: name.into(),
        repo_path: None,
        text: text.into(),
        ..SourceFile::default()
    })
}

fn of_file(text: &str) -> Overrides {
    Overrides::new(None, vec![file("values", text)])
}

/// Where a denial of that field ends up.
fn place_of(overrides: &Overrides, field: Option<&str>) -> String {
    let object = json!({
        "kind": "Deployment",
        "metadata": {"name": "prod-web"},
        "spec": {
            "replicas": 7,
            "minReadySeconds": 7,
            "image": "shop/web:1.4",
            "requests": {"cpu": "2", "memory": "512Mi"},
            "limits": {"memory": "256Mi"},
        },
    });
    let template = Origin::whole(file("template", TEMPLATE));
    let mut finding = Finding::error(Rule::PolicyDenied, "above the limit of 256Mi")
        .at(yaml::locate(&template, None));
    finding.field = field.map(FieldPath::of);

    overrides.take_the_blame(&mut finding, &object, &template);

    assert_eq!(finding.place_in_template().unwrap().file, "template");
    finding.place.unwrap().to_string()
}

#[rstest]
#[case::a_like_key("port: 7\nreplicaCount: 7", "spec.replicas", "values:2")]
#[case::the_same_value_by_chance("port: 7", "spec.replicas", "template:1")]
#[case::another_value("replicas: 3", "spec.replicas", "template:1")]
#[case::spelt_out_in_the_template("minReadySeconds: 7", "spec.minReadySeconds", "template:1")]
#[case::a_part_of_the_value("image:\n  pullPolicy: Always\n  tag: '1.4'", "spec.image", "values:3")]
#[case::a_json_patch(
    "- op: add\n  path: /spec/replicas\n  value: 7",
    "spec.replicas",
    "values:3"
)]
#[case::a_remark_above_a_patch(
    "patches:\n- patch: |2- # why\n    spec:\n      replicas: 7\n",
    "spec.replicas",
    "values:4"
)]
#[case::an_inline_patch(
    "patches:\n- patch: |-\n    spec:\n      replicas: 7\n",
    "spec.replicas",
    "values:4"
)]
#[case::an_inline_item(
    "patchesStrategicMerge:\n- |\n  spec:\n    replicas: 7\n",
    "spec.replicas",
    "values:4"
)]
#[case::its_patch(
    "kind: Deployment\nmetadata: {name: web}\nspec: {replicas: 7}",
    "spec.replicas",
    "values:3"
)]
#[case::a_patch_for_another(
    "kind: Deployment\nmetadata: {name: db}\nspec: {replicas: 7}",
    "spec.replicas",
    "template:1"
)]
fn a_finding_moves_only_to_what_sets_its_field(
    #[case] values: &str,
    #[case] field: &str,
    #[case] expected: &str,
) {
    assert_eq!(place_of(&of_file(values), Some(field)), expected);
}

#[rstest]
#[case::in_the_field(
    "cpu: '1'\nmemory: 512Mi\nlimit: 256Mi",
    Some("spec.requests"),
    "values:1"
)]
#[case::in_the_message(
    "cpu: '2'\nmemory: 512Mi\nlimit: 999Mi",
    Some("spec.requests"),
    "values:3"
)]
#[case::without_a_field("cpu: '2'\nmemory: 128Mi\nlimit: 256Mi", None, "values:2")]
#[case::none("cpu: '2'\nmemory: 512Mi\nlimit: 256Mi", None, "template:1")]
fn a_changed_line_is_preferred(
    #[case] before: &str,
    #[case] field: Option<&str>,
    #[case] expected: &str,
) {
    let mut overrides = of_file("cpu: '2'\nmemory: 512Mi\nlimit: 256Mi");
    overrides.compare_with(&of_file(before));

    assert_eq!(place_of(&overrides, field), expected);
}

#[test]
fn a_declaration_beats_a_file_but_only_with_its_values() {
    let text = "spec:\n  replicas: 7\n  helm:\n    parameters:\n    - name: web.replicas\n      value: '7'";
    let declaration = Origin::whole(file("application", text));
    let overrides = Overrides::new(Some(declaration), vec![file("values", "replicas: 7")]);

    assert_eq!(place_of(&overrides, Some("spec.replicas")), "application:6");
}
