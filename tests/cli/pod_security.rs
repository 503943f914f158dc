//! kubevet evaluates a Pod Security level that a change brings. The real server is the reference.

use rstest::rstest;

use crate::support::*;

/// Each is laid over a Pod that meets the strictest level: its name, its `spec`, and its container.
const DEVIATIONS: &str = "
compliant: [{}, {}]
host-network: [{hostNetwork: true}, {}]
host-pid: [{hostPID: true}, {}]
host-path: [{volumes: [{name: a, hostPath: {path: /a}}]}, {}]
nfs: [{volumes: [{name: a, nfs: {server: a, path: /a}}]}, {}]
empty-dir: [{volumes: [{name: a, emptyDir: {}}]}, {}]
host-port: [{}, {ports: [{containerPort: 80, hostPort: 80}]}]
container-port: [{}, {ports: [{containerPort: 80}]}]
net-admin: [{}, {securityContext: {capabilities: {add: [NET_ADMIN]}}}]
chown: [{}, {securityContext: {capabilities: {add: [CHOWN]}}}]
bind: [{}, {securityContext: {capabilities: {add: [NET_BIND_SERVICE]}}}]
nothing-dropped: [{}, {securityContext: {capabilities: null}}]
escalation: [{}, {securityContext: {allowPrivilegeEscalation: null}}]
unconfined: [{}, {securityContext: {seccompProfile: {type: Unconfined}}}]
no-profile: [{securityContext: {seccompProfile: null}}, {}]
own-profile: [{securityContext: {seccompProfile: null}}, {securityContext: {seccompProfile: {type: RuntimeDefault}}}]
may-be-root: [{securityContext: {runAsNonRoot: null}}, {}]
own-non-root: [{securityContext: {runAsNonRoot: null}}, {securityContext: {runAsNonRoot: true}}]
user-zero: [{securityContext: {runAsUser: 0}}, {}]
selinux-user: [{securityContext: {seLinuxOptions: {user: a}}}, {}]
selinux-level: [{securityContext: {seLinuxOptions: {level: s0}}}, {}]
unsafe-sysctl: [{securityContext: {sysctls: [{name: kernel.msgmax, value: '1'}]}}, {}]
safe-sysctl: [{securityContext: {sysctls: [{name: net.ipv4.tcp_syncookies, value: '1'}]}}, {}]
init-container: [{initContainers: [{name: b, image: b}]}, {}]
";

fn pod(name: &str, deviation: &Value) -> Value {
    let mut container = json!({
        "name": "a",
        "image": "a",
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    });
    json_patch::merge(&mut container, &deviation[1]);

    let mut spec = json!({
        "containers": [container],
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
    });
    json_patch::merge(&mut spec, &deviation[0]);
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
}

#[rstest]
fn a_new_level_refuses_the_pods_that_the_server_will(
    #[values("baseline", "restricted")] level: &str,
) {
    let project = Project::new();
    let deviations: Value = serde_saphyr::from_str(DEVIATIONS).unwrap();
    let mut pods = String::new();
    for (name, deviation) in deviations.as_object().unwrap() {
        pods += &format!("---\n{}\n", pod(name, deviation));
    }
    let labels = format!("name: $NS, labels: {{pod-security.kubernetes.io/enforce: {level}}}");
    let namespace = object("v1", "Namespace", &labels, "");
    project.write("namespace.yaml", &namespace);
    project.write("pods.yaml", &pods);

    let foreseen = project.check(&["--deployer=kubectl"]).exits(1);
    project.apply(&[], &namespace);
    project.await_refusal(&pod("a", &deviations["host-pid"]).to_string(), level);
    let real = project.check(&["--deployer=kubectl"]).exits(1);

    assert_eq!(foreseen.column("verdict"), real.column("verdict"));
    assert_eq!(real.result("Pod", "compliant")["verdict"], "accepted");
}
