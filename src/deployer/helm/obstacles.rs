//! What makes Helm refuse a release as a whole, whatever the cluster thinks of its objects.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{ApplyMethod, HelmDeploy, HelmUser, history::Standing, hooks::Operation};
use crate::{
    model::{Effect, Finding, Kinds, Manifest, Object, Resource, Rule, list_some},
    source::helm::{HelmVersion, MAX_STORED_BYTES},
};

const MOST_KINDS_SHOWN: usize = 5;
/// A message and its hint.
const NO_REPLACING: (&str, &str) = (
    "Helm cannot use server-side apply and force replace together",
    "leave out --force-replace, or add --server-side=false",
);

/// Flux clears such a state itself.
pub fn of_the_state(standing: &Standing, deploy: &HelmDeploy) -> Option<Finding> {
    let state = standing.blocking_state.as_ref()?;
    if deploy.user == HelmUser::Controller {
        return None;
    }

    let (consequence, remedy) = match state.as_str() {
        "pending-install" => ("another operation is in progress", "`helm uninstall`"),
        "pending-upgrade" | "pending-rollback" => {
            ("another operation is in progress", "`helm rollback`")
        }
        _ => ("the release has no deployed releases", "`helm uninstall`"),
    };
    let message = format!(
        "revision {} of {} is {state}, so Helm refuses: {consequence}",
        standing.last, deploy.release
    );
    let hint = format!("run again once that has ended; if it is stuck, {remedy} clears it");
    Some(Finding::error(Rule::ReleaseBlocked, message).hint(hint))
}

/// Flux passes only flags that fit.
pub fn of_the_flags(deploy: &HelmDeploy) -> Option<Finding> {
    let flags = &deploy.flags;
    let is_upgrade = deploy.operation == Operation::Upgrade;
    let (message, hint) = match (deploy.version, deploy.method) {
        _ if deploy.user == HelmUser::Controller => return None,
        (HelmVersion::Three, _) if flags.method.is_some() || flags.force_conflicts => (
            "--server-side and --force-conflicts are unknown flags to Helm 3",
            "leave them out, or put Helm 4 on PATH",
        ),
        _ if flags.force_conflicts && flags.force_replace => (
            "Helm takes only one of --force-conflicts and --force-replace",
            "leave one of them out",
        ),
        (_, ApplyMethod::ClientSide) if is_upgrade && flags.force_conflicts => (
            "Helm refuses --force-conflicts (forceConflicts), since this upgrade is not server-side",
            "a release keeps its last method; add --server-side=true, or leave the flag out",
        ),
        (_, ApplyMethod::ServerSide) if is_upgrade && flags.force_replace => NO_REPLACING,
        _ => return None,
    };
    Some(Finding::error(Rule::DeployerOption, message).hint(hint))
}

/// A server-side install looks at --force-replace only once it finds an object to adopt.
pub fn of_an_adoption(deploy: &HelmDeploy) -> Option<Finding> {
    let is_refused = deploy.operation == Operation::Install
        && deploy.flags.force_replace
        && deploy.user != HelmUser::Controller;
    let (message, hint) = NO_REPLACING;
    is_refused.then(|| Finding::error(Rule::DeployerOption, message).hint(hint))
}

/// Helm looks up the kinds of the last manifest too, even those that the chart has given up.
pub fn of_the_last_manifest(
    last: &[Manifest],
    served: &Kinds,
    new_kinds: &[Resource],
) -> Option<Finding> {
    let will_be_served = |object: &Value| {
        let is_its_kind = |kind: &Resource| {
            kind.kind == object.kind() && kind.api_version() == object.api_version()
        };
        served.of(object).is_some()
            || served.unavailable_version_of(object.group()).is_some()
            || new_kinds.iter().any(is_its_kind)
    };

    let mut gone = BTreeSet::new();
    for Manifest { object, .. } in last {
        if !will_be_served(object) {
            gone.insert(format!("{} in {}", object.kind(), object.api_version()));
        }
    }
    if gone.is_empty() {
        return None;
    }

    let message = format!(
        "the stored manifest of its last revision has {}, which the cluster no longer serves",
        list_some(&Vec::from_iter(gone), MOST_KINDS_SHOWN)
    );
    let hint = "no change of the chart helps; rewrite that revision, as `helm mapkubeapis` does";
    Some(Finding::error(Rule::ReleaseBlocked, message).hint(hint))
}

pub fn of_the_size(excessive_size: Option<usize>) -> Option<Finding> {
    let size = excessive_size?;
    let message = format!(
        "the release is too large to store: zipped, its chart and manifest take {size} bytes, \
         and a Secret holds {MAX_STORED_BYTES}"
    );
    let hint = "name the files that no template reads in .helmignore, or split the chart";
    let finding = Finding::error(Rule::TooLarge, message).hint(hint);

    // Helm's own zip may turn out a little smaller.
    if size < MAX_STORED_BYTES + MAX_STORED_BYTES / 100 {
        return Some(finding.with_effect(Effect::Warning).prefixed("most likely"));
    }
    Some(finding)
}
