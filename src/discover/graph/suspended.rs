//! A change below a suspended object is merged, and then not deployed.

use std::{collections::BTreeMap, slice};

use super::{Discovery, Node, NodeId, select::renders_the_same};
use crate::{
    deployer::{HoldsBack, SuspendSwitch},
    model::{Effect, Finding, Rule, list_some},
    yaml,
};

const MOST_UNITS_SHOWN: usize = 3;

/// A switch that is on, and the labels of the units that wait behind it.
struct Suspension {
    switch: SuspendSwitch,
    labels: Vec<String>,
}

impl Discovery<'_> {
    /// Without a merge base nothing is known to be a change, so the findings are only notes.
    pub(super) async fn report_suspensions(&mut self, base: Option<&Discovery<'_>>) {
        let mut suspensions = BTreeMap::new();
        for id in self.nodes.ids() {
            let node = &self.nodes[id];
            if !node.is_selected || node.is_dropped {
                continue;
            }

            for mut switch in node.draft.consulted.switches.clone() {
                let holds_it_back = match base {
                    Some(base) => {
                        self.has_news_for(id, &switch, base) && self.is_on(id, &switch, base).await
                    }
                    None => switch.written == Some(true),
                };
                if holds_it_back {
                    let node = &self.nodes[id];
                    // A source that only the cluster has is shown where it is named.
                    switch.origin = switch.origin.or(node.draft.unit.declared_at.clone());
                    let place = (self.nodes.home_of(node).clone(), switch.key.clone());
                    let labels = Vec::new();
                    let entry = suspensions.entry(place);
                    let suspension = entry.or_insert(Suspension { switch, labels });
                    suspension.labels.push(node.draft.unit.label.clone());
                }
            }
        }

        let effect = base.map_or(Effect::Note, |_| Effect::Warning);
        for suspension in suspensions.into_values() {
            self.findings.push(suspension.finding().with_effect(effect));
        }
    }

    /// Whether the change has anything that the switch would hold back. Setting the switch is no
    /// such thing.
    fn has_news_for(&self, id: NodeId, switch: &SuspendSwitch, base: &Discovery<'_>) -> bool {
        let node = &self.nodes[id];
        let before = self.counterpart(id, base);
        if before.is_some_and(|before| renders_the_same(node, before)) {
            return false;
        }

        let home = self.nodes.home_of(node);
        switch.holds_back == HoldsBack::Everything
            || node.has_changed_input(&self.loader)
            || before.is_some_and(|before| before.has_changed_input(&base.loader))
            || self.finds_changed(home, slice::from_ref(&switch.key), base)
    }

    /// A switch that was set by hand stays on, unless the repository has or had the field.
    async fn is_on(&mut self, id: NodeId, switch: &SuspendSwitch, base: &Discovery<'_>) -> bool {
        let before = self.counterpart(id, base);
        if switch.written.is_some() || before.is_some_and(|before| had_written(before, switch)) {
            return switch.written == Some(true);
        }

        let node = &self.nodes[id];
        let mut consulted = node.draft.consulted.clone();
        let declared_at = node.draft.unit.declared_at.as_ref();
        let context = self.context(node.parent().unwrap_or(id), declared_at);
        let consequence = "whether it is suspended was not checked";
        let live = context
            .live_if_allowed(&switch.key, consequence, &mut consulted)
            .await;

        self.nodes[id].draft.consulted = consulted;
        live.is_some_and(|live| switch.state_in(&live) == Some(true))
    }
}

fn had_written(before: &Node, switch: &SuspendSwitch) -> bool {
    let mut switches = before.draft.consulted.switches.iter();
    switches.any(|old| old.key == switch.key && old.written.is_some())
}

impl Suspension {
    fn finding(&self) -> Finding {
        let SuspendSwitch { key, field, .. } = &self.switch;
        let (state, hint) = match self.switch.written {
            Some(_) => (
                "suspended",
                "resume it here, unless the change is meant to wait",
            ),
            None => (
                "suspended in the cluster",
                "resume it there, unless the change is meant to wait",
            ),
        };
        let what = match self.switch.holds_back {
            HoldsBack::Everything => "its objects".into(),
            HoldsBack::NewRevisions => list_some(&self.labels, MOST_UNITS_SHOWN),
        };

        let message = format!("{key} is {state}, so a change to {what} will not be deployed");
        let mut finding = Finding::warning(Rule::NotSent, message).hint(hint);
        let origin = self.switch.origin.as_ref();
        finding.place = origin.map(|origin| yaml::locate(origin, Some(field)));
        finding.about(key)
    }
}
