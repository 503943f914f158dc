//! What the roles among some manifests let a ServiceAccount do.

use serde_json::Value;

use crate::model::{Object, ObjectKey};

const RBAC: &str = "rbac.authorization.k8s.io";

/// `target` is of the core group, and `objects` are those of the account's namespace and of none.
pub fn may_do(account: &str, verb: &str, target: &ObjectKey, objects: &[&Value]) -> bool {
    let plural = format!("{}s", target.kind.to_lowercase());
    let allows = |rule: &Value| {
        let lists = |key, word: &str| rule.texts(key).any(|own| own == word || own == "*");
        let covers_the_name =
            rule.list("resourceNames").is_empty() || lists("resourceNames", &target.name);
        lists("verbs", verb) && lists("resources", &plural) && covers_the_name
    };

    let mut bindings = objects.iter().filter(|object| binds(object, account));
    bindings.any(|binding| {
        let (kind, name) = (binding.text("roleRef.kind"), binding.text("roleRef.name"));
        let mut roles = objects
            .iter()
            .filter(|role| role.is(RBAC, kind) && role.name() == name);
        roles.any(|role| role.list("rules").iter().any(allows))
    })
}

fn binds(object: &Value, account: &str) -> bool {
    let is_it = |subject: &Value| subject["kind"] == "ServiceAccount" && subject["name"] == account;
    object.group() == RBAC && object.list("subjects").iter().any(is_it)
}
