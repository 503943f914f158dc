//! Has the real Helm render a chart, and traces each object back to its template.
//!
//! As a [`Source`], a release is rendered by `helm template`, as Argo CD does it. A deployer that
//! really runs Helm stages it instead, and asks for a dry run of `helm upgrade --install`.

mod archive;
mod arguments;
mod assignment;
mod build;
mod crds;
mod dependencies;
mod endpoint;
mod explain;
mod local_chart;
mod remote_chart;
mod secrets;
mod size;
mod staged;
mod trace;
mod upgrade;
mod values;
pub(super) mod values_schema;
mod version;

use std::{path::Path, sync::Arc};

use futures_util::{FutureExt, future::LocalBoxFuture};

pub use self::{
    assignment::{Assignment, BadAssignment, Typing},
    endpoint::LookupScope,
    remote_chart::RemoteChart,
    size::MAX_STORED_BYTES,
    upgrade::{Brought, Situation, in_doubt},
    values::{SetFile, Values},
    version::HelmVersion,
};
use self::{local_chart::LocalChart, staged::StagedChart};
use super::{Input, RenderContext, Rendered, Source, renderer};
use crate::{
    model::{
        Finding, Origin, SourceFile,
        secret::{Placeholders, Secrets},
    },
    repo::Tree,
    yaml::Contents,
};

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
    /// False where `values` take the place of the chart's own `values.yaml`.
    pub uses_default_values: bool,
    /// The deployer gets what `charts/` lacks by `helm dependency build`, which is strict.
    pub builds_dependencies: bool,
    /// What those in `values` and `flags` stand for.
    pub placeholders: Placeholders,
    /// The deployer has further values that kubevet cannot get.
    pub lacks_values: bool,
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

    fn overrides(&self) -> Vec<Arc<SourceFile>> {
        let local = match &self.chart {
            Chart::Local(chart) => Some(chart),
            Chart::Remote(_) => None,
        };
        let given = self.values.iter().rev();
        let mut files: Vec<_> = given.filter_map(|values| values.file(local)).collect();
        if self.uses_default_values {
            files.extend(local.and_then(|chart| chart.read(Path::new("values.yaml"))));
        }
        files
    }

    fn render<'a>(
        &'a self,
        context: &'a RenderContext<'a>,
    ) -> LocalBoxFuture<'a, Result<Rendered, Box<Finding>>> {
        async move { Ok(self.stage(context).await?.template().await?.into()) }.boxed_local()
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
            placeholders: Placeholders::default(),
            lacks_values: false,
        }
    }

    /// The objects in a `text` that Helm has rendered, now or for an earlier revision.
    pub fn objects_in(&self, text: String, declared_at: Option<&Origin>) -> Contents {
        trace::trace(&renderer::as_output(text), &self.chart, declared_at)
    }

    /// A finding with no better place points to a local chart's `Chart.yaml`.
    pub fn placed(&self, mut finding: Finding) -> Finding {
        if let Chart::Local(chart) = &self.chart
            && finding.place.is_none()
        {
            finding.place = Some(chart.tree.place(&chart.folder.join("Chart.yaml")));
        }
        finding
    }

    /// Where an object points that no template in the repository makes.
    pub fn origin(&self, declared_at: Option<&Origin>) -> Option<Origin> {
        trace::fallback_origin(&self.chart, declared_at)
    }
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
}
