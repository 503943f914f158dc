//! What a report says when a sandbox is not what was asked for.

use super::{Sandbox, minor_of};
use crate::model::{Finding, Rule};

/// For a sandbox that did not start.
pub fn unavailable(error: &anyhow::Error) -> Finding {
    Finding::no_verdict(
        Rule::Usage,
        format!("the sandbox is not available: {error:#}"),
    )
    .hint("`kubevet sandbox install` fetches etcd and kube-apiserver")
}

/// For a sandbox that did start.
pub fn broke_down(error: &anyhow::Error) -> Finding {
    Finding::no_verdict(Rule::Usage, format!("the sandbox has failed: {error:#}"))
        .hint("run again; if it lasts, give the machine more memory or time")
}

impl Sandbox {
    pub fn version_mismatch(&self, wanted: &str) -> Option<Finding> {
        let minor = minor_of(wanted);
        if minor_of(&self.version) == minor {
            return None;
        }

        let message = format!("the sandbox runs Kubernetes {}, not {wanted}", self.version);
        let hint = format!(
            "run `kubevet sandbox install --kube-version 1.{}`",
            minor.unwrap_or_default()
        );
        Some(Finding::warning(Rule::PartlyChecked, message).hint(hint))
    }
}
