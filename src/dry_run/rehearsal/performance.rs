//! Fills the sandbox, and deploys the cast in the deployer's order.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use futures_util::future::join_all;

use super::{
    Cast,
    cast::{is_provider, sets_sandbox_rules},
    subject::Deployed,
};
use crate::{
    cluster::ClusterState,
    deployer::Write,
    dry_run::{DryRunner, Reviews, impact::Impact},
    model::{Finding, Kinds, ObjectKey, Rule, Unread, list_some},
    sandbox::{NotLoaded, Sandbox},
    timeline::{Step, alterations::Alteration},
};

pub const MANAGER: &str = "kubevet";

/// One rehearsal under way.
pub struct Performance<'r, 'a> {
    pub runner: &'r DryRunner<'a>,
    pub sandbox: &'r Sandbox,
    pub alterations: Vec<Alteration<'a>>,
    /// The live objects that the sandbox has too.
    pub copied: HashSet<ObjectKey>,
    /// What the sandbox serves by now.
    pub kinds: Kinds,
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

        for (step, pod) in refused_pods {
            if let Some(probe) = reviews
                .get_mut(step)
                .and_then(|review| review.probe.as_mut())
            {
                performance.probe_again(step, probe, &pod).await;
            }
        }

        for step in cast.subjects {
            if let Some(review) = reviews.get_mut(step) {
                let planned = runner.plan(step);
                review.impact = Impact::of(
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
                step.unit.predecessors.count(),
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
}
