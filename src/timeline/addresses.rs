//! Who holds a node port or cluster IP, and whether the change makes them give it up.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::Service;
use serde_json::Value;

use super::{Provider, Timeline, Viewpoint};
use crate::{
    cluster::{Read, Reads},
    k8s::service::{Address, addresses_of},
    model::{Lookup, ObjectKey, Resource},
};

impl Timeline<'_> {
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
}

impl<'a> Viewpoint<'a> {
    /// The deletion of the address's holder, or the write that moves it to other node ports.
    pub fn release_of(&self, holder: &ObjectKey, address: &Address) -> Option<Provider<'a>> {
        // A cluster IP cannot move, and a manifest that names no port keeps the live ones.
        let moves_away = |service: &Value| {
            let named = addresses_of(service);
            matches!(address, Address::NodePort(_))
                && !named.is_empty()
                && named.iter().all(|named| named.address != *address)
        };
        self.once(holder, |service| service.is_none_or(moves_away))
    }
}
