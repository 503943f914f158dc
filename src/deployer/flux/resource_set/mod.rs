//! A ResourceSet of the Flux Operator: each of its inputs fills in the templates of its objects.
//!
//! No operator runs in the tests. This follows `internal/builder`, `internal/inputs` and the
//! controller of controlplaneio-fluxcd/flux-operator.

mod inputs;
mod operator;
mod providers;
mod templates;

use std::sync::Arc;

use futures_util::{FutureExt, future::LocalBoxFuture};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use self::{
    inputs::{InputList, InputStrategy},
    operator::FluxOperator,
    providers::{INPUT_PROVIDER, ProviderReference},
    templates::{Expansion, StepTemplates},
};
use super::{
    common::{self, key_of, namespace_of},
    post_build::CommonMetadata,
    sources::{absent_config_map, unreadable},
};
use crate::{
    cluster::rbac::DeclarationRead,
    deployer::{
        declare::{
            DeclareContext, Declarer, Dependency, HoldsBack, ObjectKind, Referent, SuspendSwitch,
            UnitDraft,
            typed::{self, Malformed},
        },
        declares_units,
    },
    model::{FieldPath, Manifest, Object, ObjectKey, UnitId},
    repo::Obstacle,
    source::files::PlainFile,
    yaml::Contents,
};

const GROUP: &str = "fluxcd.controlplane.io";
const RECONCILE: &str = "fluxcd.controlplane.io/reconcile";
const COPY_FROM: &str = "fluxcd.controlplane.io/copyFrom";

/// Each ResourceSet is one unit.
pub struct ResourceSets;

#[derive(Deserialize)]
struct ResourceSet {
    spec: ResourceSetSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ResourceSetSpec {
    inputs: Vec<Map<String, Value>>,
    inputs_from: Vec<ProviderReference>,
    input_strategy: InputStrategy,

    resources: Vec<Value>,
    resources_template: String,
    /// In place of those two.
    steps: Vec<StepTemplates>,

    common_metadata: CommonMetadata,
    depends_on: Vec<AwaitedObject>,
    wait: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AwaitedObject {
    api_version: String,
    kind: String,
    name: String,
    namespace: Option<String>,
    /// Without this, it need only exist.
    #[serde(default)]
    ready: bool,
}

impl Declarer for ResourceSets {
    fn kind(&self) -> ObjectKind {
        ObjectKind::new(GROUP, "ResourceSet")
    }

    fn refers_to(&self) -> &'static [ObjectKind] {
        &[INPUT_PROVIDER, ObjectKind::CONFIG_MAP]
    }

    fn reads(&self) -> &'static [DeclarationRead] {
        const READS: &[DeclarationRead] = &[
            DeclarationRead::anywhere(GROUP, "resourcesets"),
            DeclarationRead::anywhere(GROUP, "resourcesetinputproviders"),
        ];
        READS
    }

    fn file_pattern(&self) -> &'static str {
        r"fluxcd\.controlplane\.io/v\d"
    }

    fn declare<'a>(
        &'a self,
        manifest: &'a Manifest,
        context: &'a DeclareContext<'a>,
    ) -> LocalBoxFuture<'a, Vec<UnitDraft>> {
        async move { vec![declare(manifest, context).await] }.boxed_local()
    }
}

async fn declare(set: &Manifest, context: &DeclareContext<'_>) -> UnitDraft {
    let label = format!("ResourceSet {}/{}", namespace_of(set), set.object.name());
    let mut draft = common::start_draft(set, label, context);
    draft.is_awaited_with_parent = true;

    match configure_unit(&mut draft, set) {
        Ok(spec) => {
            if let Err(obstacle) = add_objects(&mut draft, spec, set, context).await {
                draft.obstruct(obstacle);
            }
        }
        Err(malformed) => draft.report(malformed.finding()),
    }
    draft
}

fn configure_unit(draft: &mut UnitDraft, set: &Manifest) -> Result<ResourceSetSpec, Malformed> {
    let field = FieldPath::annotation(RECONCILE);
    let switch = SuspendSwitch::new(key_of(set), HoldsBack::Everything, field, "disabled".into());
    let switch = switch.written_in(Some(set));

    // The operator has no default namespace.
    draft.unit.namespace = Some(String::new());
    draft.unit.prunes = true;
    draft.unit.cascades = switch.written != Some(true);
    draft.consulted.switches.push(switch);

    let ResourceSet { spec } = typed::read(&set.object)?;
    for (index, awaited) in spec.depends_on.iter().enumerate() {
        awaited.add_to(draft, FieldPath::of("spec.dependsOn").index(index));
    }
    Ok(spec)
}

async fn add_objects(
    draft: &mut UnitDraft,
    spec: ResourceSetSpec,
    set: &Manifest,
    context: &DeclareContext<'_>,
) -> Result<(), Obstacle> {
    let mut lists = vec![InputList::of(&key_of(set), spec.inputs.clone())];
    let references = &spec.inputs_from;
    lists.extend(providers::inputs(references, set, context, &mut draft.consulted).await?);
    draft.spec = Some(json!({"spec": set.object["spec"], "inputs": lists}));

    let expansion = Expansion::of(&spec, &lists, set.origin.as_ref())?;
    draft.unit.deployer = Arc::new(FluxOperator::of(set, &spec, expansion.steps));

    let mut contents = Contents::default();
    for mut manifest in expansion.manifests {
        spec.common_metadata.add_to(&mut manifest.object);
        copy_data(&mut manifest.object, draft, context).await?;
        contents.manifests.push(manifest);
    }
    for finding in expansion.findings {
        draft.report(finding);
    }
    draft.add_source(PlainFile::new(context.tree, None, contents));
    draft.is_generated = true;
    Ok(())
}

/// Only for a ConfigMap, since a Secret is never read.
async fn copy_data(
    object: &mut Value,
    draft: &mut UnitDraft,
    context: &DeclareContext<'_>,
) -> Result<(), Obstacle> {
    let (true, Some(source)) = (object.is("", "ConfigMap"), object.annotation(COPY_FROM)) else {
        return Ok(());
    };
    let Some((namespace, name)) = source.split_once('/') else {
        let why = format!("`{COPY_FROM}` must be `NAMESPACE/NAME`, and is `{source}`");
        return Err(Obstacle::Broken(why));
    };

    let key = ObjectKey::new("", "ConfigMap", Some(namespace), name);
    let consequence = "what copies it was not rendered";
    let original: Value = match context.find(&key, consequence, &mut draft.consulted).await {
        Referent::Found(original) => original,
        Referent::Absent => return Err(absent_config_map(&key)),
        Referent::Unknown => return Err(unreadable(&key)),
    };
    for section in ["data", "binaryData"] {
        if let Some(entries) = original.get(section) {
            object.set(&[section], entries.clone());
        }
    }
    Ok(())
}

impl AwaitedObject {
    /// It may be of any kind, but only a declaration leads to a unit.
    fn add_to(&self, draft: &mut UnitDraft, field: FieldPath) {
        let object = json!({
            "apiVersion": self.api_version,
            "kind": self.kind,
            "metadata": {"name": self.name, "namespace": self.namespace},
        });
        if self.ready && declares_units(&object) {
            let key = ObjectKey::of(&object);
            let awaited = UnitId::declared(draft.unit.id.cluster.clone(), key.clone());
            draft.depends_on.push(awaited);
            draft.waits_for.push(Dependency { key, field });
        }
    }
}
