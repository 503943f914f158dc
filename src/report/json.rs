//! The JSON report. Fields may be added; those here keep their names and meanings.

use serde::Serialize;

use super::text::json_text;
use crate::model::{
    Action, Checker, ClusterInfo, Effect, Fate, FieldChange, Finding, ObjectResult, Related,
    Relation, RemovedObject, Report, Summary, Waived,
};

const SCHEMA_VERSION: u32 = 1;

#[derive(Serialize)]
struct JsonReport<'a> {
    schema_version: u32,
    outcome: &'static str,
    incomplete: bool,
    summary: Summary,
    clusters: &'a [ClusterInfo],
    commit: &'a Option<String>,
    files_passed_over: usize,
    results: Vec<JsonObject<'a>>,
    removed: Vec<JsonRemoved<'a>>,
    findings: Vec<JsonFinding<'a>>,
}

#[derive(Serialize)]
struct JsonObject<'a> {
    unit: &'a str,
    api_version: &'a str,
    kind: &'a str,
    namespace: &'a Option<String>,
    name: &'a str,
    file: Option<&'a str>,
    line: Option<usize>,
    verdict: &'static str,
    checked_by: Option<&'static str>,
    action: Option<&'static str>,
    deployer: &'a Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: &'a Option<Vec<FieldChange>>,
    findings: Vec<JsonFinding<'a>>,
}

#[derive(Serialize)]
struct JsonRemoved<'a> {
    unit: &'a str,
    kind: &'a str,
    namespace: &'a Option<String>,
    name: &'a str,
    fate: Fate,
}

#[derive(Serialize)]
struct JsonFinding<'a> {
    severity: &'static str,
    effect: Effect,
    rule: &'static str,
    message: &'a str,
    hint: &'a Option<String>,
    field: Option<String>,
    file: Option<&'a str>,
    line: Option<usize>,
    related: Vec<JsonRelated<'a>>,
    waived: &'a Option<Waived>,
    already_failing: bool,
    on_merge_base: bool,
}

#[derive(Serialize)]
struct JsonRelated<'a> {
    /// `None` for the template or the base of the finding's own.
    object: Option<String>,
    file: &'a str,
    line: usize,
}

pub fn json(report: &Report) -> String {
    json_text(&JsonReport {
        schema_version: SCHEMA_VERSION,
        outcome: report.outcome().name(),
        incomplete: report.is_incomplete(),
        summary: report.summary(),
        clusters: &report.clusters,
        commit: &report.commit,
        files_passed_over: report.files_passed_over,
        results: report.results.iter().map(json_object).collect(),
        removed: report.removed.iter().map(json_removed).collect(),
        findings: report.findings.iter().map(json_finding).collect(),
    })
}

fn json_object(result: &ObjectResult) -> JsonObject<'_> {
    JsonObject {
        unit: &result.unit,
        api_version: &result.api_version,
        kind: &result.key.kind,
        namespace: &result.key.namespace,
        name: &result.key.name,
        file: result.place.as_ref().map(|place| place.file.as_str()),
        line: result.place.as_ref().map(|place| place.line),
        verdict: result.verdict.name(),
        checked_by: result.checked_by.map(Checker::name),
        action: result.verdict.action().map(Action::name),
        deployer: &result.deployer,
        diff: &result.diff,
        findings: result.findings.iter().map(json_finding).collect(),
    }
}

fn json_removed(object: &RemovedObject) -> JsonRemoved<'_> {
    JsonRemoved {
        unit: &object.unit,
        kind: &object.key.kind,
        namespace: &object.key.namespace,
        name: &object.key.name,
        fate: object.fate,
    }
}

fn json_finding(finding: &Finding) -> JsonFinding<'_> {
    JsonFinding {
        severity: finding.effect.severity(),
        effect: finding.effect,
        rule: finding.rule.name(),
        message: &finding.message,
        hint: &finding.hint,
        field: finding.field.as_ref().map(ToString::to_string),
        file: finding.place.as_ref().map(|place| place.file.as_str()),
        line: finding.place.as_ref().map(|place| place.line),
        related: finding.related.iter().map(json_related).collect(),
        waived: &finding.waived,
        already_failing: finding.is_already_failing(),
        on_merge_base: finding.existing,
    }
}

fn json_related(related: &Related) -> JsonRelated<'_> {
    let object = match &related.relation {
        Relation::Template => None,
        Relation::OtherObject(key) => Some(key.to_string()),
    };
    JsonRelated {
        object,
        file: &related.place.file,
        line: related.place.line,
    }
}
