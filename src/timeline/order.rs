//! When a deployer applies an object, and so whether what it needs is there in time.

use super::change::Item;
use crate::deployer::Conduct;
use crate::deployer::Position;
use crate::model::Role;

/// How the object that provides something stands to the one that needs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    Before,
    /// Another unit provides it, at a time of its own.
    Sibling,
    /// The first attempt fails, and a retry gets through.
    Retry,
    Never,
}

pub fn step(tool: &'static Conduct, item: &Item<'_>) -> Position {
    match item.manifest.role {
        Role::Implied => Position::DESTINATION,
        _ => (tool.position)(item.object(), item.index),
    }
}

pub fn order(tool: &'static Conduct, provider: &Item<'_>, needer: &Item<'_>) -> Order {
    if !std::ptr::eq(provider.unit, needer.unit) {
        return match (
            needer.unit.depends_on.contains(&provider.unit.id),
            provider.unit.depends_on.contains(&needer.unit.id),
        ) {
            (true, _) => Order::Before,
            (false, true) if tool.waits_for_dependencies => Order::Never,
            (false, _) => Order::Sibling,
        };
    }
    let (provided, needed) = (step(tool, provider), step(tool, needer));
    match provided.stage.cmp(&needed.stage) {
        std::cmp::Ordering::Less => Order::Before,
        std::cmp::Ordering::Greater => Order::Never,
        // Flux dry-runs a whole stage before it applies any of it.
        _ if tool.dry_runs_each_stage => Order::Never,
        _ if provided.rank < needed.rank => Order::Before,
        _ => Order::Retry,
    }
}
