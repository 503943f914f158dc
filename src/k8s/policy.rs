//! Evaluates a ValidatingAdmissionPolicy where no server can: to tell whether its denial of an altered
//! object holds for the real one too, or what it will say once it is in force.

use k8s_openapi::api::admissionregistration::v1::{ValidatingAdmissionPolicySpec, Variable};
use kube_cel::{VapEvaluator, VapExpression};
use regex::{NoExpand, Regex};
use serde::Deserialize;
use serde_json::Value;

use super::{
    cel_cost::{CostedRule, Extent, MAX_RULE_BYTES, MAX_STEPS},
    wording::Denial,
};
use crate::system::stack;

/// The message by which a rule that is false is told from one that cannot be evaluated.
const IS_FALSE: &str = "is false";

/// What a rule may read of a request that is yet to be made.
const BEYOND_THE_OBJECT: [&str; 5] = [
    "authorizer",
    "namespaceObject",
    "oldObject",
    "params",
    "request",
];

/// An object that was altered in order to ask about it.
pub struct Substitution<'a> {
    pub real: &'a Value,
    /// As admission saw it.
    pub asked: &'a Value,
    /// The names of the fields in which the two differ.
    pub fields: &'a [&'a str],
}

/// What a denial of the altered object is due to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    RealObject,
    OnlyTheSubstitution,
    Undecided,
}

/// What a policy says of an object that it applies to.
#[derive(Debug, PartialEq, Eq)]
pub enum Ruling {
    Allows,
    /// With the message or the rule of the validation that fails.
    Denies(String),
    Undecided,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Evaluation {
    Passes,
    Fails,
    /// It reads parameters, uses what this evaluator lacks, or costs too much.
    Unknown,
}

pub fn ruling(policy: &Value, object: &Value) -> Ruling {
    let Ok(policy) = ValidatingAdmissionPolicySpec::deserialize(&policy["spec"]) else {
        return Ruling::Undecided;
    };
    let evaluate_alone = |rule: &str| {
        if BEYOND_THE_OBJECT.iter().any(|name| reads(rule, name)) {
            return Evaluation::Unknown;
        }
        evaluate(rule, object)
    };

    for condition in policy.match_conditions.iter().flatten() {
        match evaluate_alone(&condition.expression) {
            Evaluation::Passes => {}
            Evaluation::Fails => return Ruling::Allows,
            Evaluation::Unknown => return Ruling::Undecided,
        }
    }

    let variables = policy.variables.unwrap_or_default();
    let mut ruling = Ruling::Allows;
    for validation in policy.validations.into_iter().flatten() {
        let rule = with_variables_inlined(&validation.expression, &variables);
        match rule.map_or(Evaluation::Unknown, |rule| evaluate_alone(&rule)) {
            Evaluation::Passes => {}
            Evaluation::Fails => {
                return Ruling::Denies(validation.message.unwrap_or(validation.expression));
            }
            Evaluation::Unknown => ruling = Ruling::Undecided,
        }
    }
    ruling
}

/// The rule by which the policy has denied, with its variables written out.
pub fn failed_rule(policy: &Value, denial: &Denial) -> Option<String> {
    let policy = ValidatingAdmissionPolicySpec::deserialize(&policy["spec"]).ok()?;
    let validations = policy.validations?;
    let failed = match &validations[..] {
        [only] => only,
        all => all.iter().find(|validation| {
            denial.ends_in(
                validation
                    .message
                    .as_ref()
                    .unwrap_or(&validation.expression),
            )
        })?,
    };
    with_variables_inlined(&failed.expression, &policy.variables.unwrap_or_default())
}

/// `denial` is that of the altered object, by this policy.
pub fn blame(policy: &Value, denial: &Denial, substitution: &Substitution<'_>) -> Blame {
    let Ok(policy) = ValidatingAdmissionPolicySpec::deserialize(&policy["spec"]) else {
        return Blame::Undecided;
    };
    let mut conditions = policy.match_conditions.iter().flatten();
    if conditions.any(|condition| substitution.is_read_by(&condition.expression)) {
        return Blame::Undecided;
    }

    let variables = policy.variables.unwrap_or_default();
    let mut explains_the_denial = false;
    let mut reads_the_fields = false;
    let mut leaves_doubt = false;
    for validation in policy.validations.iter().flatten() {
        let Some(rule) = with_variables_inlined(&validation.expression, &variables) else {
            return Blame::Undecided;
        };
        let on_real = evaluate(&rule, substitution.real);

        if substitution.is_read_by(&rule) {
            reads_the_fields = true;
            match on_real {
                Evaluation::Fails => return Blame::RealObject,
                Evaluation::Unknown => leaves_doubt = true,
                Evaluation::Passes => {
                    explains_the_denial |=
                        evaluate(&rule, substitution.asked) != Evaluation::Passes;
                }
            }
        } else if denial.ends_in(
            validation
                .message
                .as_ref()
                .unwrap_or(&validation.expression),
        ) {
            return Blame::RealObject;
        } else {
            // It may hide behind the denial, or only miss a default that the server fills in.
            leaves_doubt |= on_real == Evaluation::Fails;
            // With words that are computed, it may be the very rule that denied.
            leaves_doubt |=
                on_real == Evaluation::Unknown && validation.message_expression.is_some();
        }
    }

    if reads_the_fields && leaves_doubt {
        Blame::Undecided
    } else if explains_the_denial {
        Blame::OnlyTheSubstitution
    } else {
        Blame::RealObject
    }
}

impl Substitution<'_> {
    fn is_read_by(&self, rule: &str) -> bool {
        self.fields.iter().any(|field| reads(rule, field))
    }
}

fn reads(rule: &str, name: &str) -> bool {
    let mut words = rule.split(|character: char| !character.is_alphanumeric());
    words.any(|word| word == name)
}

/// A variable may use those before it, so the last goes in first. It is `None` if the rule
/// grows too long, as it does where each uses the one before it twice.
fn with_variables_inlined(rule: &str, variables: &[Variable]) -> Option<String> {
    let mut rule = rule.to_owned();
    for variable in variables.iter().rev() {
        if let Ok(uses) = Regex::new(&format!(
            r"\bvariables\.{}\b",
            regex::escape(&variable.name)
        )) {
            let value = format!("({})", variable.expression);
            if rule.len() + uses.find_iter(&rule).count() * value.len() > MAX_RULE_BYTES {
                return None;
            }
            rule = uses.replace_all(&rule, NoExpand(&value)).into_owned();
        }
    }
    Some(rule)
}

fn evaluate(rule: &str, object: &Value) -> Evaluation {
    let expression = VapExpression {
        expression: rule.into(),
        message: Some(IS_FALSE.into()),
        message_expression: None,
    };
    let results = stack::isolated(|| {
        if CostedRule::parse(rule).steps(&[("object", Extent::of(object))]) > MAX_STEPS {
            return Vec::new();
        }
        VapEvaluator::builder()
            .object(object.clone())
            .build()
            .evaluate(&[expression])
    });

    match results.unwrap_or_default().first() {
        Some(result) if result.passed => Evaluation::Passes,
        Some(result) if result.message.as_deref() == Some(IS_FALSE) => Evaluation::Fails,
        _ => Evaluation::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;
    use crate::k8s::wording::Cause;

    const NOT_DEFAULT: &str = "object.spec.serviceAccountName != 'default'";
    const NO_TOKEN: &str = "has(object.spec.automountServiceAccountToken)";

    fn blame_for_validations(validations: &[Value], denial: &str) -> Blame {
        let account = json!({"name": "account", "expression": "object.spec.serviceAccountName"});
        let policy = json!({"spec": {"validations": validations, "variables": [account]}});
        let substitution = Substitution {
            real: &json!({"spec": {"serviceAccountName": "web"}}),
            asked: &json!({"spec": {"serviceAccountName": "default"}}),
            fields: &["serviceAccountName", "serviceAccount"],
        };
        blame(&policy, &Denial::new(Cause::Other, denial), &substitution)
    }

    /// The first of the rules is the one that denied.
    fn blame_for(rules: &[&str]) -> Blame {
        let validations: Vec<_> = rules
            .iter()
            .map(|rule| json!({"expression": rule}))
            .collect();
        blame_for_validations(&validations, &format!("failed expression: {}", rules[0]))
    }

    #[test]
    fn a_rule_that_cannot_be_ruled_out_leaves_the_denial_undecided() {
        let by_parameter = json!({"expression": "params.allows", "messageExpression": "'no'"});
        let validations = [by_parameter, json!({"expression": NOT_DEFAULT})];

        assert_eq!(blame_for_validations(&validations, "no"), Blame::Undecided);
    }

    #[rstest]
    #[case::about_the_default_account(&[NOT_DEFAULT], Blame::OnlyTheSubstitution)]
    #[case::through_a_variable(&["variables.account != 'default'"], Blame::OnlyTheSubstitution)]
    #[case::about_a_field_with_a_like_name(&[NO_TOKEN], Blame::RealObject)]
    #[case::about_the_real_one_too(&["object.spec.serviceAccountName == 'x'"], Blame::RealObject)]
    #[case::by_another_rule_of_the_policy(&[NO_TOKEN, NOT_DEFAULT], Blame::RealObject)]
    #[case::with_another_rule_behind_it(&[NOT_DEFAULT, NO_TOKEN], Blame::Undecided)]
    #[case::by_a_rule_that_costs_too_much(
        &["lists.range(99999).all(a, lists.range(99999).all(b, variables.account != ''))"],
        Blame::Undecided
    )]
    #[case::by_a_parameter(&["object.spec.serviceAccountName in params.names"], Blame::Undecided)]
    fn a_denial_is_due_to_the_substitute_only_if_the_real_object_passes(
        #[case] rules: &[&str],
        #[case] expected: Blame,
    ) {
        assert_eq!(blame_for(rules), expected);
    }

    #[rstest]
    #[case("object.spec.replicas <= 3", Ruling::Allows)]
    #[case("object.spec.replicas <= 1", Ruling::Denies("object.spec.replicas <= 1".into()))]
    #[case("oldObject != null && object.spec.replicas <= 1", Ruling::Undecided)]
    #[case("object.spec.replicas <= params.most", Ruling::Undecided)]
    fn a_ruling_is_given_only_where_the_object_alone_decides(
        #[case] rule: &str,
        #[case] expected: Ruling,
    ) {
        let policy = json!({"spec": {"validations": [{"expression": rule}]}});

        assert_eq!(ruling(&policy, &json!({"spec": {"replicas": 2}})), expected);
    }
}
