//! What an answer is worth, and what of it may be shown, for an object that was rendered with
//! placeholders for secret values.

use serde_json::Value;

use crate::model::{
    Effect, FieldPath, Finding, Rule,
    secret::{Swapped, has_placeholder},
};

/// These pass on a server's or a webhook's own words.
const QUOTING: [Rule; 7] = [
    Rule::InvalidValue,
    Rule::PolicyDenied,
    Rule::Refused,
    Rule::ServerWarning,
    Rule::WebhookDenied,
    Rule::WebhookUnavailable,
    Rule::WrongType,
];

/// A refusal of the placeholder says nothing about the value that it stands for.
pub fn doubt(finding: &mut Finding, object: &Value, swapped: &Swapped) {
    let field = finding.field.as_ref();
    let value = field.and_then(|field| field.get(object)?.as_str());
    let is_at_it = value.is_some_and(has_placeholder);
    let quotes_it = has_placeholder(&finding.message);
    let is_for_a_guess = is_about_values(finding.rule) && swapped.may_explain(field);

    if finding.rejects() && (is_at_it || quotes_it || is_for_a_guess) {
        let hint = "the real value comes from a Secret, and is not sent in its place; \
                    take it from a ConfigMap, or give it a default";
        finding.effect = Effect::Unchecked;
        finding.hint = Some(hint.into());
    }
}

fn is_about_values(rule: Rule) -> bool {
    let others = [
        Rule::AddressUnavailable,
        Rule::FieldConflict,
        Rule::ImmutableField,
        Rule::PodsRefused,
        Rule::QuotaExceeded,
    ];
    QUOTING.contains(&rule) || others.contains(&rule)
}

/// For a Secret that has got values back. Its template has picked the text around those, so no mask
/// would be sure to find them in a quote.
pub fn hide_the_words(finding: &mut Finding) {
    let field = finding.field.as_ref();
    let is_of_metadata = field.is_some_and(|field| field.starts_with(&FieldPath::of("metadata")));
    if QUOTING.contains(&finding.rule) && !is_of_metadata {
        finding.message =
            "the cluster's words are left out, since this Secret holds values from there".into();
    }
}
