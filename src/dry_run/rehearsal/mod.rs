//! Really deploys, in a sandbox modelled on the target, the objects that the target could not fully answer for.

pub mod combine;
use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use futures_util::future::join_all;
use k8s_openapi::{
    api::core::v1::Pod,
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use serde_json::Value;

use self::combine::{Setting, combine, webhooks_for};
use super::{Judgement, Trial, runner::Examiner, stand_in::likeness::namespace_to_be, warnings};
use crate::cluster::Response;
use crate::{
    cluster::{ClusterState, read_namespace, service_range},
    deployer::{Conflicts, Method, Write},
    k8s::{
        wording::{Cause, Refusal},
        workload::Workload,
    },
    model::{
        Checker, Effect, Finding, Kinds, Object, ObjectKey, Request, Resource, Rule, Verb,
        bare_namespace, list_some,
    },
    run::clusters,
    sandbox::{Sandbox, Spec},
    timeline::{alterations, change::Item},
};

const MANAGER: &str = "kubevet";

pub struct Plan<'a> {
    /// The objects that the sandbox is asked about.
    subjects: Vec<&'a Item<'a>>,
    /// The other objects of the change that bear on them.
    support: Vec<&'a Item<'a>>,
    /// What is copied from the target.
    state: ClusterState,
}

pub async fn start_when_needed(examiner: &Examiner<'_>) -> Option<Result<Sandbox>> {
    let needed = *examiner
        .rehearsal_needed
        .subscribe()
        .wait_for(Option::is_some)
        .await
        .ok()?;
    needed.filter(|needed| *needed)?;
    let (target, checks) = (examiner.target, &examiner.settings.checks);
    tracing::info!("starting a sandbox for the rehearsal");
    let spec = Spec {
        version: Some(
            checks
                .kube_version
                .clone()
                .unwrap_or_else(|| target.info.version.clone()),
        ),
        service_range: service_range(target).await,
        node_ports: checks.node_ports.clone(),
        mutating_policies: !target.kinds.named("MutatingAdmissionPolicy").is_empty(),
    };
    Some(Sandbox::start(&spec, examiner.stop).await)
}

/// `None` if no object needs a rehearsal.
pub async fn plan<'a>(
    examiner: &Examiner<'a>,
    judgements: &[Option<Judgement>],
) -> Option<Plan<'a>> {
    let (world, target) = (examiner.world, examiner.target);
    let judged = |item: &Item<'_>| judgements[item.index].as_ref();
    let (subjects, others): (Vec<_>, Vec<_>) = world
        .change
        .items
        .iter()
        .partition(|item| judged(item).is_some_and(|it| examiner.is_rehearsed(item, it)));
    examiner
        .rehearsal_needed
        .send_replace(Some(!subjects.is_empty()));
    subjects.first()?;
    let admission = examiner.admission().await;
    let namespaces: BTreeSet<_> = subjects
        .iter()
        .filter_map(|item| item.key.namespace.as_deref())
        .collect();
    let policies = admission
        .objects
        .iter()
        .chain(world.change.items.iter().map(Item::object));
    let parameters: Vec<_> = policies
        .filter_map(|it| it["spec"].get("paramKind"))
        .collect();
    let is_parameter = |object: &Value| {
        parameters
            .iter()
            .any(|kind| object.is(kind.group(), kind.kind()))
    };
    let kinds_in_use: HashSet<_> = subjects
        .iter()
        .map(|it| it.object())
        .chain(parameters.iter().copied())
        .map(|it| (it.group(), it.kind()))
        .collect();
    let bears = |item: &&Item<'_>| match (&item.key.namespace, item.object()) {
        (_, object) if is_parameter(object) => true,
        (None, crd) if crd.is_crd() => {
            kinds_in_use.contains(&(crd.text("spec.group"), crd.text("spec.names.kind")))
        }
        (None, object) if object.is("", "Namespace") => namespaces.contains(object.name()),
        (namespace, _) => {
            (is_provider(item) || is_rule(item))
                && namespace
                    .as_deref()
                    .is_none_or(|name| namespaces.contains(name))
        }
    };
    let support = others
        .into_iter()
        .filter(|item| judged(item).is_none_or(Judgement::is_sent))
        .filter(bears)
        .collect();

    let custom = kinds_in_use
        .iter()
        .filter(|(group, _)| group.contains('.'))
        .filter_map(|(group, kind)| world.kinds.preferred(group, kind));
    let crds = Resource::of::<CustomResourceDefinition>();
    let existing = namespaces
        .iter()
        .filter(|name| !world.facts.lacks_namespace(name));
    let (crds, per_namespace) = tokio::join!(
        join_all(custom.map(async |resource| {
            target
                .read(&crds, None, &resource.qualified_name())
                .await
                .known()
                .ok()
                .flatten()
        })),
        join_all(existing.clone().map(|name| read_namespace(target, name))),
    );
    // One that cannot be read exists all the same.
    let copy_of_namespace = |name: &&str| {
        world
            .facts
            .namespace(name)
            .known()
            .ok()
            .flatten()
            .unwrap_or_else(|| bare_namespace(name))
    };
    let copied = admission
        .objects
        .iter()
        .filter(|object| !object.kind().ends_with("WebhookConfiguration"))
        .cloned();
    let objects = copied
        .chain(crds.into_iter().flatten())
        .chain(existing.map(copy_of_namespace))
        .collect();
    let mut state = ClusterState {
        objects,
        unread: admission.unread.clone(),
        secret_bindings: admission.secret_bindings.clone(),
    };
    per_namespace
        .into_iter()
        .for_each(|more| state.extend(more));
    // Owned by one manager, so that the change's version of a policy replaces the copy whole.
    state
        .objects
        .iter_mut()
        .for_each(|object| _ = object.unset(&["metadata", "managedFields"]));
    let updated = subjects.iter().filter(|item| {
        !item.key.is("", "Secret") && judged(item).is_some_and(|it| !it.trial.recreated)
    });
    let live: Vec<_> = updated
        .filter_map(|item| examiner.intent_for(item).1.known().ok().flatten())
        .collect();
    let keys: HashSet<_> = live
        .iter()
        .filter(|it| !it.is("", "ResourceQuota"))
        .map(ObjectKey::of)
        .collect();
    state
        .objects
        .retain(|object| !keys.contains(&ObjectKey::of(object)));
    state
        .objects
        .extend(live.into_iter().filter(|it| !it.is("", "ResourceQuota")));
    Some(Plan {
        subjects,
        support,
        state,
    })
}

/// Others only need it to exist. Whether it comes in time has been judged already.
fn is_provider(item: &Item<'_>) -> bool {
    item.object().is_crd() || item.key.kind.ends_with("Class") || item.key.is("", "ServiceAccount")
}

fn is_rule(item: &Item<'_>) -> bool {
    alterations::sets_rules(item) && !alterations::is_webhook(item)
}

/// Returns whether the rehearsal took place, and what is to be said about it as a whole.
pub async fn rehearse(
    examiner: &Examiner<'_>,
    plan: Plan<'_>,
    sandbox: Result<Sandbox>,
    judgements: &mut [Option<Judgement>],
) -> (bool, Vec<Finding>) {
    let result = match sandbox {
        Ok(sandbox) => {
            Rehearsal {
                examiner,
                sandbox: &sandbox,
                copied: HashSet::new(),
                kinds: Kinds::default(),
            }
            .run(plan, judgements)
            .await
        }
        Err(error) => Err(error),
    };
    match result {
        Ok(findings) => (true, findings),
        Err(error) => (
            false,
            vec![
                clusters::sandbox_failed(&error)
                    .with_effect(Effect::Unchecked)
                    .prefixed("nothing was rehearsed"),
            ],
        ),
    }
}

struct Rehearsal<'r, 'a> {
    examiner: &'r Examiner<'a>,
    sandbox: &'r Sandbox,
    /// The live objects that the sandbox has too.
    copied: HashSet<ObjectKey>,
    kinds: Kinds,
}

impl Rehearsal<'_, '_> {
    async fn run(
        mut self,
        plan: Plan<'_>,
        judgements: &mut [Option<Judgement>],
    ) -> Result<Vec<Finding>> {
        let (examiner, world) = (self.examiner, self.examiner.world);
        let findings = self.fill(&plan.state).await?;
        let all = || plan.subjects.iter().chain(&plan.support).copied();
        let comes_first = |item: &Item<'_>| {
            is_provider(item)
                || (item.key.is("", "Namespace") && world.facts.lacks_namespace(&item.key.name))
        };
        self.load(all().filter(|item| comes_first(item))).await?;

        let is_subject: HashSet<_> = plan.subjects.iter().map(|item| item.index).collect();
        let mut ordered: Vec<_> = all()
            .filter(|item| is_subject.contains(&item.index) || !comes_first(item))
            .collect();
        ordered.sort_by_cached_key(|item| {
            (
                item.unit.depends_on.len(),
                crate::timeline::order::step(examiner.intent_for(item).0.conduct, item),
                item.index,
            )
        });
        let mut refused_pods = Vec::new();
        let sets_rules = |item: &Item<'_>| is_rule(item) || !is_subject.contains(&item.index);
        for batch in ordered.chunk_by(|a, b| sets_rules(a) == sets_rules(b)) {
            let (subjects, support): (Vec<_>, Vec<_>) = batch
                .iter()
                .copied()
                .partition(|item| is_subject.contains(&item.index));
            let taken: Vec<_> = subjects
                .iter()
                .filter_map(|item| Some((*item, judgements[item.index].take()?)))
                .collect();
            for (item, judgement, pod) in join_all(
                taken
                    .into_iter()
                    .map(|(item, judgement)| self.deploy(item, judgement)),
            )
            .await
            {
                judgements[item.index] = Some(judgement);
                refused_pods.extend(pod.map(|pod| (item, pod)));
            }
            if sets_rules(batch[0]) {
                self.load(support.into_iter()).await?;
            }
        }
        // A controller keeps trying, so what came later in the change may have let these Pods in.
        for (item, pod) in refused_pods {
            if let Some(judgement) = &mut judgements[item.index] {
                self.settle_probe(item, judgement, &pod, self.sandbox.dry_run(&pod).await)
                    .await;
            }
        }
        for item in &plan.subjects {
            let ((intent, live), Some(judgement)) =
                (examiner.intent_for(item), &mut judgements[item.index])
            else {
                continue;
            };
            judgement.intent.object = intent.object;
            examiner.summarize(item, judgement, live.as_ref().known().ok().flatten());
        }
        Ok(findings)
    }

    async fn fill(&mut self, state: &ClusterState) -> Result<Vec<Finding>> {
        let refused = self
            .sandbox
            .load(&state.objects.iter().collect::<Vec<_>>(), MANAGER)
            .await?;
        self.copied = state.objects.iter().map(ObjectKey::of).collect();
        let mut lacking: Vec<_> = state
            .unread
            .iter()
            .map(|unread| unread.kind.clone())
            .collect();
        lacking.extend(
            state
                .secret_bindings
                .iter()
                .map(|name| format!("the Secret that {name} takes")),
        );
        for not_loaded in refused {
            let object = &state.objects[not_loaded.index];
            self.copied.remove(&ObjectKey::of(object));
            lacking.push(ObjectKey::of(object).to_string());
        }
        lacking.sort();
        lacking.dedup();
        let incomplete = (!lacking.is_empty()).then(|| {
            Finding::warning(
                Rule::PartlyChecked,
                format!(
                    "the rehearsal lacks what could not be read or copied: {}",
                    list_some(&lacking, 8)
                ),
            )
            .hint("let the checker list those kinds, as `kubevet rbac` does")
        });
        let wanted = self
            .examiner
            .settings
            .checks
            .kube_version
            .as_ref()
            .unwrap_or(&self.examiner.target.info.version);
        Ok(incomplete
            .into_iter()
            .chain(clusters::version_mismatch(self.sandbox, wanted))
            .collect())
    }

    /// What is refused here has been reported by the target, or will be when it is deployed as a subject.
    async fn load<'i>(&mut self, items: impl Iterator<Item = &'i Item<'i>>) -> Result<()> {
        let objects: Vec<_> = items.map(Item::object_in_place).collect();
        self.sandbox
            .load(&objects.iter().collect::<Vec<_>>(), MANAGER)
            .await?;
        self.kinds = self.sandbox.settle().await?;
        Ok(())
    }

    /// Also gives the Pod, if that was refused.
    async fn deploy<'i>(
        &self,
        item: &'i Item<'i>,
        mut judgement: Judgement,
    ) -> (&'i Item<'i>, Judgement, Option<Request>) {
        let (intent, live) = self.examiner.intent_for(item);
        let live = live
            .known()
            .ok()
            .flatten()
            .filter(|_| self.copied.contains(&item.key) && !judgement.trial.recreated);
        let Some(request) = self.request(&intent, live.as_ref(), &judgement.trial).await else {
            return (item, judgement, None);
        };
        let mut answered = trial_of(self.sandbox.deploy(&request).await, &intent.object);
        // A provider is there already, and got through admission again before that was noticed.
        answered
            .refusal
            .take_if(|refusal| refusal.cause == Cause::AlreadyExists);
        let stored = answered.object.clone();
        judgement.trial = self
            .combined(
                item,
                &judgement.intent,
                &request,
                std::mem::take(&mut judgement.trial),
                answered,
            )
            .await;
        let workload = stored
            .as_ref()
            .and_then(Workload::of)
            .filter(|_| self.examiner.settings.checks.pod_probes);
        let (Some(workload), Some(probe)) = (workload, &judgement.probe) else {
            return (item, judgement, None);
        };
        let mutated = probe
            .trial
            .object
            .clone()
            .map(|pod| crate::k8s::generated::without_generated(pod, &[]));
        let pod = Request::new(
            &Resource::of::<Pod>(),
            Verb::Create,
            mutated.unwrap_or_else(|| crate::k8s::workload::controller_pod(workload)),
            "kube-controller-manager",
        );
        let answer = self.sandbox.dry_run(&pod).await;
        if answer.object().is_none() {
            return (item, judgement, Some(pod));
        }
        self.settle_probe(item, &mut judgement, &pod, answer).await;
        (item, judgement, None)
    }

    /// The sandbox has no webhooks, so it gets the object as the target's have mutated it, where that is known.
    async fn request(
        &self,
        intent: &Write,
        live: Option<&Value>,
        trial: &Trial,
    ) -> Option<Request> {
        let resource = self.kinds.of(&intent.object)?;
        let mut intent = intent.clone();
        if let Some(mutated) = trial.object.clone() {
            let next = crate::k8s::generated::without_generated(
                mutated,
                &Vec::from_iter([&intent.object].into_iter().chain(live)),
            );
            return Some(match live {
                Some(live) => crate::deployer::transition(resource, live, &next, MANAGER),
                None => Request::new(resource, Verb::Create, next, MANAGER),
            });
        }
        let lost = trial
            .findings
            .iter()
            .filter(|it| it.rule == Rule::UnknownField && !it.rejects());
        lost.filter_map(|finding| finding.field.as_ref())
            .for_each(|field| _ = field.remove(&mut intent.object));
        if intent.is_server_side() {
            // Conflicts are the target's to find.
            intent.method = Method::ServerSide(Conflicts::Force);
        }
        let mut request = self
            .examiner
            .request(resource, &intent, live)
            .await
            .ok()??;
        request.body.unset(&["metadata", "resourceVersion"]);
        Some(request)
    }

    async fn settle_probe(
        &self,
        item: &Item<'_>,
        judgement: &mut Judgement,
        pod: &Request,
        answer: Response,
    ) {
        if let Some(probe) = &mut judgement.probe {
            probe.trial = self
                .combined(
                    item,
                    &judgement.intent,
                    pod,
                    std::mem::take(&mut probe.trial),
                    trial_of(answer, &pod.body),
                )
                .await;
        }
    }

    async fn combined(
        &self,
        item: &Item<'_>,
        intent: &Write,
        request: &Request,
        target: Trial,
        sandbox: Trial,
    ) -> Trial {
        let (examiner, admission) = (self.examiner, self.examiner.admission().await);
        if examiner.world.blank
            && sandbox
                .refusal
                .as_ref()
                .is_some_and(|it| matches!(it.cause, Cause::Missing(_)))
        {
            return target;
        }
        let namespace = item
            .key
            .namespace
            .as_ref()
            .map(|name| namespace_to_be(examiner.world, name));
        let object = if request.verb == Verb::Create {
            &request.body
        } else {
            item.object()
        };
        let known = !admission
            .unread
            .iter()
            .any(|unread| unread.kind.ends_with("WebhookConfiguration"));
        let webhooks = known.then(|| {
            webhooks_for(
                &admission.objects,
                &request.resource,
                object,
                namespace.as_ref(),
            )
        });
        combine(
            target,
            sandbox,
            &Setting {
                webhooks,
                alterations: &examiner.alterations_for(item, intent.conduct),
            },
        )
    }
}

fn trial_of(answer: Response, object: &Value) -> Trial {
    let (refusal, findings) = (
        Refusal::of(&answer.reply, object),
        warnings::findings(&answer.warnings, object, None),
    );
    Trial {
        by: Some(Checker::Sandbox),
        refusal,
        findings,
        object: answer.into_object().ok(),
        ..Trial::default()
    }
}
