//! GitLab's Code Quality report.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{
    mention::mentions_without_notes,
    text::{json_text, one_line},
};
use crate::model::{Effect, Finding, Report};

pub fn code_quality(report: &Report) -> String {
    let mut fingerprints = HashSet::new();
    let mut issues = Vec::new();

    for mention in mentions_without_notes(report) {
        let fingerprint = mention.fingerprint();
        let is_new = fingerprints.insert(fingerprint.clone());
        if is_new {
            issues.push(json!({
                "description": one_line(&mention.full_text().replace('\n', "; ")),
                "check_name": mention.finding.rule.name(),
                "fingerprint": fingerprint,
                "severity": severity(mention.finding),
                "location": location(mention.finding),
            }));
        }
    }

    json_text(&issues)
}

fn severity(finding: &Finding) -> &'static str {
    if finding.waived.is_some() {
        return "info";
    }
    match finding.effect {
        Effect::Rejects => "blocker",
        Effect::NoVerdict | Effect::Unchecked => "major",
        Effect::Fallback | Effect::Warning | Effect::Note => "minor",
    }
}

fn location(finding: &Finding) -> Value {
    match &finding.place {
        Some(place) => json!({"path": place.committed_path(), "lines": {"begin": place.line}}),
        // GitLab stops reading at the first entry without a location.
        None => json!({"path": ".gitlab-ci.yml", "lines": {"begin": 1}}),
    }
}
