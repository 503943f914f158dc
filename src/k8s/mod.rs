//! What Kubernetes itself does, as pure functions.

pub mod admission;
pub mod diff;
pub mod generated;
pub mod managed_fields;
pub mod patch;
pub mod quantity;
pub mod schema;
pub mod selector;
pub mod usage;
pub mod wording;
pub mod workload;
