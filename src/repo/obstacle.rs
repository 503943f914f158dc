//! Why a source gives no manifests.

use crate::model::Finding;

/// What keeps a source from being read or rendered.
#[derive(Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// The deployer fails on it too.
    Broken(String),
    /// Only kubevet cannot render it.
    Unsupported(String),
}

impl From<Box<Finding>> for Obstacle {
    fn from(finding: Box<Finding>) -> Self {
        match finding.place {
            Some(place) => Self::Broken(format!("{place}: {}", finding.message)),
            None => Self::Broken(finding.message),
        }
    }
}
