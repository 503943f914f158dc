//! The containers that get another image.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::model::{ImageChange, Object};

/// `before` is null for an object that is new.
pub fn image_changes(before: &Value, after: &Value) -> Vec<ImageChange> {
    let old = images_in(before);

    let mut changes = Vec::new();
    for (container, image) in images_in(after) {
        let before = old.get(container).copied();
        if before != Some(image) {
            changes.push(ImageChange {
                before: before.map(Into::into),
                after: image.into(),
            });
        }
    }
    changes.sort();
    changes.dedup();
    changes
}

/// By the container's name, wherever it stands. Many custom resources have templates of Pods too.
fn images_in(object: &Value) -> BTreeMap<&str, &str> {
    let mut images = BTreeMap::new();
    let mut open = vec![&object["spec"]];
    while let Some(value) = open.pop() {
        for container in value
            .list("containers")
            .iter()
            .chain(value.list("initContainers"))
        {
            images.extend(
                container
                    .optional_text("image")
                    .map(|image| (container.text("name"), image)),
            );
        }
        open.extend(value.entries("").map(|(_, inner)| inner));
    }
    images
}
