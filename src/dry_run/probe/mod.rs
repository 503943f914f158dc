//! Dry-runs the Pod, and for a StatefulSet the claims, that a workload's controller would create.

pub mod findings;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use serde_json::Value;

use super::{Probe, Trial, runner::Examiner};
use crate::{
    deployer::{Method, Write},
    k8s::{wording::Cause, workload::Workload},
    model::{Checker, Resource},
    timeline::change::Item,
};

const CONTROLLER: &str = "kube-controller-manager";

impl Examiner<'_> {
    pub async fn probe(
        &self,
        item: &Item<'_>,
        intent: &Write,
        trial: &Trial,
        live: Option<&Value>,
        in_new_namespace: bool,
    ) -> Option<Probe> {
        let passed = trial.is_accepted()
            || trial
                .refusal
                .as_ref()
                .is_some_and(|it| matches!(it.cause, Cause::QuotaExceeded(_)));
        let workload = Workload::of(trial.object.as_ref().unwrap_or(&intent.object));
        let workload =
            workload.filter(|_| self.settings.checks.pod_probes && passed && trial.by.is_some())?;
        let old = live.filter(|_| !trial.recreated).and_then(Workload::of);
        let starts_pods = crate::dry_run::probe::findings::starts_pods(workload, old)?;
        let ask = async |resource: Resource, object: Value| {
            let intent = Write::new(intent.conduct, object, Method::Create, CONTROLLER);
            match trial.by {
                Some(Checker::Server) => self.ask(item, &resource, &intent, None, true).await,
                Some(Checker::StandIn) => {
                    Box::pin(self.probe_in_stand_in(item, &resource, &intent)).await
                }
                _ => Trial::default(),
            }
        };
        let pod = crate::k8s::workload::controller_pod(workload);
        let mut trial = match crate::dry_run::probe::findings::account_missing_in_new_namespace(
            self.world, item, &pod,
        )
        .filter(|_| in_new_namespace)
        {
            Some(refusal) => Trial::refused(Some(refusal)),
            None => ask(Resource::of::<Pod>(), pod).await,
        };
        // A StatefulSet's Pod has the name of the one that it replaces, which is noticed only after admission.
        trial
            .refusal
            .take_if(|refusal| refusal.cause == Cause::AlreadyExists);
        let mut claims = crate::dry_run::demands::new_volume_claims(
            self.world,
            item.key.namespace.as_deref()?,
            workload,
            old,
        );
        // The claims of one template differ only in their names.
        claims.dedup_by(|a, b| a["spec"] == b["spec"]);
        for claim in claims {
            if trial.refusal.is_none() {
                let refusal = Box::pin(ask(Resource::of::<PersistentVolumeClaim>(), claim))
                    .await
                    .refusal;
                // Quota is judged in sum.
                trial.refusal = refusal.filter(|it| {
                    !matches!(
                        it.cause,
                        Cause::QuotaExceeded(_) | Cause::AlreadyExists | Cause::NoAccess
                    )
                });
            }
        }
        Some(Probe { trial, starts_pods })
    }
}
