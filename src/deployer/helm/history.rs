//! Where a release stands in its cluster: by its stored revisions, or else by the marks that it has
//! left on live objects.

use futures_util::future::join_all;
use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment, StatefulSet},
    batch::v1::CronJob,
    core::v1::{ConfigMap, Service, ServiceAccount},
};
use serde_json::Value;

use super::{
    ApplyMethod, HelmUser,
    hooks::Operation,
    is_kept,
    marks::{self, ReleaseName},
    revision::{Storage, StoredRevision},
};
use crate::{
    cluster::Target,
    model::{Finding, Object, Resource, Rule, Unread},
};

/// Stands for a revision that is not known. No name that is made from it is likely to be taken.
const UNKNOWN_REVISION: u32 = 999;

const CONSEQUENCE: &str = "Helm's releases were judged by the marks on their live objects";
const WHAT_IS_UNKNOWN: &str = "their revisions, pending states, earlier values and the objects that \
    have left them are not known; for those, the checker must be able to list and get Secrets";

/// What the next revision of a release starts from.
#[derive(Default)]
pub struct Standing {
    /// The number of the last revision, or 0.
    pub last: u32,
    /// How many are stored.
    pub kept: usize,
    /// What an upgrade goes from. Without it, the next revision is an install.
    pub previous: Option<Previous>,
    /// The state of the last revision, if that keeps Helm from going on.
    pub blocking_state: Option<String>,
}

/// The revision that an upgrade goes from.
pub struct Previous {
    /// `None` where only marks show that there is one.
    pub stored: Option<StoredRevision>,
    /// That of the last revision, which may be a later one that failed.
    pub last_method: ApplyMethod,
    /// Flux has deployed it.
    pub is_of_the_controller: bool,
}

/// What the labels of a revision say.
#[derive(Clone, Debug, PartialEq)]
struct RevisionLabels {
    number: u32,
    state: String,
}

impl Standing {
    pub fn operation(&self) -> Operation {
        match self.previous {
            Some(_) => Operation::Upgrade,
            None => Operation::Install,
        }
    }

    pub fn stored(&self) -> Option<&StoredRevision> {
        self.previous.as_ref()?.stored.as_ref()
    }
}

/// The error says what is not known without the revisions.
pub async fn read(target: &Target, storage: &Storage) -> Result<Standing, Box<Finding>> {
    let Some(resource) = &storage.resource else {
        return Err(unknown("HELM_DRIVER keeps the revisions outside the cluster").into());
    };
    // Helm refuses such a name when it renders.
    if !can_be_a_label(&storage.release) {
        return Ok(Standing::default());
    }

    let labels = format!("owner=helm,name={}", storage.release);
    let listed = target
        .list_metadata(resource, &storage.namespace, &labels)
        .await;
    let revisions = revisions_among(&listed.map_err(|unread| unreadable(&unread))?);
    let Some(last) = revisions.last() else {
        return Ok(Standing::default());
    };

    let mut standing = Standing {
        last: last.number,
        kept: revisions.len(),
        previous: None,
        blocking_state: is_blocking(&revisions).then(|| last.state.clone()),
    };
    if let Some(base) = base_among(&revisions) {
        let stored = read_revision(target, storage, resource, base.number).await?;
        let mut last_method = stored.apply_method;
        if base != last {
            last_method = read_revision(target, storage, resource, last.number)
                .await?
                .apply_method;
        }
        standing.previous = Some(Previous {
            is_of_the_controller: stored.manifest.contains(marks::CONTROLLER_LABEL),
            stored: Some(stored),
            last_method,
        });
    }
    Ok(standing)
}

async fn read_revision(
    target: &Target,
    storage: &Storage,
    resource: &Resource,
    number: u32,
) -> Result<StoredRevision, Box<Finding>> {
    let name = storage.name_of(number);
    let record = target.read(resource, Some(&storage.namespace), &name).await;
    let record = record.known().map_err(|unread| unreadable(&unread))?;

    let decoded = record.as_ref().and_then(StoredRevision::decode);
    decoded
        .ok_or_else(|| unknown(&format!("{name} holds no revision that kubevet can read")).into())
}

fn can_be_a_label(name: &str) -> bool {
    let is_allowed =
        |character: char| character.is_ascii_alphanumeric() || "-.".contains(character);
    name.len() <= 63 && name.chars().all(is_allowed) && name.trim_matches(['-', '.']) == name
}

/// Oldest first.
fn revisions_among(records: &[Value]) -> Vec<RevisionLabels> {
    let mut revisions = Vec::new();
    for record in records {
        if let Some(Ok(number)) = record.label("version").map(str::parse) {
            let state = record.label("status").unwrap_or_default().into();
            revisions.push(RevisionLabels { number, state });
        }
    }
    revisions.sort_by_key(|revision| revision.number);
    revisions
}

/// The last that was deployed, or else the last of all. A release that is uninstalled starts anew.
fn base_among(revisions: &[RevisionLabels]) -> Option<&RevisionLabels> {
    let last = revisions
        .last()
        .filter(|last| last.state != "uninstalled")?;
    let deployed = revisions
        .iter()
        .rfind(|revision| revision.state == "deployed");
    deployed.or(Some(last))
}

fn is_blocking(revisions: &[RevisionLabels]) -> bool {
    let (Some(last), Some(base)) = (revisions.last(), base_among(revisions)) else {
        return false;
    };
    last.state.starts_with("pending-")
        || !["deployed", "failed", "superseded"].contains(&&*base.state)
}

/// The words are the same for every release that lacks a right, so that they are said once.
fn unreadable(unread: &Unread) -> Box<Finding> {
    if unread.failure.is_missing_right() {
        return unknown("the checker may not read the Secrets in which Helm keeps its revisions")
            .into();
    }
    unread.finding(CONSEQUENCE).into()
}

fn unknown(why: &str) -> Finding {
    Finding::warning(Rule::NoAccess, format!("{why}, so {CONSEQUENCE}")).hint(WHAT_IS_UNKNOWN)
}

pub fn absent_from_the_sandbox() -> Finding {
    let message = format!("a sandbox has no revisions, so {CONSEQUENCE}");
    Finding::warning(Rule::PartlyChecked, message).hint("only the real cluster can tell more")
}

/// Nearly every release has an object of one of these.
pub fn usual_kinds() -> Vec<Resource> {
    vec![
        Resource::of::<ConfigMap>(),
        Resource::of::<CronJob>(),
        Resource::of::<DaemonSet>(),
        Resource::of::<Deployment>(),
        Resource::of::<Service>(),
        Resource::of::<ServiceAccount>(),
        Resource::of::<StatefulSet>(),
    ]
}

/// `None` if no object of these `kinds` is known to be the release's.
pub async fn guess(target: &Target, release: &ReleaseName, kinds: &[Resource]) -> Option<Standing> {
    let lists = kinds
        .iter()
        .map(|resource| target.list_metadata(resource, &release.namespace, marks::MANAGED_BY_HELM));
    // That the standing is only a guess is said anyway.
    let mut objects: Vec<_> = join_all(lists)
        .await
        .into_iter()
        .flatten()
        .flatten()
        .collect();
    objects.retain(|object| ReleaseName::marked_on(object).as_ref() == Some(release));
    // What is kept outlives its release.
    if objects.iter().all(is_kept) {
        return None;
    }

    let is_applied = |object: &Value| {
        let mut users = [HelmUser::Command, HelmUser::Controller].into_iter();
        users.any(|user| marks::entries_of(object, user, "Apply").next().is_some())
    };
    Some(Standing {
        last: UNKNOWN_REVISION,
        previous: Some(Previous {
            stored: None,
            last_method: objects.iter().any(is_applied).into(),
            is_of_the_controller: objects[0].label(marks::CONTROLLER_LABEL).is_some(),
        }),
        ..Standing::default()
    })
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    #[rstest]
    #[case::deployed(&["superseded", "deployed"], Some(2), false)]
    #[case::failed_upgrade(&["deployed", "failed"], Some(1), false)]
    #[case::failed_install(&["failed"], Some(1), false)]
    #[case::uninstalled(&["superseded", "uninstalled"], None, false)]
    #[case::pending_upgrade(&["deployed", "pending-upgrade"], Some(1), true)]
    #[case::pending_long_ago(&["pending-upgrade", "deployed"], Some(2), false)]
    #[case::uninstalling(&["superseded", "uninstalling"], Some(2), true)]
    fn states_decide_what_an_upgrade_goes_from(
        #[case] states: &[&str],
        #[case] base: Option<u32>,
        #[case] blocks: bool,
    ) {
        let mut records = Vec::new();
        for (index, state) in states.iter().enumerate().rev() {
            let labels = json!({"version": (index + 1).to_string(), "status": state});
            records.push(json!({"metadata": {"labels": labels}}));
        }
        let revisions = revisions_among(&records);

        assert_eq!(base_among(&revisions).map(|base| base.number), base);
        assert_eq!(is_blocking(&revisions), blocks);
    }
}
