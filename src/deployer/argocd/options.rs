//! Sync options. Argo CD ignores one that it does not know without a word, so kubevet says it.

use std::sync::LazyLock;

use serde_json::Value;

use crate::{
    deployer::annotations::comma_list,
    model::{FieldPath, Finding, Rule, did_you_mean},
};

pub const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";
pub const IGNORED_SPELLING: &str = "DisableClientSideApplyMigration=true";

/// Each may be `true` or `false`.
const SWITCHES: [&str; 13] = [
    "ServerSideApply",
    "Replace",
    "Force",
    "Validate",
    "CreateNamespace",
    "SkipDryRunOnMissingResource",
    "ClientSideApplyMigration",
    "RespectIgnoreDifferences",
    "FailOnSharedResource",
    "ApplyOutOfSyncOnly",
    "PruneLast",
    "Prune",
    "Delete",
];
const OTHERS: [&str; 5] = [
    "Prune=confirm",
    "Delete=confirm",
    "PrunePropagationPolicy=foreground",
    "PrunePropagationPolicy=background",
    "PrunePropagationPolicy=orphan",
];

static KNOWN: LazyLock<Vec<String>> = LazyLock::new(|| {
    let mut known = OTHERS.map(String::from).to_vec();
    for name in SWITCHES {
        known.push(format!("{name}=true"));
        known.push(format!("{name}=false"));
    }
    known
});

/// Whether the object's own annotation has the option.
pub fn has_option(object: &Value, option: &str) -> bool {
    comma_list(object, SYNC_OPTIONS).any(|given| given == option)
}

/// For an Application's `syncOptions`, or `--sync-option`.
pub fn option_findings(options: &[String]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for option in options {
        if option == "Force=true" {
            let hint = format!("Force is read only from an object's {SYNC_OPTIONS} annotation");
            findings.push(ignored(option).hint(hint));
        } else if let Some(finding) = unknown(option) {
            findings.push(finding);
        }
    }
    findings
}

/// For an object's annotation.
pub fn resource_findings(object: &Value) -> Vec<Finding> {
    comma_list(object, SYNC_OPTIONS)
        .filter_map(unknown)
        .map(|finding| finding.field(FieldPath::annotation(SYNC_OPTIONS)))
        .collect()
}

fn unknown(option: &str) -> Option<Finding> {
    if KNOWN.iter().any(|known| known == option) {
        return None;
    }
    let hint = if option == IGNORED_SPELLING {
        "write `ClientSideApplyMigration=false` to turn the migration off".into()
    } else {
        let suggestion = did_you_mean(option, KNOWN.iter().map(String::as_str));
        suggestion.unwrap_or_else(|| "remove it".into())
    };
    Some(ignored(option).hint(hint))
}

fn ignored(option: &str) -> Finding {
    let message = format!("Argo CD ignores the sync option `{option}`");
    Finding::warning(Rule::DeployerOption, message)
}
