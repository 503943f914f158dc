//! Label selectors.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::Value;

use crate::model::Object;

/// An absent or broken selector selects everything.
pub fn selects(selector: &Value, object: &Value) -> bool {
    let labels = object
        .entries("metadata.labels")
        .map(|(key, value)| (key.clone(), value.text("").to_owned()))
        .collect();
    let selector = LabelSelector::deserialize(selector)
        .ok()
        .and_then(|selector| Selector::try_from(selector).ok());
    selector.is_none_or(|selector| selector.matches(&labels))
}

/// Whether a policy binding's `paramRef` picks the object, by its name or else by its labels.
pub fn picks_parameter(reference: &Value, object: &Value) -> bool {
    match reference.optional_text("name") {
        Some(name) => object.name() == name,
        None => selects(&reference["selector"], object),
    }
}
