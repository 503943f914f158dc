//! `kubevet init`: looks at the repository, and writes a first configuration and a CI job that fit it.

mod layout;
mod texts;

use std::path::Path;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};

use self::layout::{Layout, urls_meant_as_own};
use super::{
    config, inventory::Inventory, job::Job, options::CheckOptions, output::READABLE_BY_ALL,
};
use crate::{
    model::{HOME, Object, Outcome, RELEASE},
    repo::{Git, Heading},
    report::{Detail, mask},
    system::files,
    yaml,
};

const GITHUB_WORKFLOW: &str = ".github/workflows/kubevet.yml";
const GITLAB_PIPELINE: &str = ".gitlab-ci.yml";
/// For a project that has a pipeline already.
const GITLAB_JOB: &str = ".gitlab/kubevet.yml";

/// The options of `kubevet init`.
#[derive(Args)]
pub struct InitArguments {
    /// The system to write a job for [default: by the remote, and by the files that are there]
    #[arg(long, value_name = "SYSTEM")]
    ci: Option<CiSystem>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum CiSystem {
    Github,
    Gitlab,
    None,
}

pub async fn init(arguments: InitArguments) -> Result<Outcome> {
    let git = Git::here()?;
    let (inventory, layout) = look_at(&git).await?;
    let system = arguments.ci.unwrap_or_else(|| CiSystem::of(&git));

    let mut text = match inventory.summary() {
        summary if summary.is_empty() => "found nothing to deploy yet\n".into(),
        summary => format!("found {summary}\n"),
    };
    text += &create(&git, config::FILE_NAME, &texts::configuration(&layout))?;
    let job = system.job_for(&git);
    if let Some((path, contents)) = &job {
        text += &create(&git, path, contents)?;
    }

    text += "\nNext:\n";
    let steps = next_steps(&inventory, &layout, job.map(|(path, _)| path));
    for (step, number) in steps.iter().zip(1..) {
        text += &format!("{number}. {step}\n");
    }
    files::print(&mask::message(&text))?;
    Ok(Outcome::Pass)
}

async fn look_at(git: &Git) -> Result<(Inventory, Layout)> {
    let mut job = Job::new(
        vec![git.root.clone()],
        &CheckOptions::unset()?,
        None,
        Detail::Quiet,
    )?;
    let mut inventory = Inventory::take(&mut job).await?;

    let sources = job.settings.load.git_sources(Heading::default());
    let repo_urls = urls_meant_as_own(&inventory, &job.tree, |url| sources.is_own(&job.tree, url));
    if !repo_urls.is_empty() {
        job.settings.load.repo_urls.extend_from_slice(&repo_urls);
        inventory = Inventory::take(&mut job).await?;
    }

    let layout = Layout::of(&inventory, &job.tree, &job.settings.access.contexts());
    Ok((
        inventory,
        Layout {
            repo_urls,
            ..layout
        },
    ))
}

/// Returns the line that says what has become of the file.
fn create(git: &Git, name: &str, contents: &str) -> Result<String> {
    let path = git.root.join(name);
    // A link that comes with the repository could lead anywhere.
    let has_a_link = Path::new(name)
        .ancestors()
        .any(|part| !part.as_os_str().is_empty() && git.root.join(part).is_symlink());
    if path.exists() || has_a_link {
        return Ok(format!("left {name} as it is\n"));
    }

    files::replace(&path, contents.as_bytes(), READABLE_BY_ALL)
        .with_context(|| format!("cannot write {name}"))?;
    Ok(format!("wrote {name}\n"))
}

impl CiSystem {
    fn of(git: &Git) -> Self {
        let remote = git
            .text(&["remote", "get-url", "origin"])
            .unwrap_or_default();
        let is_on_gitlab = remote.contains("gitlab")
            || (!remote.contains("github") && git.root.join(GITLAB_PIPELINE).exists());
        if is_on_gitlab {
            Self::Gitlab
        } else {
            Self::Github
        }
    }

    /// The file's path and its text.
    fn job_for(self, git: &Git) -> Option<(&'static str, String)> {
        match (self, files::read_text(git.root.join(GITLAB_PIPELINE))) {
            (Self::Github, _) => Some((GITHUB_WORKFLOW, texts::github_workflow())),
            (Self::Gitlab, Ok(pipeline)) if pipeline != texts::gitlab_job(None) => Some((
                GITLAB_JOB,
                texts::gitlab_job(stage_in(&pipeline).as_deref()),
            )),
            (Self::Gitlab, _) => Some((GITLAB_PIPELINE, texts::gitlab_job(None))),
            (Self::None, _) => None,
        }
    }
}

/// A job in a stage that the pipeline does not list would make all of that invalid.
fn stage_in(pipeline: &str) -> Option<String> {
    let pipeline = yaml::read_value(pipeline).ok()?;
    if pipeline.texts("stages").any(|stage| stage == "test") {
        return None;
    }
    pipeline
        .texts("stages")
        .find(|stage| !stage.starts_with('.'))
        .map(Into::into)
}

fn next_steps(inventory: &Inventory, layout: &Layout, job: Option<&str>) -> Vec<String> {
    let mut steps = Vec::new();
    let missing = inventory.missing_programs();
    if !missing.is_empty() {
        steps.push(format!(
            "Install what the repository needs: {}",
            missing.join(", ")
        ));
    }
    steps.push("Try it without a cluster:\n     kubevet check --sandbox --install-sandbox".into());

    if layout
        .clusters
        .iter()
        .any(|cluster| cluster.context.is_none())
    {
        steps.push(format!(
            "Give the `clusters` in {} their contexts",
            config::FILE_NAME
        ));
    }
    steps.push(
        "Ask your cluster, which is never written to:\n     kubevet doctor\n     kubevet check"
            .into(),
    );

    if let Some(path) = job {
        let place = match path {
            GITHUB_WORKFLOW => "the secret KUBECONFIG",
            _ => "the file variable KUBECONFIG, beside KUBEVET_IMAGE and GITLAB_TOKEN",
        };
        steps.push(format!(
            "Make a credential that cannot write, and store its kubeconfig as {place}:\n     \
             kubevet rbac | kubectl apply -f -\n     \
             https://github.com/{HOME}/blob/{RELEASE}/docs/start.md#3-give-ci-a-credential"
        ));
        if path == GITLAB_JOB {
            steps.push(format!(
                "Add `- local: {GITLAB_JOB}` under `include` in {GITLAB_PIPELINE}"
            ));
        }
        let unusual = inventory.unusual_programs();
        if path == GITHUB_WORKFLOW && !unusual.is_empty() {
            steps.push(format!(
                "Give {path} a step that installs {}",
                unusual.join(" and ")
            ));
        }
        steps.push("Commit the new files, and open a request".into());
    }
    steps
}
