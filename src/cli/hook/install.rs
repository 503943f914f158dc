//! Writes and removes the hook's script.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::Args;

use crate::{repo::Git, system::files};

/// Installed hooks are known by this line, so it must never change.
const MARK: &str = "# Installed by `kubevet hook install`.";
const EXECUTABLE: u32 = 0o755;

/// These enclose the lines that are added to another hook, and so must never change either.
const CHAIN_START: &str = "# kubevet: start. git gives the pushed refs once, so they are kept for the rest of this hook.\n";
const CHAIN_END: &str = "# kubevet: end\n";
const SHELLS: [&str; 5] = ["bash", "dash", "ksh", "sh", "zsh"];

/// What `hook install` may do besides the usual.
#[derive(Args)]
pub struct InstallArguments {
    /// If there is another pre-push hook, add kubevet at the top of its script
    #[arg(long)]
    chain: bool,

    /// Install even if `core.hooksPath` is set for all your repositories
    #[arg(long)]
    global: bool,
}

/// What stands where the hook belongs.
enum InstalledHook {
    Nothing,
    Ours,
    /// Another's shell script, less our lines.
    Script {
        rest: String,
        is_chained: bool,
    },
    Another,
}

/// Returns what to tell the user.
pub fn install(git: &Git, arguments: &InstallArguments) -> Result<String> {
    let path = hook_path(git)?;
    let shown = path.display();
    if is_for_all_repositories(git) && !arguments.global {
        // A relative path would lead nowhere in a linked worktree.
        let own = git.text(&["rev-parse", "--path-format=absolute", "--git-common-dir"])?;
        bail!(
            "core.hooksPath makes {shown} the hook of all your repositories, so nothing was installed; \
             pass --global if that is meant, or run `git config core.hooksPath '{own}/hooks'` here first"
        );
    }

    let binary = std::env::current_exe()?;
    let script = match InstalledHook::at(&path) {
        InstalledHook::Nothing | InstalledHook::Ours => script(&binary),
        InstalledHook::Script { rest, is_chained } if is_chained || arguments.chain => {
            chained(&rest, &binary)
        }
        InstalledHook::Script { .. } => bail!(
            "{shown} is another hook, and was left as it is; \
             run `kubevet hook install --chain`, or add these lines after its first:\n{}",
            chain_lines(&binary)
        ),
        InstalledHook::Another => bail!(
            "{shown} is another hook, and was left as it is; git gives the pushed refs only once, so have it \
             keep its standard input, and pass a copy and its arguments to `kubevet hook pre-push`"
        ),
    };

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
        InstalledHook::Ours => {
            files::remove(&path)?;
            Ok(format!("removed {shown}"))
        }
        InstalledHook::Script {
            rest,
            is_chained: true,
        } => {
            files::replace(&path, rest.as_bytes(), EXECUTABLE)?;
            Ok(format!("removed kubevet's lines from {shown}"))
        }
        InstalledHook::Script { .. } | InstalledHook::Another => {
            bail!("{shown} is not kubevet's hook, and was left as it is; edit it by hand")
        }
    }
}

/// A relative path is another folder in each repository.
fn is_for_all_repositories(git: &Git) -> bool {
    let setting = git
        .text(&["config", "--show-scope", "--type=path", "core.hooksPath"])
        .unwrap_or_default();
    let (scope, path) = setting.split_once('\t').unwrap_or_default();
    ["global", "system"].contains(&scope) && Path::new(path).is_absolute()
}

/// git's answer honours `core.hooksPath`, and is shared by all worktrees.
fn hook_path(git: &Git) -> Result<PathBuf> {
    let hooks = git.text(&["rev-parse", "--git-path", "hooks"])?;
    Ok(git.root.join(hooks).join("pre-push"))
}

fn script(binary: &Path) -> String {
    format!(
        "#!/bin/sh\n{MARK}\n{}exec \"$kubevet\" hook pre-push \"$@\"\n",
        finding_line(binary)
    )
}

/// Graphical clients run hooks with a short PATH, so a script also knows where this binary is.
fn finding_line(binary: &Path) -> String {
    let quoted = binary.display().to_string().replace('\'', r"'\''");
    format!("kubevet=$(command -v kubevet) || kubevet='{quoted}'\n")
}

fn chained(script: &str, binary: &Path) -> String {
    let (first_line, rest) = script.split_once('\n').unwrap_or((script, ""));
    format!("{first_line}\n{}{rest}", chain_lines(binary))
}

fn chain_lines(binary: &Path) -> String {
    let lines = r#"kubevet_refs=$(cat)
printf '%s\n' "$kubevet_refs" | "$kubevet" hook pre-push "$@" || exit
[ -z "$kubevet_refs" ] || exec <<KUBEVET_REFS
$kubevet_refs
KUBEVET_REFS
"#;
    [CHAIN_START, &finding_line(binary), lines, CHAIN_END].concat()
}

fn is_for_a_shell(script: &str) -> bool {
    let first_line = script.lines().next().unwrap_or_default();
    first_line.starts_with("#!")
        && first_line
            .split(['/', ' '])
            .any(|word| SHELLS.contains(&word))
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
            Ok(script) if is_for_a_shell(&script) => Self::of_script(script),
            _ => Self::Another,
        }
    }

    fn of_script(script: String) -> Self {
        if let Some((before, ours)) = script.split_once(CHAIN_START)
            && let Some((_, after)) = ours.split_once(CHAIN_END)
        {
            return Self::Script {
                rest: [before, after].concat(),
                is_chained: true,
            };
        }
        Self::Script {
            rest: script,
            is_chained: false,
        }
    }
}
