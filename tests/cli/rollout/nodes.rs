//! Where the nodes come from: the cluster, a snapshot, or Karpenter.

use super::{NODES, node, show_nodes};
use crate::{credentials::use_printed_credential, support::*};

const TOO_LARGE: &str = "resources: {requests: {cpu: 8}}";

#[test]
fn the_reads_do_not_grow_with_the_objects() {
    let mut project = Project::new();
    let mut manifests = Vec::new();
    for index in 0..20 {
        let settings = format!("envFrom: [{{configMapRef: {{name: settings-{index}}}}}]");
        let service = "spec: {selector: {app: b}, ports: [{port: 80}]}";
        manifests.push(deployment(&format!("web-{index}"), "", &settings));
        manifests.push(object(
            "v1",
            "Service",
            &format!("name: web-{index}"),
            service,
        ));
    }
    project.write_all("a.yaml", &manifests);
    let traffic = show_nodes(&mut project, vec![node("one", "amd64")]);

    let run = project.check(&[]).exits(0);

    assert_eq!(run.findings().len(), 40, "{}", run.text());
    let mut reads: Vec<_> = traffic
        .take()
        .into_iter()
        .map(|(request, _)| request)
        .collect();
    reads.retain(|request| request.method == "GET");
    for kind in [NODES, "/pods", "/configmaps", "/statefulsets"] {
        let of_the_kind = reads.iter().filter(|read| read.path().contains(kind));
        assert_eq!(of_the_kind.count(), 1, "{kind}");
    }
}

#[test]
fn a_change_that_starts_no_pod_reads_no_node() {
    let mut project = Project::new();
    project.apply(&[], &deployment("web", "", TOO_LARGE));
    project.write(
        "a.yaml",
        &deployment("web", "minReadySeconds: 5", TOO_LARGE),
    );
    let traffic = show_nodes(&mut project, vec![node("one", "amd64")]);

    project.check(&[]).exits(0).finds_nothing();

    assert!(
        traffic
            .take()
            .iter()
            .all(|(request, _)| request.path() != NODES)
    );
}

#[test]
fn a_new_image_for_pods_that_have_always_waited_for_their_node_is_no_news() {
    let mut project = Project::new();
    let large = deployment("web", "", TOO_LARGE);
    project.write("a.yaml", &large.replace("a:1", "a:2"));
    show_nodes(&mut project, vec![node("one", "amd64")]);

    let run = project.check(&[]).exits(0).finds(&["unschedulable"]);
    assert_eq!(
        run.finding("unschedulable")["field"],
        ".spec.template.spec.containers[0].resources.requests.cpu"
    );

    project.apply(&[], &large);
    project.check(&[]).exits(0).finds_nothing();
}

#[test]
fn nodes_that_cannot_be_read_are_not_taken_for_none() {
    let mut project = Project::new();
    project.write("a.yaml", &deployment("web", "", ""));
    project.through("ci", |request| match request.path() {
        NODES => http::response(500, "", ""),
        _ => proxy::forward(request),
    });

    project.check(&[]).exits(2).says("cannot list nodes");
    project
        .check(&["--no-rollout-checks"])
        .exits(0)
        .finds_nothing();
}

#[test]
fn the_printed_credential_may_list_them() {
    let mut project = Project::new();
    project.write("a.yaml", &deployment("web", "", ""));
    use_printed_credential(&mut project, &["--namespace=$NS"]);

    project.check(&[]).exits(0).never_says("nodes");
}

#[test]
fn a_snapshot_has_each_shape_without_a_name_and_a_pool_can_stand_in() {
    let own_plane = ControlPlane::start();
    let mut project = Project::without_namespace();
    project.set("KUBECONFIG", own_plane.kubeconfig("ci").display());
    for name in ["worker-one", "worker-two"] {
        own_plane.admin(
            &["create", "--filename=-"],
            &node(name, "amd64").to_string(),
        );
    }
    own_plane.await_system_namespaces();
    project.kubevet(&["snapshot", "state"]).exits(0);
    own_plane.stop();

    let shapes = project.read("state/node.yaml");
    assert_eq!(shapes.matches("kind: Node").count(), 1, "{shapes}");
    assert!(!shapes.contains("worker"), "{shapes}");

    let pinned = deployment("pinned", "", "").replace(
        "{containers",
        "{nodeSelector: {kubernetes.io/hostname: worker-two}, containers",
    );
    project.write_all("k8s/a.yaml", &[deployment("large", "", TOO_LARGE), pinned]);
    let check = || project.kubevet(&["check", "--format=json", "--cluster-state=state", "k8s"]);
    check().exits(0).finds(&["unschedulable"]).says("8 cpu");

    let pools =
        crd("karpenter.sh", "NodePool", &["v1"], ANY_FIELDS).replace("Namespaced", "Cluster");
    let pool = object(
        "karpenter.sh/v1",
        "NodePool",
        "name: any",
        "spec: {limits: {cpu: 100}}",
    );
    project.write_all("state/pools.yaml", &[pools, pool]);
    check().exits(0).finds_nothing();
}
