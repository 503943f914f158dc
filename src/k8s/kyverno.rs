//! Kyverno's kinds, and which objects its policies are about.

use serde_json::Value;

use crate::model::Object;

/// That of the policies which have rules. The newer ones have CEL expressions.
pub const GROUP: &str = "kyverno.io";
pub const CEL_GROUP: &str = "policies.kyverno.io";

/// All that decides what Kyverno admits.
pub const KINDS: [(&str, &str); 7] = [
    (GROUP, "ClusterPolicy"),
    (GROUP, "Policy"),
    (GROUP, "PolicyException"),
    (CEL_GROUP, "ImageValidatingPolicy"),
    (CEL_GROUP, "MutatingPolicy"),
    (CEL_GROUP, "PolicyException"),
    (CEL_GROUP, "ValidatingPolicy"),
];

pub fn is_policy(object: &Value) -> bool {
    KINDS.contains(&(object.group(), object.kind())) && !is_exception(object)
}

pub fn is_exception(object: &Value) -> bool {
    object.kind() == "PolicyException"
}

/// The kinds that a rule matches, without their group and version. They may have wildcards.
pub fn kinds_matched_by(rule: &Value) -> Vec<&str> {
    let matching = &rule["match"];
    let filters = matching.list("any").iter().chain(matching.list("all"));
    let kinds = filters
        .chain([matching])
        .flat_map(|filter| filter.texts("resources.kinds"));
    kinds.filter_map(|kind| kind.rsplit('/').next()).collect()
}

/// Whether a rule that matches `kinds` may be about an object of this kind.
pub fn may_match(kinds: &[impl AsRef<str>], kind: &str) -> bool {
    let mut kinds = kinds.iter().map(AsRef::as_ref);
    kinds.any(|own| own == kind || own.contains(['*', '?']))
}
