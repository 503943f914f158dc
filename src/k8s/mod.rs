//! What Kubernetes itself does, as pure functions.

pub mod admission;
mod cel_cost;
pub mod data;
pub mod diff;
pub mod generated;
pub mod image;
pub mod limit_range;
pub mod managed_fields;
pub mod need;
pub mod patch;
pub mod pod_security;
pub mod pointers;
pub mod policy;
pub mod promises;
pub mod quantity;
pub mod quota;
pub mod references;
pub mod roles;
pub mod scheduling;
pub mod schema;
pub mod selector;
pub mod service;
pub mod storage;
pub mod usage;
pub mod volumes;
pub mod wording;
pub mod workload;
