//! One rule of a Kyverno policy: whether it can be run here, and what its failure means.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use crate::{
    k8s::{
        admission::{covers, covers_pods},
        kyverno::{CEL_GROUP, kinds_matched_by, may_match},
        selector::selects,
        workload::Workload,
    },
    model::{Object, is_custom_group, pattern},
    repo::glob::{self, Star},
    source::kyverno::WITNESS,
    timeline::Step,
};

/// What a rule's text must not have, each with what it would need.
static OBSTACLES: LazyLock<[(Regex, &str); 3]> = LazyLock::new(|| {
    let calls_out = r#""(?:apiCall|configMap":\{"name":"[^"]*","namespace|globalReference|imageRegistry|manifests|paramKind|verifyImages)"|\b(?:resource|http|globalContext|image)\.(?:Get|List|Post)|\bauthorizer\."#;
    let of_the_user = r#"userInfo|request\.(?:roles|clusterRoles)|\{\{ *serviceAccountName"#;
    [
        (pattern(calls_out), "it would call out"),
        (pattern(of_the_user), "it goes by who deploys"),
        (pattern("oldObject"), "it reads the old object"),
    ]
});

/// A policy as the deploy leaves it.
#[derive(Clone, Copy)]
pub struct KyvernoPolicy<'a> {
    pub object: &'a Value,
    /// The step, if the change adds or alters it.
    pub edited_by: Option<&'a Step<'a>>,
    pub namespace: Option<&'a str>,
}

/// A rule. A policy of CEL expressions is one.
#[derive(Clone, Copy)]
pub struct KyvernoRule<'a> {
    pub policy: KyvernoPolicy<'a>,
    body: &'a Value,
}

impl<'a> KyvernoPolicy<'a> {
    /// As kyverno's results have it.
    pub fn name(&self) -> String {
        match self.namespace {
            Some(namespace) => format!("{namespace}/{}", self.object.name()),
            None => self.object.name().into(),
        }
    }

    pub fn is_of_expressions(&self) -> bool {
        self.object.group() == CEL_GROUP
    }

    /// Those that admission goes by.
    pub fn rules(self) -> Vec<KyvernoRule<'a>> {
        let spec = &self.object["spec"];
        if spec["admission"] == false || *spec.at("evaluation.admission.enabled") == false {
            return Vec::new();
        }
        if self.is_of_expressions() {
            return vec![KyvernoRule {
                policy: self,
                body: spec,
            }];
        }

        let rules = spec.list("rules").iter();
        let at_admission =
            rules.filter(|rule| rule["generate"].is_null() && rule.at("mutate.targets").is_null());
        at_admission
            .map(|body| KyvernoRule { policy: self, body })
            .collect()
    }

    /// With no more than `rules`, and one for the witness.
    pub fn reduced_to(&self, rules: &[KyvernoRule<'_>]) -> Value {
        let mut spec = self.object["spec"].clone();
        if !self.is_of_expressions() {
            let witness = json!({
                "name": WITNESS,
                "match": {"any": [{"resources": {"kinds": ["ConfigMap"]}}]},
                "validate": {"pattern": {"kind": "?*"}},
            });
            let bodies = rules.iter().map(|rule| rule.body.clone());
            spec.set(&["rules"], bodies.chain([witness]).collect::<Value>());
            spec.set(&["background"], false);
        }

        let annotations = self.object.at("metadata.annotations");
        let metadata = json!({"name": self.object.name(), "namespace": self.namespace, "annotations": annotations});
        json!({"apiVersion": self.object.api_version(), "kind": self.object.kind(), "metadata": metadata, "spec": spec})
    }
}

/// Policies of expressions are loaded all or none, so one witness does for them.
pub fn witness_of_expressions(api_version: &str) -> Value {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]});
    json!({
        "apiVersion": api_version,
        "kind": "ValidatingPolicy",
        "metadata": {"name": WITNESS},
        "spec": {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "true"}]},
    })
}

impl KyvernoRule<'_> {
    pub fn name(&self) -> &str {
        self.body.text("name")
    }

    /// "labels/team".
    pub fn full_name(&self) -> String {
        match self.name() {
            "" => self.policy.name(),
            own => format!("{}/{own}", self.policy.name()),
        }
    }

    /// By its kinds alone. A rule for Pods is about their workloads too.
    pub fn may_be_about(&self, step: &Step<'_>) -> bool {
        let has_pods = Workload::of(step.object()).is_some();
        if self.policy.is_of_expressions() {
            let rules = self.body.list("matchConstraints.resourceRules");
            return step
                .resource()
                .is_some_and(|resource| covers(rules, resource))
                || (has_pods && covers_pods(rules));
        }

        let kinds = kinds_matched_by(self.body);
        let is_in_reach =
            self.policy.namespace.is_none() || self.policy.namespace == step.namespace();
        is_in_reach && (may_match(&kinds, &step.key.kind) || (has_pods && may_match(&kinds, "Pod")))
    }

    /// Why it is not run.
    pub fn obstacle(&self) -> Option<&'static str> {
        let text = self.body.to_string();
        if let Some((_, why)) = OBSTACLES.iter().find(|(words, _)| words.is_match(&text)) {
            return Some(why);
        }

        let filters = [&self.body["match"], &self.body["exclude"]]
            .map(Value::to_string)
            .concat();
        if ["\"subjects\":[{", "\"roles\":[\"", "\"clusterRoles\":[\""]
            .iter()
            .any(|key| filters.contains(key))
        {
            Some("it goes by who deploys")
        } else if self.is_only_for("UPDATE", "CREATE") {
            Some("it is only for updates")
        } else if self.policy.is_of_expressions() && self.policy.object.kind() != "ValidatingPolicy"
        {
            Some("kubevet does not run its kind")
        } else if self.is_for_a_custom_kind() {
            Some("it needs a cluster for its kind")
        } else {
            None
        }
    }

    pub fn mutates(&self) -> bool {
        self.body["mutate"].is_object() || self.policy.object.kind() == "MutatingPolicy"
    }

    pub fn spares_updates(&self) -> bool {
        self.is_only_for("CREATE", "UPDATE")
    }

    /// Whether an update may go on to break it, if the live object does.
    pub fn allows_existing_violations(&self) -> bool {
        !self.policy.is_of_expressions()
            && *self.body.at("validate.allowExistingViolations") != false
    }

    /// The other rules are only audited. `namespace` is null for an object without one.
    pub fn is_enforced_in(&self, namespace: &Value) -> bool {
        if self.policy.is_of_expressions() {
            let actions = self.body.list("validationActions");
            return actions.is_empty() || actions.contains(&"Deny".into());
        }

        let (own, spec) = (&self.body["validate"], &self.policy.object["spec"]);
        let overrides = own.list("failureActionOverrides").iter();
        let mut overrides = overrides.chain(spec.list("validationFailureActionOverrides"));
        let action = match overrides.find(|entry| is_for_namespace(entry, namespace)) {
            Some(entry) => entry.text("action"),
            None => own
                .optional_text("failureAction")
                .unwrap_or(spec.text("validationFailureAction")),
        };
        action.eq_ignore_ascii_case("enforce")
    }

    /// Its message, if it has just one and that quotes nothing.
    pub fn literal_message(&self) -> Option<&str> {
        let message = match self.body.list("validations") {
            [only] => only.optional_text("message"),
            _ => self.body.optional_text("validate.message"),
        };
        message.filter(|message| !message.contains("{{"))
    }

    fn is_only_for(&self, operation: &str, other: &str) -> bool {
        let text = self.body.to_string();
        let names = |operation| {
            text.contains(&format!("\"{operation}\"")) || text.contains(&format!("'{operation}'"))
        };
        names(operation) && !names(other)
    }

    fn is_for_a_custom_kind(&self) -> bool {
        let rules = self.body.list("matchConstraints.resourceRules").iter();
        let mut groups = rules.flat_map(|rule| rule.texts("apiGroups"));
        groups.any(is_custom_group)
    }
}

fn is_for_namespace(entry: &Value, namespace: &Value) -> bool {
    let is_named = |name| {
        glob::compile(name, Star::CrossesSlashes).is_ok_and(|name| name.is_match(namespace.name()))
    };
    let (names, selector) = (entry.list("namespaces"), &entry["namespaceSelector"]);

    (!names.is_empty() || selector.is_object())
        && (names.is_empty() || entry.texts("namespaces").any(is_named))
        && (selector.is_null() || selects(selector, namespace))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn with_rule(spec: &Value, test: impl FnOnce(KyvernoRule<'_>)) {
        let object = json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "spec": spec});
        let policy = KyvernoPolicy {
            object: &object,
            edited_by: None,
            namespace: None,
        };
        test(policy.rules()[0]);
    }

    #[rstest]
    #[case::an_api_call(json!({"context": [{"apiCall": {}}]}), true)]
    #[case::a_config_map(json!({"context": [{"configMap": {"name": "a", "namespace": "b"}}]}), true)]
    #[case::within_a_loop(json!({"validate": {"foreach": [{"context": [{"imageRegistry": {}}]}]}}), true)]
    #[case::a_role(json!({"exclude": {"any": [{"clusterRoles": ["cluster-admin"]}]}}), true)]
    #[case::a_variable(json!({"context": [{"variable": {"value": 1}}]}), false)]
    #[case::a_pattern_for_volumes(json!({"validate": {"pattern": {"configMap": {"name": "a"}}}}), false)]
    #[case::a_pattern_for_bindings(json!({"validate": {"pattern": {"subjects": [{"name": "a"}]}}}), false)]
    fn a_rule_is_run_only_if_the_object_alone_decides(
        #[case] rule: Value,
        #[case] is_left_out: bool,
    ) {
        with_rule(&json!({"rules": [rule]}), |rule| {
            assert_eq!(rule.obstacle().is_some(), is_left_out);
        });
    }

    #[rstest]
    #[case::by_default(json!({"rules": [{}]}), false)]
    #[case::by_its_policy(json!({"validationFailureAction": "enforce", "rules": [{}]}), true)]
    #[case::by_itself(json!({"validationFailureAction": "Enforce", "rules": [{"validate": {"failureAction": "Audit"}}]}), false)]
    #[case::for_its_namespace(json!({"validationFailureActionOverrides": [{"action": "Enforce", "namespaces": ["sh*"]}], "rules": [{}]}), true)]
    #[case::for_another(json!({"validationFailureActionOverrides": [{"action": "Enforce", "namespaces": ["db"]}], "rules": [{}]}), false)]
    fn the_nearest_action_counts(#[case] spec: Value, #[case] is_enforced: bool) {
        let namespace = json!({"metadata": {"name": "shop"}});

        with_rule(&spec, |rule| {
            assert_eq!(rule.is_enforced_in(&namespace), is_enforced);
        });
    }
}
