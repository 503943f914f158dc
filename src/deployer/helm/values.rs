//! What a template gets to see of the last revision.

use serde_json::{Value, json};

use super::{ValueReuse, history::Standing, marks::ReleaseName, revision::StoredRevision};
use crate::{model::secret::Placeholders, source::helm::Helm};

impl ValueReuse {
    /// Whether an upgrade of `chart` takes anything from the last revision.
    pub(super) fn carries_over_to(self, chart: &Helm) -> bool {
        match self {
            Self::IfNoneAreGiven => !chart.is_given_values(),
            Self::Reset => false,
            Self::Reuse | Self::ResetThenReuse => true,
        }
    }

    /// Where nothing carries over, Helm is handed no values, and so needs no flag.
    pub(super) fn flag(self) -> Option<&'static str> {
        match self {
            Self::IfNoneAreGiven | Self::Reset => None,
            Self::Reuse => Some("--reuse-values"),
            Self::ResetThenReuse => Some("--reset-then-reuse-values"),
        }
    }
}

/// The last revision for Helm to upgrade from, with no value and no object. An install has none.
pub fn bare_revision(release: &ReleaseName, standing: &Standing) -> Option<Value> {
    standing.previous.as_ref()?;
    Some(json!({
        "name": release.name,
        "namespace": release.namespace,
        "version": standing.last,
        "info": {"status": "deployed"},
        "chart": {"metadata": {"name": release.name}},
    }))
}

/// Gives that revision the values that carry over, with placeholders for the credentials among them.
pub fn add_earlier_values(
    revision: &mut Value,
    stored: &StoredRevision,
    placeholders: &mut Placeholders,
) {
    revision["config"] = stored.config.clone();
    // After `--reuse-values`, the defaults have that revision's values in them.
    revision["chart"]["values"] = stored.chart.values.clone();

    placeholders.hide_credentials("earlier", &mut revision["config"]);
    placeholders.hide_credentials("default", &mut revision["chart"]["values"]);
}
