//! An ApplicationSet that runs away is a finding at its field, and hides nothing else.

use rstest::rstest;
use serde_json::json;

use super::*;
use crate::model::Rule;

fn list(key: &str, length: usize) -> Value {
    let elements: Vec<_> = (0..length).map(|index| json!({key: index})).collect();
    json!({"list": {"elements": elements}})
}

fn matrix(outer: usize, inner: usize) -> Value {
    json!({"matrix": {"generators": [list("a", outer), list("b", inner)]}})
}

/// The generators are on line 6, and the template on line 7.
async fn load_beside_a_good_one(generator: Value, name: &str) -> Loaded {
    let source = json!({"repoURL": URL, "path": "empty"});
    let spec = json!({"destination": {"name": "in-cluster"}, "source": source});
    let template = json!({"metadata": {"name": name}, "spec": spec});
    let set = format!(
        "apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {{name: set}}
spec:
  goTemplate: true
  generators: [{generator}]
  template: {template}
"
    );

    Scenario::default()
        .with("set.yaml", set)
        .with("empty/README", "")
        .with("good.yaml", application("good", "good"))
        .with("good/a.yaml", config_map("a"))
        .load()
        .await
}

const IDLE_LOOP: &str = "{{range 9999}}{{range 9999}}{{end}}{{end}}";
const COSTLY_NAME: &str = r#"{{$x := indent 1000 ""}}{{$x = replace " " $x $x}}
    {{- range 20}}{{$_ := print $x}}{{end}}a{{.a}}"#;

#[rstest]
#[case::rows(matrix(1000, 1000), "a", "more than 50000 rows", 6)]
#[case::applications(matrix(101, 100), "a", "more than 10000 Applications", 6)]
#[case::template(list("a", 1), IDLE_LOOP, "a template takes more than", 7)]
#[case::all_templates(list("a", 1000), COSTLY_NAME, "generators and templates take", 7)]
#[tokio::test]
async fn a_set_that_runs_away_is_one_finding(
    #[case] generator: Value,
    #[case] name: &str,
    #[case] words: &str,
    #[case] line: usize,
) {
    let loaded = load_beside_a_good_one(generator, name).await;

    let [finding] = &loaded.findings[..] else {
        panic!("{:?}", messages(&loaded));
    };
    assert_eq!(finding.rule, Rule::InputLimit);
    assert!(finding.message.contains(words), "{}", finding.message);
    assert_eq!(finding.place.as_ref().unwrap().line, line);
    assert!(checked(&loaded).contains(&"good/a".into()));
}

#[tokio::test]
async fn a_fleet_of_two_thousand_applications_meets_no_limit() {
    let loaded =
        load_beside_a_good_one(matrix(40, 50), r#"{{printf "a%v-%v" .a .b | lower}}"#).await;

    assert_eq!(messages(&loaded), [""; 0]);
    unit(&loaded, "a39-49");
}
