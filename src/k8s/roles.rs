//! What the roles among some manifests let a ServiceAccount do.

use std::collections::HashMap;

use serde_json::Value;

use crate::model::{Object, ObjectKey};

const RBAC: &str = "rbac.authorization.k8s.io";

/// The roles that are bound to each ServiceAccount, by its name. `objects` are those of one namespace
/// and of none.
pub fn by_account<'a>(
    objects: impl Iterator<Item = &'a Value>,
) -> HashMap<&'a str, Vec<&'a Value>> {
    let objects: Vec<_> = objects.filter(|object| object.group() == RBAC).collect();
    let named: HashMap<_, _> = objects
        .iter()
        .map(|object| ((object.kind(), object.name()), *object))
        .collect();

    let mut roles = HashMap::<_, Vec<_>>::new();
    for binding in objects {
        let role = named.get(&(binding.text("roleRef.kind"), binding.text("roleRef.name")));
        for subject in binding.list("subjects") {
            if subject["kind"] == "ServiceAccount" {
                roles.entry(subject.text("name")).or_default().extend(role);
            }
        }
    }
    roles
}

/// `target` is of the core group.
pub fn allows(role: &Value, verb: &str, target: &ObjectKey) -> bool {
    let plural = format!("{}s", target.kind.to_lowercase());
    role.list("rules").iter().any(|rule| {
        let lists = |key, word: &str| rule.texts(key).any(|own| own == word || own == "*");
        let covers_the_name =
            rule.list("resourceNames").is_empty() || lists("resourceNames", &target.name);
        lists("verbs", verb) && lists("resources", &plural) && covers_the_name
    })
}
