//! Finds the objects that may select a Pod without trying each, since a namespace may have thousands
//! of both.

use std::collections::HashMap;

use serde_json::Value;

use crate::model::Object;

/// Services or workloads, each filed under the rarest label that it asks for.
pub struct Selectors<'a> {
    objects: Vec<&'a Value>,
    /// Under `None` are those that ask for no label outright.
    by_label: HashMap<Option<(&'a String, &'a Value)>, Vec<usize>>,
}

impl<'a> Selectors<'a> {
    /// `field` is the map of labels that each asks for.
    pub fn of(objects: Vec<&'a Value>, field: &'a str) -> Self {
        let mut uses = HashMap::<_, usize>::new();
        for label in objects.iter().flat_map(|object| object.entries(field)) {
            *uses.entry(label).or_default() += 1;
        }

        let mut by_label = HashMap::<_, Vec<_>>::new();
        for (position, object) in objects.iter().enumerate() {
            let rarest = object.entries(field).min_by_key(|label| uses[label]);
            by_label.entry(rarest).or_default().push(position);
        }
        Self { objects, by_label }
    }

    /// In their first order. All that select the Pod are among them.
    pub fn candidates_for(&self, pod: &Value) -> Vec<&'a Value> {
        let labels = pod.entries("metadata.labels").map(Some).chain([None]);
        let filed = labels.filter_map(|label| self.by_label.get(&label));
        let mut positions: Vec<_> = filed.flatten().copied().collect();
        positions.sort_unstable();
        positions
            .into_iter()
            .map(|position| self.objects[position])
            .collect()
    }
}
