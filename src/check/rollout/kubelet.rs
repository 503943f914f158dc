//! What admission lets through, and the kubelet then refuses. This follows its `kuberuntime`,
//! `images` and `prober` packages.

use serde_json::Value;

use super::{ClusterAfter, RolloutCheck, started::Started};
use crate::{
    check::Findings,
    k8s::{
        image::ImageName,
        workload::{containers_of, is_kept_running},
    },
    model::{Effect, Finding, Object, Rule, secret::has_placeholder},
};

/// Each with what becomes of a container whose probe can never be made.
const PROBES: [(&str, Effect, &str); 3] = [
    ("startupProbe", Effect::Rejects, "never count as started"),
    ("readinessProbe", Effect::Rejects, "never turn ready"),
    ("livenessProbe", Effect::Warning, "never be probed"),
];

/// Finds containers that can never run.
pub struct Kubelet;

impl RolloutCheck for Kubelet {
    fn run(&self, after: &ClusterAfter<'_>, findings: &mut Findings) {
        for started in after.started() {
            for container in containers_of(&started.pod) {
                let mut found = unknown_ports(&started, container);
                if !found.is_empty() {
                    let known = of_the_old_container(after, &started, container);
                    found.retain(|new| {
                        new.effect == Effect::Rejects || !known.contains(&new.message)
                    });
                }
                found.extend(invalid_image(&started, container));
                found.extend(root_is_forbidden(&started, container));
                for finding in found {
                    findings.add(started.step, finding);
                }
            }
        }
    }
}

/// What the container has lived with so far.
fn of_the_old_container(
    after: &ClusterAfter<'_>,
    started: &Started<'_>,
    container: &Value,
) -> Vec<String> {
    let old = after.old_template(started).unwrap_or_default();
    let same = containers_of(&old).filter(|old| old["name"] == container["name"]);
    let findings = same.flat_map(|old| unknown_ports(started, old));
    findings.map(|finding| finding.message).collect()
}

fn invalid_image(started: &Started<'_>, container: &Value) -> Option<Finding> {
    let image = container.optional_text("image")?;
    let fault = image.parse::<ImageName>().err()?;
    if has_placeholder(image) {
        return None;
    }

    let message =
        format!("its Pods would fail with InvalidImageName: `{image}` is no image, since {fault}");
    let hint = if image.contains("e+") {
        "a number was rendered as a float; put the tag in quotes where it is set"
    } else {
        "correct the name"
    };
    let finding = Finding::error(Rule::ContainerRefused, message).hint(hint);
    Some(finding.field(started.field_of(container, "image")))
}

/// The container's own settings beat those of its Pod, one by one.
fn root_is_forbidden(started: &Started<'_>, container: &Value) -> Option<Finding> {
    let spec = &started.pod["spec"];
    let setting = |key| match &container["securityContext"][key] {
        Value::Null => &spec["securityContext"][key],
        own => own,
    };
    let is_for_windows = spec["nodeSelector"]["kubernetes.io/os"] == "windows";
    if *setting("runAsNonRoot") != true || *setting("runAsUser") != 0 || is_for_windows {
        return None;
    }

    let message = format!(
        "its Pods would fail with CreateContainerConfigError: the container `{}` has runAsUser 0 \
         under runAsNonRoot",
        container.text("name")
    );
    let finding = Finding::error(Rule::ContainerRefused, message)
        .hint("pick another user, or set `runAsNonRoot: false` for this container");
    Some(finding.field(started.field_of(container, "securityContext.runAsUser")))
}

/// A probe looks a port's name up in its own container alone.
fn unknown_ports(started: &Started<'_>, container: &Value) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (probe, effect, consequence) in PROBES {
        for action in ["httpGet", "tcpSocket"] {
            let path = format!("{probe}.{action}.port");
            let Some(name) = container.optional_text(&path) else {
                continue;
            };
            let is_declared = container
                .list("ports")
                .iter()
                .any(|port| port["name"] == name);
            if is_declared || has_placeholder(name) {
                continue;
            }

            let message = format!(
                "the container `{}` would {consequence}: its {probe} names the port `{name}`, which \
                 it does not declare (\"Probe errored\")",
                container.text("name")
            );
            // A Pod that runs to its end need never be ready, but it does wait for its sidecars.
            let is_awaited = probe == "startupProbe" && container["restartPolicy"] == "Always";
            let effect = if is_kept_running(&started.pod) || is_awaited {
                effect
            } else {
                Effect::Warning
            };
            let finding = Finding::new(effect, Rule::ContainerRefused, message)
                .hint("add that name to its `ports`, or use the number");
            findings.push(finding.field(started.field_of(container, &path)));
        }
    }
    findings
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;
    use crate::{
        check::rollout::findings_of,
        timeline::sample::{Sample, workload},
    };

    #[rstest]
    #[case("readinessProbe", "Always", "health", Some(Effect::Rejects))]
    #[case("startupProbe", "Always", "health", Some(Effect::Rejects))]
    #[case("livenessProbe", "Always", "health", Some(Effect::Warning))]
    #[case("readinessProbe", "Never", "health", Some(Effect::Warning))]
    #[case("readinessProbe", "Always", "http", None)]
    fn an_unknown_port_fails_only_a_pod_that_must_turn_ready(
        #[case] probe: &str,
        #[case] restart_policy: &str,
        #[case] port: &str,
        #[case] expected: Option<Effect>,
    ) {
        let container = json!({"ports": [{"name": "http"}], probe: {"tcpSocket": {"port": port}}});
        let pod = json!({"restartPolicy": restart_policy, "containers": [container]});

        let findings = findings_of(&Kubelet, &Sample::of([workload("Deployment", pod)]));

        assert_eq!(findings.first().map(|finding| finding.effect), expected);
    }
}
