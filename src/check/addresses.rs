//! Node ports and cluster IPs. A dry run allocates neither, and so misses most of what can go wrong with them.

use std::{collections::HashMap, ops::RangeInclusive};

use serde_json::Value;

use crate::{
    dry_run::{Judgement, World},
    k8s::schema::Violation,
    model::{Effect, FieldPath, Finding, Object, ObjectKey, Rule},
    timeline::change::Item,
};

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Address {
    NodePort(u64),
    ClusterIp(String),
}

impl std::fmt::Display for Address {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::NodePort(port) => write!(out, "nodePort {port}"),
            Self::ClusterIp(ip) => write!(out, "clusterIP {ip}"),
        }
    }
}

/// The addresses that a Service names, each once.
pub fn of(service: &Value) -> Vec<(Address, FieldPath)> {
    if !service.is("", "Service") {
        return Vec::new();
    }
    let ports = (0..service.list("spec.ports").len())
        .map(|index| FieldPath::of("spec.ports").index(index).key("nodePort"));
    let ips = (0..service.list("spec.clusterIPs").len())
        .map(|index| FieldPath::of("spec.clusterIPs").index(index));
    let mut found: Vec<(Address, FieldPath)> = Vec::new();
    for field in ["spec.clusterIP", "spec.healthCheckNodePort"]
        .map(FieldPath::of)
        .into_iter()
        .chain(ports)
        .chain(ips)
    {
        let address = match field.get(service) {
            Some(Value::Number(port)) => port
                .as_u64()
                .filter(|port| *port != 0)
                .map(Address::NodePort),
            Some(Value::String(ip)) if !ip.is_empty() && ip != "None" => {
                Some(Address::ClusterIp(ip.clone()))
            }
            _ => None,
        };
        found.extend(
            address
                .filter(|address| found.iter().all(|(other, _)| other != address))
                .map(|address| (address, field)),
        );
    }
    found
}

pub fn check(world: World<'_>, range: &RangeInclusive<u64>, judgements: &mut [Option<Judgement>]) {
    let services = world.facts.services.iter().flatten();
    let live: HashMap<_, _> = services
        .flat_map(|it| {
            of(it)
                .into_iter()
                .map(|(address, _)| (address, ObjectKey::of(it)))
        })
        .collect();
    let out_of_range =
        |address: &Address| matches!(address, Address::NodePort(port) if !range.contains(port));
    let range_is_doubtful = live.keys().any(out_of_range);
    let mut claimed: HashMap<Address, &Item<'_>> = HashMap::new();
    for (item, judgement) in world.change.items.iter().zip(judgements) {
        let Some(judgement) = judgement
            .as_mut()
            .filter(|it| it.is_sent() && it.trial.is_accepted())
        else {
            continue;
        };
        let own = item.resource().and_then(|resource| {
            item.key
                .is("", "Service")
                .then(|| world.facts.live(resource, &item.key).known().ok().flatten())?
        });
        let held: Vec<_> = own
            .iter()
            .flat_map(of)
            .map(|(address, _)| address)
            .collect();
        for (address, field) in of(item.object())
            .into_iter()
            .filter(|(address, _)| !held.contains(address))
        {
            let error = |what: String| {
                Finding::error(Rule::AddressUnavailable, format!("{address} {what}"))
                    .hint("pick another, or leave it out to get a free one")
            };
            let first = *claimed.entry(address.clone()).or_insert(item);
            let finding = if first.key != item.key {
                // Two overlays that no deployer declares may be meant for different clusters.
                let together = std::ptr::eq(first.unit, item.unit)
                    || (first.unit.declared_at.is_some() && item.unit.declared_at.is_some());
                error(format!("is also used by {} in this change", first.key)).with_effect(
                    if together {
                        Effect::Rejects
                    } else {
                        Effect::Warning
                    },
                )
            } else if let Some(holder) = live
                .get(&address)
                .filter(|holder| giving_up(world, holder, &address).is_none())
            {
                error(format!("is already allocated to {holder}"))
            } else if out_of_range(&address) {
                error(format!(
                    "is outside the range {}-{}",
                    range.start(),
                    range.end()
                ))
                .hint("pick a port in the range, or pass the cluster's own with --node-port-range")
                .with_effect(if range_is_doubtful {
                    Effect::Warning
                } else {
                    Effect::Rejects
                })
            } else if world.facts.services.is_none() && matches!(address, Address::ClusterIp(_)) {
                Finding::warning(
                    Rule::PartlyChecked,
                    format!("whether {address} is free was not checked"),
                )
                .hint("let the checker list Services in all namespaces")
            } else {
                continue;
            };
            judgement.add(finding.field(field));
        }
    }
}

/// The manifest that moves the holder to other ports.
fn giving_up<'a>(world: World<'a>, holder: &ObjectKey, address: &Address) -> Option<&'a Item<'a>> {
    world
        .change
        .with_key(holder)
        .filter(|_| matches!(address, Address::NodePort(_)))
        .find(|item| {
            let named = of(item.object());
            !named.is_empty() && named.iter().all(|(other, _)| other != address)
        })
}

/// A node port that the server refuses as taken, and the manifest of the change that frees it.
pub fn freed_port<'a>(
    world: World<'a>,
    service: &Value,
    refused: &[Violation],
) -> Option<(FieldPath, &'a Item<'a>)> {
    of(service).into_iter().find_map(|(address, field)| {
        refused.iter().find(|violation| {
            violation.field == field && violation.detail.contains("already allocated")
        })?;
        let holder = world
            .facts
            .services
            .iter()
            .flatten()
            .find(|live| of(live).iter().any(|(held, _)| *held == address))?;
        Some((field, giving_up(world, &ObjectKey::of(holder), &address)?))
    })
}
