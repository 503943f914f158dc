//! The levels of Pod Security.

use serde_json::Value;

use crate::model::Object;

const ENFORCE: &str = "pod-security.kubernetes.io/enforce";

/// From the most lenient to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SecurityLevel {
    Privileged,
    Baseline,
    Restricted,
}

impl SecurityLevel {
    /// `None` leaves it to the cluster's default, which no API shows.
    pub fn enforced_in(namespace: &Value) -> Option<Self> {
        match namespace.label(ENFORCE)? {
            "privileged" => Some(Self::Privileged),
            "baseline" => Some(Self::Baseline),
            // The server takes a level that it does not know for the strictest.
            _ => Some(Self::Restricted),
        }
    }
}
