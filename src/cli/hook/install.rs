//! Writes and removes the hook's script.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use crate::{repo::git::Git, system::files};

/// Installed hooks are known by this line, so it must never change.
const MARK: &str = "# Installed by `kubevet hook install`.";

/// git's answer honours `core.hooksPath`, and is shared by all worktrees.
fn path(git: &Git) -> Result<PathBuf> {
    Ok(git
        .root
        .join(git.text(&["rev-parse", "--git-path", "hooks"])?)
        .join("pre-push"))
}

/// `None` if there is no hook.
fn is_ours(path: &PathBuf) -> Option<bool> {
    let is_link = path.symlink_metadata().ok()?.is_symlink();
    Some(
        !is_link
            && std::fs::read_to_string(path)
                .is_ok_and(|script| script.lines().any(|line| line == MARK)),
    )
}

pub fn install(git: &Git) -> Result<String> {
    let path = path(git)?;
    if is_ours(&path) == Some(false) {
        bail!(
            "{} is another hook, and was left as it is; add this line to it: kubevet hook pre-push \"$@\" || exit",
            path.display()
        );
    }
    // Graphical clients run hooks with a short PATH, so the script also knows where this binary is.
    let own = std::env::current_exe()?
        .display()
        .to_string()
        .replace('\'', r"'\''");
    let script = format!(
        "#!/bin/sh\n{MARK}\nkubevet=$(command -v kubevet) || kubevet='{own}'\nexec \"$kubevet\" hook pre-push \"$@\"\n"
    );
    files::replace(&path, script.as_bytes(), 0o755)
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(format!("installed {}", path.display()))
}

pub fn uninstall(git: &Git) -> Result<String> {
    let path = path(git)?;
    match is_ours(&path) {
        None => Ok("no pre-push hook is installed".into()),
        Some(false) => bail!(
            "{} is not kubevet's hook, and was left as it is; edit it by hand",
            path.display()
        ),
        Some(true) => {
            Ok(std::fs::remove_file(&path).map(|()| format!("removed {}", path.display()))?)
        }
    }
}
