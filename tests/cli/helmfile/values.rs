//! A chart gets the values that the real `helmfile template` gives it.

use rstest::rstest;

use super::{greeters, greeting, project, release, releases};
use crate::support::*;

const HELMFILE: &str = r#"bases: [environments.yaml.gotmpl]
---
values: [{defaults: {word: hello, mark: "!"}}]
---
commonLabels: {team: shop}
templates:
  common: &common
    chart: ./charts/greeter
    missingFileHandler: Warn
  named:
    values: ["values/{{`{{ .Release.Name }}`}}.yaml.gotmpl", absent.yaml]
    valuesTemplate: [{greeting: {namespace: "{{`{{ .Release.Namespace }}`}}"}}]
releases:
  - name: web
    <<: *common
    namespace: $NS
    version: 1.0
    inherit: [{template: named}]
    condition: web.enabled
    values:
      - values/plain.yaml
      - greeting:
          {{- include "numbers" . | nindent 10 }}
          stage: {{ .Environment.Name }}
          size: {{ .Values.size }}
          tag: {{ env "TAG" | default "none" }}
          unset: {{ env "UNSET" | default "none" }}
          for_the_chart: "{{`{{ tpl .Values.x . }}`}}"
    set:
      - {name: greeting.version, value: 1.10}
      - {name: greeting.list, values: ["a,b", c]}
      - {name: greeting.motd, file: values/motd.txt}
    setString: [{name: greeting.count, value: 3}]
"#;

const ENVIRONMENTS: &str = "environments:
  default: {values: [{size: 1, web: {enabled: true}}]}
  production: {values: [environments/*.yaml, environments/derived.yaml.gotmpl]}
---
values: [{twice: {{ mul 2 .Values.size }} }]
";

const WEB_VALUES: &str = r#"greeting:
  text: {{ .Values.defaults.word }} {{ .Release.Name }} of {{ .Release.Labels.team }}
  twice: {{ .StateValues.twice }}
  derived: {{ .Values | get "derived" "none" }}
  included: {{ tpl (readFile "motd.txt") . | quote }}
  found: [{{ isFile "motd.txt" }}, {{ print .Release.Name ".txt" | isFile }}]
  computed: {{ tpl (print "{" "{ `TAG` | env }" "}") . }}
"#;

const HELPERS: &str = r#"{{ define "numbers" -}}
numbers: {mode: 0644, ratio: 1.50, large: 12345678901, word: yes, day: 2024-01-31, 80: http}
{{- end }}"#;

fn shop() -> Project {
    let mut project = project();
    project.set("TAG", "v7");
    project.write("helmfile.yaml.gotmpl", HELMFILE);
    project.write("_helpers.tpl", HELPERS);
    project.write("environments.yaml.gotmpl", ENVIRONMENTS);
    project.write("environments/a.yaml", "{size: 2, web: {enabled: true}}");
    project.write("environments/b.yaml", "size: 5");
    let derived = "derived: {{ .Environment.Name | upper }}";
    project.write("environments/derived.yaml.gotmpl", derived);
    project.write("values/web.yaml.gotmpl", WEB_VALUES);
    project.write("values/plain.yaml", "greeting: {plain: yes, size: 0}");
    project.write("values/motd.txt", "in {{ .Environment.Name }}\n");
    project
}

#[rstest]
fn they_are_those_of_the_real_helmfile(#[values("default", "production")] environment: &str) {
    let project = shop();
    let real = project.run("helmfile", &["template", "--environment", environment], "");
    let real: Value = serde_saphyr::from_str(&real.exits(0).stdout).unwrap();
    let real: Value = serde_json::from_str(real["data"]["greeting"].as_str().unwrap()).unwrap();

    let environment = format!("--helmfile-environment={environment}");
    let run = project.check(&["--diff", "--helmfile-variable=TAG", &environment]);

    assert_eq!(greeting(&run.exits(0).finds_nothing(), "web"), real);
    assert_eq!(real["tag"], "v7");
}

const STAGES: &str = "environments: {staging: {}, production: {}}
---
releases:
  - name: web
    chart: ./charts/greeter
    values: ['{{ .Environment.Name }}.yaml']
";

fn staged() -> Project {
    let project = project();
    project.write("helmfile.yaml.gotmpl", STAGES);
    project.write("staging.yaml", "greeting: staging");
    project.write("production.yaml", "greeting: production");
    project
}

#[rstest]
fn a_variable_chooses_the_environment(
    #[values("KUBEVET_HELMFILE_ENVIRONMENT", "HELMFILE_ENVIRONMENT")] variable: &str,
) {
    let run = staged().set(variable, "staging").check(&["--diff"]);
    assert_eq!(greeting(&run.exits(0), "web"), "staging");
}

#[test]
fn two_environments_never_share_a_release_in_one_cluster() {
    let project = staged();
    project.write(
        ".kubevet.yaml",
        "helmfile-environments: [staging, production]",
    );
    project
        .check(&[])
        .finds(&["cluster-unmapped"])
        .says("the cluster production");

    let namespace = "namespace: $NS-{{ .Environment.Name }}\n    chart:";
    project.edit("helmfile.yaml.gotmpl", "chart:", namespace);
    assert_eq!(greeters(&project.check(&[]).exits(0)), ["web", "web"]);
}

#[rstest]
#[case::none_is_chosen(&[], "no environment was chosen")]
#[case::it_is_misspelt(&["--helmfile-environment=prod"], "does not define the environment `prod`")]
fn without_its_environment_it_is_unchecked(#[case] arguments: &[&str], #[case] why: &str) {
    let run = staged().check(arguments).finds(&["not-rendered"]);

    assert_eq!(run.finding("not-rendered")["effect"], "unchecked");
    run.says(why).says("it has production, staging");
}

#[test]
fn a_chart_that_lacks_an_environments_values_is_unchecked() {
    let project = staged();
    project.write("default.yaml", "{}");

    let run = project.check(&[]).finds(&["not-rendered"]);

    run.says("a greeting is needed")
        .says("--helmfile-environment");
}

#[test]
fn a_template_that_fails_is_placed_and_loses_no_other_release() {
    let project = project();
    project.write("good.gotmpl", "greeting: {{ .Release.Name }}");
    project.write("bad.gotmpl", "# A comment.\ngreeting: {{ .Values.absent }}");
    let entries = ["bad", "good"].map(|name| release(name, &format!("values: [{name}.gotmpl]")));
    project.write("helmfile.yaml", &releases(&entries));

    let run = project.check(&[]).exits(1).finds(&["render-error"]);

    assert_eq!(run.place_of("render-error"), "bad.gotmpl:2");
    assert_eq!(greeters(&run), ["good"]);
}
