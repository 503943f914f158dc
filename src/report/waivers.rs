//! Findings that a team has decided to live with. They stay in the report, and do not decide the
//! outcome.

use globset::GlobSet;
use k8s_openapi::jiff::civil::Date;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    model::{Effect, Finding, ObjectKey, Report, Rule, Waived, did_you_mean},
    repo::glob::{self, BadGlob, Star},
};

/// An entry of `waivers` in `.kubevet.yaml`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "WrittenWaiver")]
pub struct Waiver {
    rule: Rule,
    object: Option<GlobSet>,
    file: Option<GlobSet>,
    reason: String,
    expires: Option<Date>,
}

/// A finding that is listed, but does not decide the outcome.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WrittenWaiver {
    /// The name of the finding's rule.
    rule: String,
    /// Kind/name or Kind/namespace/name, with * as a wildcard.
    object: Option<String>,
    /// A glob on the path from the repository's root.
    file: Option<String>,
    /// Why the finding is acceptable. Every report shows it.
    #[schemars(length(min = 1))]
    reason: String,
    /// The last day on which it holds, in UTC.
    #[schemars(extend("format" = "date"))]
    expires: Option<String>,
}

/// What is wrong with a waiver as it is written.
#[derive(Debug, thiserror::Error)]
pub enum WaiverError {
    #[error("there is no rule `{name}`; {hint}")]
    UnknownRule { name: String, hint: String },
    #[error(transparent)]
    Glob(#[from] BadGlob),
    #[error("`object` is Kind/name or Kind/namespace/name, and may have `*`")]
    NoObject,
    #[error("a waiver needs a reason")]
    NoReason,
    #[error("`expires` is a date such as 2030-01-31")]
    NoDate,
}

/// Marks the findings that a waiver covers, and warns of each waiver that has expired.
pub fn apply(waivers: &[Waiver], today: Date, report: &mut Report) {
    let mut valid = Vec::new();
    let mut warnings = Vec::new();
    for waiver in waivers {
        match waiver.expires {
            Some(last_day) if last_day < today => warnings.push(waiver.expired_on(last_day)),
            _ => valid.push(waiver),
        }
    }

    for finding in &mut report.findings {
        finding.waived = waive(&valid, finding.object.as_deref(), finding);
    }
    for result in &mut report.results {
        for finding in &mut result.findings {
            finding.waived = waive(&valid, Some(&result.key), finding);
        }
    }

    report.findings.extend(warnings);
}

fn waive(waivers: &[&Waiver], object: Option<&ObjectKey>, finding: &Finding) -> Option<Waived> {
    // Waivers come with the change, so they cannot give a run a verdict or hide their own edit.
    if finding.effect == Effect::NoVerdict || finding.rule == Rule::ConfigChanged {
        return None;
    }

    let names = object.map(names_of).unwrap_or_default();
    let waiver = waivers
        .iter()
        .find(|waiver| waiver.covers(&names, finding))?;
    Some(Waived {
        reason: waiver.reason.clone(),
        expires: waiver.expires.map(|date| date.to_string()),
    })
}

/// The two ways in which a waiver may name it.
fn names_of(object: &ObjectKey) -> Vec<String> {
    let ObjectKey { kind, name, .. } = object;
    let mut names = vec![format!("{kind}/{name}")];
    if let Some(namespace) = &object.namespace {
        names.push(format!("{kind}/{namespace}/{name}"));
    }
    names
}

impl Waiver {
    fn covers(&self, object_names: &[String], finding: &Finding) -> bool {
        finding.rule == self.rule && self.covers_object(object_names) && self.covers_file(finding)
    }

    fn covers_object(&self, names: &[String]) -> bool {
        let Some(pattern) = &self.object else {
            return true;
        };
        names.iter().any(|name| pattern.is_match(name))
    }

    fn covers_file(&self, finding: &Finding) -> bool {
        let Some(pattern) = &self.file else {
            return true;
        };
        let mut places = finding.place.iter().chain(finding.place_in_template());
        places.any(|place| pattern.is_match(place.committed_path()))
    }

    fn expired_on(&self, last_day: Date) -> Finding {
        let rule = self.rule.name();
        let message = format!(
            "the waiver of {rule} expired on {last_day}: {}",
            self.reason
        );
        Finding::warning(Rule::WaiverExpired, message).hint("remove the waiver, or renew it")
    }
}

impl TryFrom<WrittenWaiver> for Waiver {
    type Error = WaiverError;

    fn try_from(written: WrittenWaiver) -> Result<Self, WaiverError> {
        if written.reason.trim().is_empty() {
            return Err(WaiverError::NoReason);
        }
        Ok(Self {
            rule: rule_named(written.rule)?,
            object: written.object.as_deref().map(object_pattern).transpose()?,
            file: written.file.as_deref().map(pattern).transpose()?,
            reason: written.reason,
            expires: written.expires.as_deref().map(date).transpose()?,
        })
    }
}

fn rule_named(name: String) -> Result<Rule, WaiverError> {
    if let Some(rule) = Rule::ALL.iter().find(|rule| rule.name() == name) {
        return Ok(*rule);
    }

    let names = Rule::ALL.iter().map(|rule| rule.name());
    let hint = did_you_mean(&name, names);
    let hint = hint.unwrap_or_else(|| "a report names each finding's rule".into());
    Err(WaiverError::UnknownRule { name, hint })
}

fn object_pattern(text: &str) -> Result<GlobSet, WaiverError> {
    let pattern = pattern(text)?;
    if !text.contains(['/', '*']) {
        return Err(WaiverError::NoObject);
    }
    Ok(pattern)
}

fn pattern(text: &str) -> Result<GlobSet, WaiverError> {
    Ok(glob::compile(text, Star::CrossesSlashes)?)
}

fn date(text: &str) -> Result<Date, WaiverError> {
    text.parse().or(Err(WaiverError::NoDate))
}

#[cfg(test)]
mod tests {
    use k8s_openapi::jiff::civil::date;
    use rstest::rstest;
    use serde_json::{Value, json};

    use super::*;

    fn waiver(written: Value) -> Waiver {
        serde_json::from_value(written).unwrap()
    }

    #[rstest]
    #[case("Deployment/web", true)]
    #[case("Deployment/shop/web", true)]
    #[case("Deployment/shop/*", true)]
    #[case("Deployment/billing/web", false)]
    #[case("Service/web", false)]
    fn an_object_is_named_with_or_without_its_namespace(
        #[case] object: &str,
        #[case] is_covered: bool,
    ) {
        let waiver = waiver(json!({"rule": "refused", "object": object, "reason": "known"}));
        let key = ObjectKey::new("apps", "Deployment", Some("shop"), "web");

        assert_eq!(waiver.covers_object(&names_of(&key)), is_covered);
    }

    #[test]
    fn a_run_without_a_verdict_cannot_be_waived() {
        let waiver = waiver(json!({"rule": "no-cluster", "reason": "known"}));
        let finding = Finding::no_verdict(Rule::NoCluster, "there is no kubeconfig");

        assert_eq!(waive(&[&waiver], None, &finding), None);
    }

    #[rstest]
    #[case::last_day(date(2030, 1, 31), true)]
    #[case::day_after(date(2030, 2, 1), false)]
    fn a_waiver_holds_through_its_last_day(#[case] today: Date, #[case] holds: bool) {
        let waiver = waiver(json!({"rule": "refused", "reason": "known", "expires": "2030-01-31"}));
        let mut report = Report::default();
        report.findings.push(Finding::error(Rule::Refused, "no"));

        apply(&[waiver], today, &mut report);

        assert_eq!(report.findings[0].waived.is_some(), holds);
    }
}
