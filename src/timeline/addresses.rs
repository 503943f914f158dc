//! Who holds a node port or cluster IP, and whether the change makes them give it up.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::Service;

use super::{Step, Timeline};
use crate::{
    cluster::{Read, Reads},
    k8s::service::{Address, addresses_of},
    model::{Lookup, ObjectKey, Resource},
};

impl<'a> Timeline<'a> {
    /// Every Service is read, but only if the change picks an address of its own.
    pub fn needs_addresses(&self, reads: &mut Reads) {
        if self
            .checked_steps()
            .any(|step| !addresses_of(step.object()).is_empty())
        {
            let services = Read::List(Resource::of::<Service>(), None);
            reads.add_for_check(
                services,
                "whether the change's addresses are free was not checked",
            );
        }
    }

    /// The live Service that holds each address.
    pub fn address_holders(&self) -> Lookup<HashMap<Address, ObjectKey>> {
        self.facts
            .list(&Resource::of::<Service>(), None)
            .map(|services| {
                let mut holders = HashMap::new();
                for service in services {
                    for named in addresses_of(service) {
                        holders.insert(named.address, ObjectKey::of(service));
                    }
                }
                holders
            })
    }

    /// The step that moves the holder of a node port to other ports. A cluster IP cannot move.
    pub fn giving_up(&self, holder: &ObjectKey, address: &Address) -> Option<&Step<'a>> {
        if !matches!(address, Address::NodePort(_)) {
            return None;
        }
        // A manifest that names no port keeps the live ones.
        self.writing(holder).find(|step| {
            let named = addresses_of(step.object());
            !named.is_empty() && named.iter().all(|named| named.address != *address)
        })
    }
}
