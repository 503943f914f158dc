//! A run that cannot start. It still makes a report, so that every report file is written.

use crate::model::{Finding, HintedError, Report, Rule};

/// Why a run cannot start.
pub struct Unusable(Vec<Finding>);

impl From<Vec<Finding>> for Unusable {
    fn from(findings: Vec<Finding>) -> Self {
        Self(findings)
    }
}

impl From<anyhow::Error> for Unusable {
    fn from(error: anyhow::Error) -> Self {
        let mut causes = Vec::new();
        let mut hint = "see `kubevet check --help`";
        for cause in error.chain() {
            if let Some(hinted) = cause.downcast_ref::<HintedError>() {
                causes.push(hinted.message.clone());
                hint = &hinted.hint;
            } else {
                causes.push(cause.to_string());
            }
        }

        let finding = Finding::no_verdict(Rule::Usage, causes.join(": ")).hint(hint);
        Self(vec![finding])
    }
}

/// For a command that makes no report.
impl From<Unusable> for anyhow::Error {
    fn from(Unusable(findings): Unusable) -> Self {
        let lines = findings.iter().map(|finding| match &finding.place {
            Some(place) => format!("{place}: {}", finding.message),
            None => finding.message.clone(),
        });
        let hint = findings.iter().find_map(|finding| finding.hint.clone());
        HintedError::new(Vec::from_iter(lines).join("; "), hint.unwrap_or_default()).into()
    }
}

impl From<Unusable> for Report {
    fn from(Unusable(findings): Unusable) -> Self {
        Self {
            findings,
            ..Self::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    #[test]
    fn the_hint_of_a_cause_becomes_the_findings() {
        let error = anyhow!(HintedError::new("no such commit", "fetch it")).context("no base");
        let Unusable(findings) = error.into();

        assert_eq!(findings[0].message, "no base: no such commit");
        assert_eq!(findings[0].hint.as_deref(), Some("fetch it"));
    }

    #[test]
    fn a_semicolon_in_a_path_starts_no_hint() {
        let Unusable(findings) = anyhow!("cannot read a; b.yaml").into();

        assert_eq!(findings[0].message, "cannot read a; b.yaml");
    }
}
