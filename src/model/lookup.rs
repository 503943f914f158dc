//! What a read gives: found, absent, or unknown. Unknown never becomes absent.

use super::{Effect, Failure, Finding, Rule, list_some};

/// The result of a read. No method folds `Unknown` into `Absent`, so each caller has to say what a
/// failed read means to it.
#[must_use]
#[derive(Clone, Debug, PartialEq)]
pub enum Lookup<T> {
    Found(T),
    Absent,
    Unknown(Unread),
}

/// A read that failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot {read}: {failure}")]
pub struct Unread {
    /// In the words of RBAC, such as `list resourcequotas in shop`.
    pub read: String,
    pub failure: Failure,
}

impl<T> Lookup<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Lookup<U> {
        match self {
            Self::Found(found) => Lookup::Found(convert(found)),
            Self::Absent => Lookup::Absent,
            Self::Unknown(unread) => Lookup::Unknown(unread),
        }
    }

    pub fn as_ref(&self) -> Lookup<&T> {
        match self {
            Self::Found(found) => Lookup::Found(found),
            Self::Absent => Lookup::Absent,
            Self::Unknown(unread) => Lookup::Unknown(unread.clone()),
        }
    }

    /// For callers that pass a failed read on with `?`.
    pub fn known(self) -> Result<Option<T>, Unread> {
        match self {
            Self::Found(found) => Ok(Some(found)),
            Self::Absent => Ok(None),
            Self::Unknown(unread) => Err(unread),
        }
    }

    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }
}

impl Unread {
    /// For a read that supports a check. A missing right is a warning, and an outage leaves the run
    /// without a verdict. `consequence` follows "so", as in "quota was not added up".
    pub fn finding(&self, consequence: &str) -> Finding {
        let what = format!("cannot {}, so {consequence}", self.read);
        match &self.failure {
            Failure::NoAccess(_) => Finding::warning(Rule::NoAccess, what)
                .hint("let the checker read that; `kubevet rbac` prints the rights that it needs"),
            // One finding speaks for all that the cluster was not asked.
            Failure::NotConnected(finding) => (**finding).clone(),
            outage => outage
                .finding()
                .with_effect(Effect::NoVerdict)
                .prefixed(&what),
        }
    }

    /// The same for reads with one consequence: one finding for the missing rights, and one for the
    /// outages.
    pub fn findings(reads: &[Self], consequence: &str) -> Vec<Finding> {
        // A run that is cut short says so itself.
        let failed = reads
            .iter()
            .filter(|unread| !matches!(unread.failure, Failure::Stopped(_)));
        let (forbidden, outages): (Vec<_>, Vec<_>) =
            failed.partition(|unread| unread.failure.is_missing_right());

        let mut findings = Vec::new();
        for alike in [outages, forbidden] {
            if let Some(first) = alike.first() {
                let names: Vec<_> = alike.iter().map(|unread| &unread.read).collect();
                let together = Self {
                    read: list_some(&names, 8),
                    failure: first.failure.clone(),
                };
                findings.push(together.finding(consequence));
            }
        }
        findings
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finding_for(failure: Failure) -> Finding {
        let read = "list services".into();
        Unread { read, failure }.finding("addresses were not checked")
    }

    #[test]
    fn a_missing_right_is_a_warning_that_names_the_read() {
        let finding = finding_for(Failure::NoAccess("forbidden".into()));

        assert_eq!(finding.effect, Effect::Warning);
        assert_eq!(
            finding.message,
            "cannot list services, so addresses were not checked"
        );
    }

    #[test]
    fn an_outage_gives_no_verdict() {
        let finding = finding_for(Failure::Unreachable("connection reset".into()));

        assert_eq!(finding.effect, Effect::NoVerdict);
        assert_eq!(finding.rule, Rule::ClusterUnreachable);
    }
}
