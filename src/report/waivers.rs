//! Findings that a team has decided to live with. They stay in the report, and no longer decide the outcome.

use globset::{Glob, GlobMatcher};
use k8s_openapi::jiff::civil::Date;
use serde::{Deserialize, Deserializer, de::Error};

use crate::model::{Effect, Finding, ObjectKey, Report, Rule, Waived, did_you_mean};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Waiver {
    #[serde(deserialize_with = "rule")]
    rule: Rule,
    #[serde(default, deserialize_with = "object")]
    object: Option<GlobMatcher>,
    #[serde(default, deserialize_with = "glob")]
    file: Option<GlobMatcher>,
    #[serde(deserialize_with = "reason")]
    reason: String,
    #[serde(default, deserialize_with = "date")]
    expires: Option<Date>,
}

fn rule<'de, D: Deserializer<'de>>(input: D) -> Result<Rule, D::Error> {
    let name = String::deserialize(input)?;
    Rule::ALL
        .iter()
        .copied()
        .find(|rule| rule.name() == name)
        .ok_or_else(|| {
            let hint = did_you_mean(&name, Rule::ALL.iter().map(|rule| rule.name()));
            D::Error::custom(format!(
                "there is no rule `{name}`; {}",
                hint.as_deref()
                    .unwrap_or("a report names each finding's rule")
            ))
        })
}

fn glob<'de, D: Deserializer<'de>>(input: D) -> Result<Option<GlobMatcher>, D::Error> {
    Ok(Some(
        Glob::new(&String::deserialize(input)?)
            .map_err(D::Error::custom)?
            .compile_matcher(),
    ))
}

fn object<'de, D: Deserializer<'de>>(input: D) -> Result<Option<GlobMatcher>, D::Error> {
    let pattern = glob(input)?.filter(|pattern| pattern.glob().glob().contains(['/', '*']));
    pattern.map(Some).ok_or_else(|| {
        D::Error::custom("`object` is Kind/name or Kind/namespace/name, and may have `*`")
    })
}

fn reason<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    Some(String::deserialize(input)?)
        .filter(|it| !it.trim().is_empty())
        .ok_or_else(|| D::Error::custom("a waiver needs a reason"))
}

fn date<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Date>, D::Error> {
    String::deserialize(input)?
        .parse()
        .map(Some)
        .map_err(|_| D::Error::custom("`expires` is a date such as 2030-01-31"))
}

impl Waiver {
    fn covers(&self, key: Option<&ObjectKey>, finding: &Finding) -> bool {
        let names = |key: &ObjectKey| {
            [
                format!("{}/{}", key.kind, key.name),
                key.to_string().replacen(' ', "/", 1),
            ]
        };
        // A run without a verdict stays one, whatever the change's own configuration says.
        finding.rule == self.rule
            && finding.effect != Effect::NoVerdict
            && finding.rule != Rule::ConfigChanged
            && self.object.as_ref().is_none_or(|glob| {
                key.is_some_and(|key| names(key).iter().any(|name| glob.is_match(name)))
            })
            && self.file.as_ref().is_none_or(|glob| {
                finding
                    .place
                    .as_ref()
                    .is_some_and(|place| glob.is_match(place.committed_path()))
            })
    }
}

pub fn apply(waivers: &[Waiver], today: Date, report: &mut Report) {
    let (valid, expired): (Vec<_>, Vec<_>) = waivers
        .iter()
        .partition(|waiver| waiver.expires.is_none_or(|last| today <= last));
    let of_objects = report.results.iter_mut().flat_map(|result| {
        let key = &result.key;
        result
            .findings
            .iter_mut()
            .map(move |finding| (Some(key), finding))
    });
    for (key, finding) in
        of_objects.chain(report.findings.iter_mut().map(|finding| (None, finding)))
    {
        let waiver = valid.iter().find(|waiver| waiver.covers(key, finding));
        finding.waived = waiver.map(|it| Waived {
            reason: it.reason.clone(),
            expires: it.expires.map(|date| date.to_string()),
        });
    }
    report.findings.extend(expired.iter().filter_map(|waiver| {
        let message = format!(
            "the waiver of {} expired on {}: {}",
            waiver.rule.name(),
            waiver.expires?,
            waiver.reason
        );
        Some(Finding::warning(Rule::WaiverExpired, message).hint("remove the waiver, or renew it"))
    }));
}
