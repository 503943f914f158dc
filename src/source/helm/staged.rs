//! A vetted copy of a chart and its values, and the runs of Helm on that.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use tokio::process::Command;

use super::{Chart, Helm, archive, build, explain::explain, trace::trace, values_schema};
use crate::{
    model::{Finding, SourceFile},
    source::{
        RenderContext,
        cache::CacheEntry,
        confinement::Allowance,
        not_rendered,
        renderer::{self, RenderFailure, Scratch, not_installed, staging_failed, without_folder},
    },
    system::{files, program},
    yaml::Contents,
};

const INSTALL_PAGE: &str = "https://helm.sh/docs/intro/install/";
const DEFAULT_VALUES: &str = "values.yaml";

/// A release that is ready for Helm. It holds one of the few slots for renderers.
pub struct StagedChart<'a> {
    pub(super) release: &'a Helm,
    pub(super) context: &'a RenderContext<'a>,
    pub(super) scratch: Scratch,
    /// The chart's folder or archive.
    pub(super) path: PathBuf,
    program: PathBuf,
    values_options: Vec<String>,
}

impl Helm {
    pub async fn stage<'a>(
        &'a self,
        context: &'a RenderContext<'a>,
    ) -> Result<StagedChart<'a>, Box<Finding>> {
        let staged = self.stage_all(context).await;
        staged.map_err(|finding| self.placed(*finding).into())
    }

    async fn stage_all<'a>(
        &'a self,
        context: &'a RenderContext<'a>,
    ) -> Result<StagedChart<'a>, Box<Finding>> {
        let program = program::find("helm").ok_or_else(|| not_installed("helm", INSTALL_PAGE))?;
        let scratch = Scratch::acquire().await?;

        let path = self.stage_chart(context, &program, scratch.path()).await?;
        confine_schemas(context, &path, &scratch).await?;
        let values_options = self.stage_values(&path, scratch.path())?;
        if !self.uses_default_values {
            remove_default_values(&path).map_err(staging_failed)?;
        }

        Ok(StagedChart {
            release: self,
            context,
            scratch,
            path,
            program,
            values_options,
        })
    }

    /// Puts the chart and its dependencies in `scratch`, and returns its folder or archive.
    async fn stage_chart(
        &self,
        context: &RenderContext<'_>,
        helm: &Path,
        scratch: &Path,
    ) -> Result<PathBuf, Box<Finding>> {
        let chart = match &self.chart {
            Chart::Local(chart) => chart,
            Chart::Remote(chart) => {
                let archive = scratch.join("chart.tgz");
                chart.fetch(context, helm, &archive).await?;
                return Ok(archive);
            }
        };
        if let Some(refusal) = &chart.refusal {
            return Err(refusal.clone());
        }

        if self.builds_dependencies
            && chart.lacks_a_dependency
            && let Some(refusal) = build::refusal(&chart.tree, &chart.folder)
        {
            return Err(refusal.into());
        }

        let folder = scratch.join("chart");
        for (in_chart, real) in &chart.files {
            let copied = chart.tree.copy_out(real, &folder.join(in_chart));
            copied.map_err(staging_failed)?;
        }
        for dependency in &chart.to_fetch {
            let archive = folder.join(&dependency.in_chart);
            dependency.chart.fetch(context, helm, &archive).await?;
        }
        Ok(folder)
    }
}

async fn confine_schemas(
    context: &RenderContext<'_>,
    chart: &Path,
    scratch: &Scratch,
) -> Result<(), Box<Finding>> {
    let confined = values_schema::confine(chart, scratch.path(), context.allowed_hosts);
    let what = "fetching the schemas of its values";
    let confined = renderer::in_time(context, what, confined).await?;
    confined.map_err(|why| not_rendered(why).into())
}

fn remove_default_values(chart: &Path) -> io::Result<()> {
    if chart.is_dir() {
        return files::write(&chart.join(DEFAULT_VALUES), "");
    }
    let mut packed = archive::unzip(&files::read(chart)?)?;
    packed.retain(|file| !matches!(&file.parts[..], [_, name] if name == DEFAULT_VALUES));
    files::write(chart, archive::pack(&packed)?)
}

impl StagedChart<'_> {
    /// What `helm template` makes of it.
    pub(super) async fn template(&self) -> Result<Contents, Box<Finding>> {
        self.template_of(&self.path, &[]).await
    }

    pub(super) async fn template_of(
        &self,
        chart: &Path,
        more_options: &[&str],
    ) -> Result<Contents, Box<Finding>> {
        let Self {
            release, context, ..
        } = self;
        let capabilities = context.clusters.capabilities(context.cluster).await;

        let mut command = self.command("template");
        command
            .args(release.release_options(context.namespace, capabilities.as_ref()))
            .args(more_options);
        self.add_release(&mut command, chart);

        let entry = self.cache_entry(&command, &[]).await;
        if let Some(text) = entry.as_ref().and_then(CacheEntry::read) {
            return Ok(release.objects_in(text, context.declared_at));
        }

        let output = self.run(command, &[]).await;
        let output = output.map_err(|failure| self.finding_of(failure))?;
        let contents = trace(&output, &release.chart, context.declared_at);
        if let Some(entry) = entry {
            entry.keep(&output.text, &contents);
        }
        Ok(contents)
    }

    /// `besides` is what Helm learns other than from its files and arguments.
    pub(super) async fn cache_entry(
        &self,
        command: &Command,
        besides: &[&str],
    ) -> Option<CacheEntry<'_>> {
        let cache = self.context.cache?;
        // Placeholders leave the keys and switches of a Secret, and links have this scratch's name.
        if !self.release.placeholders.is_empty() || values_schema::has_copies(self.scratch.path()) {
            return None;
        }
        let version = self.printed_version().await.ok()?;
        cache.entry(&self.scratch, command, &[&[version], besides].concat())
    }

    pub(super) fn command(&self, subcommand: &str) -> Command {
        let mut command = self.scratch.sealed_command(&self.program);
        command.arg(subcommand);
        command
    }

    /// Ends the command with the values, the release's name and the `chart`.
    pub(super) fn add_release(&self, command: &mut Command, chart: &Path) {
        command
            .args(&self.values_options)
            .args(&self.release.flags)
            .args(["--", &self.release.release])
            .arg(chart);
    }

    /// Helm may read only the staged files, and connect only to `urls`.
    pub(super) async fn run(
        &self,
        command: Command,
        urls: &[String],
    ) -> Result<Arc<SourceFile>, RenderFailure> {
        let allowance = Allowance {
            urls,
            folder: Some(self.scratch.path()),
            ..Allowance::default()
        };
        renderer::run(self.context, "helm", command, &allowance).await
    }

    pub(super) fn finding_of(&self, failure: RenderFailure) -> Finding {
        let scratch = self.scratch.path();
        let finding = match failure {
            RenderFailure::NoAnswer(finding) => *finding,
            RenderFailure::Refused(message) => match values_schema::refused_link(&message, scratch)
            {
                Some(why) => not_rendered(why),
                None => explain(&without_folder(&message, scratch), &self.release.chart),
            },
        };
        self.release.placed(finding)
    }
}
