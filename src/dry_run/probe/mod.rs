//! Dry-runs the Pod, and for a StatefulSet the claims, that a workload's controller would create.

mod findings;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use serde_json::Value;

pub use self::findings::missing_right;
use super::{
    DryRunner,
    answer::{Answer, Refusal},
    demands,
    evidence::{Evidence, Purpose},
    quota,
    route::NamespaceStatus,
    server::Question,
};
use crate::{
    deployer::{Conduct, Method, Write},
    k8s::{
        need::{Need, NeedKind},
        wording::{Cause, Denial},
        workload::{Workload, controller_pod},
    },
    model::{Checker, Finding, Object, Resource, Rule},
    timeline::{Step, Timeline},
};

/// The answer for a workload's Pods.
#[derive(Debug)]
pub struct Probe {
    pub evidence: Evidence,
    pub change: PodChange,
}

/// What a change to a workload does to its Pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodChange {
    /// Nothing, so there is no probe.
    Untouched,
    /// It is scaled to zero or suspended, so its Pods cannot fail the deploy.
    TemplateOnly,
    Starts,
}

/// Asks about what a controller creates, where its workload was asked about.
struct Prober<'a> {
    runner: &'a DryRunner<'a>,
    step: &'a Step<'a>,
    /// That of the workload.
    write: &'a Write,
    checker: Checker,
}

impl DryRunner<'_> {
    /// `None` for what is no workload, is not admitted itself, or leaves its Pods alone.
    pub(super) async fn probe(
        &self,
        step: &Step<'_>,
        write: &Write,
        of_workload: &Evidence,
        live: Option<&Value>,
        namespace: NamespaceStatus,
    ) -> Option<Probe> {
        let answer = &of_workload.answer;
        // A denial by quota may yet be excused.
        let may_be_admitted = answer.is_admitted() || quota::exceeded(answer).is_some();
        if !self.options.pod_probes || !may_be_admitted {
            return None;
        }

        let new = Workload::of(answer.stored().unwrap_or(&write.object))?;
        let old = if of_workload.is_recreated {
            None
        } else {
            live.and_then(Workload::of)
        };
        let change = PodChange::of(new, old);
        if change == PodChange::Untouched {
            return None;
        }

        let prober = Prober {
            runner: self,
            step,
            write,
            checker: answer.checker()?,
        };

        let mut evidence = prober.ask_about_pod(controller_pod(new), namespace).await;
        let claims = demands::new_volume_claims(self.timeline, step.namespace()?, new, old);
        if evidence.answer.is_admitted() && !claims.is_empty() {
            Box::pin(prober.ask_about_claims(claims, &mut evidence)).await;
        }
        Some(Probe { evidence, change })
    }
}

impl PodChange {
    pub fn of(new: Workload<'_>, old: Option<Workload<'_>>) -> Self {
        if new.starts_pods(old) {
            Self::Starts
        } else if old.is_none_or(|old| old.template() != new.template()) {
            Self::TemplateOnly
        } else {
            Self::Untouched
        }
    }
}

/// A namespace that is yet to be made will have only `default` and the accounts of the change.
pub fn account_missing_in_new_namespace(
    timeline: &Timeline<'_>,
    step: &Step<'_>,
    pod: &Value,
) -> Option<Denial> {
    let name = pod
        .optional_text("spec.serviceAccountName")
        .or(pod.optional_text("spec.serviceAccount"))?;
    let need = Need {
        kind: NeedKind::ServiceAccount,
        name: name.into(),
    };
    if need.is_default_account() || timeline.writes(&need.key(step.namespace())) {
        return None;
    }
    Some(Denial::new(Cause::Missing(need), ""))
}

/// The create that a controller sends.
pub fn controller_write(conduct: &'static Conduct, object: Value) -> Write {
    Write::new(conduct, object, Method::Create, "kube-controller-manager")
}

impl Prober<'_> {
    /// A gate that waits for the workload waits for this too.
    fn create(&self, object: Value) -> Write {
        Write {
            health: self.write.health,
            ..controller_write(self.write.conduct, object)
        }
    }

    async fn ask_about_pod(&self, pod: Value, namespace: NamespaceStatus) -> Evidence {
        let write = self.create(pod);
        if namespace == NamespaceStatus::Missing
            && let Some(denial) =
                account_missing_in_new_namespace(self.runner.timeline, self.step, &write.object)
        {
            return Answer::Refused {
                by: Checker::Client,
                why: Refusal::of(denial, &write),
            }
            .into();
        }
        self.ask(&Resource::of::<Pod>(), &write).await
    }

    /// The first claim that is not admitted gives the answer for the Pods.
    async fn ask_about_claims(&self, mut claims: Vec<Value>, of_pods: &mut Evidence) {
        // The claims of one template differ only in their names.
        claims.dedup_by(|one, other| one["spec"] == other["spec"]);

        for claim in claims {
            let write = self.create(claim);
            let answer = self
                .ask(&Resource::of::<PersistentVolumeClaim>(), &write)
                .await
                .answer;

            if answer.lacks_a_right() {
                let message = "its claims were not probed: the checker may not create them";
                let hint = "grant `create` on persistentvolumeclaims, as `kubevet rbac` does";
                of_pods.add(Finding::warning(Rule::NoAccess, message).hint(hint));
                return;
            }
            // Quota is judged in sum.
            let fails = matches!(answer, Answer::Refused { .. } | Answer::Unknown(_));
            if fails && quota::exceeded(&answer).is_none() {
                of_pods.answer = answer;
                return;
            }
        }
    }

    async fn ask(&self, resource: &Resource, write: &Write) -> Evidence {
        let question = Question {
            step: self.step,
            resource,
            write,
            live: None,
            purpose: Purpose::Probe,
        };
        match self.checker {
            Checker::Server => self.runner.ask_server(question).await,
            Checker::StandIn => Box::pin(self.runner.probe_in_stand_in(question)).await,
            Checker::Sandbox | Checker::Client => not_probed(),
        }
    }
}

/// For the Pods of a workload that no server has seen.
pub fn not_probed() -> Evidence {
    Answer::NotSent(Finding::note(Rule::NotSent, "its Pods were not probed")).into()
}
