//! GitLab's Code Quality report.

use std::collections::HashSet;

use serde_json::json;

use super::{
    groups::{fingerprint, sentence},
    text::{json_text, one_line},
};
use crate::model::{Effect, Report};

pub fn code_quality(report: &Report) -> String {
    let mut seen = HashSet::new();
    let findings = report
        .all_findings()
        .filter(|(_, finding)| finding.effect != Effect::Note);
    let entries = findings.filter_map(|member @ (_, finding)| {
        let severity = match finding.effect {
            _ if finding.waived.is_some() => "info",
            Effect::Rejects => "blocker",
            Effect::NoVerdict | Effect::Unchecked => "major",
            Effect::Fallback | Effect::Warning | Effect::Note => "minor",
        };
        // GitLab stops reading at the first entry without a location.
        let (path, line) = finding
            .place
            .as_ref()
            .map_or((".gitlab-ci.yml", 1), |place| {
                (place.committed_path(), place.line)
            });
        let fingerprint = fingerprint(&member);
        seen.insert(fingerprint.clone()).then(|| {
            json!({
                "description": one_line(&sentence(&member)),
                "check_name": finding.rule.name(),
                "fingerprint": fingerprint,
                "severity": severity,
                "location": {"path": path, "lines": {"begin": line}},
            })
        })
    });
    json_text(&entries.collect::<Vec<_>>())
}
