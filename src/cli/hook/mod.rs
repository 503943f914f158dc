//! `kubevet hook`: installs git's pre-push hook, and is what that hook runs.

mod install;
mod pre_push;
mod pushed;

use anyhow::Result;
use clap::Subcommand;

use self::{install::InstallArguments, pre_push::PrePushArguments};
use crate::{
    model::Outcome,
    repo::Git,
    report::{Detail, mask},
    system::files,
};

/// The subcommands of `kubevet hook`.
#[derive(Subcommand)]
pub enum HookCommand {
    /// Add the pre-push hook to this repository
    Install(InstallArguments),
    /// Remove it again
    Uninstall,
    /// Check what the pushed commits change; git runs this
    PrePush(Box<PrePushArguments>),
}

pub async fn run(command: HookCommand, detail: Detail) -> Result<Outcome> {
    let git = Git::here()?;

    let message = match command {
        HookCommand::Install(arguments) => install::install(&git, &arguments)?,
        HookCommand::Uninstall => install::uninstall(&git)?,
        HookCommand::PrePush(arguments) => return pre_push::run(&git, *arguments, detail).await,
    };

    files::print(&mask::message(&format!("{message}\n")))?;
    Ok(Outcome::Pass)
}
