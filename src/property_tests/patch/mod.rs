//! The input is the choices that make three versions of an object.
//!
//! Both ways to apply a manifest must have the same outcome: the object has the manifest's fields,
//! has lost those that left the manifest, and keeps what others have set.

mod objects;
mod strategic_merge;

use arbitrary::Unstructured;
use serde_json::Value;

use self::objects::{KIND, MERGE_KEY};
use crate::{
    k8s::patch::{apply_merge, three_way},
    model::Object,
};

/// The three versions of one value. One that is absent is null.
#[derive(Debug)]
struct History {
    last_applied: Value,
    manifest: Value,
    live: Value,
}

pub fn check_client_side(input: &[u8]) {
    let history = History::of(input, objects::valid);
    let patch = history.patch().expect("every item has its merge key");

    let mut result = history.live.clone();
    strategic_merge::apply(&mut result, &patch);
    history.assert_leads_to(&result);

    // kubectl's quirks with twins and nulls leave nothing to expect but an end without a panic.
    History::of(input, objects::any).patch();
}

pub fn check_server_side(input: &[u8]) {
    // The server removes fields by their owners, which is no part of the merge.
    let history = History {
        last_applied: Value::Null,
        ..History::of(input, objects::valid)
    };
    let result = history.merged();
    history.assert_leads_to(&result);

    let again = History {
        live: result,
        ..history
    };
    assert_eq!(again.merged(), again.live, "{again:?}");

    History::of(input, objects::any).merged();
}

impl History {
    fn of(input: &[u8], make: fn(&mut Unstructured<'_>) -> Value) -> Self {
        let mut choices = Unstructured::new(input);
        Self {
            manifest: make(&mut choices),
            live: make(&mut choices),
            last_applied: make(&mut choices),
        }
    }

    fn patch(&self) -> Option<Value> {
        let patch = three_way(&self.last_applied, &self.manifest, &self.live, KIND.root());
        patch.ok().map(Value::from)
    }

    fn merged(&self) -> Value {
        let mut result = self.live.clone();
        apply_merge(&mut result, &self.manifest, KIND.root());
        result
    }

    fn part(&self, pick: impl Fn(&Value) -> &Value) -> Self {
        Self {
            last_applied: pick(&self.last_applied).clone(),
            manifest: pick(&self.manifest).clone(),
            live: pick(&self.live).clone(),
        }
    }

    /// For a map, or an item of a list, that merges.
    fn assert_leads_to(&self, result: &Value) {
        if !self.manifest.is_object() {
            return self.assert_is_settled_whole(result);
        }

        for name in objects::FIELDS.into_iter().chain([MERGE_KEY]) {
            let field = self.part(|map| &map[name]);
            match name {
                "spec" => field.assert_leads_to(&result[name]),
                "ports" | "finalizers" => field.assert_list_leads_to(&result[name]),
                _ => field.assert_is_settled_whole(&result[name]),
            }
        }
    }

    fn assert_list_leads_to(&self, result: &Value) {
        if self.manifest.is_null() {
            return self.assert_is_settled_whole(result);
        }

        for identity in objects::IDENTITIES {
            let item = self.part(|list| item_in(list, identity));
            item.assert_leads_to(item_in(result, identity));
        }

        let wanted = identities_in(&self.manifest);
        let mut order = identities_in(result);
        order.retain(|identity| wanted.contains(identity));
        assert_eq!(order, wanted, "{self:?}");
    }

    fn assert_is_settled_whole(&self, result: &Value) {
        let belongs_to_others = self.manifest.is_null() && self.last_applied.is_null();
        let expected = if belongs_to_others {
            &self.live
        } else {
            &self.manifest
        };
        assert_eq!(result, expected, "{self:?}");
    }
}

/// A map is known by its merge key, and a scalar by itself.
fn identity_of(item: &Value) -> &Value {
    item.get(MERGE_KEY).unwrap_or(item)
}

fn identities_in(list: &Value) -> Vec<&Value> {
    list.list("").iter().map(identity_of).collect()
}

fn item_in(list: &Value, identity: u8) -> &Value {
    let mut items = list.list("").iter();
    let found = items.find(|item| *identity_of(item) == identity);
    found.unwrap_or(&Value::Null)
}
