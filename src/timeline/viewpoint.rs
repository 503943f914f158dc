//! The deploy as one step meets it. Every question of the kind "is it there, or gone, by then?" is
//! asked here.

use serde_json::Value;

use super::{Event, Order, Provider, Step, Timeline};
use crate::{
    deployer::{Conduct, Health},
    model::ObjectKey,
};

/// One step, or the Pods that it leads to, among all that the deploy writes and deletes.
#[derive(Clone, Copy)]
pub struct Viewpoint<'a> {
    pub(super) timeline: &'a Timeline<'a>,
    pub(super) step: &'a Step<'a>,
    /// That of the step's deployer.
    conduct: &'a Conduct,
    /// Present if it is not the write that has the need, but the object once it is there.
    health: Option<Health>,
}

impl<'a> Viewpoint<'a> {
    pub fn new(timeline: &'a Timeline<'a>, step: &'a Step<'a>, conduct: &'a Conduct) -> Self {
        Self {
            timeline,
            step,
            conduct,
            health: None,
        }
    }

    /// For what the object needs in order to turn healthy. Controllers try again for as long as it
    /// takes, so only a gate that waits for them can make anything come too late.
    pub fn for_health(self, health: Health) -> Self {
        Self {
            health: Some(health),
            ..self
        }
    }

    /// The step that brings the object soonest.
    pub fn provider(&self, key: &ObjectKey) -> Option<Provider<'a>> {
        // The unit's own write overrides those before it, so the many that may share the object
        // need no look.
        let own = self.timeline.writing_in(&self.step.unit.id, key);
        if let Some(own) = self.soonest(own.map(Event::Write))
            && own.order == Order::Before
        {
            return Some(own);
        }
        self.soonest(self.timeline.writing(key).map(Event::Write))
    }

    /// The step that brings the CRD of this one soonest.
    pub fn crd(&self) -> Option<Provider<'a>> {
        let crds = self.timeline.crds.defining(self.step.object());
        let steps = crds.iter().map(|crd| &self.timeline.steps[crd.index]);
        self.soonest(steps.map(Event::Write))
    }

    /// The soonest write or deletion of the change after which the object meets the condition. To
    /// that, a deleted object is `None`.
    pub fn once(
        &self,
        key: &ObjectKey,
        condition: impl Fn(Option<&Value>) -> bool,
    ) -> Option<Provider<'a>> {
        let events = self.timeline.altering(key);
        self.soonest(events.filter(|event| condition(event.result())))
    }

    pub fn last_if_all_are_late(
        &self,
        events: impl Iterator<Item = Event<'a>>,
    ) -> Option<Provider<'a>> {
        let mut last = None;
        for event in events.filter(|event| self.counts(*event)) {
            let provider = self.see(event);
            if provider.order != Order::Never {
                return None;
            }
            last = Some(provider);
        }
        last
    }

    /// Of two that come as soon, the later manifest counts, as it does in the cluster.
    pub fn soonest(&self, events: impl Iterator<Item = Event<'a>>) -> Option<Provider<'a>> {
        let mut soonest: Option<Provider<'_>> = None;
        for event in events.filter(|event| self.counts(*event)) {
            let provider = self.see(event);
            if soonest.is_none_or(|soonest| provider.order <= soonest.order) {
                soonest = Some(provider);
            }
        }
        soonest
    }

    fn counts(&self, event: Event<'_>) -> bool {
        event.happens() && self.still_holds(event)
    }

    /// A deployer may take an object away again before it gets to this step.
    fn still_holds(&self, event: Event<'_>) -> bool {
        match event {
            Event::Write(earlier) if earlier.shares_unit_with(self.step) => {
                let deployer = &earlier.unit.deployer;
                deployer.outlasts(earlier.object(), self.step.object())
            }
            Event::Write(_) | Event::Deletion(_) => true,
        }
    }

    pub fn see(&self, event: Event<'a>) -> Provider<'a> {
        let order = match self.health {
            None => Order::of(event, self.step, self.conduct),
            Some(Health::Awaited) if self.is_behind_a_gate(event) => Order::Never,
            Some(Health::Awaited | Health::Ignored) => Order::Before,
        };
        Provider { event, order }
    }

    /// Whether any step that is judged comes only after this one.
    pub fn holds_up_a_step(&self) -> bool {
        let is_held_up = |step: &'a Step<'a>| {
            step.is_checked() && self.see(Event::Write(step)).order == Order::Never
        };
        if self.conduct.waits_for_dependencies {
            return self.timeline.steps.iter().any(is_held_up);
        }
        let own = self.timeline.by_unit.get(&self.step.unit.id);
        self.timeline.at(own).any(is_held_up)
    }

    /// Whether the deployer gets to the event only once this step's object is healthy.
    fn is_behind_a_gate(&self, event: Event<'_>) -> bool {
        let Self { step, conduct, .. } = *self;
        if event.unit().id == step.unit.id {
            (conduct.has_gate_between)(step.position(conduct).stage, event.position(conduct).stage)
        } else {
            conduct.waits_for_dependencies && self.timeline.waits_for(event.unit(), &step.unit.id)
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rstest::rstest;

    use super::*;
    use crate::{
        deployer::Deployer,
        model::Object,
        timeline::sample::{self, Sample, in_wave, object},
    };

    fn pre_install_pod() -> Value {
        let mut pod = object("Pod", "a");
        pod.set_annotation("helm.sh/hook", "pre-install");
        pod
    }

    fn waved(kind: &str, wave: i64) -> Value {
        in_wave(wave, object(kind, "a"))
    }

    /// How the first event stands to the last step: to its write, and to its health.
    fn orders_in(sample: &Sample) -> (Order, Order) {
        let timeline = sample.timeline();
        let event = match timeline.deletions.first() {
            Some(deletion) => Event::Deletion(deletion),
            None => Event::Write(&timeline.steps[0]),
        };

        let step = timeline.steps.last().unwrap();
        let write = step.write(None);
        let viewpoint = Viewpoint::new(&timeline, step, write.conduct);
        let of_health = viewpoint.for_health(write.health).see(event);
        (viewpoint.see(event).order, of_health.order)
    }

    #[rstest]
    #[case::by_kind(waved("ServiceAccount", 0), waved("Pod", 0), (Order::Before, Order::Before))]
    #[case::a_late_kind(waved("PriorityClass", 0), waved("Pod", 0), (Order::Retry, Order::Before))]
    #[case::a_later_wave(waved("ServiceAccount", 2), waved("Pod", 1), (Order::Never, Order::Never))]
    #[case::a_later_phase(waved("ServiceAccount", -5), pre_install_pod(), (Order::Never, Order::Never))]
    #[case::a_namespace(waved("Namespace", 9), pre_install_pod(), (Order::Before, Order::Before))]
    #[case::healthy_at_once(waved("Secret", 2), waved("CronJob", 1), (Order::Never, Order::Before))]
    fn argocd_orders_by_phase_then_wave_then_kind(
        #[case] provider: Value,
        #[case] needer: Value,
        #[case] expected: (Order, Order),
    ) {
        let sample = Sample::of([provider, needer]).deployed_by(sample::argocd());

        assert_eq!(orders_in(&sample), expected);
    }

    #[rstest]
    #[case("Namespace", Order::Before)]
    #[case("PriorityClass", Order::Before)]
    #[case("ServiceAccount", Order::Never)]
    fn in_flux_only_an_earlier_stage_comes_in_time(#[case] kind: &str, #[case] expected: Order) {
        let sample =
            Sample::of([object(kind, "a"), object("Pod", "a")]).deployed_by(sample::flux());

        assert_eq!(orders_in(&sample), (expected, Order::Before));
    }

    #[rstest]
    #[case::argocd(sample::argocd(), (Order::Before, Order::Before))]
    #[case::argocd_pruning_last(sample::argocd_with("PruneLast=true"), (Order::Never, Order::Never))]
    #[case::flux(sample::flux(), (Order::Never, Order::Before))]
    #[case::helm(sample::helm(), (Order::Never, Order::Before))]
    fn each_deployer_prunes_at_a_time_of_its_own(
        #[case] deployer: Arc<dyn Deployer>,
        #[case] expected: (Order, Order),
    ) {
        let sample = Sample::of([object("Deployment", "new")])
            .deployed_by(deployer)
            .pruning(object("Deployment", "old"));

        assert_eq!(orders_in(&sample), expected);
    }
}
