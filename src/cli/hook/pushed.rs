//! Which commits a push sends, and what each is to be compared with.

use crate::{
    forge::{is_commit, variable},
    repo::Git,
};

/// One ref that a push moves.
pub struct Push {
    pub name: String,
    /// The remote's branch that it goes to.
    pub branch: Option<String>,
    pub commit: String,
    /// Absent when the remote has none of the history.
    pub base: Option<String>,
}

/// A ref as git announces it to the hook.
struct RefUpdate {
    name: String,
    remote_ref: String,
    local: String,
    /// Where the remote has that ref, unless it is new there.
    remote: Option<String>,
}

/// The pushes that send something new, each once. `input` is what git writes to the hook.
pub fn pushes(git: &Git, input: &str, remote: Option<String>) -> Vec<Push> {
    let remote = remote.or_else(|| variable("PRE_COMMIT_REMOTE_NAME"));

    let mut pushes: Vec<Push> = Vec::new();
    for update in updates(input) {
        let Some(push) = update.into_push(git, remote.as_deref()) else {
            continue;
        };
        let is_repeated = pushes
            .iter()
            .any(|earlier| earlier.commit == push.commit && earlier.base == push.base);
        if !is_repeated {
            pushes.push(push);
        }
    }
    pushes
}

fn updates(input: &str) -> Vec<RefUpdate> {
    if input.is_empty()
        && let Some(update) = RefUpdate::from_pre_commit()
    {
        return vec![update];
    }
    input.lines().filter_map(RefUpdate::from_line).collect()
}

impl RefUpdate {
    fn from_line(line: &str) -> Option<Self> {
        // Only the local ref may have spaces, as `main@{1 day ago}` does.
        let words: Vec<&str> = line.trim_end().rsplitn(4, ' ').collect();
        let [remote_id, remote_ref, local_id, local_ref] = words[..] else {
            return None;
        };
        Some(Self {
            name: local_ref.into(),
            remote_ref: remote_ref.into(),
            local: local_id.into(),
            remote: Some(remote_id.into()),
        })
    }

    /// The pre-commit framework consumes git's lines, and passes one ref on in variables.
    fn from_pre_commit() -> Option<Self> {
        Some(Self {
            name: "HEAD".into(),
            remote_ref: variable("PRE_COMMIT_REMOTE_BRANCH").unwrap_or_default(),
            local: variable("PRE_COMMIT_TO_REF").or_else(|| variable("PRE_COMMIT_LOCAL_BRANCH"))?,
            remote: variable("PRE_COMMIT_FROM_REF"),
        })
    }

    /// `None` if it sends no commit that the remote lacks.
    fn into_push(self, git: &Git, remote: Option<&str>) -> Option<Push> {
        // A deletion sends nothing, and a tag may be of something that is no commit.
        if !is_commit(&self.local) {
            return None;
        }
        let commit = git.commit(&self.local)?;

        let base = self
            .merge_base(git, &commit)
            .or_else(|| last_on_remote(git, &commit, remote));
        if base.as_ref() == Some(&commit) {
            return None;
        }

        Some(Push {
            name: self.name,
            branch: self.remote_ref.strip_prefix("refs/heads/").map(Into::into),
            commit,
            base,
        })
    }

    /// `None` for a new ref, and for one at a commit that this clone has not fetched.
    fn merge_base(&self, git: &Git, commit: &str) -> Option<String> {
        let theirs = self.remote.as_deref().filter(|id| is_commit(id))?;
        git.merge_base(theirs, commit).ok()
    }
}

/// The newest ancestor of `commit`, itself included, that the remote is known to have. Where git
/// cannot tell, there is no base, and everything is checked.
fn last_on_remote(git: &Git, commit: &str, remote: Option<&str>) -> Option<String> {
    let remotes = match remote {
        Some(name) if is_remote(git, name) => format!("--remotes={name}"),
        // A push straight to a URL names no remote.
        _ => "--remotes".into(),
    };
    let arguments = [
        "rev-list",
        "--boundary",
        "--date-order",
        commit,
        "--not",
        &remotes,
    ];
    let unpushed = git.text(&arguments).ok()?;

    if unpushed.is_empty() {
        return Some(commit.into());
    }
    let boundary = unpushed.lines().find_map(|line| line.strip_prefix('-'));
    boundary.map(String::from)
}

fn is_remote(git: &Git, name: &str) -> bool {
    let remotes = git.text(&["remote"]).unwrap_or_default();
    remotes.lines().any(|remote| remote == name)
}
