//! The levels of Pod Security.

mod controls;

use serde_json::Value;

pub use self::controls::violations;
use crate::model::Object;

const ENFORCE: &str = "pod-security.kubernetes.io/enforce";
const ENFORCE_VERSION: &str = "pod-security.kubernetes.io/enforce-version";

/// The standards have only grown more lenient since this minor version, but for the hosts of probes.
const OLDEST_KNOWN_VERSION: u32 = 25;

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

    pub fn name(self) -> &'static str {
        match self {
            Self::Privileged => "privileged",
            Self::Baseline => "baseline",
            Self::Restricted => "restricted",
        }
    }
}

/// Whether [`violations`] holds for the version of the standards that the namespace pins.
pub fn has_known_controls(namespace: &Value) -> bool {
    let pinned = namespace
        .label(ENFORCE_VERSION)
        .and_then(|version| version.strip_prefix("v1."));
    let minor = pinned.and_then(|minor| minor.parse::<u32>().ok());
    minor.is_none_or(|minor| minor >= OLDEST_KNOWN_VERSION)
}
