//! Fills the sandbox, and deploys the cast in the deployer's order.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use futures_util::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use serde_json::Value;

use super::{
    Cast,
    cast::{is_provider, sets_sandbox_rules},
    combine::{Circumstances, combine},
};
use crate::{
    cluster::ClusterState,
    deployer::{self, Conflicts, Method, Write},
    dry_run::{
        DryRunner, Review, Reviews, UnaskedWebhooks,
        effects::Effects,
        evidence::{Evidence, Purpose},
        probe::{self, Probe},
    },
    k8s::{
        generated::without_generated,
        wording::Cause,
        workload::{Workload, controller_pod},
    },
    model::{
        Checker, Finding, Kinds, Object, ObjectKey, Request, Resource, Rule, Unread, Verb,
        list_some,
    },
    sandbox::{NotLoaded, Sandbox},
    timeline::{Ground, Step, alterations::Alteration},
};

const MANAGER: &str = "kubevet";

/// One rehearsal under way.
pub struct Performance<'r, 'a> {
    runner: &'r DryRunner<'a>,
    sandbox: &'r Sandbox,
    alterations: Vec<Alteration<'a>>,
    /// The live objects that the sandbox has too.
    copied: HashSet<ObjectKey>,
    /// What the sandbox serves by now.
    kinds: Kinds,
}

/// A subject after its deploy.
struct Deployed<'a> {
    step: &'a Step<'a>,
    review: Review,
    /// Its controller's write, if the sandbox has refused that.
    refused_pod: Option<Write>,
}

impl<'r, 'a> Performance<'r, 'a> {
    pub async fn run(
        runner: &'r DryRunner<'a>,
        sandbox: &'r Sandbox,
        cast: Cast<'a>,
        reviews: &mut Reviews<'a>,
    ) -> Result<()> {
        let alterations = reviews.alterations.clone();
        let mut performance = Self {
            runner,
            sandbox,
            alterations,
            copied: HashSet::new(),
            kinds: Kinds::default(),
        };

        let gaps = performance.fill(&cast.state).await?;
        let refused_pods = performance.deploy_in_order(&cast, reviews).await?;

        // A controller keeps trying, so what came later in the change may have let these Pods in.
        for (step, pod) in refused_pods {
            if let Some(probe) = reviews
                .get_mut(step)
                .and_then(|review| review.probe.as_mut())
            {
                let evidence = performance.dry_run_pod(&pod).await;
                performance.settle_probe(step, probe, &pod, evidence).await;
            }
        }

        for step in cast.subjects {
            if let Some(review) = reviews.get_mut(step) {
                let planned = runner.plan(step);
                review.effects = Effects::of(
                    runner.timeline,
                    step,
                    &planned,
                    &review.evidence,
                    review.probe.as_ref(),
                    runner.options,
                );
            }
        }
        reviews.findings.extend(gaps);
        Ok(())
    }

    /// Returns the findings on how the sandbox differs from the target.
    async fn fill(&mut self, state: &ClusterState) -> Result<Vec<Finding>> {
        let objects: Vec<_> = state.objects.iter().collect();
        self.copied = objects.iter().copied().map(ObjectKey::of).collect();

        let mut lacking = BTreeSet::new();
        for NotLoaded { index, .. } in self.sandbox.load(&objects, MANAGER).await? {
            let key = ObjectKey::of(objects[index]);
            self.copied.remove(&key);
            lacking.insert(key.to_string());
        }
        for binding in &state.secret_bindings {
            lacking.insert(format!("the Secret that {binding} takes"));
        }
        let mut outages = Vec::new();
        for unread in &state.unread {
            if unread.why.failure.is_missing_right() {
                lacking.insert(unread.kind.clone());
            } else {
                outages.push(unread.why.clone());
            }
        }

        let mut findings = Unread::findings(&outages, "the rehearsal is incomplete");
        if !lacking.is_empty() {
            let lacking = list_some(&Vec::from_iter(lacking), 8);
            let message =
                format!("the rehearsal lacks what could not be read or copied: {lacking}");
            let hint = "let the checker list those kinds, as `kubevet rbac` does";
            findings.push(Finding::warning(Rule::PartlyChecked, message).hint(hint));
        }
        findings.extend(self.sandbox.version_mismatch(self.runner.sandbox_version()));
        Ok(findings)
    }

    /// Returns the Pods that were refused, each with its workload.
    async fn deploy_in_order(
        &mut self,
        cast: &Cast<'a>,
        reviews: &mut Reviews<'a>,
    ) -> Result<Vec<(&'a Step<'a>, Write)>> {
        let subjects: HashSet<_> = cast.subjects.iter().map(|step| step.index).collect();
        let is_subject = |step: &Step<'_>| subjects.contains(&step.index);
        let mut steps = [cast.subjects.as_slice(), &cast.support].concat();

        let first: Vec<_> = steps
            .iter()
            .copied()
            .filter(|step| self.comes_first(step))
            .collect();
        self.load(&first).await?;

        steps.retain(|step| is_subject(step) || !self.comes_first(step));
        steps.sort_by_cached_key(|step| {
            let conduct = self.runner.plan(step).write.conduct;
            (
                step.unit.depends_on.len(),
                step.position(conduct),
                step.index,
            )
        });

        // Steps are deployed together until one changes the rules, which must then take effect.
        let changes_rules = |step: &Step<'_>| sets_sandbox_rules(step) || !is_subject(step);
        let mut refused_pods = Vec::new();
        for batch in steps.chunk_by(|one, next| changes_rules(one) == changes_rules(next)) {
            let (subjects, support): (Vec<_>, Vec<_>) =
                batch.iter().copied().partition(|step| is_subject(step));

            let deploys = subjects
                .into_iter()
                .filter_map(|step| Some(self.deploy(step, reviews.take(step)?)));
            for Deployed {
                step,
                review,
                refused_pod,
            } in join_all(deploys).await
            {
                reviews.put(step, review);
                if let Some(pod) = refused_pod {
                    refused_pods.push((step, pod));
                }
            }

            if changes_rules(batch[0]) {
                self.load(&support).await?;
            }
        }
        Ok(refused_pods)
    }

    fn comes_first(&self, step: &Step<'_>) -> bool {
        let is_new_namespace = step.key.is("", "Namespace")
            && self.runner.timeline.facts.lacks_namespace(&step.key.name);
        is_new_namespace || is_provider(step)
    }

    /// What is refused here has been reported by the target, or will be when it is deployed as a
    /// subject.
    async fn load(&mut self, steps: &[&Step<'_>]) -> Result<()> {
        let objects: Vec<_> = steps.iter().map(|step| step.object_in_place()).collect();
        self.sandbox
            .load(&Vec::from_iter(&objects), MANAGER)
            .await?;
        self.kinds = self.sandbox.settle().await?;
        Ok(())
    }

    async fn deploy(&self, step: &'a Step<'a>, mut review: Review) -> Deployed<'a> {
        let planned = self.runner.plan(step);
        let has_copy = self.copied.contains(&step.key) && !review.evidence.is_recreated;
        let live = if has_copy {
            planned.live_object()
        } else {
            None
        };
        let Some(request) = self.request(&planned.write, live, &review.evidence).await else {
            // The target's answer stays, with the fallback that says what it lacks.
            return Deployed {
                step,
                review,
                refused_pod: None,
            };
        };

        // A provider is there already, so its name is taken.
        let response = self.sandbox.deploy(&request).await;
        let evidence = Evidence::of_response(
            response,
            Checker::Sandbox,
            &planned.write,
            Purpose::Recreate,
        );
        let pod = evidence
            .answer
            .stored()
            .and_then(Workload::of)
            .map(controller_pod);
        self.merge(
            step,
            &request,
            &planned.write,
            &mut review.evidence,
            evidence,
        )
        .await;

        let mut refused_pod = None;
        if let (Some(pod), Some(probe)) = (pod, &mut review.probe) {
            refused_pod = self
                .probe(
                    step,
                    probe,
                    probe::controller_write(planned.write.conduct, pod),
                )
                .await;
        }
        Deployed {
            step,
            review,
            refused_pod,
        }
    }

    /// The sandbox has no webhooks, so it gets the object as the target's have mutated it, where
    /// that is known.
    async fn request(
        &self,
        write: &Write,
        live: Option<&Value>,
        target: &Evidence,
    ) -> Option<Request> {
        let resource = self.kinds.of(&write.object)?;
        if let Some(mutated) = target.answer.stored() {
            let mut given = vec![&write.object];
            given.extend(live);
            let next = without_generated(mutated.clone(), &given);
            return Some(match live {
                Some(live) => deployer::transition(resource, live, &next, MANAGER),
                None => Request::new(resource, Verb::Create, next, MANAGER),
            });
        }

        let mut write = write.clone();
        for lost in target
            .remarks
            .iter()
            .filter(|remark| remark.rule == Rule::UnknownField)
        {
            if let Some(field) = &lost.field {
                field.remove(&mut write.object);
            }
        }
        if write.is_server_side() {
            // Conflicts are the target's to find.
            write.method = Method::ServerSide(Conflicts::Force);
        }

        let mut request = self
            .runner
            .request_for(resource, &write, live)
            .await
            .ok()??;
        request.body.unset(&["metadata", "resourceVersion"]);
        Some(request)
    }

    /// Returns the Pod if it is refused, to be tried again at the end.
    async fn probe(&self, step: &Step<'_>, probe: &mut Probe, mut pod: Write) -> Option<Write> {
        if let Some(mutated) = probe.evidence.answer.stored() {
            pod.object = without_generated(mutated.clone(), &[]);
        }

        let evidence = self.dry_run_pod(&pod).await;
        if !evidence.answer.is_admitted() {
            return Some(pod);
        }
        self.settle_probe(step, probe, &pod, evidence).await;
        None
    }

    async fn dry_run_pod(&self, pod: &Write) -> Evidence {
        let response = self.sandbox.dry_run(&create_pod(pod)).await;
        Evidence::of_response(response, Checker::Sandbox, pod, Purpose::Probe)
    }

    async fn settle_probe(
        &self,
        step: &Step<'_>,
        probe: &mut Probe,
        pod: &Write,
        sandbox: Evidence,
    ) {
        self.merge(step, &create_pod(pod), pod, &mut probe.evidence, sandbox)
            .await;
    }

    /// Combines the sandbox's answer for `request` with the target's.
    async fn merge(
        &self,
        step: &Step<'_>,
        request: &Request,
        write: &Write,
        target: &mut Evidence,
        sandbox: Evidence,
    ) {
        // What an empty sandbox lacks has been taken to exist.
        if self.runner.timeline.ground == Ground::Blank
            && matches!(sandbox.answer.cause(), Some(Cause::Missing(_)))
        {
            return;
        }

        let circumstances = Circumstances {
            webhooks: self.webhooks_for(step, request).await,
            alterations: &self
                .runner
                .alterations_for(step, write.conduct, &self.alterations),
        };
        combine(target, sandbox, &circumstances);
    }

    async fn webhooks_for(&self, step: &Step<'_>, request: &Request) -> UnaskedWebhooks<'r> {
        let admission = self.runner.admission().await;
        if admission
            .unread
            .iter()
            .any(|unread| unread.kind.ends_with("WebhookConfiguration"))
        {
            return UnaskedWebhooks::unknown();
        }

        // A patch lacks the labels that webhooks select by.
        let object = if request.verb == Verb::Create {
            &request.body
        } else {
            step.object()
        };
        let namespace = step
            .namespace()
            .map(|name| self.runner.timeline.namespace_after(name));

        let mut webhooks = UnaskedWebhooks::none();
        webhooks.add_those_for(
            &admission.objects,
            &request.resource,
            object,
            namespace.as_ref(),
        );
        webhooks
    }
}

fn create_pod(pod: &Write) -> Request {
    Request::new(
        &Resource::of::<Pod>(),
        Verb::Create,
        pod.object.clone(),
        &pod.manager,
    )
}
