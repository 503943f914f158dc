//! An ApplicationSet: generators give rows of parameters, and each row fills in the template of one
//! Application.

mod engine;
mod functions;
mod generators;
mod git;
mod growth;
mod limits;
mod parameters;
mod spec;
mod template;

use futures_util::{FutureExt, future::LocalBoxFuture};
use serde_json::Value;

use self::{
    generators::{GeneratorError, Generators, ParameterRow},
    limits::check_applications,
    spec::ApplicationSet,
    template::Templates,
};
use super::{
    GROUP,
    application::CASCADING_FINALIZER,
    declare::{self, FILE_PATTERN, REFERRED_KINDS, WrittenApplication},
};
use crate::{
    deployer::{
        Unit,
        declare::{
            DeclareContext, Declarer, ObjectKind, UnitDraft,
            typed::{self, Malformed},
        },
    },
    model::{FieldPath, Manifest, Object, ObjectKey, UnitId, merge},
    repo::Obstacle,
    yaml,
};

/// Each Application that an ApplicationSet generates is one unit.
pub struct ApplicationSets;

impl Declarer for ApplicationSets {
    fn kind(&self) -> ObjectKind {
        ObjectKind::new(GROUP, "ApplicationSet")
    }

    fn refers_to(&self) -> &'static [ObjectKind] {
        REFERRED_KINDS
    }

    fn file_pattern(&self) -> &'static str {
        FILE_PATTERN
    }

    fn declare<'a>(
        &'a self,
        manifest: &'a Manifest,
        context: &'a DeclareContext<'a>,
    ) -> LocalBoxFuture<'a, Vec<UnitDraft>> {
        declare_all(manifest, context).boxed_local()
    }

    fn stands_alone(&self, object: &Value) -> bool {
        let required = [
            "spec.generators",
            "spec.template.metadata.name",
            "spec.template.spec.destination",
        ];
        required.iter().all(|field| !object.at(field).is_null())
    }
}

/// A generator or a row that fails does not hide the others.
async fn declare_all(manifest: &Manifest, context: &DeclareContext<'_>) -> Vec<UnitDraft> {
    let set: ApplicationSet = match typed::read(&manifest.object) {
        Ok(set) => set,
        Err(malformed) => {
            return vec![failed(
                manifest,
                context,
                malformed.into(),
                FieldPath::of("spec"),
            )];
        }
    };
    let templates = Templates::of(&set.spec);
    let generators = Generators::new(&templates, context);

    let mut drafts = Vec::new();
    for (index, generator) in set.spec.generators.iter().enumerate() {
        let field = FieldPath::of("spec.generators").index(index);
        let rows = generators.rows(generator, &field).and_then(|rows| {
            check_applications(drafts.len() + rows.len())?;
            Ok(rows)
        });
        let rows = rows.unwrap_or_else(|error| {
            drafts.push(failed(manifest, context, error, field));
            Vec::new()
        });

        let template = template_for(&set, generator);
        for row in rows {
            drafts.push(match fill_in(&set, &templates, &template, &row) {
                Ok(application) => declare_one(&application, row, manifest, context).await,
                Err(error) => failed(manifest, context, error, FieldPath::of("spec.template")),
            });
            if templates.meter.is_spent() {
                return drafts;
            }
        }
    }

    for draft in &mut drafts {
        draft.unit.outlives_its_generation = set.spec.sync_policy.keeps_applications();
    }
    drafts
}

/// A generator may override parts of the set's template.
fn template_for(set: &ApplicationSet, generator: &Value) -> Value {
    let mut template = Value::Object(set.spec.template.clone());
    for (_, options) in generator.entries("") {
        if options["template"].is_object() {
            merge(&mut template, &options["template"]);
        }
    }
    template
}

fn fill_in(
    set: &ApplicationSet,
    templates: &Templates,
    template: &Value,
    row: &ParameterRow,
) -> Result<Value, GeneratorError> {
    templates.meter.charge_set_for(&row.parameters)?;
    let mut application = templates.render_all(template, &row.parameters)?;
    if let Some(patch) = &set.spec.template_patch {
        let patch = templates.render(patch, &row.parameters)?;
        let patch = yaml::read_value(&patch).map_err(Obstacle::Broken)?;
        templates.meter.charge_set_for(&patch)?;
        if patch.is_object() {
            json_patch::merge(&mut application, &patch);
        }
    }
    if application.at("metadata.name").is_null() {
        return Err(Malformed::missing("spec.template.metadata", "name").into());
    }
    if application.at("metadata.name") == "" {
        let why = "its template gives an Application an empty name";
        return Err(Obstacle::Broken(why.into()).into());
    }

    application.set(&["metadata", "namespace"], set.metadata.namespace.clone());
    let cascades = !set.spec.sync_policy.preserve_resources_on_deletion;
    if cascades && application.at("metadata.finalizers").is_null() {
        application.set(&["metadata", "finalizers"], [CASCADING_FINALIZER]);
    }
    Ok(application)
}

async fn declare_one(
    application: &Value,
    row: ParameterRow,
    set: &Manifest,
    context: &DeclareContext<'_>,
) -> UnitDraft {
    let written = WrittenApplication {
        object: application,
        origin: set.origin.as_ref(),
        field: FieldPath::of("spec.template"),
    };
    let mut draft = declare::declare(&written, context).await;
    draft.watched.extend(row.files);
    draft
}

/// A unit in the set's name, which only carries the finding. `field` is what was being worked out.
fn failed(
    set: &Manifest,
    context: &DeclareContext<'_>,
    error: GeneratorError,
    field: FieldPath,
) -> UnitDraft {
    let mut draft = UnitDraft::new(Unit {
        id: UnitId::declared(context.home.clone(), ObjectKey::of(&set.object)),
        label: set.object.name().into(),
        declared_at: set.origin.clone(),
        ..Unit::default()
    });
    match error {
        GeneratorError::Obstacle(obstacle) => draft.obstruct(obstacle),
        GeneratorError::Malformed(malformed) => draft.report(malformed.finding()),
        GeneratorError::OverLimit(limit) => draft.report(limit.finding().field(field)),
    }
    draft
}
