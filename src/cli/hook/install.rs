//! Writes and removes the hook's script.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::{repo::Git, system::files};

/// Installed hooks are known by this line, so it must never change.
const MARK: &str = "# Installed by `kubevet hook install`.";
const EXECUTABLE: u32 = 0o755;

/// What stands where the hook belongs.
#[derive(PartialEq, Eq)]
enum InstalledHook {
    Nothing,
    Ours,
    Another,
}

/// Returns what to tell the user.
pub fn install(git: &Git) -> Result<String> {
    let path = hook_path(git)?;
    let shown = path.display();

    if InstalledHook::at(&path) == InstalledHook::Another {
        bail!(
            "{shown} is another hook, and was left as it is; \
             add this line to it: kubevet hook pre-push \"$@\" || exit"
        );
    }

    let script = script(&std::env::current_exe()?);
    files::replace(&path, script.as_bytes(), EXECUTABLE)
        .with_context(|| format!("cannot write {shown}"))?;
    Ok(format!("installed {shown}"))
}

/// Returns what to tell the user.
pub fn uninstall(git: &Git) -> Result<String> {
    let path = hook_path(git)?;
    let shown = path.display();

    match InstalledHook::at(&path) {
        InstalledHook::Nothing => Ok("no pre-push hook is installed".into()),
        InstalledHook::Another => {
            bail!("{shown} is not kubevet's hook, and was left as it is; edit it by hand")
        }
        InstalledHook::Ours => {
            files::remove(&path)?;
            Ok(format!("removed {shown}"))
        }
    }
}

/// git's answer honours `core.hooksPath`, and is shared by all worktrees.
fn hook_path(git: &Git) -> Result<PathBuf> {
    let hooks = git.text(&["rev-parse", "--git-path", "hooks"])?;
    Ok(git.root.join(hooks).join("pre-push"))
}

/// Graphical clients run hooks with a short PATH, so the script also knows where this binary is.
fn script(binary: &Path) -> String {
    let quoted = binary.display().to_string().replace('\'', r"'\''");
    format!(
        r#"#!/bin/sh
{MARK}
kubevet=$(command -v kubevet) || kubevet='{quoted}'
exec "$kubevet" hook pre-push "$@"
"#
    )
}

impl InstalledHook {
    fn at(path: &Path) -> Self {
        if path.is_symlink() {
            return Self::Another;
        }
        if !path.exists() {
            return Self::Nothing;
        }

        match files::read_text(path) {
            Ok(script) if script.lines().any(|line| line == MARK) => Self::Ours,
            _ => Self::Another,
        }
    }
}
