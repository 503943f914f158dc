//! The annotations by which an object gives options to its deployer.

use serde_json::Value;

use crate::model::Object;

/// The items of an annotation such as `helm.sh/hook: pre-install, pre-upgrade`.
pub fn comma_list<'a>(
    object: &'a Value,
    annotation: &str,
) -> impl Iterator<Item = &'a str> + use<'a> {
    let list = object.annotation(annotation).unwrap_or_default();
    list.split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
}
