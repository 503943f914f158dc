//! A rolling update that may take no Pod down, while the old Pods hold what the new one needs.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::{
    core::v1::{PersistentVolume, PersistentVolumeClaim, Pod},
    storage::v1::CSIDriver,
};
use serde_json::Value;

use super::{ClusterAfter, RolloutCheck, after::Hosts, started::Started};
use crate::{
    check::Findings,
    cluster::Reads,
    dry_run::Update,
    k8s::{
        scheduling::{HOSTNAME, Host, Placement, Rivalry, reaches},
        volumes::{claims_of, has_only_mode, is_attached_to_one_node},
        workload::{Workload, is_lasting},
    },
    model::{Effect, FieldPath, Finding, Lookup, Object, ObjectKey, Resource, Rule},
};

const CONSEQUENCE: &str = "whether a rolling update is in its own way was not checked";
const LET_ONE_GO_FIRST: &str = "use the strategy `Recreate`, or let `maxUnavailable` be at least 1";

/// Finds updates that wait for ever.
pub struct Surge;

/// A workload whose new Pod must run beside the old ones.
struct Surging<'a> {
    after: &'a ClusterAfter<'a>,
    started: Started<'a>,
    live: Value,
}

impl RolloutCheck for Surge {
    fn needs(&self, after: &ClusterAfter<'_>, reads: &mut Reads) {
        for surging in all_surging(after) {
            let mut depends_on_nodes = !surging.rivalries().is_empty();
            for claim in surging.shared_claims() {
                after.need_object(&claim, CONSEQUENCE, reads);
                if let Some(volume) = surging.single_node_volume_of(&claim) {
                    after.need_object(&volume, CONSEQUENCE, reads);
                    after.need_list(Resource::of::<CSIDriver>(), None, CONSEQUENCE, reads);
                    depends_on_nodes = true;
                }
            }
            if depends_on_nodes && !surging.started.is_a_daemon_set() {
                let namespace = surging.started.step.namespace();
                after.need_list(Resource::of::<Pod>(), namespace, CONSEQUENCE, reads);
            }
        }
    }

    fn run(&self, after: &ClusterAfter<'_>, findings: &mut Findings) {
        let hosts = after.hosts();
        for surging in all_surging(after) {
            let finding = if surging.started.is_a_daemon_set() {
                surging.rival_on_its_node(&hosts)
            } else {
                surging
                    .exclusive_claim()
                    .or_else(|| surging.rivals_on_all_nodes(&hosts))
                    .or_else(|| surging.attached_elsewhere(&hosts))
            };
            if let Some(finding) = finding {
                findings.add(surging.started.step, finding);
            }
        }
    }
}

fn all_surging<'a>(after: &'a ClusterAfter<'a>) -> impl Iterator<Item = Surging<'a>> {
    let surging = after.started_where(|_, pods| pods.update == Update::NewPodFirst);
    surging.filter_map(move |started| {
        let live = after.updated_by(started.step, started.review)?;
        let has_pods = has_some(&live, ["replicas", "currentNumberScheduled"]);
        has_pods.then_some(Surging {
            after,
            started,
            live,
        })
    })
}

/// The counts are those of a Deployment's and of a DaemonSet's status.
fn has_some(workload: &Value, counts: [&str; 2]) -> bool {
    counts
        .iter()
        .any(|count| workload["status"][count].as_u64() > Some(0))
}

impl Surging<'_> {
    fn old_template(&self) -> &Value {
        self.live.at("spec.template")
    }

    fn rivalries(&self) -> Vec<Rivalry> {
        self.rivalries_with(self.old_template())
    }

    fn rivalries_with(&self, pod: &Value) -> Vec<Rivalry> {
        Rivalry::between(&self.started.pod, pod, self.started.namespace())
    }

    fn shared_claims(&self) -> Vec<ObjectKey> {
        let old: BTreeSet<_> = claims_of(self.old_template()).collect();
        let claims = Resource::of::<PersistentVolumeClaim>();
        claims_of(&self.started.pod)
            .filter(|name| old.contains(name))
            .map(|name| claims.key(self.started.step.namespace(), name))
            .collect()
    }

    /// An old Pod that does not run may hold nothing.
    fn certain_if_they_run(&self) -> Effect {
        if has_some(&self.live, ["readyReplicas", "numberReady"]) {
            return Effect::Rejects;
        }
        Effect::Warning
    }

    fn exclusive_claim(&self) -> Option<Finding> {
        let claim = self.shared_claims().into_iter().find(|key| {
            let live = self.after.live(key);
            matches!(live, Lookup::Found(claim) if has_only_mode(&claim, "ReadWriteOncePod"))
        })?;
        let why = format!("the old one holds {claim}, which is ReadWriteOncePod");
        Some(self.blocked(self.certain_if_they_run(), &why))
    }

    fn rival_on_its_node(&self, hosts: &Hosts) -> Option<Finding> {
        let rivalry = self.rivalries().into_iter().find(Rivalry::is_about_nodes)?;
        let (new, old) = (
            Placement::of(&self.started.pod)?,
            Placement::of(self.old_template())?,
        );
        let is_for_both = |node| new.is_meant_for(node) && old.is_meant_for(node);
        if !new.picks_as(&old) && !hosts.nodes.iter().any(is_for_both) {
            return None;
        }

        let why = format!("{rivalry} keeps it off the node of the old one");
        let finding = self.blocked(self.certain_if_they_run(), &why);
        Some(finding.hint("set `maxSurge: 0` and `maxUnavailable: 1`"))
    }

    fn rivals_on_all_nodes(&self, hosts: &Hosts) -> Option<Finding> {
        let placement = Placement::of(&self.started.pod)?;
        if self.rivalries().is_empty() || hosts.pools.iter().any(|pool| placement.fits(pool)) {
            return None;
        }
        let old_pods = self.old_pods(hosts)?;
        // A workload that also shrinks frees a place first.
        if i64::try_from(old_pods.len()).ok()? > self.started.pods.replicas {
            return None;
        }

        let mut taken = BTreeMap::<_, BTreeSet<_>>::new();
        for (pod, node) in old_pods {
            for rivalry in self.rivalries_with(pod) {
                let domain = rivalry.domain_of(node);
                taken.entry(rivalry).or_default().extend(domain);
            }
        }

        let mut last = None;
        for node in hosts.nodes.iter().filter(|node| placement.fits(node)) {
            last = Some(taken.iter().find(|(rivalry, domains)| {
                rivalry
                    .domain_of(node)
                    .is_some_and(|own| domains.contains(own))
            })?);
        }

        let (rivalry, _) = last?;
        let why = format!(
            "{rivalry} allows one for each {}, and each has an old one",
            rivalry.noun_for_domain()
        );
        Some(self.blocked(Effect::Warning, &why))
    }

    fn attached_elsewhere(&self, hosts: &Hosts) -> Option<Finding> {
        let placement = Placement::of(&self.started.pod)?;
        let old_pods = self.old_pods(hosts)?;
        let (_, old_node) = old_pods.first()?;
        let drivers = self.after.live_list(&Resource::of::<CSIDriver>(), None)?;
        if keeps_to_other_pods(&self.started.pod) {
            return None;
        }

        let claim = self.shared_claims().into_iter().find(|claim| {
            let volume = self.single_node_volume_of(claim);
            let Some(Lookup::Found(volume)) = volume.map(|key| self.after.live(&key)) else {
                return false;
            };
            let is_another = |node: &Host| {
                node.name() != old_node.name() && placement.fits(node) && reaches(&volume, node)
            };
            is_attached_to_one_node(&volume, drivers) && hosts.nodes.iter().any(is_another)
        })?;

        let message = format!(
            "its roll-out stalls with a Multi-Attach error if the new Pod gets another node: the \
             old one holds {claim}, which is ReadWriteOnce"
        );
        let finding = Finding::warning(Rule::RolloutBlocked, message).hint(LET_ONE_GO_FIRST);
        Some(finding.field(FieldPath::of("spec.strategy")))
    }

    fn single_node_volume_of(&self, claim: &ObjectKey) -> Option<ObjectKey> {
        let claim = self.after.live(claim).known().ok()??;
        let name = claim.optional_text("spec.volumeName")?;
        has_only_mode(&claim, "ReadWriteOnce")
            .then(|| Resource::of::<PersistentVolume>().key(None, name))
    }

    /// Those that have a node, each with that.
    fn old_pods<'h>(&self, hosts: &'h Hosts) -> Option<Vec<(&Value, &'h Host)>> {
        let workload = Workload::of(&self.live)?;
        let pods = self
            .after
            .live_list(&Resource::of::<Pod>(), self.started.step.namespace())?;

        let named = hosts
            .nodes
            .iter()
            .filter_map(|node| Some((node.name()?, node)));
        let by_name: BTreeMap<_, _> = named.collect();

        let mut placed = Vec::new();
        for pod in pods
            .iter()
            .filter(|pod| workload.selects(pod) && is_lasting(pod))
        {
            let node = by_name.get(pod.text("spec.nodeName"));
            placed.extend(node.map(|node| (pod, *node)));
        }
        Some(placed)
    }

    fn blocked(&self, effect: Effect, why: &str) -> Finding {
        let message = format!("its roll-out would stall with the new Pod Pending: {why}");
        let strategy = if self.started.is_a_daemon_set() {
            "spec.updateStrategy"
        } else {
            "spec.strategy"
        };
        let finding = Finding::new(effect, Rule::RolloutBlocked, message).hint(LET_ONE_GO_FIRST);
        finding.field(FieldPath::of(strategy))
    }
}

/// The usual way to keep a new Pod on the node of the old.
fn keeps_to_other_pods(pod: &Value) -> bool {
    let terms =
        pod.list("spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution");
    terms.iter().any(|term| term["topologyKey"] == HOSTNAME)
}
