//! Tests of `source::files`.

use std::sync::Arc;

use rstest::rstest;

use super::{built_in, other_tools, read_if_manifests};
use crate::{
    model::SourceFile,
    yaml::{Contents, Dialect},
};

fn read(name: &str, text: &str) -> Option<Contents> {
    let file = Arc::new(SourceFile {
        name: name.into(),
        text: text.into(),
        ..SourceFile::default()
    });
    read_if_manifests(&file, Dialect::Kubectl)
}

#[rstest]
#[case::capital_types("ApiVersion: v1\nKind: ConfigMap\nmetadata: {name: a}")]
#[case::all_capitals("APIVERSION: v1\nKIND: ConfigMap\nMETADATA: {name: a}")]
#[case::capital_metadata("apiVersion: v1\nkind: Namespace\nMetadata: {name: a}")]
#[case::misspelt_metadata("apiVersion: a.io/v1\nkind: A\nmetdata: {name: a}\nsize: 1")]
#[case::misspelt_kind("apiVersion: v1\nknid: Namespace\nmetadata: {name: a}")]
#[case::no_metadata("apiVersion: v1\nkind: Namespace\nname: a")]
#[case::no_kind("apiVersion: v1\nmetadata: {name: a}")]
#[case::no_api_version("kind: Pod\nmetadata: {name: a}")]
#[case::indented("  apiVersion: v1\n  kind: Pod\n  metadata:\n    name: a\n   spec: {}")]
#[case::tabs("\tapiVersion: v1\n\tkind: Pod\n\tmetadata:\n\t\tname: a")]
#[case::smart_quotes("{“apiVersion”: “v1”, “kind”: “Pod”, “metadata”: {“name”: “a”}}")]
#[case::broken_json(r#"{"apiVersion": "v1" "kind": "Pod", "metadata": {"name": "a"}"#)]
#[case::added_lines("+apiVersion: v1\n+kind: Pod\n+metadata:\n+  name: a")]
#[case::whole_diff(
    "--- a/a\n+++ b/a\n@@ -1 +1 @@\n apiVersion: v1\n-kind: A\n+kind: B\n metadata:"
)]
#[case::code_fence("```yaml\napiVersion: v1\nkind: Pod\nmetadata: {name: a}\n```")]
#[case::no_spaces("apiVersion:v1\nkind:Pod\nmetadata:\n  name: a")]
#[case::no_spaces_at_all("apiVersion:v1\nkind:Pod\nmetadata:\u{a0}x")]
#[case::conflict(
    "apiVersion: v1\n<<<<<<< HEAD\nkind: A\n=======\nkind: B\n>>>>>>> b\nmetadata: {}"
)]
#[case::bare_list("- {apiVersion: v1, kind: Pod, metadata: {name: a}}")]
#[case::cut_off("kind: [")]
#[case::garbled("kind: Pod\na: [")]
#[case::only_a_spec("apiVersion: v1\nkind: Pod\nspec: {}")]
#[case::short_metadata("apiVersion: v1\nkind: Namespace\nmeta: {name: a}")]
#[case::own_keys("apiVersion: storage.k8s.io/v1\nkind: StorageClass\nname: a\nprovisioner: b")]
#[case::only_own_keys("apiVersion: v1\nkind: ServiceAccount\nautomountServiceAccountToken: false")]
#[case::no_kind_or_metadata("apiVersion: apps/v1\nname: a\nspec: {}")]
#[case::stray_line("Warning: deprecated\n  apiVersion: v1\n  kind: Pod\n  metadata:\n    name: a")]
#[case::lost_brace(r#"{"data": {"a": "b", "apiVersion": "v1", "kind": "Secret", "metadata": {}}"#)]
#[case::json_comment("// a\n{\"metadata\": {}, \"apiVersion\": \"v1\", \"kind\": \"Pod\"}")]
fn a_manifest_with_a_slip_is_reported(#[case] text: &str) {
    let contents = read("web.yaml", text).expect("it is not passed over");

    assert!(contents.findings.iter().any(|finding| finding.rejects()));
}

#[rstest]
#[case("skaffold/v4beta11", "Config")]
#[case("backstage.io/v1alpha1", "Component")]
#[case("scaffolder.backstage.io/v1beta3", "Template")]
#[case("cli.kyverno.io/v1alpha1", "Test")]
#[case("k3d.io/v1alpha5", "Simple")]
#[case("eksctl.io/v1alpha5", "ClusterConfig")]
#[case("kubelet.config.k8s.io/v1beta1", "KubeletConfiguration")]
#[case("audit.k8s.io/v1", "Policy")]
#[case("chainsaw.kyverno.io/v1alpha1", "Test")]
#[case("kpt.dev/v1", "Kptfile")]
#[case("builtin", "PatchTransformer")]
fn the_type_of_another_tool_is_passed_over(#[case] api_version: &str, #[case] kind: &str) {
    let text = format!("apiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: a}}\n");
    let templated = format!("{text}spec: {{{{ spec }}}}: [\n");

    assert!(read("tool.yaml", &text).is_none());
    assert!(read("tool.yaml", &templated).is_none());
}

#[rstest]
#[case("kyverno.io/v1", "ClusterPolicy")]
#[case("kpt.dev/v1alpha1", "ResourceGroup")]
#[case("networkconfig.k8s.io/v1", "Network")]
#[case("cluster.x-k8s.io/v1beta1", "Cluster")]
#[case("config.gatekeeper.sh/v1alpha1", "Config")]
#[case("flowcontrol.apiserver.k8s.io/v1", "FlowSchema")]
#[case("kops.k8s.io/v1alpha2", "Cluster")]
#[case("v1", "Config")]
fn a_served_type_that_resembles_a_tools_is_read(#[case] api_version: &str, #[case] kind: &str) {
    let text = format!("apiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: a}}\n");

    assert!(read("values.yaml", &text).is_some());
}

#[rstest]
#[case("broken.yaml", "a: [")]
#[case("prod.yaml", "kind: Deployment\nreplicas: 3")]
#[case(
    "values-prod.yaml",
    "apiVersion: apps/v1\nkind: Deployment\nreplicas: 3"
)]
#[case("values-prod.yaml", "kind: Deployment\nmetadata: {labels: {a: b}}")]
#[case(
    "chart.yaml",
    "apiVersion: v2\nname: a\nversion: 1.0.0\nappVersion: '1'"
)]
#[case("kubeconfig.yaml", "apiVersion: v1\nkind: Config\nclusters: []")]
#[case("tool.yaml", "apiVersion: unheard.of/v1\nkind: Cluster\nnodes: []")]
#[case("devfile.yaml", "apiVersion: 1.0.0\nmetadata: {name: a}")]
#[case(".drone.yml", "kind: pipeline\nsteps: {{ steps }}: [")]
#[case(
    "helmfile.yaml",
    "releases:\n{{- if a }}\n- values:\n  - apiVersion: v1\n    kind: Pod"
)]
#[case(
    "ci.yml",
    "on: push\nrun: |\n  apiVersion: v1\n  kind: Pod\n  metadata: {}"
)]
#[case(
    "arm.json",
    r#"{"resources": [{"apiVersion": "v1", "kind": "a"}] // note"#
)]
#[case("values.yaml", "apiVersion: apps/v1\nkind: Deployment\nname: web")]
#[case("talos.yaml", "apiVersion: v1alpha1\nkind: DHCPv4Config\nname: eth0")]
#[case("index.yaml", "apiVersion: v1\nentries: {}")]
#[case("tasks.json", "// a\n{\"group\": {\"kind\": \"Build\"}}")]
#[case(
    "step.yaml",
    "apiVersion: kuttl.dev/v1beta1\nkind: TestAssert\n---\n\
     apiVersion: v1\nkind: Pod\nmetadata: {name: a}"
)]
fn a_file_of_another_format_is_passed_over(#[case] name: &str, #[case] text: &str) {
    assert!(read(name, text).is_none());
}

#[test]
fn another_tools_document_does_not_hide_a_manifest_beside_it() {
    let text = "apiVersion: backstage.io/v1alpha1\nkind: Component\nmetadata: {name: a}\n---\n\
                apiVersion: v1\nkind: Pod\nmetadata: {name: a}";

    assert!(read("all.yaml", text).is_some());
}

#[test]
fn no_built_in_group_is_taken_for_another_tools() {
    for group in built_in::NAMED_GROUPS {
        assert!(!other_tools::owns(&format!("{group}/v1"), "A"), "{group}");
    }
}

#[rstest]
#[case("20-errors.yaml", "apiVersion: v1\nkind: Pod\nmetadata: {name: a}")]
#[case("web-values.yaml", "kind: ConfigMap\nmetadata: {name: a}\ndata: {}")]
fn a_files_name_does_not_hide_a_manifest(#[case] name: &str, #[case] text: &str) {
    assert!(read(name, text).is_some());
}
