//! What the registries say of the images that the change newly names.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{ClusterAfter, RolloutCheck, after::Hosts, started::Started};
use crate::{
    check::Findings,
    k8s::{
        image::ImageName,
        scheduling::{ARCHITECTURE, Placement},
        workload::containers_of,
    },
    model::{Effect, Finding, Object, Rule, secret::has_placeholder},
    source::registry::ImageAnswer,
};

/// Finds images that cannot be pulled, or not run on the nodes.
pub struct Images;

impl RolloutCheck for Images {
    fn run(&self, after: &ClusterAfter<'_>, findings: &mut Findings) {
        if after.images.is_empty() {
            return;
        }
        let hosts = after.hosts();

        for started in after.started() {
            for (container, image) in newly_named(after, &started) {
                let answer = after.images.get(&image);
                let finding = answer.and_then(|answer| judge(&image, answer, &started, &hosts));
                if let Some(finding) = finding {
                    findings.add(
                        started.step,
                        finding.field(started.field_of(container, "image")),
                    );
                }
            }
        }
    }
}

/// As admission leaves them, which may send the kubelet to a mirror.
pub fn new_images(after: &ClusterAfter<'_>) -> BTreeSet<ImageName> {
    let mut images = BTreeSet::new();
    for started in after.started() {
        images.extend(
            newly_named(after, &started)
                .into_iter()
                .map(|(_, image)| image),
        );
    }
    images
}

/// The containers that are pulled, and whose manifest names an image that the old one does not.
fn newly_named<'a>(
    after: &ClusterAfter<'_>,
    started: &'a Started<'_>,
) -> Vec<(&'a Value, ImageName)> {
    let old = after.old_template(started).unwrap_or_default();
    let is_new = |written: &Value| containers_of(&old).all(|old| old["image"] != written["image"]);

    let mut named = Vec::new();
    for container in containers_of(&started.pod) {
        let image = container.text("image");
        let written =
            started.container_where(|one| one["name"] == container["name"] && is_new(one));
        if written.is_some()
            && container["imagePullPolicy"] != "Never"
            && !has_placeholder(image)
            && let Ok(image) = image.parse()
        {
            named.push((container, image));
        }
    }
    named
}

fn judge(
    image: &ImageName,
    answer: &ImageAnswer,
    started: &Started<'_>,
    hosts: &Hosts,
) -> Option<Finding> {
    match answer {
        ImageAnswer::Found(architectures) => unfit_for_nodes(image, architectures, started, hosts),
        ImageAnswer::Missing => {
            let message = format!(
                "its Pods would fail with ErrImagePull: the registry does not have {image}"
            );
            Some(
                Finding::error(Rule::ImageUnavailable, message)
                    .hint("push it first, or correct the name"),
            )
        }
        ImageAnswer::Unknown { why, remedy } => {
            let message = format!("whether {image} exists is not known: {why}");
            Some(Finding::warning(Rule::PartlyChecked, message).hint(*remedy))
        }
    }
}

/// The scheduler knows nothing of images, so a Pod may get any node that is fit otherwise.
fn unfit_for_nodes(
    image: &ImageName,
    architectures: &BTreeSet<String>,
    started: &Started<'_>,
    hosts: &Hosts,
) -> Option<Finding> {
    let placement = Placement::of(&started.pod)?;
    let nodes = hosts.nodes.iter().filter(|node| placement.fits(node));
    let of_nodes: BTreeSet<_> = nodes.filter_map(|node| node.label(ARCHITECTURE)).collect();
    let mut lacking = Vec::from_iter(of_nodes.iter().copied());
    lacking.retain(|one| !architectures.contains(*one));
    if lacking.is_empty() || architectures.is_empty() {
        return None;
    }

    let (effect, which) = if lacking.len() == of_nodes.len() {
        (Effect::Rejects, "its Pods would fail")
    } else {
        (Effect::Warning, "its Pods would fail on some nodes")
    };
    let message = format!(
        "{which} with \"no match for platform\" or \"exec format error\": {image} is only for {}, \
         and not for {}",
        Vec::from_iter(architectures.iter().map(String::as_str)).join(", "),
        lacking.join(", ")
    );
    let hint = format!("build it for that too, or select the nodes by `{ARCHITECTURE}`");
    Some(Finding::new(effect, Rule::ImageUnavailable, message).hint(hint))
}
