//! Label selectors.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::Value;

use crate::model::Object;

/// An absent or broken selector selects everything.
pub fn selects(selector: &Value, object: &Value) -> bool {
    match parse(selector) {
        Some(selector) => selector.matches(&labels_of(object)),
        None => true,
    }
}

/// Whether a policy binding's `paramRef` picks the object, by its name or else by its labels.
pub fn picks_parameter(reference: &Value, object: &Value) -> bool {
    match reference.optional_text("name") {
        Some(name) => object.name() == name,
        None => selects(&reference["selector"], object),
    }
}

fn parse(selector: &Value) -> Option<Selector> {
    let written = LabelSelector::deserialize(selector).ok()?;
    Selector::try_from(written).ok()
}

fn labels_of(object: &Value) -> BTreeMap<String, String> {
    object
        .entries("metadata.labels")
        .map(|(key, value)| (key.clone(), value.text("").to_owned()))
        .collect()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    fn labelled() -> Value {
        json!({"metadata": {"name": "limits", "labels": {"team": "shop"}}})
    }

    #[rstest]
    #[case::same_label(json!({"matchLabels": {"team": "shop"}}), true)]
    #[case::other_label(json!({"matchLabels": {"team": "blog"}}), false)]
    #[case::expression(json!({"matchExpressions": [{"key": "a", "operator": "Exists"}]}), false)]
    #[case::absent(json!(null), true)]
    #[case::broken(json!({"matchExpressions": [{"key": "a", "operator": "Is"}]}), true)]
    fn only_a_sound_selector_leaves_an_object_out(#[case] selector: Value, #[case] expected: bool) {
        assert_eq!(selects(&selector, &labelled()), expected);
    }

    #[test]
    fn a_parameter_is_picked_by_its_name_before_its_labels() {
        let mut reference = json!({"selector": {"matchLabels": {"team": "shop"}}});
        assert!(picks_parameter(&reference, &labelled()));

        reference["name"] = "another".into();
        assert!(!picks_parameter(&reference, &labelled()));
    }
}
