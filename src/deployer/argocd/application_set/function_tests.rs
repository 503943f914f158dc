//! Helm has the real Sprig, and gives its templates numbers as Argo CD does.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use rstest::rstest;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    deployer::argocd::application_set::{
        generators::GeneratorError, spec::ApplicationSetSpec, template::Templates,
    },
    repo::Obstacle,
    system::program,
    yaml,
};

fn parameters() -> Value {
    json!({
        "name": "web",
        "three": 3,
        "half": 0.5,
        "long": 123_456_789_012_u64,
        "list": ["a", "b", "c"],
        "map": {"a": "x", "inner": {"deep": 1}},
    })
}

fn pipelines(file: &str) -> Vec<&str> {
    let lines = file.lines();
    lines
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .collect()
}

fn by_kubevet(pipeline: &str) -> Result<String, GeneratorError> {
    let spec = json!({"generators": [], "template": {}, "goTemplate": true});
    let templates = Templates::of(&ApplicationSetSpec::deserialize(spec).unwrap());
    templates.render(&format!("{{{{ {pipeline} }}}}"), &parameters())
}

/// `None` if any of them fails.
fn by_helm(pipelines: &[&str]) -> Option<Vec<String>> {
    let mut template = String::from("results:\n");
    for (index, pipeline) in pipelines.iter().enumerate() {
        template += &format!("{{{{- define \"{index}\" }}}}{{{{ {pipeline} }}}}{{{{ end }}}}\n");
        template +=
            &format!("- '{{{{ include \"{index}\" (deepCopy .Values.given) | b64enc }}}}'\n");
    }

    let chart = tempfile::tempdir().unwrap();
    let write = |name, text: &str| fs::write(chart.path().join(name), text).unwrap();
    fs::create_dir(chart.path().join("templates")).unwrap();
    write(
        "Chart.yaml",
        "{apiVersion: v2, name: sprig, version: 1.0.0}",
    );
    write("values.yaml", &json!({"given": parameters()}).to_string());
    write("templates/results.yaml", &template);

    let output = program::command("helm")
        .arg("template")
        .arg(chart.path())
        .output()
        .unwrap();
    if !output.status.success() {
        return None;
    }
    let printed = yaml::read_value(str::from_utf8(&output.stdout).unwrap()).unwrap();
    let results = Vec::<String>::deserialize(&printed["results"])
        .unwrap()
        .into_iter();
    let decode = |encoded| String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap();
    Some(results.map(decode).collect())
}

#[test]
fn each_function_gives_what_sprig_gives() {
    let pipelines = pipelines(include_str!(
        "../../../../fixtures/templates/same-as-sprig.txt"
    ));
    let expected = by_helm(&pipelines).unwrap();
    assert_eq!(expected.len(), pipelines.len());

    let mut differences = Vec::new();
    for (pipeline, expected) in pipelines.into_iter().zip(expected) {
        let own = by_kubevet(pipeline).ok();
        if own.as_ref() != Some(&expected) {
            differences.push(format!("{pipeline} gives {own:?}, not {expected:?}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn what_fails_in_sprig_is_an_error() {
    for pipeline in pipelines(include_str!(
        "../../../../fixtures/templates/failing-in-sprig.txt"
    )) {
        let is_error = matches!(
            by_kubevet(pipeline),
            Err(GeneratorError::Obstacle(Obstacle::Broken(_)))
        );

        assert_eq!((by_helm(&[pipeline]), is_error), (None, true), "{pipeline}");
    }
}

#[rstest]
#[case(r#"normalize "Feature/Big_Basket.""#, "feature-big-basket")]
#[case(r#"slugify "Feature/Big Basket""#, "feature-big-basket")]
#[case(r#"slugify 13 "Feature/Big Basket""#, "feature-big")]
#[case(r#"slugify 13 false "Feature/Big Basket""#, "feature-big-b")]
#[case(".absent", "<no value>")]
#[case("toYaml .map", "a: x\ninner:\n  deep: 1")]
#[case(r#"(fromYaml "a: [b]").a"#, "[b]")]
#[case(r#"fromYamlArray "[a, b]" | last"#, "b")]
fn argo_cd_has_functions_of_its_own(#[case] pipeline: &str, #[case] expected: &str) {
    assert_eq!(by_kubevet(pipeline).ok().as_deref(), Some(expected));
}
