//! SARIF 2.1.0, as one run.

use std::collections::BTreeSet;

use serde_json::json;

use super::{
    groups::{fingerprint, sentence},
    markdown::url_path,
    text::json_text,
};
use crate::model::{Effect, Object, Report};

pub fn sarif(report: &Report) -> String {
    let findings = || {
        report
            .all_findings()
            .filter(|(_, finding)| finding.effect != Effect::Note)
    };
    let rules: BTreeSet<_> = findings().map(|(_, finding)| finding.rule).collect();
    let (mut results, mut notifications) = (Vec::new(), Vec::new());
    for member @ (_, finding) in findings() {
        // In a message, brackets would make a link.
        let text = sentence(&member).replace('[', "\\[").replace(']', "\\]");
        let mut entry = json!({"level": finding.effect.severity(), "message": {"text": text}});
        // Code scanning refuses a result that has no location.
        let Some(place) = &finding.place else {
            entry.set(&["descriptor", "id"], finding.rule.name());
            notifications.push(entry);
            continue;
        };
        entry.set(&["ruleId"], finding.rule.name());
        entry.set(&["partialFingerprints", "kubevet/v1"], fingerprint(&member));
        entry.set(
            &["locations"],
            json!([{"physicalLocation": {
                "artifactLocation": {"uri": url_path(place.committed_path())},
                "region": {"startLine": place.line, "startColumn": place.column},
            }}]),
        );
        finding.waived.iter().for_each(|it| {
            entry.set(
                &["suppressions"],
                json!([{"kind": "external", "justification": it.reason}]),
            )
        });
        results.push(entry);
    }
    let rules: Vec<_> = rules
        .iter()
        .map(|rule| json!({"id": rule.name(), "shortDescription": {"text": rule.meaning()}}))
        .collect();
    json_text(
        &json!({"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [{
            "tool": {"driver": {"name": "kubevet", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "invocations": [{
                "executionSuccessful": findings().all(|(_, finding)| finding.effect != Effect::NoVerdict),
                "toolExecutionNotifications": notifications,
            }],
            "columnKind": "unicodeCodePoints",
            "properties": {"clusters": report.clusters},
            "results": results,
        }]}),
    )
}
