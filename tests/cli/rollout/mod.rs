//! The checks of the roll-out, where they need more than a case in `fixtures/repositories/rollout`.

mod images;
mod nodes;

use crate::support::*;

const NODES: &str = "/api/v1/nodes";

fn node(name: &str, architecture: &str) -> Value {
    let labels = json!({"kubernetes.io/hostname": name, "kubernetes.io/arch": architecture});
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "status": {"allocatable": {"cpu": "4"}},
    })
}

/// The shared cluster has no nodes, so that its Pods stay as they are. This run alone sees some.
fn show_nodes(project: &mut Project, nodes: Vec<Value>) -> proxy::Traffic {
    project.through("ci", move |request| match request.path() {
        NODES => http::json_response(200, "", &json!({"metadata": {}, "items": nodes})),
        _ => proxy::forward(request),
    })
}
