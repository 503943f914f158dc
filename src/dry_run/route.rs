//! Decides who can answer for a step, before anyone is asked.

use serde_json::Value;

use super::unknown_kind;
use crate::{
    deployer::{Position, Write},
    k8s::schema::{KindSchema, served_version},
    model::{FieldPath, Finding, Object, ObjectKey, Resource, Rule, is_addressable, list_some},
    timeline::{Event, KindStatus, Order, Provider, Step, Timeline, Viewpoint},
};

/// Who is asked, and what that takes for granted.
pub struct Route<'a> {
    pub to: Respondent<'a>,
    /// For a CRD or Namespace that is applied after the step.
    pub findings: Vec<Finding>,
}

/// Who answers for a step.
pub enum Respondent<'a> {
    Server(&'a Resource),
    /// The stand-in if there is one, else the schema.
    ForNewNamespace(&'a Resource),
    /// The kind is yet to be made, with this schema.
    NewSchema(KindSchema),
    /// The finding says all there is.
    Nobody(Box<Finding>),
}

/// Whether the step's namespace exists before the deploy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NamespaceStatus {
    /// Also for a step without a namespace, and until a dry run shows otherwise.
    Present,
    Missing,
}

pub fn route<'a>(
    timeline: &Timeline<'_>,
    step: &'a Step<'_>,
    write: &Write,
    namespace: NamespaceStatus,
) -> Route<'a> {
    if let Some(finding) = write.stop.clone().or_else(|| unusable_identity(step)) {
        return Route::nobody(finding);
    }

    let viewpoint = Viewpoint::new(timeline, step, write.conduct);
    let mut route = by_kind(timeline, step, write);
    if let (NamespaceStatus::Missing, Some(name)) = (namespace, step.namespace())
        && !matches!(route.to, Respondent::Nobody(_))
    {
        let Some(provider) = viewpoint.provider(&ObjectKey::of_namespace(name)) else {
            return Route::nobody(missing_namespace(timeline, step, name));
        };
        route.findings.extend(provider.lateness());
        if let Respondent::Server(resource) = route.to {
            route.to = Respondent::ForNewNamespace(resource);
        }
    }

    // What comes too late fails the step, whatever a checker would say.
    if let Some(position) = route.findings.iter().position(Finding::rejects) {
        route.to = Respondent::Nobody(route.findings.remove(position).into());
    }
    route
}

impl<'a> Route<'a> {
    fn to(to: Respondent<'a>) -> Self {
        Self {
            to,
            findings: Vec::new(),
        }
    }

    fn nobody(finding: Finding) -> Self {
        Self::to(Respondent::Nobody(finding.into()))
    }
}

/// No URL can name such an object, so no server can say what is wrong with it.
fn unusable_identity(step: &Step<'_>) -> Option<Finding> {
    if !is_addressable(step.object().name()) {
        let message = "metadata.name: may not be `.` or `..`, or contain `/` or `%`";
        let finding = Finding::error(Rule::InvalidValue, message).hint("correct the name");
        return Some(finding.field(FieldPath::of("metadata.name")));
    }

    if step.namespace().is_none() && step.resource()?.namespaced {
        let message = "the object names no namespace, and its deployer has no default";
        let finding = Finding::error(Rule::NamespaceMissing, message).hint(
            "set `metadata.namespace`, or the Kustomization's `targetNamespace` \
             or the Application's `destination.namespace`",
        );
        return Some(finding.field(FieldPath::of("metadata")));
    }
    None
}

fn by_kind<'a>(timeline: &Timeline<'_>, step: &'a Step<'_>, write: &Write) -> Route<'a> {
    let object = step.object();
    match (
        &step.kind,
        Viewpoint::new(timeline, step, write.conduct).crd(),
    ) {
        (KindStatus::Served(_), Some(crd)) if is_in_force(&crd) && !serves(&crd, object) => {
            Route::nobody(version_not_in_crd(&crd, object))
        }
        (KindStatus::Served(resource), _) => Route::to(Respondent::Server(resource)),
        (_, Some(crd)) if comes_after_the_lookup(&crd, step, write) => {
            Route::nobody(crd_among_the_templates(object))
        }
        (_, Some(crd)) => by_new_crd(&crd, object),
        (_, None) => match unknown_kind::schema_from_gatekeeper(timeline, object) {
            Some(schema) => Route::to(Respondent::NewSchema(schema)),
            None => Route::nobody(unknown_kind::finding(timeline, step, write)),
        },
    }
}

fn comes_after_the_lookup(crd: &Provider<'_>, step: &Step<'_>, write: &Write) -> bool {
    write.needs_its_kind_from_the_start
        && crd.event.unit().id == step.unit.id
        && crd.event.position(write.conduct) != Position::DEFINITIONS
}

fn crd_among_the_templates(object: &Value) -> Finding {
    unknown_kind::not_served(object).hint(
        "Helm looks every kind up before it sends a template; \
         move the CRD to crds/ for an install, or deploy it in a revision of its own",
    )
}

fn by_new_crd<'a>(crd: &Provider<'_>, object: &Value) -> Route<'a> {
    if !serves(crd, object) {
        return Route::nobody(version_not_in_crd(crd, object));
    }

    let to = match KindSchema::of_crd(crd.object(), object.version()) {
        Some(schema) => Respondent::NewSchema(schema),
        None => {
            let finding = Finding::unchecked(
                Rule::KindUnknown,
                "its CRD in this change has no schema for this version",
            );
            Respondent::Nobody(finding.hint("give the version an `openAPIV3Schema`").into())
        }
    };
    Route {
        to,
        findings: Vec::from_iter(crd.lateness()),
    }
}

/// A CRD that another unit changes is met by this unit's next sync, if not by this one.
fn is_in_force(crd: &Provider<'_>) -> bool {
    let is_changed = matches!(crd.event, Event::Write(step) if step.is_checked());
    crd.order == Order::Before || (crd.order == Order::Sibling && is_changed)
}

fn serves(crd: &Provider<'_>, object: &Value) -> bool {
    served_version(crd.object(), object.version()).is_some()
}

fn version_not_in_crd(crd: &Provider<'_>, object: &Value) -> Finding {
    let mut served = Vec::new();
    for version in crd.object().list("spec.versions") {
        if version.is_true("served") {
            served.push(format!("{}/{}", object.group(), version.text("name")));
        }
    }
    unknown_kind::not_served(object).hint(format!(
        "its CRD in this change serves {}",
        list_some(&served, 5)
    ))
}

fn missing_namespace(timeline: &Timeline<'_>, step: &Step<'_>, name: &str) -> Finding {
    let field = FieldPath::of("metadata.namespace");
    if let Some(units) = unknown_kind::opaque_units_before(timeline, step) {
        let message = format!("the namespace {name} does not exist yet, and {units} may create it");
        return Finding::unchecked(Rule::NamespaceMissing, message)
            .hint("add the Namespace to the repository")
            .field(field);
    }

    let hint = if step.unit.create_namespace {
        "CreateNamespace makes only the destination; add this Namespace to the change"
    } else {
        "add a Namespace to the change, or pass --create-namespace if the deployer creates it"
    };
    let message = format!("the namespace {name} does not exist, and nothing creates it");
    Finding::error(Rule::NamespaceMissing, message)
        .hint(hint)
        .field(field)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;
    use crate::timeline::sample::{self, NAMESPACE, Sample, object};

    /// Who answers for the last step: a word, or the rule of the finding that settles it.
    fn respondent(sample: &Sample, namespace: NamespaceStatus) -> &'static str {
        let timeline = sample.timeline();
        let step = timeline.steps.last().unwrap();
        match route(&timeline, step, &step.write(None), namespace).to {
            Respondent::Server(_) => "server",
            Respondent::ForNewNamespace(_) => "new namespace",
            Respondent::NewSchema(_) => "new schema",
            Respondent::Nobody(finding) => finding.rule.name(),
        }
    }

    fn queue(version: &str) -> Value {
        let api_version = format!("shop.test/{version}");
        json!({"apiVersion": api_version, "kind": "Queue", "metadata": {"name": "a"}})
    }

    fn queue_crd() -> Value {
        let schema = json!({"openAPIV3Schema": {"type": "object"}});
        let version = json!({"name": "v1", "served": true, "schema": schema});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": "queues.shop.test"},
            "spec": {"group": "shop.test", "names": {"kind": "Queue"}, "versions": [version]},
        })
    }

    #[rstest]
    #[case::a_served_kind(vec![object("Pod", "a")], "server")]
    #[case::a_name_with_a_slash(vec![object("Pod", "a/b")], "invalid-value")]
    #[case::an_unknown_kind(vec![queue("v1")], "kind-not-served")]
    #[case::a_kind_with_its_crd(vec![queue_crd(), queue("v1")], "new schema")]
    #[case::a_version_that_its_crd_lacks(vec![queue_crd(), queue("v2")], "kind-not-served")]
    fn the_kind_decides_who_is_asked(#[case] objects: Vec<Value>, #[case] expected: &str) {
        assert_eq!(
            respondent(&Sample::of(objects), NamespaceStatus::Present),
            expected
        );
    }

    #[rstest]
    #[case::nothing_creates_it(vec![object("Pod", "a")], "namespace-missing")]
    #[case::it_does(vec![object("Namespace", NAMESPACE), object("Pod", "a")], "new namespace")]
    fn a_missing_namespace_must_come_with_the_change(
        #[case] objects: Vec<Value>,
        #[case] expected: &str,
    ) {
        assert_eq!(
            respondent(&Sample::of(objects), NamespaceStatus::Missing),
            expected
        );
    }

    #[test]
    fn a_namespace_that_the_deployer_skips_provides_nothing() {
        let mut skipped = object("Namespace", NAMESPACE);
        skipped.set_annotation("argocd.argoproj.io/hook", "Skip");
        let sample = Sample::of([skipped, object("Pod", "a")]).deployed_by(sample::argocd());

        assert_eq!(
            respondent(&sample, NamespaceStatus::Missing),
            "namespace-missing"
        );
    }
}
