//! Talks to API servers. `Connection` stays private: a `Target` can only read and dry-run, and a
//! `Writer` can only be made for a sandbox on loopback.

mod access;
mod call;
mod connection;
mod credentials;
mod dialling;
mod discovery;
mod early;
mod facts;
mod live;
mod openapi;
mod pace;
mod paths;
pub mod rbac;
mod response;
mod retry;
mod state;
mod survey;
mod target;
mod throttle;
mod transport;
mod writer;

pub use access::{Access, Endpoint};
pub use facts::Facts;
pub use live::{Capabilities, LiveCluster, LiveClusters};
pub use response::{Reply, Response};
pub use state::{
    ClusterState, UnreadKind, read_all_limits, read_cluster_wide, read_namespace, service_range,
};
pub use survey::{Read, Reads};
pub use target::{Right, Target};
pub use transport::{Protocol, Proxy};
pub use writer::Writer;
