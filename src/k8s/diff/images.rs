//! The containers that get another image.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::model::{ImageChange, Object};

/// `before` is null for an object that is new.
pub fn image_changes(before: &Value, after: &Value) -> Vec<ImageChange> {
    let old = images_in(before);

    let mut changes = Vec::new();
    for (container, image) in images_in(after) {
        let before = old.get(&container).copied();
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

/// By the container's field and name, wherever it stands. Many custom resources have templates of
/// Pods too.
fn images_in(object: &Value) -> BTreeMap<String, &str> {
    let mut images = BTreeMap::new();
    let mut open = vec![(String::new(), &object["spec"])];
    while let Some((field, value)) = open.pop() {
        for container in value
            .list("containers")
            .iter()
            .chain(value.list("initContainers"))
        {
            if let Some(image) = container.optional_text("image") {
                images.insert(format!("{field} {}", container.text("name")), image);
            }
        }

        for (key, inner) in value.entries("") {
            if key != "containers" && (inner.is_object() || inner.is_array()) {
                open.push((format!("{field}.{key}"), inner));
            }
        }
        for (index, item) in value.list("").iter().enumerate() {
            open.push((format!("{field}[{index}]"), item));
        }
    }
    images
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn templates_in_a_list_count_each_for_itself() {
        let group = |image| json!({"template": {"spec": {"containers": [{"name": "ray", "image": image}]}}});
        let cluster = |first| json!({"spec": {"workers": [group(first), group("ray:1")]}});

        let expected = ImageChange {
            before: Some("ray:1".into()),
            after: "ray:2".into(),
        };
        assert_eq!(
            image_changes(&cluster("ray:1"), &cluster("ray:2")),
            [expected]
        );
    }
}
