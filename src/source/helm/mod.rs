//! Runs the real `helm template`, and traces each object back to its template. Every value from a manifest goes
//! after an `=` or into a file, so none can become a flag.

pub mod local_chart;
pub mod remote_chart;
pub mod values_schema;
use std::{
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

use regex::Regex;

use self::{local_chart::LocalChart, remote_chart::RemoteChart};
use super::renderer::{Failure, staging_failed};
use crate::source::RenderContext;
use crate::source::not_rendered;
use crate::source::{Input, Rendered, Source};
use crate::{
    model::{FieldPath, Finding, Object, Origin, Rule, SourceFile},
    repo::tree::{Tree, copy},
    yaml::{self, Contents, Dialect},
};
use futures_util::{FutureExt, future::LocalBoxFuture};

pub struct Helm {
    chart: Chart,
    pub release: String,
    pub namespace: Option<String>,
    /// Lowest precedence first.
    pub values: Vec<Values>,
    /// Each is whole, such as `--set=a=b`.
    pub flags: Vec<String>,
    /// For `--set-file`.
    pub files: Vec<(String, Values)>,
    pub includes_crds: bool,
    /// False where `values` take the place of a local chart's own `values.yaml`.
    pub uses_default_values: bool,
}

pub enum Values {
    File {
        tree: Arc<Tree>,
        path: PathBuf,
        optional: bool,
    },
    /// A file in a remote chart's archive.
    InChart {
        name: String,
        optional: bool,
    },
    Text(String),
    /// From the command line.
    Trusted(PathBuf),
}

enum Chart {
    Local(Arc<Tree>, LocalChart),
    Remote(RemoteChart),
}

impl Helm {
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
        }
    }

    pub fn local(tree: &Arc<Tree>, folder: &Path, release: &str) -> Self {
        Self::new(
            Chart::Local(tree.clone(), LocalChart::of(tree, folder)),
            release,
        )
    }

    pub fn remote(chart: RemoteChart, release: &str) -> Self {
        Self::new(Chart::Remote(chart), release)
    }

    fn reads(&self) -> Vec<(&Tree, &Path)> {
        let values = self
            .values
            .iter()
            .chain(self.files.iter().map(|(_, file)| file));
        let mut reads: Vec<_> = values
            .filter_map(|it| {
                if let Values::File { tree, path, .. } = it {
                    Some((&**tree, path.as_path()))
                } else {
                    None
                }
            })
            .collect();
        if let Chart::Local(tree, chart) = &self.chart {
            reads.extend(
                chart
                    .files
                    .iter()
                    .map(|(_, real)| real)
                    .chain(&chart.folders)
                    .map(|path| (&**tree, path.as_path())),
            );
        }
        reads
    }

    async fn template_all(&self, context: &RenderContext<'_>) -> Result<Contents, Box<Finding>> {
        let here = |finding: Box<Finding>| match &self.chart {
            Chart::Local(tree, chart) if finding.place.is_none() => finding
                .at(tree.place(&chart.folder.join("Chart.yaml")))
                .into(),
            _ => finding,
        };
        let helm = which::which("helm").map_err(|_| {
            here(crate::source::renderer::missing(
                "helm",
                "https://helm.sh/docs/intro/install/",
            ))
        })?;
        let capabilities = context.clusters.capabilities(context.cluster).await;
        let _slot = crate::source::renderer::slot().await;
        let scratch = tempfile::tempdir().map_err(staging_failed)?;
        let chart = self
            .stage(context, &helm, scratch.path())
            .await
            .map_err(here)?;
        crate::source::helm::values_schema::vet(&chart, context.allowed_hosts)
            .map_err(|why| here(not_rendered(why).into()))?;
        let mut command = crate::source::renderer::sealed(&helm, scratch.path());
        let namespace = self
            .namespace
            .as_deref()
            .or(context.namespace)
            .or(capabilities
                .as_ref()
                .map(|it| it.default_namespace.as_str()));
        command
            .arg("template")
            .args(namespace.map(|name| format!("--namespace={name}")))
            .args(self.includes_crds.then_some("--include-crds"));
        if let Some(capabilities) = &capabilities {
            let overridden = |flag: &str| self.flags.iter().any(|given| given.starts_with(flag));
            let own = [
                format!("--kube-version={}", capabilities.version),
                format!("--api-versions={}", capabilities.api_versions.join(",")),
            ];
            command.args(
                own.iter()
                    .filter(|flag| !overridden(flag.split('=').next().unwrap_or(flag))),
            );
        }
        let values = self
            .values
            .iter()
            .map(|values| ("--values".to_owned(), values));
        for (index, (flag, values)) in values
            .chain(
                self.files
                    .iter()
                    .map(|(name, file)| (format!("--set-file={name}"), file)),
            )
            .enumerate()
        {
            std::fs::write(
                scratch.path().join(format!("values-{index}")),
                values.read(&chart).map_err(here)?,
            )
            .map_err(staging_failed)?;
            command.arg(format!("{flag}=values-{index}"));
        }
        command
            .args(&self.flags)
            .args(["--", &self.release])
            .arg(chart);
        match crate::source::renderer::run(context, "helm", command).await {
            Ok(output) => Ok(self.traced(&output, context)),
            Err(Failure::Other(finding)) => Err(here(finding)),
            Err(Failure::Refused(message)) => Err(here(
                self.explain(&message.replace(&format!("{}/", scratch.path().display()), ""))
                    .into(),
            )),
        }
    }

    async fn stage(
        &self,
        context: &RenderContext<'_>,
        helm: &Path,
        scratch: &Path,
    ) -> Result<PathBuf, Box<Finding>> {
        let (tree, chart) = match &self.chart {
            Chart::Local(tree, chart) => (tree, chart),
            Chart::Remote(chart) => {
                return chart
                    .fetch(context, helm, &scratch.join("chart.tgz"))
                    .await
                    .map(|()| scratch.join("chart.tgz"));
            }
        };
        chart.refusal.clone().map_or(Ok(()), Err)?;
        let folder = scratch.join("chart");
        for (place, real) in chart
            .files
            .iter()
            .filter(|(place, _)| self.uses_default_values || place != "values.yaml")
        {
            copy(&tree.root.join(real), &folder.join(place)).map_err(staging_failed)?;
        }
        for (place, dependency) in &chart.missing {
            dependency.fetch(context, helm, &folder.join(place)).await?;
        }
        Ok(folder)
    }

    /// From Helm's `chartname/templates/x.yaml`.
    fn template(&self, name: &str) -> Option<Arc<SourceFile>> {
        let Chart::Local(tree, chart) = &self.chart else {
            return None;
        };
        let inside = Path::new(name.split_once('/')?.1);
        tree.read(&chart.files.iter().find(|(place, _)| place == inside)?.1)
            .ok()
    }

    fn explain(&self, message: &str) -> Finding {
        static PLACE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"([\w.-]+/(?:charts|templates)/[\w./-]*\w)(?::(\d+))?")
                .expect("a valid pattern")
        });
        let place = PLACE.captures(message).and_then(|found| {
            Some(
                self.template(&found[1])?.place(
                    found
                        .get(2)
                        .and_then(|it| it.as_str().parse().ok())
                        .unwrap_or(1),
                ),
            )
        });
        Finding {
            place,
            ..Finding::error(Rule::RenderError, format!("helm: {message}"))
                .hint("`helm template --debug` with the same values shows more")
        }
    }

    fn traced(&self, output: &Arc<SourceFile>, context: &RenderContext<'_>) -> Contents {
        let elsewhere = match &self.chart {
            Chart::Local(tree, chart) => tree
                .read_reference(&chart.folder, "Chart.yaml")
                .ok()
                .map(Origin::whole),
            // No field of the object is below this path, so every finding lands on it.
            Chart::Remote(_) => context.declared_at.cloned().map(|it| Origin {
                prefix: it.prefix.join(&FieldPath::of("metadata.name").0),
                ..it
            }),
        };
        let mut all = Contents::default();
        let mut template = None;
        for piece in yaml::pieces(output) {
            // A file of several CRDs has the comment only above the first.
            if let Some(name) = piece
                .text()
                .lines()
                .find_map(|line| line.strip_prefix("# Source: "))
            {
                template = self.template(name.trim());
            }
            let documents = template.as_ref().map(yaml::pieces).unwrap_or_default();
            let text = Arc::new(SourceFile {
                text: piece.text().into(),
                ..Default::default()
            });
            let mut contents = yaml::read_manifests(&text, Dialect::Kubectl);
            for manifest in &mut contents.manifests {
                let (kind, name) = (
                    format!("kind: {}", manifest.object.kind()),
                    format!("name: {}", manifest.object.name()),
                );
                let likeness = |document: &&Origin| {
                    [&kind, &name]
                        .map(|wanted| document.text().lines().any(|line| line.trim() == *wanted))
                };
                manifest.origin = documents
                    .iter()
                    .rev()
                    .max_by_key(likeness)
                    .or(elsewhere.as_ref())
                    .cloned();
                manifest
                    .findings
                    .iter_mut()
                    .for_each(|finding| finding.place = None);
            }
            let origin = documents.first().or(elsewhere.as_ref());
            contents.findings.iter_mut().for_each(|finding| {
                finding.place = origin.map(|origin| yaml::locate(origin, None))
            });
            all.extend(contents);
        }
        all
    }
}

impl Values {
    fn read(&self, chart: &Path) -> Result<Vec<u8>, Box<Finding>> {
        let (result, shown, optional) = match self {
            Self::Text(text) => return Ok(text.clone().into()),
            Self::File {
                tree,
                path,
                optional,
            } => (
                std::fs::read(tree.root.join(path)),
                tree.shown(path),
                *optional,
            ),
            Self::InChart { name, optional } => (
                crate::source::helm::remote_chart::read_from_archive(chart, name),
                name.clone(),
                *optional,
            ),
            Self::Trusted(path) => (std::fs::read(path), path.display().to_string(), false),
        };
        result.or_else(|error| match optional {
            true => Ok(Vec::new()),
            false => Err(Finding::error(
                Rule::RenderError,
                format!("cannot read {shown}: {error}"),
            )
            .hint("correct the path of the values file")
            .into()),
        })
    }
}

impl Source for Helm {
    fn inputs(&self) -> Vec<Input<'_>> {
        self.reads()
            .into_iter()
            .map(|(tree, path)| Input { tree, path })
            .collect()
    }

    fn render<'a>(
        &'a self,
        context: &'a RenderContext<'a>,
    ) -> LocalBoxFuture<'a, Result<Rendered, Box<Finding>>> {
        async move { self.template_all(context).await.map(Rendered::from) }.boxed_local()
    }
}
