//! Node ports and cluster IPs. A dry run allocates neither, and so misses most of what can go wrong
//! with them.

use std::{collections::HashMap, ops::RangeInclusive};

use super::{Check, CheckContext, Findings};
use crate::{
    cluster::Reads,
    k8s::service::{Address, NamedAddress, addresses_of},
    model::{Effect, Finding, Lookup, ObjectKey, Rule},
    timeline::{Step, Timeline, Viewpoint},
};

/// Finds addresses that are taken, out of range, or used twice in the change.
pub struct Addresses;

/// The cluster's addresses, as the steps take them one by one.
struct Allocator<'a> {
    range: &'a RangeInclusive<u64>,
    live_holders: HashMap<Address, ObjectKey>,
    first_askers: HashMap<Address, &'a Step<'a>>,
}

impl Check for Addresses {
    fn needs(&self, timeline: &Timeline<'_>, reads: &mut Reads) {
        timeline.needs_addresses(reads);
    }

    fn run(&self, context: &CheckContext<'_>, findings: &mut Findings) {
        let live_holders = match context.timeline.address_holders() {
            Lookup::Found(holders) => holders,
            // The failed read is reported, and the change can still be held against itself.
            Lookup::Absent | Lookup::Unknown(_) => HashMap::new(),
        };
        let mut allocator = Allocator {
            range: &context.options.node_ports,
            live_holders,
            first_askers: HashMap::new(),
        };

        for (step, review) in context.admitted() {
            let viewpoint = Viewpoint::new(context.timeline, step, review.conduct());
            for NamedAddress { address, field } in new_addresses(context.timeline, step) {
                if let Some(finding) = allocator.allocate(step, viewpoint, &address) {
                    // The dry run may have said the same of the order, without a field.
                    let is_of_the_order = finding.rule == Rule::ApplyOrder;
                    findings.add(
                        step,
                        if is_of_the_order {
                            finding
                        } else {
                            finding.field(field)
                        },
                    );
                }
            }
        }
    }
}

/// Those that the step names, and its live Service does not hold yet.
fn new_addresses(timeline: &Timeline<'_>, step: &Step<'_>) -> Vec<NamedAddress> {
    let mut named = addresses_of(step.object());
    if !named.is_empty()
        && let Lookup::Found(live) = timeline.live(step)
    {
        let held = addresses_of(&live);
        named.retain(|wanted| held.iter().all(|held| held.address != wanted.address));
    }
    named
}

impl<'a> Allocator<'a> {
    /// Why the step cannot have the address, if it cannot.
    fn allocate(
        &mut self,
        step: &'a Step<'a>,
        viewpoint: Viewpoint<'_>,
        address: &Address,
    ) -> Option<Finding> {
        let first = *self.first_askers.entry(address.clone()).or_insert(step);
        if first.key != step.key {
            return Some(used_twice(address, first, step));
        }

        if let Some(holder) = self.live_holders.get(address)
            && *holder != step.key
        {
            return match viewpoint.release_of(holder, address) {
                Some(release) => release.lateness(),
                None => Some(unavailable(format!(
                    "{address} is already allocated to {holder}"
                ))),
            };
        }

        if self.is_out_of_range(address) {
            return Some(self.out_of_range(address));
        }
        None
    }

    fn is_out_of_range(&self, address: &Address) -> bool {
        matches!(address, Address::NodePort(port) if !self.range.contains(port))
    }

    fn out_of_range(&self, address: &Address) -> Finding {
        let message = format!(
            "{address} is outside the range {}-{}",
            self.range.start(),
            self.range.end()
        );
        let finding = unavailable(message)
            .hint("pick a port in the range, or pass the cluster's own with --node-port-range");

        // A live port outside it shows that the cluster has another range.
        if self
            .live_holders
            .keys()
            .any(|live| self.is_out_of_range(live))
        {
            return finding.with_effect(Effect::Warning);
        }
        finding
    }
}

fn used_twice(address: &Address, first: &Step<'_>, second: &Step<'_>) -> Finding {
    let finding = unavailable(format!(
        "{address} is also used by {} in this change",
        first.key
    ))
    .also(first.as_related());

    if first.unit.surely_shares_a_cluster_with(second.unit) {
        return finding;
    }
    finding.with_effect(Effect::Warning)
}

fn unavailable(message: String) -> Finding {
    Finding::error(Rule::AddressUnavailable, message)
        .hint("pick another, or leave it out to get a free one")
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::{Value, json};

    use super::*;
    use crate::{
        check::findings_of,
        deployer::kubectl::Kubectl,
        timeline::sample::{Sample, with_spec},
    };

    fn service(name: &str, node_port: u16) -> Value {
        with_spec("Service", name, json!({"ports": [{"nodePort": node_port}]}))
    }

    #[test]
    fn a_port_that_a_live_service_holds_is_refused() {
        let sample = Sample::of([service("new", 30001)]).with_live(service("old", 30001));

        let findings = findings_of(&Addresses, &sample);

        assert_eq!(
            findings[0].message,
            "nodePort 30001 is already allocated to Service shop/old"
        );
    }

    #[test]
    fn a_port_that_the_change_frees_may_be_taken() {
        let sample = Sample::of([service("old", 30002), service("new", 30001)])
            .deployed_by(Arc::new(Kubectl::default()))
            .with_live(service("old", 30001));

        assert_eq!(findings_of(&Addresses, &sample), []);
    }

    #[test]
    fn a_port_out_of_range_is_only_a_warning_beside_a_live_one() {
        let alone = Sample::of([service("new", 80)]);
        let beside_another = Sample::of([service("new", 80)]).with_live(service("old", 443));

        assert_eq!(findings_of(&Addresses, &alone)[0].effect, Effect::Rejects);
        assert_eq!(
            findings_of(&Addresses, &beside_another)[0].effect,
            Effect::Warning
        );
    }
}
