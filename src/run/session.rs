//! Checks all the units of one cluster as one change: survey, ask, rehearse, and the rules that span objects.

use std::collections::{BTreeSet, HashSet};

use futures_util::future::{OptionFuture, join_all};
use k8s_openapi::api::core::v1::{Namespace, PersistentVolumeClaim, Pod};
use serde_json::{Value, json};

use super::{
    Settings,
    clusters::{Cluster, Clusters},
};
use crate::deployer::Unit;
use crate::deployer::implied_namespace;
use crate::model::ClusterRef;
use crate::{
    check::{addresses, quota, references},
    cluster::{Target, Wanted, survey},
    dry_run::{Judgement, World, canary, rehearsal, runner::Examiner},
    model::{
        Checker, ClusterInfo, Effect, Finding, Lookup, Object, ObjectKey, ObjectResult, Resource,
        Role, Rule, Verdict,
    },
    system::stop::Stop,
    timeline::{
        alterations,
        change::{Change, Item, KindStatus},
    },
    yaml,
};

#[derive(Default)]
pub struct Session {
    pub cluster: Option<ClusterInfo>,
    pub results: Vec<ObjectResult>,
    pub findings: Vec<Finding>,
    pub live_secrets: Vec<Value>,
}

pub async fn check(
    clusters: &Clusters<'_>,
    cluster: ClusterRef,
    mut units: Vec<&mut Unit>,
    settings: &Settings,
    stop: &Stop,
) -> Session {
    let has_work = |unit: &Unit| {
        unit.manifests
            .iter()
            .any(|manifest| manifest.role == Role::Check)
    };
    if !units.iter().any(|unit| has_work(unit)) {
        return Session::default();
    }
    let cluster = match clusters.get(&cluster).await {
        Ok(cluster) => cluster,
        Err(finding) => return unasked(&units, *finding),
    };
    let target = &cluster.target;
    for unit in units
        .iter_mut()
        .filter(|unit| unit.create_namespace && unit.declared_at.is_none() && has_work(unit))
    {
        unit.manifests.insert(
            0,
            implied_namespace(
                unit.namespace.as_ref().unwrap_or(&target.default_namespace),
                None,
            ),
        );
    }
    let units: Vec<_> = units.iter().map(|unit| &**unit).collect();
    let change = Change::new(&units, &target.kinds, &target.default_namespace);
    let blank = settings
        .sandbox
        .as_ref()
        .is_some_and(|sandbox| sandbox.state.is_none());
    if blank {
        create_namespaces(&cluster, &change).await;
    }
    let namespace = settings
        .load
        .bare
        .namespace
        .as_ref()
        .unwrap_or(&target.default_namespace);
    let canaries = |when| canary::check(target, &settings.checks.canaries, namespace, when);
    let wanted = wanted(&change, settings);
    let (facts, mut findings) = tokio::join!(survey(target, &wanted), canaries("before"));
    let world = World {
        change: &change,
        facts: &facts,
        kinds: &target.kinds,
        blank,
    };

    let examiner = Examiner::new(world, target, settings, stop);
    let ((mut judgements, more), missing) =
        tokio::join!(judge_all(&examiner), missing_references(world, target));
    findings.extend(more.into_iter().chain(cluster.findings.iter().cloned()));
    if findings
        .iter()
        .all(|finding| finding.rule != Rule::CanaryAccepted)
    {
        findings.extend(canaries("after").await);
    }
    for reference in missing {
        judgements[reference.item]
            .iter_mut()
            .filter(|it| it.is_sent())
            .for_each(|it| it.add(reference.missing()));
    }
    quota::check(world, &mut judgements);
    addresses::check(world, &settings.checks.node_ports, &mut judgements);
    let unprobed = judgements
        .iter()
        .flatten()
        .filter(|it| {
            it.probe
                .as_ref()
                .is_some_and(crate::dry_run::probe::findings::lacks_the_right)
        })
        .count();
    findings.extend(
        (unprobed > 0).then(|| crate::dry_run::probe::findings::no_right_to_probe(unprobed)),
    );

    let results = change
        .items
        .iter()
        .zip(judgements)
        .filter_map(|(item, judgement)| {
            let mut judgement = judgement?;
            judgement.trial.findings.extend(
                inactive_webhooks(&cluster, world, item)
                    .filter(|_| judgement.trial.is_accepted() && judgement.is_sent()),
            );
            Some(judgement.conclude(item))
        });
    let secrets = change.items.iter().filter(|item| item.key.is("", "Secret"));
    Session {
        cluster: Some(target.info.clone()),
        results: results.collect(),
        findings,
        live_secrets: secrets
            .filter_map(|item| {
                facts
                    .live(item.resource()?, &item.key)
                    .known()
                    .ok()
                    .flatten()
            })
            .collect(),
    }
}

/// One judgement per item, absent for those that get no result.
async fn judge_all(examiner: &Examiner<'_>) -> (Vec<Option<Judgement>>, Vec<Finding>) {
    let world = examiner.world;
    let mut implied = HashSet::new();
    let items = world
        .change
        .items
        .iter()
        .filter(|item| match item.manifest.role {
            Role::Implied => is_sent_namespace(world, item) && implied.insert(&item.key),
            role => role == Role::Check,
        });
    // Only a rehearsal can put a changed parameter into force, so only then are the policies read for them.
    let admission = if examiner.settings.checks.rehearse {
        &examiner.admission().await.objects[..]
    } else {
        &[]
    };
    let (setters, others): (Vec<_>, Vec<_>) = items.partition(|item| {
        alterations::sets_rules(item) || alterations::is_parameter(item, admission)
    });
    let mut judgements: Vec<Option<Judgement>> = world.change.items.iter().map(|_| None).collect();
    examiner.start_progress(setters.len() + others.len());
    examiner.examine_all(&setters, &mut judgements).await;
    let alters = |item: &&Item<'_>| {
        judgements[item.index]
            .as_ref()
            .is_some_and(|it| alterations::alters_rules(world, item, it))
    };
    examiner.set_alterations(setters.iter().copied().filter(alters).collect());

    let asking = async {
        examiner.examine_all(&others, &mut judgements).await;
        rehearsal::plan(examiner, &judgements).await
    };
    let (plan, sandbox) = tokio::join!(asking, rehearsal::start_when_needed(examiner));
    let outcome = OptionFuture::from(
        plan.zip(sandbox)
            .map(|(plan, sandbox)| rehearsal::rehearse(examiner, plan, sandbox, &mut judgements)),
    )
    .await;
    let (rehearsed, mut findings) = outcome.unwrap_or_default();
    findings.extend(examiner.stand_in_findings(rehearsed).await);
    for rule in examiner
        .alterations()
        .iter()
        .filter(|rule| !rehearsed || alterations::is_webhook(rule))
    {
        let is_affected = |item: &&Item<'_>| {
            judgements[item.index].as_ref().is_some_and(|it| {
                it.trial.by != Some(Checker::Client)
                    && alterations::affects(world, rule, item, it.tool())
            })
        };
        let affected = world.change.items.iter().filter(is_affected).count();
        judgements[rule.index]
            .iter_mut()
            .filter(|_| affected > 0)
            .for_each(|it| it.add(alterations::warning(rule, affected)));
    }
    (judgements, findings)
}

/// The deployer makes the Namespace only if it is missing or has managed metadata, and no manifest stands for it.
fn is_sent_namespace(world: World<'_>, item: &Item<'_>) -> bool {
    let is_managed = item.object().at("metadata.annotations").is_object();
    (is_managed || world.facts.lacks_namespace(&item.key.name))
        && world
            .change
            .with_key(&item.key)
            .all(|it| it.manifest.role != Role::Check)
}

fn wanted(change: &Change<'_>, settings: &Settings) -> Wanted {
    let (mut wanted, namespaces) = (Wanted::default(), Resource::of::<Namespace>());
    for item in change.items.iter().filter(|item| item.is_checked()) {
        if let (KindStatus::Served(resource), false) = (&item.kind, item.object().name().is_empty())
        {
            wanted.object(resource, item.key.namespace.as_deref(), &item.key.name);
        }
        for claim in crate::k8s::workload::Workload::of(item.object())
            .iter()
            .flat_map(|workload| workload.volume_claims(0))
        {
            wanted.object(
                &Resource::of::<PersistentVolumeClaim>(),
                item.key.namespace.as_deref(),
                claim.name(),
            );
        }
        wanted.quotas_in.extend(item.key.namespace.clone());
        wanted.services |= !addresses::of(item.object()).is_empty();
    }
    for name in wanted
        .quotas_in
        .clone()
        .iter()
        .chain(&settings.checks.stand_in)
    {
        wanted.object(&namespaces, None, name);
    }
    wanted
}

/// In an empty sandbox every namespace is taken to exist, with the labels that the change gives it.
async fn create_namespaces(cluster: &Cluster, change: &Change<'_>) {
    let names: BTreeSet<_> = change
        .items
        .iter()
        .filter_map(|item| item.key.namespace.as_deref())
        .collect();
    let Some(sandbox) = &cluster.sandbox else {
        return;
    };
    join_all(names.into_iter().map(async |name| {
        let key = ObjectKey::of_namespace(name);
        let brought = change.with_key(&key).last();
        let labels = brought.map(|item| item.object().at("metadata.labels"));
        let manager = brought.map_or_else(|| "kubevet".into(), |item| item.write(None).manager);
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}});
        // A Namespace that is refused here is refused again, and reported, when it is checked.
        _ = sandbox.load(&[&namespace], &manager).await;
    }))
    .await;
}

async fn missing_references(world: World<'_>, target: &Target) -> Vec<references::Reference> {
    let mut references = references::outside_the_change(world);
    let keys: BTreeSet<_> = references
        .iter()
        .map(|reference| reference.key.clone())
        .collect();
    let missing = join_all(keys.into_iter().map(async |key| {
        let (resource, namespace) = (
            world.kinds.preferred("", &key.kind)?,
            key.namespace.as_deref()?,
        );
        let absent = world.facts.lacks_namespace(namespace)
            || matches!(
                Box::pin(target.exists(resource, Some(namespace), &key.name)).await,
                Lookup::Absent
            );
        absent.then_some(key)
    }));
    let missing: HashSet<_> = missing.await.into_iter().flatten().collect();
    references.retain(|reference| missing.contains(&reference.key));
    references
}

fn inactive_webhooks(cluster: &Cluster, world: World<'_>, item: &Item<'_>) -> Option<Finding> {
    let resource = item
        .resource()
        .filter(|_| !cluster.inactive_webhooks.is_empty())?;
    let namespace = item
        .key
        .namespace
        .as_ref()
        .map(|name| crate::dry_run::stand_in::likeness::namespace_to_be(world, name));
    let met = |resource: &Resource, object| {
        crate::dry_run::rehearsal::combine::webhooks_for(
            &cluster.inactive_webhooks,
            resource,
            object,
            namespace.as_ref(),
        )
    };
    let mut webhooks = met(resource, item.object());
    webhooks.extend(
        crate::k8s::workload::Workload::of(item.object())
            .iter()
            .flat_map(|it| met(&Resource::of::<Pod>(), it.template())),
    );
    webhooks.sort_unstable();
    webhooks.dedup();
    crate::dry_run::rehearsal::combine::not_asked(Some(&webhooks))
}

/// Every object is unchecked, for the one reason that the cluster cannot be asked.
fn unasked(units: &[&mut Unit], why: Finding) -> Session {
    let manifests = units
        .iter()
        .flat_map(|unit| unit.manifests.iter().map(move |manifest| (unit, manifest)));
    let results = manifests
        .filter(|(_, manifest)| manifest.role == Role::Check)
        .map(|(unit, manifest)| {
            let place = manifest
                .origin
                .as_ref()
                .map(|origin| yaml::locate(origin, None));
            ObjectResult {
                unit: unit.label.clone(),
                api_version: manifest.object.api_version().into(),
                key: ObjectKey::of(&manifest.object),
                verdict: Verdict::Unchecked,
                checked_by: None,
                deployer: None,
                diff: None,
                findings: vec![Finding {
                    place: place.clone(),
                    ..why.clone().with_effect(Effect::Unchecked)
                }],
                place,
            }
        });
    Session {
        results: results.collect(),
        findings: Vec::from_iter((why.effect == Effect::NoVerdict).then(|| why.clone())),
        ..Session::default()
    }
}
