//! Whether what a step needs is there in time.

use std::cmp::Ordering;

use super::Step;
use crate::{
    deployer::{Conduct, Position},
    model::{Finding, Object, Role, Rule},
};

/// When a step comes, seen from one that needs it. From the best case to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    Before,
    /// Another unit has it, which is deployed at a time of its own.
    Sibling,
    /// The first attempt fails, and a retry gets through.
    Retry,
    /// Only after the step that needs it has succeeded.
    Never,
}

/// A step that brings what another needs.
#[derive(Clone, Copy)]
pub struct Provider<'a> {
    pub step: &'a Step<'a>,
    pub order: Order,
}

impl Step<'_> {
    pub fn position(&self, conduct: &Conduct) -> Position {
        match self.manifest.role {
            Role::Implied => Position::DESTINATION,
            Role::Check | Role::Context => (conduct.position)(self.object(), self.index),
        }
    }

    fn is_sent(&self) -> bool {
        // Working out the write copies the object, and only a mark can make a deployer skip it.
        let has_marks = ["metadata.annotations", "metadata.labels"]
            .iter()
            .any(|marks| self.object().at(marks).is_object());
        if !has_marks {
            return true;
        }
        let stop = self.write(None).stop;
        stop.is_none_or(|stop| stop.rule != Rule::NotSent)
    }
}

impl Order {
    /// `conduct` is that of the deployer of `needer`.
    pub fn of(provider: &Step<'_>, needer: &Step<'_>, conduct: &Conduct) -> Self {
        if provider.shares_unit_with(needer) {
            Self::within_a_unit(
                provider.position(conduct),
                needer.position(conduct),
                conduct,
            )
        } else if needer.unit.depends_on.contains(&provider.unit.id) {
            Self::Before
        } else if conduct.waits_for_dependencies
            && provider.unit.depends_on.contains(&needer.unit.id)
        {
            Self::Never
        } else {
            Self::Sibling
        }
    }

    fn within_a_unit(provided: Position, needed: Position, conduct: &Conduct) -> Self {
        match provided.stage.cmp(&needed.stage) {
            Ordering::Less => Self::Before,
            Ordering::Greater => Self::Never,
            Ordering::Equal if conduct.dry_runs_each_stage => Self::Never,
            Ordering::Equal if provided.rank < needed.rank => Self::Before,
            Ordering::Equal => Self::Retry,
        }
    }
}

impl<'a> Provider<'a> {
    pub fn new(step: &'a Step<'a>, needer: &Step<'_>, conduct: &Conduct) -> Self {
        Self {
            step,
            order: Order::of(step, needer, conduct),
        }
    }

    /// Of two that come as soon, the later manifest counts, as it does in the cluster.
    pub(super) fn soonest<'s: 'a>(
        steps: impl Iterator<Item = &'a Step<'s>>,
        needer: &Step<'_>,
        conduct: &Conduct,
    ) -> Option<Self> {
        let mut soonest: Option<Self> = None;
        for step in steps.filter(|step| step.is_sent()) {
            let provider = Self::new(step, needer, conduct);
            if soonest.is_none_or(|soonest| provider.order <= soonest.order) {
                soonest = Some(provider);
            }
        }
        soonest
    }

    /// What to say if it does not come before the step that needs it.
    pub fn lateness(&self) -> Option<Finding> {
        let key = &self.step.key;
        let finding = match self.order {
            Order::Before => return None,
            Order::Sibling => Finding::warning(
                Rule::ApplyOrder,
                format!(
                    "this needs {key}, which `{}` deploys at a time of its own",
                    self.step.unit.label
                ),
            )
            .hint("deploy that one first; until then this fails"),
            Order::Retry => Finding::warning(
                Rule::ApplyOrder,
                format!(
                    "this needs {key}, which is applied later: the first attempt fails, \
                     and a retry gets through"
                ),
            )
            .hint(format!("apply {key} first")),
            Order::Never => Finding::error(
                Rule::ApplyOrder,
                format!(
                    "this needs {key}, which the deployer applies only after this has succeeded"
                ),
            )
            .hint(format!(
                "apply {key} first: in an earlier wave, or in a Kustomization that this one \
                 depends on"
            )),
        };
        Some(finding)
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::Value;

    use super::*;
    use crate::timeline::sample::{self, Sample, object};

    fn in_wave(kind: &str, wave: &str) -> Value {
        let mut object = object(kind, "a");
        object.set_annotation("argocd.argoproj.io/sync-wave", wave);
        object
    }

    fn pre_install_pod() -> Value {
        let mut pod = object("Pod", "a");
        pod.set_annotation("helm.sh/hook", "pre-install");
        pod
    }

    /// How the first step stands to the second, which needs it.
    fn order_in(sample: &Sample) -> Order {
        let timeline = sample.timeline();
        let [provider, needer] = &timeline.steps[..] else {
            panic!("not two steps");
        };
        Order::of(provider, needer, needer.unit.deployer.conduct())
    }

    #[rstest]
    #[case::by_kind(in_wave("ServiceAccount", "0"), in_wave("Pod", "0"), Order::Before)]
    #[case::a_late_kind(in_wave("PriorityClass", "0"), in_wave("Pod", "0"), Order::Retry)]
    #[case::a_later_wave(in_wave("ServiceAccount", "2"), in_wave("Pod", "1"), Order::Never)]
    #[case::a_later_phase(in_wave("ServiceAccount", "-5"), pre_install_pod(), Order::Never)]
    #[case::a_namespace(in_wave("Namespace", "9"), pre_install_pod(), Order::Before)]
    fn argocd_orders_by_phase_then_wave_then_kind(
        #[case] provider: Value,
        #[case] needer: Value,
        #[case] expected: Order,
    ) {
        let sample = Sample::of([provider, needer]).deployed_by(sample::argocd());

        assert_eq!(order_in(&sample), expected);
    }

    #[rstest]
    #[case("Namespace", Order::Before)]
    #[case("PriorityClass", Order::Before)]
    #[case("ServiceAccount", Order::Never)]
    fn in_flux_only_an_earlier_stage_comes_in_time(#[case] kind: &str, #[case] expected: Order) {
        let sample =
            Sample::of([object(kind, "a"), object("Pod", "a")]).deployed_by(sample::flux());

        assert_eq!(order_in(&sample), expected);
    }
}
