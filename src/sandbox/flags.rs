//! The command lines of etcd and kube-apiserver. Paths are relative to the sandbox's folder.

use super::{Spec, minor_of};

/// etcd has no token of its own, so it listens on a socket in the private folder. It insists on a
/// name of the form `host:port`.
pub const ETCD_SOCKET: &str = "etcd:0";

/// kubeadm's default.
const SERVICE_RANGE: &str = "10.96.0.0/12";

const FIXED_API_SERVER_FLAGS: [&str; 16] = [
    // Only kubevet can reach it.
    "--bind-address=127.0.0.1",
    "--advertise-address=127.0.0.1",
    "--endpoint-reconciler-type=none",
    "--tls-cert-file=server.crt",
    "--tls-private-key-file=server.key",
    "--token-auth-file=tokens.csv",
    "--anonymous-auth=false",
    "--profiling=false",
    // It can reach nothing.
    "--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook",
    "--egress-selector-config-file=egress.json",
    // It judges as a usual cluster does.
    "--authorization-mode=RBAC",
    "--allow-privileged",
    // It does not start without these.
    "--service-account-key-file=server.crt",
    "--service-account-signing-key-file=server.key",
    "--service-account-issuer=https://kubernetes.default.svc",
    // It has one client, so there is nobody to be fair to.
    "--enable-priority-and-fairness=false",
];

pub fn for_etcd() -> Vec<String> {
    vec![
        "--data-dir=etcd".into(),
        format!("--listen-client-urls=unix://{ETCD_SOCKET}"),
        format!("--advertise-client-urls=unix://{ETCD_SOCKET}"),
        "--listen-peer-urls=unix://peer:0".into(),
        // Even a lone member waits for an election before it serves.
        "--heartbeat-interval=10".into(),
        "--election-timeout=100".into(),
    ]
}

pub fn for_api_server(port: u16, spec: &Spec, version: &str) -> Vec<String> {
    let service_range = spec.service_range.as_deref().unwrap_or(SERVICE_RANGE);
    let first_node_port = spec.node_ports.start();
    let last_node_port = spec.node_ports.end();

    let mut flags = Vec::from(FIXED_API_SERVER_FLAGS.map(String::from));
    flags.extend([
        format!("--secure-port={port}"),
        format!("--etcd-servers=unix://{ETCD_SOCKET}"),
        format!("--service-cluster-ip-range={service_range}"),
        format!("--service-node-port-range={first_node_port}-{last_node_port}"),
    ]);
    flags.extend(for_admission_policies(spec, version));
    flags
}

/// In the versions where policies are not yet stable, they are off unless asked for.
fn for_admission_policies(spec: &Spec, version: &str) -> Vec<String> {
    match minor_of(version) {
        Some(29) => enabling("ValidatingAdmissionPolicy", "v1beta1"),
        Some(32 | 33) if spec.mutating_policies => enabling("MutatingAdmissionPolicy", "v1alpha1"),
        Some(34 | 35) if spec.mutating_policies => enabling("MutatingAdmissionPolicy", "v1beta1"),
        _ => Vec::new(),
    }
}

fn enabling(feature: &str, api_version: &str) -> Vec<String> {
    vec![
        format!("--feature-gates={feature}=true"),
        format!("--runtime-config=admissionregistration.k8s.io/{api_version}=true"),
    ]
}
