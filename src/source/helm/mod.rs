//! Runs the real `helm template`, and traces each object back to its template.

mod archive;
mod arguments;
mod build;
mod dependencies;
mod explain;
mod local_chart;
mod remote_chart;
mod secrets;
mod trace;
mod values;
pub(super) mod values_schema;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use futures_util::{FutureExt, future::LocalBoxFuture};

use self::{explain::explain, local_chart::LocalChart};
pub use self::{
    remote_chart::RemoteChart,
    values::{SetFile, Values},
};
use super::{
    Input, RenderContext, Rendered, Source,
    confinement::Allowance,
    not_rendered,
    renderer::{self, RenderFailure, Scratch, not_installed, staging_failed, without_folder},
};
use crate::{
    model::{Finding, SourceFile, secret::Secrets},
    repo::Tree,
    system::program,
};

const INSTALL_PAGE: &str = "https://helm.sh/docs/intro/install/";

/// One release of a chart.
pub struct Helm {
    chart: Chart,
    pub release: String,
    /// Overrides the unit's namespace.
    pub namespace: Option<String>,
    /// Lowest precedence first.
    pub values: Vec<Values>,
    /// Each is whole, such as `--set=a=b`.
    pub flags: Vec<String>,
    pub files: Vec<SetFile>,
    pub includes_crds: bool,
    /// False where `values` take the place of a local chart's own `values.yaml`.
    pub uses_default_values: bool,
    /// The deployer gets what `charts/` lacks by `helm dependency build`, which is strict.
    pub builds_dependencies: bool,
}

enum Chart {
    Local(LocalChart),
    Remote(RemoteChart),
}

impl Source for Helm {
    fn inputs(&self) -> Vec<Input<'_>> {
        let set_files = self.files.iter().map(|file| &file.contents);
        let all_values = self.values.iter().chain(set_files);
        let mut inputs: Vec<_> = all_values.filter_map(Values::input).collect();
        if let Chart::Local(chart) = &self.chart {
            inputs.extend(chart.inputs());
        }
        inputs
    }

    fn render<'a>(
        &'a self,
        context: &'a RenderContext<'a>,
    ) -> LocalBoxFuture<'a, Result<Rendered, Box<Finding>>> {
        async move {
            match self.run_template(context).await {
                Ok(output) => Ok(trace::trace(&output, &self.chart, context.declared_at).into()),
                Err(finding) => Err(self.chart.placed(finding)),
            }
        }
        .boxed_local()
    }

    fn conceal(&self, findings: &mut [Finding]) -> Secrets {
        let secrets = self.secrets();
        for finding in findings {
            secrets.conceal_in(finding);
        }
        // They are a guess, and would garble the findings of others.
        Secrets::default()
    }
}

impl Helm {
    /// A release of the chart in `folder`.
    pub fn local(tree: &Arc<Tree>, folder: &Path, release: &str) -> Self {
        Self::new(Chart::Local(LocalChart::of(tree, folder)), release)
    }

    /// A release of a chart from a repository of charts.
    pub fn remote(chart: RemoteChart, release: &str) -> Self {
        Self::new(Chart::Remote(chart), release)
    }

    fn new(chart: Chart, release: &str) -> Self {
        Self {
            chart,
            release: release.into(),
            namespace: None,
            values: Vec::new(),
            flags: Vec::new(),
            files: Vec::new(),
            includes_crds: true,
            uses_default_values: true,
            builds_dependencies: false,
        }
    }

    async fn run_template(
        &self,
        context: &RenderContext<'_>,
    ) -> Result<Arc<SourceFile>, Box<Finding>> {
        let helm = program::find("helm").ok_or_else(|| not_installed("helm", INSTALL_PAGE))?;
        let capabilities = context.clusters.capabilities(context.cluster).await;

        let scratch = Scratch::acquire().await?;
        let chart = self.stage_chart(context, &helm, scratch.path()).await?;
        confine_schemas(context, &chart, &scratch).await?;
        let values_options = self.stage_values(&chart, scratch.path())?;

        let mut command = scratch.sealed_command(&helm);
        command
            .arg("template")
            .args(self.release_options(context.namespace, capabilities.as_ref()))
            .args(values_options)
            .args(&self.flags)
            .args(["--", &self.release])
            .arg(chart);
        let allowance = Allowance {
            folder: Some(scratch.path()),
            ..Allowance::default()
        };
        match renderer::run(context, "helm", command, &allowance).await {
            Ok(output) => Ok(output),
            Err(RenderFailure::NoAnswer(finding)) => Err(finding),
            Err(RenderFailure::Refused(message)) => {
                if let Some(why) = values_schema::refused_link(&message, scratch.path()) {
                    return Err(not_rendered(why).into());
                }
                let message = without_folder(&message, scratch.path());
                Err(explain(&message, &self.chart).into())
            }
        }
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
        for file in &chart.files {
            if self.uses_default_values || file.in_chart != Path::new("values.yaml") {
                let copy = folder.join(&file.in_chart);
                let copied = chart.tree.copy_out(&file.real, &copy);
                copied.map_err(staging_failed)?;
            }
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

impl Chart {
    /// The file that Helm calls `chartname/templates/x.yaml`, if the repository has it.
    fn template(&self, name: &str) -> Option<Arc<SourceFile>> {
        let Self::Local(chart) = self else {
            return None;
        };
        let (_chart_name, in_chart) = name.split_once('/')?;
        chart.read(Path::new(in_chart))
    }

    /// A finding with no better place points to a local chart's `Chart.yaml`.
    fn placed(&self, mut finding: Box<Finding>) -> Box<Finding> {
        if let Self::Local(chart) = self
            && finding.place.is_none()
        {
            finding.place = Some(chart.tree.place(&chart.folder.join("Chart.yaml")));
        }
        finding
    }
}
