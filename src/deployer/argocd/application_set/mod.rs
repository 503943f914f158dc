//! An ApplicationSet: generators give rows of parameters, and each row fills in the template of one
//! Application.

mod application;
mod clusters;
mod controller;
#[cfg(test)]
mod function_tests;
mod generators;
mod git;
mod parameters;
mod spec;
mod template;

use std::sync::Arc;

use futures_util::{FutureExt, future::LocalBoxFuture};
use serde_json::{Value, json};

use self::{
    application::{generate, template_for},
    clusters::none_selected,
    controller::SetController,
    generators::{GeneratorError, Generators, ParameterRow},
    spec::ApplicationSet,
    template::Templates,
};
use super::{
    GROUP,
    declare::{self, FILE_PATTERN, WrittenApplication},
    installation::{Installation, REFERRED_KINDS},
};
use crate::{
    deployer::{
        Unit,
        declare::{DeclareContext, Declarer, ObjectKind, UnitDraft, typed},
        go_template::limits::check_applications,
    },
    model::{FieldPath, Finding, Manifest, Object, ObjectKey, Rule, UnitId},
    repo::Obstacle,
};

/// Each Application that an ApplicationSet generates is one unit. The set is one too, and its objects
/// are those Applications.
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

async fn declare_all(manifest: &Manifest, context: &DeclareContext<'_>) -> Vec<UnitDraft> {
    let mut own = UnitDraft::new(unit_of(manifest, context));
    let set: ApplicationSet = match typed::read(&manifest.object) {
        Ok(set) => set,
        Err(malformed) => {
            own.report(malformed.finding());
            return vec![own];
        }
    };
    let keeps_applications = set.spec.sync_policy.keeps_applications();
    own.unit.prunes = !keeps_applications;

    let installation = Installation::serving(&manifest.object, context, &mut own.consulted).await;
    let generated = generate_all(&set, &installation, context, &mut own);
    let applications: Vec<_> = generated
        .iter()
        .map(|(application, _)| application)
        .collect();
    own.spec = Some(json!({"spec": manifest.object["spec"], "applications": applications}));

    let mut drafts = Vec::new();
    for (application, row) in generated {
        let written = WrittenApplication {
            object: &application,
            origin: manifest.origin.as_ref(),
            field: FieldPath::of("spec.template"),
        };
        // It is in the set's namespace, and so has the same Argo CD.
        let consulted = own.consulted.clone();
        let mut draft = declare::declare(&written, &installation, consulted, context).await;
        draft.unit.outlives_its_generation = keeps_applications;
        draft.watched.extend(row.files);
        drafts.push(draft);

        own.unit
            .manifests
            .push(in_the_template(application, manifest));
    }
    drafts.insert(0, own);
    drafts
}

fn unit_of(set: &Manifest, context: &DeclareContext<'_>) -> Unit {
    let name = set.object.name();
    Unit {
        id: UnitId::declared(context.home.clone(), ObjectKey::of(&set.object)),
        label: name.into(),
        deployer: Arc::new(SetController { set: name.into() }),
        cascades: true,
        is_generator: true,
        declared_at: set.origin.clone(),
        ..Unit::default()
    }
}

/// A generator or a row that fails is reported to the set's `own` draft, and hides no other.
fn generate_all(
    set: &ApplicationSet,
    installation: &Installation<'_>,
    context: &DeclareContext<'_>,
    own: &mut UnitDraft,
) -> Vec<(Value, ParameterRow)> {
    let templates = Templates::of(&set.spec);
    let generators = Generators::new(&templates, installation, context);

    let mut generated = Vec::new();
    let mut row_count = 0;
    for (index, generator) in set.spec.generators.iter().enumerate() {
        let field = FieldPath::of("spec.generators").index(index);
        let rows = generators.rows(generator, &field).and_then(|rows| {
            check_applications(row_count + rows.len())?;
            Ok(rows)
        });
        let rows = rows.unwrap_or_else(|error| {
            report(own, error, field.clone());
            Vec::new()
        });
        row_count += rows.len();
        own.folders.extend(generators.left_out.take());
        if generators.lacks_clusters.take() {
            own.report(none_selected(&installation.clusters).field(field));
        }

        let template = template_for(set, generator);
        for row in rows {
            match generate(set, &templates, &template, &row) {
                Ok(application) => generated.push((application, row)),
                Err(error) => report(own, row.qualify(error), FieldPath::of("spec.template")),
            }
            if templates.meter.is_spent() {
                return generated;
            }
        }
    }
    generated
}

/// `field` is what was being worked out. Rows that fail alike get one finding.
fn report(own: &mut UnitDraft, error: GeneratorError, field: FieldPath) {
    match error {
        GeneratorError::Obstacle(obstacle) => own.obstruct(obstacle),
        GeneratorError::MissingParameter(why) => own.obstruct(Obstacle::Broken(why)),
        GeneratorError::UnknownOfCluster(why) => {
            let message = format!("not checked, since {why}, which a cluster's Secret may set");
            let hint =
                "give the cluster its `labels` and `annotations` under `clusters` in .kubevet.yaml";
            own.report(Finding::unchecked(Rule::NotRendered, message).hint(hint));
        }
        GeneratorError::Malformed(malformed) => own.report(malformed.finding()),
        GeneratorError::OverLimit(limit) => own.report(limit.finding().field(field)),
    }
    own.findings.dedup();
}

/// A finding about a generated Application points at the template.
fn in_the_template(application: Value, set: &Manifest) -> Manifest {
    let mut origin = set.origin.clone();
    if let Some(origin) = &mut origin {
        origin.prefix = origin.prefix.key("spec").key("template");
    }
    Manifest::new(application, origin)
}
