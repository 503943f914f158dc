//! SARIF 2.1.0, as one run.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    mention::{Mention, mentions_without_notes},
    text::{json_text, url_path},
};
use crate::model::{Effect, Place, Report, Rule};

pub fn sarif(report: &Report) -> String {
    let mut rules = BTreeSet::new();
    let mut results = Vec::new();
    let mut notifications = Vec::new();
    for mention in mentions_without_notes(report) {
        rules.insert(mention.finding.rule);
        // Code scanning refuses a result that has no location.
        match &mention.finding.place {
            Some(place) => results.push(result(&mention, place)),
            None => notifications.push(notification(&mention)),
        }
    }

    let has_verdict = report
        .all_findings()
        .all(|(_, finding)| finding.effect != Effect::NoVerdict);
    let run = json!({
        "tool": tool(&rules),
        "invocations": [{
            "executionSuccessful": has_verdict,
            "toolExecutionNotifications": notifications,
        }],
        "columnKind": "unicodeCodePoints",
        "properties": {"clusters": report.clusters},
        "results": results,
    });

    json_text(&json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [run],
    }))
}

fn tool(rules: &BTreeSet<Rule>) -> Value {
    let rules: Vec<Value> = rules
        .iter()
        .map(|rule| json!({"id": rule.name(), "shortDescription": {"text": rule.meaning()}}))
        .collect();

    json!({"driver": {"name": "kubevet", "version": env!("CARGO_PKG_VERSION"), "rules": rules}})
}

fn result(mention: &Mention<'_>, place: &Place) -> Value {
    let finding = mention.finding;
    let mut result = json!({
        "level": finding.effect.severity(),
        "message": message(mention),
        "ruleId": finding.rule.name(),
        "partialFingerprints": {"kubevet/v1": mention.fingerprint()},
        "locations": [{"physicalLocation": {
            "artifactLocation": {"uri": url_path(place.committed_path())},
            "region": {"startLine": place.line, "startColumn": place.column},
        }}],
    });

    if let Some(waived) = &finding.waived {
        result["suppressions"] = json!([{"kind": "external", "justification": waived.reason}]);
    }
    result
}

fn notification(mention: &Mention<'_>) -> Value {
    json!({
        "level": mention.finding.effect.severity(),
        "message": message(mention),
        "descriptor": {"id": mention.finding.rule.name()},
    })
}

fn message(mention: &Mention<'_>) -> Value {
    // In a message, brackets would make a link.
    let text = mention.full_text().replace('[', "\\[").replace(']', "\\]");
    json!({"text": text})
}
