//! A failure is an error only if helmfile had all that it has in a deploy.

use std::collections::BTreeSet;

use super::withheld::WithheldPart;
use crate::{
    model::{Finding, Rule, list_some},
    source::not_rendered,
};

const MOST_ENVIRONMENTS_SHOWN: usize = 8;

/// What helmfile may have lacked for one state file.
#[derive(Clone, Copy)]
pub(super) enum Uncertainty<'a> {
    None,
    /// The helmfile has these environments, and not the default one in which it was checked.
    NoEnvironment(&'a BTreeSet<String>),
    Placeholder(&'a WithheldPart),
}

impl Uncertainty<'_> {
    pub fn weigh(self, finding: Finding) -> Finding {
        let doubt = match self {
            _ if finding.rule != Rule::RenderError => return finding,
            Self::None => return finding,
            Self::NoEnvironment(defined) => {
                not_rendered("no environment was chosen".into()).hint(choice_among(defined))
            }
            Self::Placeholder(withheld) => withheld.finding(),
        };
        Finding {
            message: format!("{}, and then {}", doubt.message, finding.message),
            place: finding.place,
            ..doubt
        }
    }

    /// A placeholder shows in the values that it reaches, whereas a missing environment does not.
    pub fn lacks_values(self) -> bool {
        matches!(self, Self::NoEnvironment(_))
    }
}

/// The next step where the right environment was not chosen.
pub(super) fn choice_among(environments: &BTreeSet<String>) -> String {
    if environments.is_empty() {
        return "add it to `environments`, or --exclude this helmfile".into();
    }
    let names = list_some(&Vec::from_iter(environments), MOST_ENVIRONMENTS_SHOWN);
    format!("name one with --helmfile-environment: it has {names}")
}
