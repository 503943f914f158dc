//! What a template gets to see of the last revision.

use serde_json::{Value, json};

use super::{
    HiddenValues, ValueReuse, history::Standing, marks::ReleaseName, revision::StoredRevision,
};
use crate::{
    model::{
        Object,
        secret::{Placeholders, Secrets},
    },
    source::helm::Helm,
};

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

/// Gives that revision the values that carry over, with placeholders for those that are hidden.
pub fn add_earlier_values(
    revision: &mut Value,
    stored: &StoredRevision,
    hidden: HiddenValues,
    placeholders: &mut Placeholders,
) {
    let mut given = stored.config.clone();
    match hidden {
        HiddenValues::Credentials => placeholders.hide_credentials("earlier", &mut given),
        HiddenValues::All => placeholders.hide_all("earlier", &mut given),
    }

    // After `--reuse-values`, the defaults have the given values in them.
    let mut defaults = stored.chart.values.clone();
    remove_all_of(&given, &mut defaults);
    placeholders.hide_credentials("default", &mut defaults);

    revision["config"] = given;
    revision["chart"]["values"] = defaults;
}

fn remove_all_of(given: &Value, defaults: &mut Value) {
    for (key, value) in given.entries("") {
        match defaults.get_mut(key) {
            Some(inner) if value.is_object() => remove_all_of(value, inner),
            _ => _ = defaults.unset(&[key]),
        }
    }
}

/// The texts among the earlier values. A mask for their numbers would hit the lines of an error.
pub fn texts_among(values: &Value, texts: &mut Secrets) {
    match values {
        Value::String(text) => texts.learn_value(text),
        Value::Array(items) => {
            for item in items {
                texts_among(item, texts);
            }
        }
        other => {
            for (_, value) in other.entries("") {
                texts_among(value, texts);
            }
        }
    }
}
