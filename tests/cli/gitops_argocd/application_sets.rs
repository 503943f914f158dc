//! ApplicationSets: their generators, in both template modes.

use rstest::rstest;

use super::{API, REPOSITORY, project};
use crate::support::*;

const FOLDERS: &str = "{git: {\
    repoURL: 'https://git.example/team/shop', \
    directories: [{path: 'apps/*'}, {path: apps/skipped, exclude: true}]}}";

const FILES: &str = "{git: {\
    repoURL: 'https://git.example/team/shop', \
    files: [{path: 'envs/*.json'}]}}";

const MERGED_LISTS: &str = "{merge: {mergeKeys: [id], generators: [\
    {list: {elements: [{id: a, size: s}, {id: b, size: s}]}}, \
    {list: {elementsYaml: '[{id: b, size: l}, {id: c}]'}}]}}";

const CLUSTERS: &str = "{clusters: {selector: {matchLabels: {tier: a}}, values: {v: '{{.name}}'}}}";

const TWO_CLUSTERS: &str = "
clusters:
  - {name: in-cluster, context: test, labels: {tier: a}, annotations: {zone: north}}
  - {name: b, context: test}
";

const PLAIN_TEMPLATE: &str = "goTemplate: false";
const GO_TEMPLATE: &str = "goTemplate: true";

fn files_by_folders() -> String {
    let files = FILES.replace("files:", "pathParamPrefix: f, files:");
    format!("{{matrix: {{generators: [{files}, {FOLDERS}]}}}}")
}

/// `name` is the template of each Application's name.
fn check_set(mode: &str, generator: &str, name: &str) -> Run {
    let project = project();
    for folder in ["shop", "Search_2", "skipped"] {
        project.write(&format!("apps/{folder}/a.yaml"), &config_map("a", "{}"));
    }
    project.write("envs/live.json", r#"{"env": {"name": "live"}}"#);
    project.write(".kubevet.yaml", TWO_CLUSTERS);

    let spec = format!(
        "spec:
  {mode}
  generators: [{generator}]
  template:
    metadata: {{name: '{name}'}}
    spec:
      destination: {{name: in-cluster, namespace: $NS}}
      source: {{{REPOSITORY}, path: apps/shop}}"
    );
    project.write(
        "set.yaml",
        &object(API, "ApplicationSet", "name: set, namespace: $NS", &spec),
    );
    project.check(&["set.yaml"])
}

#[rstest]
#[case::folders(
    PLAIN_TEMPLATE,
    FOLDERS,
    "{{path[0]}}-{{ path.basenameNormalized }}",
    &["apps-search-2", "apps-shop"]
)]
#[case::folders_with_functions(
    GO_TEMPLATE,
    FOLDERS,
    r#"{{ index .path.segments 1 | lower | replace "_" "" }}"#,
    &["search2", "shop"]
)]
#[case::matrix(
    PLAIN_TEMPLATE,
    &files_by_folders(),
    "{{env.name}}-{{path.basenameNormalized}}",
    &["live-search-2", "live-shop"]
)]
#[case::files(
    GO_TEMPLATE,
    FILES,
    r#"{{ .env.name }}-{{ .absent | default "x" }}-{{ .path.filenameNormalized }}"#,
    &["live-x-live.json"]
)]
#[case::merge(PLAIN_TEMPLATE, MERGED_LISTS, "{{id}}-{{size}}", &["a-s", "b-l"])]
#[case::clusters(GO_TEMPLATE, CLUSTERS, "{{.values.v}}", &["in-cluster"])]
#[case::annotations(GO_TEMPLATE, CLUSTERS, "{{.metadata.annotations.zone}}", &["north"])]
#[case::flat_list(GO_TEMPLATE, "{clusters: {flatList: true}}", "all-{{len .clusters}}", &["all-2"])]
fn each_generator_gives_its_applications(
    #[case] mode: &str,
    #[case] generator: &str,
    #[case] name: &str,
    #[case] units: &[&str],
) {
    let run = check_set(mode, generator, name).exits(0);

    // The ApplicationSet itself comes first, then its Applications, and then what those deploy.
    assert_eq!(&run.column("name")[1..=units.len()], units);
    assert_eq!(&run.column("unit")[1 + units.len()..], units);
}

#[test]
fn a_template_function_that_kubevet_lacks_is_unchecked_by_name() {
    check_set(GO_TEMPLATE, CLUSTERS, "{{uuidv4}}")
        .exits(2)
        .says("uuidv4");
}

#[rstest]
#[case::strict(
    "goTemplate: true\n  goTemplateOptions: [missingkey=error]",
    "{{.metadata.annotations.region}}"
)]
#[case::lenient(GO_TEMPLATE, "{{.metadata.annotations.region}}")]
#[case::plain(PLAIN_TEMPLATE, "{{metadata.annotations.region}}")]
fn what_only_the_secret_of_a_mapped_cluster_may_have_is_unchecked(
    #[case] mode: &str,
    #[case] name: &str,
) {
    let run = check_set(mode, CLUSTERS, name).exits(2);

    run.finds(&["not-rendered"])
        .says("a cluster's Secret may set");
}
