//! `kubevet hook`: installs git's pre-push hook, and is what that hook runs.

mod install;
mod pushed;

use std::{io::IsTerminal, sync::Arc, time::Duration};

use anyhow::Result;
use clap::Subcommand;

use self::pushed::Push;
use super::{
    check::Unusable,
    config::{self, Config},
    options::Options,
    output, say,
    settings::settings,
};
use crate::{
    model::{Finding, Gate, Outcome, Report, Rule},
    repo::{git::Git, tree::Tree},
    report::Detail,
    run::{self, Revisions, Scope},
    system::stop::Stop,
};

/// Someone is waiting at a terminal, perhaps offline.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Subcommand)]
pub enum Command {
    /// Add the pre-push hook to this repository
    Install,
    /// Remove it again
    Uninstall,
    /// Check what the pushed commits change; git runs this
    PrePush {
        /// The remote's name
        remote: Option<String>,
        /// The remote's URL
        url: Option<String>,
        /// What a cluster that cannot be reached does to the push [default: warn]
        #[arg(long, value_name = "WHAT", help_heading = "Exit code")]
        on_unreachable: Option<Gate>,
        #[command(flatten)]
        options: Box<Options>,
    },
}

pub async fn run(command: Command, detail: Detail) -> Result<Outcome> {
    let git = Git::here()?;
    let message = match command {
        Command::Install => install::install(&git)?,
        Command::Uninstall => install::uninstall(&git)?,
        Command::PrePush {
            remote,
            on_unreachable,
            options,
            ..
        } => {
            return pre_push(&git, remote, on_unreachable, &options, detail).await;
        }
    };
    crate::system::files::print(&format!("{message}\n"))?;
    Ok(Outcome::Pass)
}

async fn pre_push(
    git: &Git,
    remote: Option<String>,
    on_unreachable: Option<Gate>,
    options: &Options,
    detail: Detail,
) -> Result<Outcome> {
    // Read before anything else, since a credential plugin would inherit it.
    let input = if std::io::stdin().is_terminal() {
        String::new()
    } else {
        std::io::read_to_string(std::io::stdin())?
    };
    let (stop, mut outcome) = (Stop::on_signal_or_after(options.timeout)?, Outcome::Pass);
    let pushes = pushed::pushes(git, &input, remote);
    for push in &pushes {
        if pushes.len() > 1 {
            say("kubevet", &format!("checking {}", push.name));
        }
        let (report, configured) = check(git, push, options, detail, &stop)
            .await
            .unwrap_or_else(|unusable| (unusable.into(), None));
        let unreachable = report
            .findings
            .iter()
            .find(|finding| is_unreachable(finding));
        match unreachable.filter(|_| {
            report.outcome() == Outcome::Undecided
                && on_unreachable.or(configured) != Some(Gate::Fail)
        }) {
            Some(finding) => {
                say(
                    "warning",
                    &format!(
                        "kubevet lets this push through unchecked: {}",
                        finding.message
                    ),
                );
                // The other refs would each wait just as long.
                break;
            }
            None => outcome = outcome.max(output::deliver(&report, options, None, detail).await?),
        }
    }
    if outcome != Outcome::Pass {
        say(
            "kubevet",
            "the push is blocked; `git push --no-verify` skips this check",
        );
    }
    Ok(outcome)
}

fn is_unreachable(finding: &Finding) -> bool {
    matches!(
        finding.rule,
        Rule::ClusterUnreachable | Rule::CredentialsRejected | Rule::NoCluster
    )
}

/// Everything comes from the pushed commit, its configuration included. Also gives that file's `on-unreachable`.
async fn check(
    git: &Git,
    push: &Push,
    options: &Options,
    detail: Detail,
    stop: &Stop,
) -> Result<(Report, Option<Gate>), Unusable> {
    let tree = Arc::new(
        Tree::checkout(&super::settings::canonical(&git.root)?).at_commit(&push.commit, None)?,
    );
    let mut config = Config::read(&tree, options.config.as_deref())?;
    let (on_unreachable, root) = (config.on_unreachable, tree.in_checkout("".as_ref()));
    let paths = if config.paths.is_empty() {
        vec![root.clone()]
    } else {
        std::mem::take(&mut config.paths)
    };
    let mut settings = settings(options, config, &tree, super::shows_progress(detail))?;
    settings.access.connect_timeout = Some(CONNECT_TIMEOUT);
    let clusters = run::Clusters::new(&settings, stop);
    let scope = Scope::new(
        &paths,
        None,
        Revisions {
            head: Some(tree),
            since: push.base.clone(),
        },
        &root.join(config::FILE_NAME),
    )?;
    let mut report = run::check(&settings, &scope, &clusters, stop).await;
    // A first push without manifests is no mistake.
    report
        .findings
        .retain(|finding| finding.rule != Rule::NoObjects);
    Ok((report, on_unreachable))
}
