//! `kubevet hook pre-push`: checks each pushed commit, and decides whether the push goes through.

use std::{
    io::{self, IsTerminal},
    path::Path,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use clap::Args;

use super::pushed::{Push, pushes};
use crate::{
    cli::{
        backstop::Backstop,
        config::{self, Baseline, Config},
        delivery::Delivery,
        options::CheckOptions,
        output::{self, say, warn},
        paths::canonical,
        settings::settings,
        unusable::Unusable,
    },
    model::{ExitRule, Finding, Outcome, Report, Rule},
    repo::{Git, Heading, Tree},
    report::Detail,
    run::{self, Revisions, Scope},
    system::stop::Stop,
};

/// Someone is waiting at a terminal, perhaps offline.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);

/// What git passes to the hook, and the options of the check.
#[derive(Args)]
pub struct PrePushArguments {
    /// The remote's name
    remote: Option<String>,

    /// The remote's URL
    url: Option<String>,

    /// What a cluster that cannot be reached, or a missing right, does to the push [default: warn]
    #[arg(long, value_name = "WHAT", help_heading = "Exit code")]
    on_unreachable: Option<ExitRule>,

    #[command(flatten)]
    options: CheckOptions,
}

/// The report on one pushed commit.
struct CheckedPush {
    report: Report,
    /// From the flag, or else from that commit's configuration.
    on_unreachable: Option<ExitRule>,
}

pub async fn run(git: &Git, arguments: PrePushArguments, detail: Detail) -> Result<Outcome> {
    let delivery = Arc::new(Delivery {
        options: arguments.options,
        platform: None,
        detail,
        checked: vec![git.root.clone()],
    });
    let backstop = Backstop::start(&delivery)?;

    let found = find_pushes(git, arguments.remote, &backstop.stop);
    let outcome = match backstop.guard(found).await {
        Ok(pushes) => {
            check_all(git, &pushes, arguments.on_unreachable, &delivery, &backstop).await?
        }
        Err(unusable) => output::deliver(unusable.into(), &delivery).await?,
    };

    if outcome != Outcome::Pass {
        let message = "the push is blocked; `git push --no-verify` skips this check";
        say("kubevet", message);
    }
    Ok(outcome)
}

async fn find_pushes(
    git: &Git,
    remote: Option<String>,
    stop: &Stop,
) -> Result<Vec<Push>, Unusable> {
    // Read before anything else, since a credential plugin would inherit standard input.
    let input = read_input().context("cannot read what git is pushing")?;
    let pushes = pushes(git, &input, remote);

    // A git that was ended finds no commit, which must not pass for a push of nothing.
    match stop.reason() {
        Some(reason) => Err(vec![run::incomplete(reason)].into()),
        None => Ok(pushes),
    }
}

async fn check_all(
    git: &Git,
    pushes: &[Push],
    on_unreachable: Option<ExitRule>,
    delivery: &Delivery,
    backstop: &Backstop,
) -> Result<Outcome> {
    let mut outcome = Outcome::Pass;
    for push in pushes {
        if pushes.len() > 1 {
            say("kubevet", &format!("checking {}", push.name));
        }

        let check = check_push(git, push, on_unreachable, delivery, &backstop.stop);
        let checked = match backstop.guard(check).await {
            Ok(checked) => checked,
            Err(unusable) => CheckedPush {
                report: unusable.into(),
                on_unreachable,
            },
        };
        if let Some(outage) = checked.tolerated_outage() {
            let why = &outage.message;
            warn(&format!("kubevet lets this push through unchecked: {why}"));
            // The other refs would each wait just as long.
            break;
        }

        outcome = outcome.max(output::deliver(checked.report, delivery).await?);
    }
    Ok(outcome)
}

fn read_input() -> io::Result<String> {
    if io::stdin().is_terminal() {
        return Ok(String::new());
    }
    io::read_to_string(io::stdin())
}

/// Everything comes from the pushed commit, its configuration included.
async fn check_push(
    git: &Git,
    push: &Push,
    on_unreachable: Option<ExitRule>,
    delivery: &Delivery,
    stop: &Stop,
) -> Result<CheckedPush, Unusable> {
    let root = canonical(&git.root)?;
    let tree = Arc::new(Tree::checkout(&root).at_commit(&push.commit)?);

    let config = Config::read(&tree, delivery.options.config.as_deref())?;
    let config_path = tree.in_checkout(Path::new(config::FILE_NAME));
    let on_unreachable = on_unreachable.or(config.on_unreachable);
    let paths = config.paths_or(&root);

    let baseline = Baseline::new(&tree, push.base.as_deref(), None);
    let config = config.within(&baseline, &delivery.options)?;
    let mut settings = settings(&delivery.options, config, &tree, delivery.detail)?;
    settings.access.connect_timeout = Some(CONNECT_TIMEOUT);
    settings.review.falls_back_without_rights = on_unreachable != Some(ExitRule::Fail);

    let clusters = run::Clusters::new(&settings, stop);
    let revisions = Revisions {
        head: Some(tree),
        heading: Heading {
            pushed_to: push.branch.clone(),
            since: push.base.clone(),
            ..Heading::default()
        },
    };
    let scope = Scope::new(&paths, None, revisions, &config_path)?;
    let mut report = run::check(&settings, &scope, &clusters, stop).await;

    // A first push without manifests is no mistake.
    report
        .findings
        .retain(|finding| finding.rule != Rule::NoObjects);
    report.exit_rules.needs_all_rights = !settings.review.falls_back_without_rights;
    Ok(CheckedPush {
        report,
        on_unreachable,
    })
}

impl CheckedPush {
    /// Why the cluster could not be asked, if nothing was rejected and that is not to block a push.
    fn tolerated_outage(&self) -> Option<&Finding> {
        if self.on_unreachable == Some(ExitRule::Fail)
            || self.report.outcome() != Outcome::Undecided
        {
            return None;
        }

        // A fault of the set-up would switch the hook off for good, whatever else is down.
        let mut findings = self.report.all_findings();
        if findings.any(|(_, finding)| finding.rule == Rule::ConnectionUnusable) {
            return None;
        }

        self.report.findings.iter().find(|finding| {
            matches!(
                finding.rule,
                Rule::ClusterUnreachable | Rule::CredentialsRejected | Rule::NoCluster
            )
        })
    }
}
