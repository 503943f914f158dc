//! From a HelmRelease to the draft of its unit.

mod options;
mod values;

use std::{path::Path, sync::Arc};

use futures_util::{FutureExt, future::LocalBoxFuture};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use self::{
    options::HelmSettings,
    values::{MergedValues, ValuesReference},
};
use super::{
    common::{self, FILE_PATTERN, ObjectReference, key_of, namespace_of},
    sources::{CHART_REFERENTS, SourceController},
};
use crate::{
    cluster::rbac::DeclarationRead,
    deployer::{
        declare::{
            DeclareContext, Declarer, ObjectKind, UnitDraft,
            typed::{self, Malformed, Unquoted},
        },
        helm::{HelmDeploy, add_release},
        implied_namespace,
    },
    model::{FieldPath, Finding, Manifest, Object},
    repo::{Obstacle, Tree},
    source::{
        Input, Source,
        helm::{Helm, Values},
    },
    system::files::sha256,
};

// A longer name is cut, and ends in a part of its digest.
const MAX_RELEASE_NAME_LENGTH: usize = 53;
const DIGEST_LENGTH: usize = 12;

/// Each HelmRelease is one unit.
pub struct HelmReleases;

#[derive(Deserialize)]
struct HelmRelease<Spec> {
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ReleaseSpec {
    /// This or `chart_ref` is required.
    chart: Option<HelmChartTemplate>,
    chart_ref: Option<ObjectReference>,
    release_name: Option<String>,
    target_namespace: Option<String>,
    values_from: Vec<ValuesReference>,
    values: Option<Map<String, Value>>,
    suspend: bool,
}

#[derive(Deserialize)]
struct HelmChartTemplate {
    spec: ChartSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ChartSpec {
    source_ref: ObjectReference,
    /// Its name in a HelmRepository, or else its path in the source.
    chart: String,
    #[serde(default)]
    version: Unquoted,
    #[serde(default)]
    values_files: Vec<String>,
    #[serde(default)]
    ignore_missing_values_files: bool,
}

impl Declarer for HelmReleases {
    fn kind(&self) -> ObjectKind {
        ObjectKind::new("helm.toolkit.fluxcd.io", "HelmRelease")
    }

    fn refers_to(&self) -> &'static [ObjectKind] {
        CHART_REFERENTS
    }

    fn reads(&self) -> &'static [DeclarationRead] {
        const READS: &[DeclarationRead] = &[
            DeclarationRead::anywhere("source.toolkit.fluxcd.io", "helmrepositories"),
            DeclarationRead::anywhere("source.toolkit.fluxcd.io", "ocirepositories"),
        ];
        READS
    }

    fn file_pattern(&self) -> &'static str {
        FILE_PATTERN
    }

    fn declare<'a>(
        &'a self,
        manifest: &'a Manifest,
        context: &'a DeclareContext<'a>,
    ) -> LocalBoxFuture<'a, Vec<UnitDraft>> {
        async move { vec![declare(manifest, context).await] }.boxed_local()
    }

    /// A patch may name no source at all.
    fn is_leaf(&self, object: &Value) -> bool {
        let fields = ["spec.chartRef.kind", "spec.chart.spec.sourceRef.kind"];
        let mut kinds = fields
            .iter()
            .filter_map(|field| object.optional_text(field));
        kinds.all(|kind| kind == "HelmRepository" || kind == "OCIRepository")
    }

    /// Its source and its values may come with any Kustomization.
    fn goes_last(&self) -> bool {
        true
    }
}

async fn declare(manifest: &Manifest, context: &DeclareContext<'_>) -> UnitDraft {
    let namespace = namespace_of(manifest);
    let name = manifest.object.name();
    let label = format!("HelmRelease {namespace}/{name}");
    let mut draft = common::start_draft(manifest, label, context);
    draft.is_awaited_with_parent = true;

    let (spec, settings) = match configure_unit(&mut draft, manifest, context) {
        Ok(read) => read,
        Err(malformed) => {
            draft.report(malformed.finding());
            return draft;
        }
    };

    let mut controller = SourceController {
        context,
        namespace,
        consulted: &mut draft.consulted,
    };
    let mut helm = match spec.chart(name, &mut controller).await {
        Ok(helm) => helm,
        Err(obstacle) => {
            draft.obstruct(obstacle);
            return draft;
        }
    };

    match spec.add_values(&mut helm, &mut controller).await {
        Ok(warnings) => {
            for warning in warnings {
                draft.report(warning);
            }
            add_release(&mut draft, helm, settings.into_options(&key_of(manifest)));
        }
        Err(obstacle) => {
            // A change to its chart is still a change to it.
            for Input { tree, path } in helm.inputs() {
                draft.watched.push(tree.repository_path(path));
            }
            draft.obstruct(obstacle);
        }
    }
    draft
}

fn configure_unit(
    draft: &mut UnitDraft,
    manifest: &Manifest,
    context: &DeclareContext<'_>,
) -> Result<(ReleaseSpec, HelmSettings), Malformed> {
    common::place(draft, manifest, context)?;
    let unit = &mut draft.unit;
    let spec = typed::read::<HelmRelease<ReleaseSpec>>(&manifest.object)?.spec;
    let settings = typed::read::<HelmRelease<HelmSettings>>(&manifest.object)?.spec;
    if spec.chart.is_none() && spec.chart_ref.is_none() {
        return Err(Malformed::missing("spec", "chart"));
    }

    let namespace = spec.target_namespace.as_deref();
    let namespace = namespace.unwrap_or(namespace_of(manifest));
    unit.namespace = Some(namespace.into());
    unit.deployer = Arc::new(HelmDeploy::default());
    unit.prunes = true;
    unit.cascades = !spec.suspend;

    let release = spec.release_name(manifest.object.name());
    let storage = settings.storage_namespace.as_deref();
    let storage = storage.unwrap_or(namespace_of(manifest));
    unit.installed_as = Some(format!("{namespace}/{release}, recorded in {storage}"));

    if settings.creates_namespace() {
        unit.create_namespace = true;
        let origin = manifest.origin.clone();
        unit.manifests.push(implied_namespace(namespace, origin));
    }
    Ok((spec, settings))
}

impl ReleaseSpec {
    async fn chart(
        &self,
        name: &str,
        controller: &mut SourceController<'_>,
    ) -> Result<Helm, Obstacle> {
        let release = self.release_name(name);
        match (&self.chart_ref, &self.chart) {
            (Some(reference), _) => referenced_chart(reference, &release, controller).await,
            (None, Some(template)) => template.spec.chart(&release, controller).await,
            (None, None) => Err(Obstacle::Broken("it names no chart".into())),
        }
    }

    /// Returns a warning for each reference whose values are not known.
    async fn add_values(
        &self,
        helm: &mut Helm,
        controller: &mut SourceController<'_>,
    ) -> Result<Vec<Finding>, Obstacle> {
        let mut values = MergedValues::new(json!(self.values));
        let mut warnings = Vec::new();
        for (index, reference) in self.values_from.iter().enumerate() {
            let field = FieldPath::of("spec.valuesFrom").index(index);
            let warning = values.add(reference, controller).await?;
            warnings.extend(warning.map(|warning| warning.field(field)));
        }
        values.hand_to(helm);
        Ok(warnings)
    }

    fn release_name(&self, own_name: &str) -> String {
        let name = match (&self.release_name, &self.target_namespace) {
            (Some(name), _) => name.clone(),
            (None, Some(namespace)) => format!("{namespace}-{own_name}"),
            (None, None) => own_name.into(),
        };
        if name.len() <= MAX_RELEASE_NAME_LENGTH {
            return name;
        }
        let kept = MAX_RELEASE_NAME_LENGTH - DIGEST_LENGTH - "-".len();
        format!("{name:.kept$}-{:.DIGEST_LENGTH$}", sha256(&name))
    }
}

/// For `chartRef`, whose source is the chart and nothing else.
async fn referenced_chart(
    reference: &ObjectReference,
    release: &str,
    controller: &mut SourceController<'_>,
) -> Result<Helm, Obstacle> {
    if reference.kind == "OCIRepository" {
        let chart = controller.chart_in_oci_repository(reference).await?;
        return Ok(Helm::remote(chart, release));
    }
    let tree = controller.files(reference).await?.tree;
    Ok(Helm::local(&tree, Path::new(""), release))
}

impl ChartSpec {
    async fn chart(
        &self,
        release: &str,
        controller: &mut SourceController<'_>,
    ) -> Result<Helm, Obstacle> {
        match self.source_ref.kind.as_str() {
            "HelmRepository" => self.remote(release, controller).await,
            "OCIRepository" => referenced_chart(&self.source_ref, release, controller).await,
            _ => self.local(&controller.files(&self.source_ref).await?.tree, release),
        }
    }

    async fn remote(
        &self,
        release: &str,
        controller: &mut SourceController<'_>,
    ) -> Result<Helm, Obstacle> {
        let chart = controller
            .chart_in_helm_repository(&self.source_ref, &self.chart, &self.version)
            .await?;
        let mut helm = Helm::remote(chart, release);
        helm.uses_default_values = self.values_files.is_empty();
        for name in &self.values_files {
            helm.values.push(Values::InChart {
                name: name.clone(),
                optional: self.ignore_missing_values_files,
            });
        }
        Ok(helm)
    }

    fn local(&self, tree: &Arc<Tree>, release: &str) -> Result<Helm, Obstacle> {
        let root = Path::new("");
        let mut helm = Helm::local(tree, &tree.resolve(root, &self.chart)?.real, release);
        helm.uses_default_values = self.values_files.is_empty();
        for name in &self.values_files {
            helm.values.push(Values::File {
                tree: tree.clone(),
                path: tree.resolve(root, name)?.real,
                optional: self.ignore_missing_values_files,
            });
        }
        Ok(helm)
    }
}
