//! Really deploys, in a sandbox modelled on the target, the steps that the target could not fully
//! answer for.

mod cast;
mod combine;
mod subject;

mod performance;

use anyhow::Result;
use tokio::sync::watch;

pub use self::cast::Cast;
use self::performance::Performance;
use super::{DryRunner, Review, Reviews};
use crate::{
    cluster::service_range,
    deployer::Conduct,
    model::Effect,
    sandbox::{self, Sandbox, Spec},
    timeline::{
        Step,
        alterations::{Alteration, RuleKind},
    },
};

/// Whether a sandbox is needed: unknown until one step needs it, or all have been asked about.
#[derive(Default)]
pub struct SandboxSignal(watch::Sender<Option<bool>>);

impl SandboxSignal {
    pub fn call_for_it(&self) {
        self.0.send_replace(Some(true));
    }

    pub fn call_it_off(&self) {
        self.0.send_replace(Some(false));
    }

    async fn is_needed(&self) -> bool {
        let mut receiver = self.0.subscribe();
        let decided = receiver.wait_for(Option::is_some).await;
        decided.is_ok_and(|is_needed| *is_needed == Some(true))
    }
}

impl DryRunner<'_> {
    /// Whether a sandbox could tell more about the step than is known.
    pub(super) fn is_rehearsed(
        &self,
        step: &Step<'_>,
        review: &Review,
        alterations: &[Alteration<'_>],
    ) -> bool {
        if !self.options.rehearse || !review.deployer_sends_it() {
            return false;
        }

        let alterations = self.alterations_for(step, review.conduct(), alterations);
        let probe_wants_it = review
            .probe
            .as_ref()
            .is_some_and(|probe| probe.evidence.wants_rehearsal);
        let could_tell_more =
            review.evidence.wants_rehearsal || probe_wants_it || !alterations.is_empty();
        could_tell_more && !combine::is_final(&review.evidence, &alterations)
    }

    /// Those that bear on the step, and that a sandbox can put into force.
    fn alterations_for<'a>(
        &self,
        step: &Step<'_>,
        conduct: &Conduct,
        alterations: &[Alteration<'a>],
    ) -> Vec<Alteration<'a>> {
        let mut alterations = Vec::from_iter(Alteration::around(step, alterations).copied());
        alterations.retain(|alteration| {
            alteration.kind != RuleKind::Webhooks
                && alteration.affects(self.timeline, step, conduct)
        });
        alterations
    }

    fn sandbox_version(&self) -> &str {
        self.options
            .kube_version
            .as_ref()
            .unwrap_or(&self.target.info.version)
    }
}

/// Waits until it is known whether a sandbox is needed, and starts it if so.
pub async fn sandbox_if_needed(runner: &DryRunner<'_>) -> Option<Result<Sandbox>> {
    if !runner.sandbox_signal.is_needed().await {
        return None;
    }

    tracing::info!("starting a sandbox for the rehearsal");
    let spec = Spec {
        version: Some(runner.sandbox_version().into()),
        service_range: service_range(runner.target).await,
        node_ports: runner.options.node_ports.clone(),
        install_from: runner.options.install_sandbox_from.clone(),
        mutating_policies: !runner
            .target
            .kinds
            .named("MutatingAdmissionPolicy")
            .is_empty(),
    };
    Some(Sandbox::start(&spec, runner.stop).await)
}

pub async fn rehearse<'a>(
    runner: &DryRunner<'a>,
    cast: Cast<'a>,
    sandbox: Result<Sandbox>,
    reviews: &mut Reviews<'a>,
) {
    let performed = match sandbox {
        Ok(sandbox) => Performance::run(runner, &sandbox, cast, reviews)
            .await
            .map_err(|error| sandbox::broke_down(&error)),
        Err(error) => Err(sandbox::unavailable(&error)),
    };

    match performed {
        Ok(()) => reviews.were_rehearsed = true,
        Err(finding) => {
            let finding = finding.with_effect(Effect::Unchecked);
            reviews
                .findings
                .push(finding.prefixed("nothing was rehearsed"));
        }
    }
}
