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
    let mut named = HashMap::<_, Vec<_>>::new();
    for &object in &objects {
        named
            .entry((object.kind(), object.name()))
            .or_default()
            .push(object);
    }

    let mut roles = HashMap::<_, Vec<_>>::new();
    for binding in objects {
        let bound = named.get(&(binding.text("roleRef.kind"), binding.text("roleRef.name")));
        for subject in binding.list("subjects") {
            if subject["kind"] == "ServiceAccount" {
                roles
                    .entry(subject.text("name"))
                    .or_default()
                    .extend(bound.into_iter().flatten());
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn of_rbac(kind: &str, name: &str, mut body: Value) -> Value {
        body.set(&["apiVersion"], format!("{RBAC}/v1"));
        body.set(&["kind"], kind);
        body.set(&["metadata", "name"], name);
        body
    }

    #[test]
    fn an_account_has_every_version_of_the_role_that_it_is_bound_to() {
        let binding = json!({
            "roleRef": {"kind": "Role", "name": "setup"},
            "subjects": [{"kind": "ServiceAccount", "name": "job"}, {"kind": "User", "name": "a"}],
        });
        let objects = [
            of_rbac("Role", "setup", json!({"rules": [{"verbs": ["create"]}]})),
            of_rbac("Role", "setup", json!({"rules": []})),
            of_rbac("ClusterRole", "setup", json!({})),
            of_rbac("RoleBinding", "setup", binding),
        ];

        let expected = HashMap::from([("job", vec![&objects[0], &objects[1]])]);
        assert_eq!(by_account(objects.iter()), expected);
    }
}
