//! The controls of the Pod Security Standards. A server applies only those of a namespace's present
//! level, so a level that comes with the change is applied here.

use serde_json::Value;

use super::SecurityLevel;
use crate::{k8s::workload::containers_of, model::Object};

const DEFAULT_CAPABILITIES: [&str; 13] = [
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];
const SELINUX_TYPES: [&str; 5] = [
    "",
    "container_t",
    "container_init_t",
    "container_kvm_t",
    "container_engine_t",
];
const SAFE_SYSCTLS: [&str; 12] = [
    "kernel.shm_rmid_forced",
    "net.ipv4.ip_local_port_range",
    "net.ipv4.ip_local_reserved_ports",
    "net.ipv4.ip_unprivileged_port_start",
    "net.ipv4.ping_group_range",
    "net.ipv4.tcp_fin_timeout",
    "net.ipv4.tcp_keepalive_intvl",
    "net.ipv4.tcp_keepalive_probes",
    "net.ipv4.tcp_keepalive_time",
    "net.ipv4.tcp_rmem",
    "net.ipv4.tcp_syncookies",
    "net.ipv4.tcp_wmem",
];
/// With `name`, these are all the keys that a restricted volume may have.
const RESTRICTED_VOLUMES: [&str; 10] = [
    "name",
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "persistentVolumeClaim",
    "projected",
    "secret",
];
const APP_ARMOR_ANNOTATION: &str = "container.apparmor.security.beta.kubernetes.io/";

/// A Pod, with its security contexts at hand.
struct SecuredPod<'a> {
    pod: &'a Value,
    own: &'a Value,
    containers: Vec<&'a Value>,
}

/// The controls that a Pod or a template violates, in the server's words.
pub fn violations(level: SecurityLevel, pod: &Value) -> Vec<&'static str> {
    let pod = SecuredPod {
        pod,
        own: pod.at("spec.securityContext"),
        containers: containers_of(pod).collect(),
    };

    let mut controls = Vec::new();
    if level >= SecurityLevel::Baseline {
        controls.extend(pod.of_the_host());
        controls.extend(pod.of_the_kernel());
    }
    if level == SecurityLevel::Restricted {
        controls.extend(pod.of_restriction());
    }

    let violated = controls.into_iter().filter(|(_, is_violated)| *is_violated);
    violated.map(|(control, _)| control).collect()
}

impl SecuredPod<'_> {
    fn of_the_host(&self) -> [(&'static str, bool); 5] {
        let spec = &self.pod["spec"];
        let mut ports = self
            .containers
            .iter()
            .flat_map(|container| container.list("ports"));
        [
            (
                "host namespaces",
                ["hostNetwork", "hostPID", "hostIPC"]
                    .iter()
                    .any(|key| spec.is_true(key)),
            ),
            (
                "hostPath volumes",
                spec.list("volumes")
                    .iter()
                    .any(|volume| volume["hostPath"].is_object()),
            ),
            (
                "hostPort",
                ports.any(|port| port["hostPort"].as_i64().is_some_and(|port| port != 0)),
            ),
            (
                "hostProcess",
                self.any_context(|context| context.is_true("windowsOptions.hostProcess")),
            ),
            (
                "privileged",
                self.any_context(|context| context.is_true("privileged")),
            ),
        ]
    }

    fn of_the_kernel(&self) -> [(&'static str, bool); 6] {
        let is_unconfined = |profile: &'static str| {
            self.any_context(|context| context[profile]["type"] == "Unconfined")
        };
        let mut annotations = self.pod.entries("metadata.annotations");
        let is_unconfined_by_annotation = annotations
            .any(|(key, value)| key.starts_with(APP_ARMOR_ANNOTATION) && value == "unconfined");
        let has_own_selinux = |context: &Value| {
            let options = &context["seLinuxOptions"];
            !SELINUX_TYPES.contains(&options.text("type"))
                || !options.text("user").is_empty()
                || !options.text("role").is_empty()
        };
        let mut sysctls = self.own.list("sysctls").iter();
        [
            (
                "forbidden AppArmor profile",
                is_unconfined("appArmorProfile") || is_unconfined_by_annotation,
            ),
            (
                "non-default capabilities",
                self.adds_capabilities_beyond(&DEFAULT_CAPABILITIES),
            ),
            (
                "procMount",
                !self.has_own_users()
                    && self.any_context(|context| context["procMount"] == "Unmasked"),
            ),
            ("seLinuxOptions", self.any_context(has_own_selinux)),
            ("seccompProfile", is_unconfined("seccompProfile")),
            (
                "forbidden sysctls",
                sysctls.any(|sysctl| !SAFE_SYSCTLS.contains(&sysctl.text("name"))),
            ),
        ]
    }

    fn of_restriction(&self) -> [(&'static str, bool); 6] {
        let is_linux = self.pod.text("spec.os.name") != "windows";
        let has_host_users = !self.has_own_users();
        let mut volume_keys = self
            .pod
            .list("spec.volumes")
            .iter()
            .flat_map(|volume| volume.entries(""));

        let may_escalate =
            self.any_container(|context| context["allowPrivilegeEscalation"] != false);
        let has_capabilities = self.adds_capabilities_beyond(&["NET_BIND_SERVICE"])
            || self.any_container(|context| {
                context.texts("capabilities.drop").all(|name| name != "ALL")
            });
        let may_be_root = self.any_context(|context| context["runAsNonRoot"] == false)
            || self.leaves_unset("runAsNonRoot");
        [
            (
                "allowPrivilegeEscalation != false",
                is_linux && may_escalate,
            ),
            ("unrestricted capabilities", is_linux && has_capabilities),
            (
                "restricted volume types",
                volume_keys.any(|(key, source)| {
                    !source.is_null() && !RESTRICTED_VOLUMES.contains(&key.as_str())
                }),
            ),
            ("runAsNonRoot != true", has_host_users && may_be_root),
            (
                "runAsUser=0",
                has_host_users && self.any_context(|context| context["runAsUser"] == 0),
            ),
            (
                "seccompProfile",
                is_linux && self.leaves_unset("seccompProfile"),
            ),
        ]
    }

    /// In a user namespace of its own, root is not the host's.
    fn has_own_users(&self) -> bool {
        self.pod.at("spec.hostUsers") == false
    }

    fn any_container(&self, violates: impl Fn(&Value) -> bool) -> bool {
        self.containers
            .iter()
            .any(|container| violates(&container["securityContext"]))
    }

    fn any_context(&self, violates: impl Fn(&Value) -> bool) -> bool {
        violates(self.own) || self.any_container(violates)
    }

    /// A container takes from the Pod what it does not set itself.
    fn leaves_unset(&self, key: &str) -> bool {
        self.own[key].is_null() && self.any_container(|context| context[key].is_null())
    }

    fn adds_capabilities_beyond(&self, allowed: &[&str]) -> bool {
        self.any_container(|context| {
            context
                .texts("capabilities.add")
                .any(|name| !allowed.contains(&name))
        })
    }
}
