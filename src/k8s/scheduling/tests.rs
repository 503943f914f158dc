use rstest::rstest;
use serde_json::json;

use super::*;

fn node() -> Value {
    json!({
        "metadata": {"name": "one.internal", "labels": {
            HOSTNAME: "one", "csi.example.com/node": "one", "disk": "ssd", "cores": "4",
        }},
        "spec": {"taints": [
            {"key": "team", "value": "shop", "effect": "NoSchedule"},
            {"key": "spot", "effect": "PreferNoSchedule"},
            {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"},
        ]},
        "status": {"allocatable": {"cpu": "4"}},
    })
}

fn placement(mut spec: Value) -> Placement {
    if spec["tolerations"].is_null() {
        spec["tolerations"] = json!([{"key": "team", "value": "shop"}]);
    }
    Placement::of(&json!({"spec": spec})).unwrap()
}

fn requiring(terms: Value) -> Value {
    let mut spec = json!({});
    let path: Vec<_> = REQUIRED_AFFINITY.split('.').collect();
    spec.set(&path, json!({"nodeSelectorTerms": terms}));
    spec
}

fn term(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]})
}

fn asking(resources: Value) -> Value {
    json!({"containers": [{"resources": resources}]})
}

#[rstest]
#[case::selector(json!({"nodeSelector": {"disk": "ssd"}}), "")]
#[case::other_value(json!({"nodeSelector": {"disk": "hdd"}}), "nodeSelector `disk=hdd`")]
#[case::any_term(requiring(json!([term("a", "Exists", &[]), term("cores", "Gt", &["3"])])), "")]
#[case::no_term(requiring(json!([term("disk", "NotIn", &["ssd"])])), "affinity for `disk`")]
#[case::absent_label(requiring(json!([term("gpu", "NotIn", &["a"])])), "")]
#[case::all_taints(json!({"tolerations": [{"operator": "Exists"}]}), "")]
#[case::other_team(json!({"tolerations": [{"key": "team", "value": "ads"}]}), "taint `team`")]
#[case::other_effect(json!({"tolerations": [{"operator": "Exists", "effect": "NoExecute"}]}), "taint")]
#[case::all_its_room(asking(json!({"requests": {"cpu": 4}, "limits": {"cpu": 9}})), "")]
#[case::limit_alone(asking(json!({"limits": {"cpu": 5}})), "Insufficient cpu")]
#[case::no_such_device(asking(json!({"limits": {"a.io/gpu": 1}})), "Insufficient a.io/gpu")]
#[case::none_of_it(asking(json!({"limits": {"a.io/gpu": 0}})), "")]
fn a_node_is_excluded_by(#[case] spec: Value, #[case] words: &str) {
    let exclusion = placement(spec).exclusion_from(&Host::of_node(&node()).unwrap());

    let said = exclusion.map(|why| why.to_string()).unwrap_or_default();
    assert_eq!(said.is_empty(), words.is_empty(), "{said}");
    assert!(said.contains(words), "{said}");
}

#[rstest]
#[case::listed(json!({"nodeSelector": {ARCHITECTURE: "arm64"}}), true)]
#[case::not_listed(json!({"nodeSelector": {ARCHITECTURE: "s390x"}}), false)]
#[case::left_open(json!({"nodeSelector": {"topology.kubernetes.io/zone": "a"}}), true)]
#[case::of_its_template(json!({"nodeSelector": {"disk": "ssd"}}), true)]
#[case::of_no_machine(json!({"nodeSelector": {"team": "shop"}}), false)]
#[case::one_host(json!({"nodeSelector": {HOSTNAME: "one"}}), false)]
#[case::device(asking(json!({"limits": {"a.io/gpu": 1}})), true)]
#[case::above_its_limit(asking(json!({"requests": {"cpu": 500}})), false)]
fn a_pool_supplies_what_it_does_not_rule_out(#[case] spec: Value, #[case] fits: bool) {
    let architectures =
        json!({"key": ARCHITECTURE, "operator": "In", "values": ["amd64", "arm64"]});
    let pool = json!({"spec": {"limits": {"cpu": 100}, "template": {
        "metadata": {"labels": {"disk": "ssd"}},
        "spec": {"requirements": [architectures]},
    }}});

    assert_eq!(placement(spec).fits(&Host::of_pool(&pool)), fits);
}

#[test]
fn a_shape_has_no_name_and_stands_for_any() {
    let shape = shape_of(&node());
    let pinned = placement(json!({"nodeSelector": {HOSTNAME: "two", "disk": "ssd"}}));

    assert_eq!(
        shape["metadata"],
        json!({"labels": {"cores": "4", "disk": "ssd"}})
    );
    assert_eq!(shape.list("spec.taints").len(), 1);
    assert!(pinned.fits(&Host::of_node(&shape).unwrap().of_any_name()));
}

#[rstest]
#[case::same(json!({"hostPort": 53}), true)]
#[case::one_address(json!({"hostPort": 53, "hostIP": "192.0.2.1"}), true)]
#[case::other_protocol(json!({"hostPort": 53, "protocol": "UDP"}), false)]
#[case::only_in_the_pod(json!({"containerPort": 53}), false)]
fn a_port_of_the_host_network_is_taken_on_the_node(#[case] port: Value, #[case] collides: bool) {
    let with = |port| json!({"spec": {"containers": [{"ports": [port]}]}});
    let mut on_the_host = with(json!({"containerPort": 53}));
    on_the_host.set(&["spec", "hostNetwork"], true);

    let rivalries = Rivalry::over_ports(&with(port), &on_the_host);

    assert_eq!(rivalries == [Rivalry::HostPort(53)], collides);
}

#[rstest]
#[case::all_revisions(json!([]), 1)]
#[case::own_revision(json!(["pod-template-hash"]), 0)]
fn anti_affinity_can_spare_other_revisions(#[case] keys: Value, #[case] rivalries: usize) {
    let of_revision =
        |hash| json!({"metadata": {"labels": {"app": "a", "pod-template-hash": hash}}});
    let term = json!({"labelSelector": {"matchLabels": {"app": "a"}}, "matchLabelKeys": keys});
    let mut new = of_revision("new");
    let apart = json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]});
    new.set(&["spec", "affinity", "podAntiAffinity"], apart);

    assert_eq!(
        Rivalry::between(&of_revision("old"), &new, "shop").len(),
        rivalries
    );
}
