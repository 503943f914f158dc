//! Argo CD ignores an option that it does not know, without a word. These are the words.

use serde_json::Value;

use super::SYNC_OPTIONS;
use crate::{
    deployer::helm::comma_list,
    model::{FieldPath, Finding, Rule, did_you_mean},
};

pub const IGNORED_SPELLING: &str = "DisableClientSideApplyMigration=true";

const SWITCHES: [&str; 12] = [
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
];
const OTHERS: [&str; 7] = [
    "Prune=confirm",
    "Delete=true",
    "Delete=false",
    "Delete=confirm",
    "PrunePropagationPolicy=foreground",
    "PrunePropagationPolicy=background",
    "PrunePropagationPolicy=orphan",
];

/// For an Application's `syncOptions`, or `--sync-option`.
pub fn option_findings(options: &[String]) -> Vec<Finding> {
    let finding = |option: &String| match option.as_str() {
        "Force=true" => Some(ignored(option).hint(format!(
            "Force is read only from an object's {SYNC_OPTIONS} annotation"
        ))),
        _ => unknown(option),
    };
    options.iter().filter_map(finding).collect()
}

pub fn resource_findings(object: &Value) -> Vec<Finding> {
    let findings = comma_list(object, SYNC_OPTIONS).filter_map(unknown);
    findings
        .map(|finding| finding.field(FieldPath::annotation(SYNC_OPTIONS)))
        .collect()
}

fn ignored(option: &str) -> Finding {
    Finding::warning(
        Rule::DeployerOption,
        format!("Argo CD ignores the sync option `{option}`"),
    )
}

fn unknown(option: &str) -> Option<Finding> {
    if option == IGNORED_SPELLING {
        return Some(
            ignored(option)
                .hint("write `ClientSideApplyMigration=false` to turn the migration off"),
        );
    }
    let switches = SWITCHES
        .iter()
        .flat_map(|name| [format!("{name}=true"), format!("{name}=false")]);
    let known: Vec<_> = switches.chain(OTHERS.map(Into::into)).collect();
    let hint = || {
        did_you_mean(option, known.iter().map(String::as_str)).unwrap_or_else(|| "remove it".into())
    };
    (!known.iter().any(|known| known == option)).then(|| ignored(option).hint(hint()))
}
