//! Which commits a push sends, and what each is to be compared with.

use crate::{forge::is_commit, repo::git::Git};

pub struct Push {
    pub name: String,
    pub commit: String,
    /// Absent when the remote has none of the history.
    pub base: Option<String>,
}

/// `input` has git's lines: `<local ref> <local id> <remote ref> <remote id>`.
pub fn pushes(git: &Git, input: &str, remote: Option<String>) -> Vec<Push> {
    // The pre-commit framework consumes those lines, and passes one ref on in variables.
    let variable = |name: &str| {
        std::env::var(format!("PRE_COMMIT_{name}"))
            .ok()
            .filter(|value| !value.is_empty())
    };
    let relayed = variable("TO_REF")
        .or_else(|| variable("LOCAL_BRANCH"))
        .map(|local| {
            format!(
                "HEAD {local} - {}",
                variable("FROM_REF").unwrap_or_else(|| "0".into())
            )
        });
    let remote = remote.or_else(|| variable("REMOTE_NAME"));
    let mut pushes: Vec<Push> = Vec::new();
    for line in input
        .lines()
        .chain(relayed.as_deref().filter(|_| input.is_empty()))
    {
        let [name, local, _, theirs] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            continue;
        };
        // A deletion sends nothing, and a tag may be of something that is no commit.
        let Some(commit) = Some(local)
            .filter(|id| is_commit(id))
            .and_then(|id| git.commit(id))
        else {
            continue;
        };
        let known = Some(theirs)
            .filter(|id| is_commit(id))
            .and_then(|id| git.merge_base(id, &commit).ok());
        let base = known.or_else(|| last_on_remote(git, &commit, remote.as_deref()));
        if base.as_ref() != Some(&commit)
            && !pushes
                .iter()
                .any(|push| push.commit == commit && push.base == base)
        {
            pushes.push(Push {
                name: name.into(),
                commit,
                base,
            });
        }
    }
    pushes
}

/// The newest ancestor of `commit`, itself included, that the remote is known to have.
fn last_on_remote(git: &Git, commit: &str, remote: Option<&str>) -> Option<String> {
    // A push straight to a URL names no remote.
    let named = remote.filter(|name| {
        git.text(&["remote"])
            .is_ok_and(|all| all.lines().any(|it| it == *name))
    });
    let remotes = named.map_or_else(|| "--remotes".into(), |name| format!("--remotes={name}"));
    let listed = git
        .text(&[
            "rev-list",
            "--boundary",
            "--date-order",
            commit,
            "--not",
            &remotes,
        ])
        .ok()?;
    if listed.is_empty() {
        Some(commit.into())
    } else {
        listed
            .lines()
            .find_map(|line| line.strip_prefix('-'))
            .map(Into::into)
    }
}
