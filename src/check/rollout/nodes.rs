//! Pods for which no node is fit, or too few are. An autoscaler may add one, so that is only a warning.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{ClusterAfter, RolloutCheck, after::Hosts, started::Started};
use crate::{
    check::Findings,
    cluster::Reads,
    k8s::{
        scheduling::{Exclusion, Host, Placement, Rivalry},
        workload::{Workload, pod_in},
    },
    model::{FieldPath, Finding, Rule, count},
};

/// Holds what new Pods ask for against the nodes.
pub struct RoomOnNodes;

impl RolloutCheck for RoomOnNodes {
    fn needs(&self, after: &ClusterAfter<'_>, reads: &mut Reads) {
        if after.started().next().is_some() {
            after.need_hosts(reads);
        }
    }

    fn run(&self, after: &ClusterAfter<'_>, findings: &mut Findings) {
        let hosts = after.hosts();
        if hosts.nodes.is_empty() {
            return;
        }

        for started in after.started() {
            let Some(placement) = Placement::of(&started.pod) else {
                continue;
            };
            let finding = if started.is_a_daemon_set() {
                of_a_daemon_set(after, &started, &placement, &hosts)
            } else if hosts.pools.iter().any(|pool| placement.fits(pool)) {
                None
            } else if hosts.nodes.iter().any(|node| placement.fits(node)) {
                too_few(after, &started, &placement, &hosts)
            } else {
                none_fits(after, &started, &placement, &hosts)
            };
            if let Some(finding) = finding {
                findings.add(started.step, finding);
            }
        }
    }
}

/// Where the old Pods were excluded alike, the nodes come when they are asked for.
fn none_fits(
    after: &ClusterAfter<'_>,
    started: &Started<'_>,
    placement: &Placement,
    hosts: &Hosts,
) -> Option<Finding> {
    let excluded = exclusions(placement, &hosts.nodes);
    if old_placement(after, started).is_some_and(|old| exclusions(&old, &hosts.nodes) == excluded)
        || asks_as_before(after, started)
    {
        return None;
    }
    unschedulable("its Pods would stay Pending", started, &excluded)
}

/// It is healthy without any node, as one for GPUs or Windows often is.
fn of_a_daemon_set(
    after: &ClusterAfter<'_>,
    started: &Started<'_>,
    placement: &Placement,
    hosts: &Hosts,
) -> Option<Finding> {
    if asks_as_before(after, started) {
        return None;
    }
    let old = old_placement(after, started);
    let has_had = |node: &Host| old.as_ref().is_some_and(|old| old.is_meant_for(node));

    let mut nodes: Vec<_> = hosts.nodes.iter().collect();
    nodes.retain(|node| placement.is_meant_for(node));
    if nodes.is_empty() && hosts.nodes.iter().any(has_had) {
        let excluded = exclusions(placement, &hosts.nodes);
        return unschedulable("it would lose all its Pods", started, &excluded);
    }

    nodes.retain(|node| !has_had(node) || old.as_ref().is_some_and(|old| old.fits(node)));
    let excluded = exclusions(placement, nodes);
    unschedulable("some of its Pods would stay Pending", started, &excluded)
}

/// Replicas that repel each other need a node or a zone each.
fn too_few(
    after: &ClusterAfter<'_>,
    started: &Started<'_>,
    placement: &Placement,
    hosts: &Hosts,
) -> Option<Finding> {
    let replicas = usize::try_from(started.pods.replicas).ok()?;
    let rivalries = Rivalry::between(&started.pod, &started.pod, started.namespace());
    if !after.is_whole() || rivalries.is_empty() || had_as_many(after, started, placement) {
        return None;
    }

    rivalries.iter().find_map(|rivalry| {
        let fit = hosts.nodes.iter().filter(|node| placement.fits(node));
        let domains: BTreeSet<_> = fit
            .map(|node| rivalry.domain_of(node))
            .collect::<Option<_>>()?;
        if domains.len() >= replicas {
            return None;
        }
        let message = format!(
            "{} of its {replicas} Pods would stay Pending: {rivalry} allows one for each {}, and \
             there are only {} for them",
            replicas - domains.len(),
            rivalry.noun_for_domain(),
            domains.len()
        );
        let finding = Finding::warning(Rule::Unschedulable, message)
            .hint("run fewer replicas or let them share, unless an autoscaler adds nodes");
        Some(finding.field(started.field(&rivalry.field())))
    })
}

/// Whether the live workload asks for as much already.
fn had_as_many(after: &ClusterAfter<'_>, started: &Started<'_>, placement: &Placement) -> bool {
    let live = after
        .updated_by(started.step, started.review)
        .unwrap_or_default();
    Workload::of(&live).is_some_and(|old| {
        let template = old.template();
        old.replicas() >= started.pods.replicas
            && !Rivalry::between(template, template, started.namespace()).is_empty()
            && Placement::of(template).is_some_and(|old| old.picks_as(placement))
    })
}

/// Template against template, since admission may add to both alike.
fn asks_as_before(after: &ClusterAfter<'_>, started: &Started<'_>) -> bool {
    let written = pod_in(started.step.object()).and_then(Placement::of);
    written.is_some() && written == old_placement(after, started)
}

fn old_placement(after: &ClusterAfter<'_>, started: &Started<'_>) -> Option<Placement> {
    Placement::of(&after.old_template(started)?)
}

/// With the number of nodes for each.
fn exclusions<'a>(
    placement: &Placement,
    nodes: impl IntoIterator<Item = &'a Host>,
) -> BTreeMap<Exclusion, usize> {
    let mut counts = BTreeMap::new();
    for exclusion in nodes
        .into_iter()
        .filter_map(|node| placement.exclusion_from(node))
    {
        *counts.entry(exclusion).or_default() += 1;
    }
    counts
}

fn unschedulable(
    consequence: &str,
    started: &Started<'_>,
    excluded: &BTreeMap<Exclusion, usize>,
) -> Option<Finding> {
    let nearest = excluded.keys().next()?;
    let reasons: Vec<_> = excluded
        .iter()
        .map(|(exclusion, nodes)| format!("{exclusion} excludes {}", count(*nodes, "node")))
        .collect();

    let message = format!("{consequence}: {}", reasons.join("; "));
    let hint = match nearest {
        Exclusion::Room { .. } => "ask for less, unless an autoscaler adds a larger node",
        Exclusion::Taint(_) => {
            "add a toleration, unless an autoscaler adds a node without the taint"
        }
        _ => "correct it, unless an autoscaler adds such a node",
    };
    let finding = Finding::warning(Rule::Unschedulable, message).hint(hint);
    Some(finding.field(field_of(nearest, started)))
}

fn field_of(exclusion: &Exclusion, started: &Started<'_>) -> FieldPath {
    let field = exclusion.field();
    let asks_for_it = |container: &Value| field.get(container).is_some();
    match started.container_where(asks_for_it) {
        Some(container) => container.join(&field.0),
        None => started.field(&field),
    }
}
