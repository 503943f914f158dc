//! Why a source gives no manifests.

use crate::model::Finding;

/// What keeps a source from being read or rendered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// The deployer fails on it too.
    Broken(String),
    /// It certainly does not exist.
    Missing(String),
    /// Only kubevet cannot render it.
    Unsupported(String),
}

impl Obstacle {
    /// Rewords why kubevet cannot read a source. What is certain needs no more words.
    pub(super) fn explained(self, explain: impl FnOnce(String) -> String) -> Self {
        match self {
            Self::Unsupported(why) => Self::Unsupported(explain(why)),
            certain => certain,
        }
    }
}

impl From<Box<Finding>> for Obstacle {
    fn from(finding: Box<Finding>) -> Self {
        match finding.place {
            Some(place) => Self::Broken(format!("{place}: {}", finding.message)),
            None => Self::Broken(finding.message),
        }
    }
}
