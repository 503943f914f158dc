//! SARIF 2.1.0, as one run.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    mention::{Mention, mentions_without_notes},
    text::{json_text, url_path},
};
use crate::model::{Effect, Place, Related, Report, Rule};

pub fn sarif(report: &Report) -> String {
    let mut rules = BTreeSet::new();
    let mut results = Vec::new();
    let mut notifications = Vec::new();
    for mention in mentions_without_notes(report) {
        rules.insert(mention.finding.rule);
        // Code scanning refuses a result that has no location, and opens an alert for a suppressed one.
        match &mention.finding.place {
            Some(place) if mention.finding.waived.is_none() => {
                results.push(result(&mention, place));
            }
            _ => notifications.push(notification(&mention)),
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
    let rules: Vec<Value> = rules.iter().copied().map(descriptor).collect();
    json!({"driver": {"name": "kubevet", "version": env!("CARGO_PKG_VERSION"), "rules": rules}})
}

fn descriptor(rule: Rule) -> Value {
    json!({
        "id": rule.name(),
        "shortDescription": {"text": rule.meaning()},
        "help": {"text": rule.remedy()},
        "helpUri": rule.page(),
    })
}

fn result(mention: &Mention<'_>, place: &Place) -> Value {
    let finding = mention.finding;
    let mut result = json!({
        "level": finding.effect.severity(),
        "message": message(mention),
        "ruleId": finding.rule.name(),
        "partialFingerprints": {"kubevet/v1": mention.fingerprint()},
        "locations": [location(place)],
    });

    if !finding.related.is_empty() {
        result["relatedLocations"] = finding
            .related
            .iter()
            .zip(1..)
            .map(related_location)
            .collect();
    }
    result
}

fn location(place: &Place) -> Value {
    json!({"physicalLocation": {
        "artifactLocation": {"uri": url_path(place.committed_path())},
        "region": {"startLine": place.line, "startColumn": place.column},
    }})
}

fn related_location((related, id): (&Related, usize)) -> Value {
    let mut location = location(&related.place);
    location["id"] = id.into();
    location["message"] = text(&format!("{} this line", related.relation));
    location
}

fn notification(mention: &Mention<'_>) -> Value {
    let finding = mention.finding;
    let level = match finding.waived {
        Some(_) => Effect::Note.severity(),
        None => finding.effect.severity(),
    };
    json!({
        "level": level,
        "message": message(mention),
        "descriptor": {"id": finding.rule.name()},
        "locations": Vec::from_iter(finding.place.as_ref().map(location)),
    })
}

fn message(mention: &Mention<'_>) -> Value {
    text(&mention.full_text())
}

fn text(plain: &str) -> Value {
    // In a message, brackets would make a link.
    json!({"text": plain.replace('[', "\\[").replace(']', "\\]")})
}
