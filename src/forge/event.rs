//! The event that started a GitHub Actions run.

use serde::Deserialize;

use super::{is_commit, variable};
use crate::system::files;

/// The parts of the payload that kubevet reads. Each kind of event has only some of them.
#[derive(Default, Deserialize)]
pub struct GitHubEvent {
    pull_request: Option<EventPullRequest>,
    merge_group: Option<MergeGroup>,
    workflow_run: Option<WorkflowRun>,
    repository: Option<EventRepository>,
    /// The ref that a push moved.
    #[serde(rename = "ref")]
    pushed_ref: Option<String>,
    /// Where that ref was before the push.
    before: Option<String>,
    forced: Option<bool>,
}

#[derive(Deserialize)]
struct EventPullRequest {
    number: Option<u64>,
    head: Option<BranchTip>,
    base: Option<BranchTip>,
}

#[derive(Deserialize)]
struct BranchTip {
    sha: String,
}

#[derive(Deserialize)]
struct MergeGroup {
    base_sha: Option<String>,
    base_ref: Option<String>,
    /// Such as `refs/heads/gh-readonly-queue/main/pr-7-<commit>`.
    head_ref: Option<String>,
}

#[derive(Deserialize)]
struct WorkflowRun {
    pull_requests: Option<Vec<Option<EventPullRequest>>>,
}

#[derive(Deserialize)]
struct EventRepository {
    default_branch: Option<String>,
}

impl GitHubEvent {
    /// Without a payload, the runner's variables still tell most of it.
    pub fn of_this_run() -> Self {
        let Some(path) = variable("GITHUB_EVENT_PATH") else {
            return Self::default();
        };
        Self::read(&path).unwrap_or_else(|error| {
            tracing::warn!("cannot read the event in GITHUB_EVENT_PATH: {error}");
            Self::default()
        })
    }

    fn read(path: &str) -> std::io::Result<Self> {
        Ok(serde_json::from_slice(&files::read(path)?)?)
    }

    pub fn pull_request_head(&self) -> Option<&str> {
        Some(&self.pull_request.as_ref()?.head.as_ref()?.sha)
    }

    pub fn default_branch(&self) -> Option<&str> {
        self.repository.as_ref()?.default_branch.as_deref()
    }

    /// The commit that the event itself gives as what came before.
    pub fn base_commit(&self) -> Option<&str> {
        let candidates = [
            self.pull_request_base(),
            self.merge_group_base(),
            self.before.as_deref(),
        ];
        candidates.into_iter().flatten().find(|id| is_commit(id))
    }

    fn pull_request_base(&self) -> Option<&str> {
        Some(&self.pull_request.as_ref()?.base.as_ref()?.sha)
    }

    pub fn merge_group_branch(&self) -> Option<&str> {
        self.merge_group
            .as_ref()?
            .base_ref
            .as_deref()?
            .strip_prefix("refs/heads/")
    }

    fn merge_group_base(&self) -> Option<&str> {
        self.merge_group.as_ref()?.base_sha.as_deref()
    }

    pub fn is_forced_push(&self) -> bool {
        self.forced == Some(true)
    }

    pub fn pushed_branch(&self) -> Option<&str> {
        self.pushed_ref.as_deref()?.strip_prefix("refs/heads/")
    }

    pub fn is_push_to_topic_branch(&self) -> bool {
        self.pushed_branch()
            .is_some_and(|branch| Some(branch) != self.default_branch())
    }

    pub fn pull_request_number(&self) -> Option<u64> {
        self.own_number()
            .or_else(|| self.workflow_run_number())
            .or_else(|| self.merge_group_number())
    }

    fn own_number(&self) -> Option<u64> {
        self.pull_request.as_ref()?.number
    }

    fn workflow_run_number(&self) -> Option<u64> {
        let requests = self.workflow_run.as_ref()?.pull_requests.as_ref()?;
        requests.first()?.as_ref()?.number
    }

    fn merge_group_number(&self) -> Option<u64> {
        number_after("/pr-", self.merge_group.as_ref()?.head_ref.as_ref()?)
    }
}

/// The number that follows the last `prefix` in the name of a ref.
pub fn number_after(prefix: &str, name: &str) -> Option<u64> {
    let (_, rest) = name.rsplit_once(prefix)?;
    rest.split(['/', '-']).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::{Value, json};

    use super::*;

    fn event(payload: Value) -> GitHubEvent {
        serde_json::from_value(payload).unwrap()
    }

    #[rstest]
    #[case::pull_request(json!({"pull_request": {"number": 7}}), Some(7))]
    #[case::workflow_run(json!({"workflow_run": {"pull_requests": [{"number": 7}]}}), Some(7))]
    #[case::run_of_a_fork(json!({"workflow_run": {"pull_requests": []}}), None)]
    #[case::merge_queue(json!({"merge_group": {"head_ref": "queue/pr-x/pr-7-abc"}}), Some(7))]
    #[case::push(json!({"ref": "refs/heads/main", "before": "abc"}), None)]
    fn each_event_names_its_pull_request(#[case] payload: Value, #[case] number: Option<u64>) {
        assert_eq!(event(payload).pull_request_number(), number);
    }

    #[test]
    fn the_first_push_of_a_branch_has_no_base() {
        let first_push = event(json!({"before": "0".repeat(40)}));
        assert_eq!(first_push.base_commit(), None);
    }
}
