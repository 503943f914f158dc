//! What a kustomization in the folder `app` reaches.

use rstest::rstest;
use serde_json::json;

use super::*;

fn closure_of(tree: &Tree, top: &Value) -> Closure {
    Closure::of(tree, Path::new("app"), top)
}

fn paths(closure: &Closure) -> Vec<&str> {
    closure.paths().filter_map(Path::to_str).collect()
}

#[test]
fn bases_are_followed_and_what_they_do_not_name_is_left_out() {
    let tree = Tree::of_files(&[
        ("base/kustomization.yaml", "resources: [web.yaml]"),
        ("base/web.yaml", ""),
        ("base/unused.yaml", ""),
    ]);

    let closure = closure_of(&tree, &json!({"resources": ["../base"]}));

    assert_eq!(
        paths(&closure),
        ["base/kustomization.yaml", "base/web.yaml"]
    );
    assert!(!closure.has_unseen_parts);
}

#[rstest]
#[case(json!({"resources": ["gone"]}))]
#[case(json!({"patches": [{"path": "gone"}]}))]
#[case(json!({"openapi": {"path": "gone"}}))]
#[case(json!({"configMapGenerator": [{"files": ["key=gone"]}]}))]
#[case(json!({"secretGenerator": [{"env": "gone"}]}))]
#[case(json!({"helmCharts": [{"valuesFile": "gone"}]}))]
#[case(json!({"transformers": ["{kind: PatchTransformer, Path: gone}"]}))]
fn a_named_file_counts_even_if_it_was_deleted(#[case] top: Value) {
    let closure = closure_of(&Tree::of_files(&[]), &top);
    assert!(paths(&closure).contains(&"app/gone"));
}

#[rstest]
#[case(json!({"resources": ["../../outside"]}), Rule::OutsideRepository)]
#[case(json!({"generators": ["files: [/outside]"]}), Rule::OutsideRepository)]
#[case(json!({"helmCharts": [{"releaseName": "--post-renderer=x"}]}), Rule::RenderError)]
#[case(json!({"helmCharts": [{}], "helmGlobals": {"configHome": "."}}), Rule::RenderError)]
fn an_entry_that_reaches_outside_is_refused(#[case] top: Value, #[case] rule: Rule) {
    let closure = closure_of(&Tree::of_files(&[]), &top);
    assert_eq!(closure.refusal.unwrap().rule, rule);
}

#[rstest]
#[case(json!({"resources": ["https://git.example/base"]}))]
#[case(json!({"transformers": ["built"]}))]
#[case(json!({"transformers": ["{kind: List, items: []}"]}))]
#[case(json!({"helmChartInflationGenerator": []}))]
fn a_part_that_cannot_be_vetted_is_noted(#[case] top: Value) {
    let tree = Tree::of_files(&[("app/built/kustomization.yaml", "")]);
    assert!(closure_of(&tree, &top).has_unseen_parts);
}

#[test]
fn a_cycle_ends_and_a_shared_base_is_none() {
    let tree = Tree::of_files(&[
        ("app/kustomization.yaml", ""),
        ("back/kustomization.yaml", "resources: [../app]"),
        ("shared/kustomization.yaml", ""),
    ]);

    assert!(closure_of(&tree, &json!({"resources": ["../back"]})).is_cyclic);
    assert!(!closure_of(&tree, &json!({"resources": ["../shared", "../shared"]})).is_cyclic);
}

#[test]
fn a_staged_symlink_leads_to_the_copy() {
    let tree = Tree::of_files(&[("web.yaml", "")]).with_symlink("app/link.yaml", "../web.yaml");
    let copy = tempfile::tempdir().unwrap();

    let closure = closure_of(&tree, &json!({"resources": ["link.yaml"]}));
    closure.stage(&tree, copy.path()).unwrap();

    let target = copy.path().join("app/link.yaml").read_link().unwrap();
    assert_eq!(target, copy.path().join("web.yaml"));
    assert!(target.is_file());
}
