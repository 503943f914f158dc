//! A new claim that gets no volume. One may yet be made by hand, so that is only a warning.

use k8s_openapi::api::{core::v1::PersistentVolume, storage::v1::StorageClass};
use serde_json::Value;

use super::{ClusterAfter, RolloutCheck};
use crate::{
    check::Findings,
    cluster::Reads,
    k8s::{
        references::matching_fields,
        volumes::{can_serve, class_named_by, is_default_class},
        workload::{Workload, pod_spec_field},
    },
    model::{Action, FieldPath, Finding, Lookup, Object, ObjectKey, Resource, Rule, did_you_mean},
    timeline::Step,
};

const CONSEQUENCE: &str = "whether new claims will get a volume was not checked";

/// Finds claims without a class or a free volume.
pub struct UnboundClaims;

/// A claim, or a template for one.
struct NewClaim<'a> {
    step: &'a Step<'a>,
    claim: &'a Value,
    /// Where its spec stands in the step's object.
    spec: FieldPath,
}

impl RolloutCheck for UnboundClaims {
    fn needs(&self, after: &ClusterAfter<'_>, reads: &mut Reads) {
        for new in new_claims(after) {
            if let Some(volume) = new.volume() {
                after.need_object(&volume, CONSEQUENCE, reads);
                continue;
            }
            after.need_list(Resource::of::<StorageClass>(), None, CONSEQUENCE, reads);
            if new.without_a_class(after).is_some() {
                after.need_list(Resource::of::<PersistentVolume>(), None, CONSEQUENCE, reads);
            }
        }
    }

    fn run(&self, after: &ClusterAfter<'_>, findings: &mut Findings) {
        for new in new_claims(after) {
            let finding = match new.volume() {
                Some(volume) => new.without_its_volume(after, &volume),
                None if new.may_find_a_volume(after) => None,
                None => new.without_a_class(after),
            };
            if let Some(finding) = finding {
                findings.add(new.step, finding);
            }
        }
    }
}

fn new_claims<'a>(after: &ClusterAfter<'a>) -> Vec<NewClaim<'a>> {
    let mut claims = Vec::new();
    for (step, review) in after.changes() {
        let is_new = review.is_admitted() && review.impact.action != Action::Update;
        if is_new && step.key.is("", "PersistentVolumeClaim") {
            claims.push(NewClaim {
                step,
                claim: step.object(),
                spec: FieldPath::of("spec"),
            });
        }
    }

    for started in after.started_where(|step, _| !claim_templates_of(step.object()).is_empty()) {
        let step = started.step;
        let mut templates = claim_templates_of(step.object());
        if let Some(live) = after.updated_by(step, started.review)
            && Workload::of(&live).is_some_and(|old| old.replicas() > 0)
        {
            let old = claim_templates_of(&live);
            let class_of = |(_, claim): &(_, &Value)| class_named_by(claim).map(String::from);
            templates.retain(|new| old.iter().all(|old| class_of(old) != class_of(new)));
        }
        for (field, claim) in templates {
            let spec = field.key("spec");
            claims.push(NewClaim { step, claim, spec });
        }
    }
    claims.retain(|new| !new.is_left_from_before(after));
    claims
}

/// Those of a StatefulSet, and of ephemeral volumes.
fn claim_templates_of(object: &Value) -> Vec<(FieldPath, &Value)> {
    let mut fields = matching_fields(object, &FieldPath::of("spec"), "volumeClaimTemplates.*.");
    fields.extend(matching_fields(
        object,
        &pod_spec_field(object),
        "volumes.*.ephemeral.volumeClaimTemplate",
    ));

    let mut templates = Vec::new();
    for field in fields {
        if let Some(template) = field.get(object) {
            templates.push((field, template));
        }
    }
    templates
}

impl NewClaim<'_> {
    /// The claims of a StatefulSet outlive it.
    fn is_left_from_before(&self, after: &ClusterAfter<'_>) -> bool {
        let name = format!("{}-{}-0", self.claim.name(), self.step.key.name);
        let first = ObjectKey::new("", "PersistentVolumeClaim", self.step.namespace(), &name);
        after.timeline.writes(&first) || matches!(after.live(&first), Lookup::Found(_))
    }

    fn volume(&self) -> Option<ObjectKey> {
        let name = self.claim.optional_text("spec.volumeName")?;
        Some(Resource::of::<PersistentVolume>().key(None, name))
    }

    fn without_its_volume(&self, after: &ClusterAfter<'_>, key: &ObjectKey) -> Option<Finding> {
        let live = after.live(key);
        let (why, hint) = match (after.object(key), &live) {
            (Lookup::Absent, _) if after.is_whole() => (
                format!("{key} is neither in the cluster nor in the change"),
                "add it or correct the name, unless something else creates it",
            ),
            (_, Lookup::Found(volume)) if self.is_held_by_another(volume) => (
                format!(
                    "{key} is bound to the claim `{}`",
                    volume.text("spec.claimRef.name")
                ),
                "keep that claim; or retain the volume, delete the claim and clear the `claimRef`",
            ),
            _ => return None,
        };
        Some(unbound(&why).hint(hint).field(self.spec.key("volumeName")))
    }

    /// A volume keeps its `claimRef` after that claim is gone, and the uid in it fits no new one.
    fn is_held_by_another(&self, volume: &Value) -> bool {
        let holder = volume.at("spec.claimRef");
        let is_for_this = holder["name"] == self.claim.name()
            && holder.optional_text("namespace") == self.step.namespace()
            && holder["uid"].is_null();
        holder.is_object() && !is_for_this
    }

    fn without_a_class(&self, after: &ClusterAfter<'_>) -> Option<Finding> {
        let classes = after.list(&Resource::of::<StorageClass>(), None)?;
        let names = classes.iter().map(|class| class.name());

        let finding = match class_named_by(self.claim) {
            None if classes.iter().any(|class| is_default_class(class)) => return None,
            None => unbound("it names no class, and the cluster has no default StorageClass")
                .hint("set `storageClassName`"),
            Some("") => unbound("it asks for a volume without a class, and none is free")
                .hint("add a PersistentVolume, or leave `storageClassName` out for the default"),
            Some(name) if names.clone().any(|known| known == name) => return None,
            Some(name) => {
                let why = format!(
                    "the StorageClass `{name}` is neither in the cluster nor in the change"
                );
                let hint = did_you_mean(name, names);
                unbound(&why).hint(hint.unwrap_or("add it, or name a class that exists".into()))
            }
        };
        Some(finding.field(self.spec.key("storageClassName")))
    }

    /// A class can be no more than the name on a volume that waits.
    fn may_find_a_volume(&self, after: &ClusterAfter<'_>) -> bool {
        let Some(volumes) = after.list(&Resource::of::<PersistentVolume>(), None) else {
            return true;
        };
        // A snapshot has no volumes.
        if !after.is_whole() {
            return true;
        }
        volumes.iter().any(|volume| {
            let is_free = volume.at("spec.claimRef.uid").is_null();
            is_free && can_serve(volume, self.claim)
        })
    }
}

fn unbound(why: &str) -> Finding {
    let message = format!("the claim would stay unbound, and its Pods Pending: {why}");
    Finding::warning(Rule::ClaimUnbound, message)
}
