//! Who can answer for an object, before anyone is asked.

use serde_json::{Value, json};

use super::World;
use crate::{
    deployer::Write,
    k8s::schema::{KindSchema, served_version},
    model::{FieldPath, Finding, Object, ObjectKey, Rule, did_you_mean, list_some},
    timeline::{
        change::{Item, KindStatus},
        needs,
        order::Order,
    },
};

pub struct Route {
    pub to: Source,
    pub findings: Vec<Finding>,
}

pub enum Source {
    /// The findings say all there is.
    Nobody,
    Server,
    /// The namespace is yet to be made.
    NewNamespace,
    /// The kind is yet to be made, with this schema.
    NewKind(KindSchema),
}

fn settled(finding: Finding) -> Route {
    Route {
        to: Source::Nobody,
        findings: vec![finding],
    }
}

pub fn route(
    world: World<'_>,
    item: &Item<'_>,
    intent: &Write,
    namespace_is_missing: bool,
) -> Route {
    if intent.stop.is_some() {
        return Route {
            to: Source::Nobody,
            findings: Vec::new(),
        };
    }
    if let Some(finding) = unusable_identity(item) {
        return settled(finding);
    }
    let mut route = by_kind(world, item, intent);
    if let (Some(namespace), true) = (
        &item.key.namespace,
        namespace_is_missing && !matches!(route.to, Source::Nobody),
    ) {
        let Some((provider, order)) =
            world
                .change
                .provider(&ObjectKey::of_namespace(namespace), item, intent.conduct)
        else {
            return settled(missing_namespace(world, item, namespace));
        };
        route.findings.extend(needs::order_finding(provider, order));
        if matches!(route.to, Source::Server) {
            route.to = Source::NewNamespace;
        }
    }
    if route.findings.iter().any(Finding::rejects) {
        route.to = Source::Nobody;
    }
    route
}

fn unusable_identity(item: &Item<'_>) -> Option<Finding> {
    let name = item.object().name();
    if name.contains(['/', '%']) || name == "." || name == ".." {
        let finding = Finding::error(
            Rule::InvalidValue,
            "metadata.name: may not be `.` or `..`, or contain `/` or `%`",
        );
        return Some(
            finding
                .hint("correct the name")
                .field(FieldPath::of("metadata.name")),
        );
    }
    (item.key.namespace.is_none() && item.resource().is_some_and(|resource| resource.namespaced))
        .then(|| {
            Finding::error(
                Rule::NamespaceMissing,
                "the object names no namespace, and its deployer has no default",
            )
            .hint(
                "set `metadata.namespace`, or the Kustomization's `targetNamespace` \
                 or the Application's `destination.namespace`",
            )
            .field(FieldPath::of("metadata"))
        })
}

fn by_kind(world: World<'_>, item: &Item<'_>, intent: &Write) -> Route {
    let object = item.object();
    let crd = world.change.crd_for(item, intent.conduct);
    match (&item.kind, crd) {
        (KindStatus::Served(_), Some((crd, Order::Before)))
        | (KindStatus::Defined(_) | KindStatus::Unknown, Some((crd, _)))
            if served_version(crd.object(), object.version()).is_none() =>
        {
            let served = crd
                .object()
                .list("spec.versions")
                .iter()
                .filter(|version| version.is_true("served"));
            let versions: Vec<_> = served
                .map(|version| format!("{}/{}", object.group(), version.text("name")))
                .collect();
            settled(not_served(object).hint(format!(
                "its CRD in this change serves {}",
                list_some(&versions, 5)
            )))
        }
        (KindStatus::Served(_), _) => Route {
            to: Source::Server,
            findings: Vec::new(),
        },
        (_, Some((crd, order))) => Route {
            to: KindSchema::of_crd(crd.object(), object.version())
                .map_or(Source::Nobody, Source::NewKind),
            findings: needs::order_finding(crd, order).into_iter().collect(),
        },
        (_, None) => match constraint_schema(world, object) {
            Some(schema) => Route {
                to: Source::NewKind(schema),
                findings: Vec::new(),
            },
            None => settled(unknown_kind(world, item, intent)),
        },
    }
}

/// Gatekeeper makes a CRD from each ConstraintTemplate.
fn constraint_schema(world: World<'_>, object: &Value) -> Option<KindSchema> {
    let makes_it = |template: &&Value| {
        object.group() == "constraints.gatekeeper.sh"
            && template.is("templates.gatekeeper.sh", "ConstraintTemplate")
            && template.text("spec.crd.spec.names.kind") == object.kind()
    };
    world.change.items.iter().map(Item::object).find(makes_it)?;
    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let schema = json!({"type": "object", "properties": {"spec": open, "status": open}});
    KindSchema::of_crd(
        &json!({"spec": {"versions": [{"name": "v", "served": true, "schema": {"openAPIV3Schema": schema}}]}}),
        "v",
    )
}

fn not_served(object: &Value) -> Finding {
    let message = format!(
        "the cluster does not serve {} in {}",
        object.kind(),
        object.api_version()
    );
    Finding::error(Rule::KindNotServed, message).field(FieldPath::of("apiVersion"))
}

fn unknown_kind(world: World<'_>, item: &Item<'_>, intent: &Write) -> Finding {
    let (object, kinds) = (item.object(), world.kinds);
    let unknown = |why: String, hint: &str| {
        let message = format!(
            "{} of {} is not served yet, and {why}",
            object.kind(),
            object.api_version()
        );
        Finding::unchecked(Rule::KindUnknown, message)
            .hint(hint)
            .field(FieldPath::of("kind"))
    };
    if kinds
        .unavailable
        .iter()
        .any(|name| name == object.api_version())
    {
        return Finding::unchecked(
            Rule::ClusterUnreachable,
            format!("the server behind {} does not answer", object.api_version()),
        )
        .hint("`kubectl get apiservices` shows its state");
    }
    let in_group = || {
        kinds
            .all()
            .filter(|resource| resource.group == object.group())
    };
    let may_be_custom =
        object.group().contains('.') && kinds.preferred(object.group(), object.kind()).is_none();

    if may_be_custom && world.blank && in_group().next().is_none() {
        return unknown(
            "an empty sandbox has no CRDs".into(),
            "give the sandbox the CRD with --cluster-state",
        );
    }
    if let Some(charts) = earlier_charts(world, item).filter(|_| may_be_custom) {
        return unknown(
            format!("{charts} may install it"),
            "run again once that chart is installed, or make it renderable",
        );
    }
    if may_be_custom && let Some(skip_option) = intent.expects_kind_by {
        return unknown(
            format!("{skip_option} expects something else to install it"),
            "run again once its CRD is installed",
        );
    }
    let served: Vec<_> = kinds
        .named(object.kind())
        .iter()
        .map(|resource| resource.api_version())
        .collect();
    match did_you_mean(
        object.kind(),
        in_group().map(|resource| resource.kind.as_str()),
    ) {
        _ if !served.is_empty() => not_served(object).hint(format!(
            "it serves {} in {}",
            object.kind(),
            list_some(&served, 5)
        )),
        Some(hint) => not_served(object).hint(hint).field(FieldPath::of("kind")),
        None => not_served(object).hint("install its CRD first, or add the CRD to this change"),
    }
}

/// The charts that are deployed before the item and whose contents are not known.
fn earlier_charts(world: World<'_>, item: &Item<'_>) -> Option<String> {
    let earlier = world
        .change
        .units
        .iter()
        .filter(|unit| unit.is_opaque && item.unit.depends_on.contains(&unit.id));
    Some(
        earlier
            .map(|unit| unit.label.as_str())
            .collect::<Vec<_>>()
            .join(" or "),
    )
    .filter(|names| !names.is_empty())
}

fn missing_namespace(world: World<'_>, item: &Item<'_>, namespace: &str) -> Finding {
    let field = FieldPath::of("metadata.namespace");
    if let Some(charts) = earlier_charts(world, item) {
        return Finding::unchecked(
            Rule::NamespaceMissing,
            format!("the namespace {namespace} does not exist yet, and {charts} may create it"),
        )
        .hint("add the Namespace to the repository")
        .field(field);
    }
    let hint = match item.unit.create_namespace {
        true => "CreateNamespace makes only the destination; add this Namespace to the change",
        false => {
            "add a Namespace to the change, or pass --create-namespace if the deployer creates it"
        }
    };
    Finding::error(
        Rule::NamespaceMissing,
        format!("the namespace {namespace} does not exist, and nothing creates it"),
    )
    .hint(hint)
    .field(field)
}
