//! ConfigMaps, Secrets, keys and claims that new Pods need, and that will not be there. What the
//! change takes away from Pods is a check of its own.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{ClusterAfter, RolloutCheck};
use crate::{
    check::Findings,
    cluster::Reads,
    dry_run::Review,
    k8s::{
        data,
        promises::{owned_secret, promised_keys},
        references::{Reference, pull_secrets_of, required_by},
    },
    model::{Effect, Finding, Lookup, Object, ObjectKey, Rule, Segment, did_you_mean},
    timeline::Step,
};

const CONSEQUENCE: &str = "whether Pods will find what they refer to was not checked";

/// Finds references that neither the change nor the cluster meets.
pub struct References;

/// A step that starts Pods.
struct Referrer<'a> {
    after: &'a ClusterAfter<'a>,
    step: &'a Step<'a>,
    review: &'a Review,
}

impl RolloutCheck for References {
    fn needs(&self, after: &ClusterAfter<'_>, reads: &mut Reads) {
        for referrer in referrers(after) {
            let mut references = referrer.required();
            references.extend(referrer.pull_secrets());

            let with_keys = references
                .iter()
                .filter(|reference| reference.key.is_some());
            let with_keys: BTreeSet<_> = with_keys.map(|reference| &reference.target).collect();
            for reference in &references {
                let target = &reference.target;
                if with_keys.contains(target) {
                    if !referrer.is_met_by_the_change(reference) {
                        after.need_object(target, CONSEQUENCE, reads);
                    }
                } else if !referrer.is_brought(target) {
                    after.need_existence(target, CONSEQUENCE, reads);
                }
            }
        }
    }

    fn run(&self, after: &ClusterAfter<'_>, findings: &mut Findings) {
        for referrer in referrers(after) {
            for reference in referrer.required() {
                let finding = match &reference.key {
                    Some(key) => referrer.missing_key(&reference, key),
                    None => referrer.missing_object(&reference),
                };
                if let Some(finding) = finding {
                    findings.add(referrer.step, finding.field(reference.field));
                }
            }
            for reference in referrer.pull_secrets() {
                if let Some(finding) = referrer.missing_pull_secret(&reference.target) {
                    findings.add(referrer.step, finding.field(reference.field));
                }
            }
        }
    }
}

/// Even one that is refused, so that one run says all.
fn referrers<'a>(after: &'a ClusterAfter<'a>) -> impl Iterator<Item = Referrer<'a>> {
    let starting = after
        .changes()
        .filter(|(_, review)| review.impact.starts_pods);
    starting.map(move |(step, review)| Referrer {
        after,
        step,
        review,
    })
}

impl Referrer<'_> {
    fn required(&self) -> Vec<Reference> {
        let mut references = self.step.references();
        references.retain(|reference| !reference.is_for_admission());
        references
    }

    /// Only those that are new: the old Pods have done without one that is missing.
    fn pull_secrets(&self) -> Vec<Reference> {
        let namespace = self.step.namespace();
        let mut references = pull_secrets_of(self.step.object(), namespace);
        if !references.is_empty()
            && let Some(live) = self.after.updated_by(self.step, self.review)
        {
            let old = pull_secrets_of(&live, namespace);
            references.retain(|new| old.iter().all(|old| old.target != new.target));
        }
        references
    }

    fn is_brought(&self, target: &ObjectKey) -> bool {
        self.after.timeline.bringing(target).next().is_some()
    }

    fn is_met_by_the_change(&self, reference: &Reference) -> bool {
        let mut makers = self.after.timeline.bringing(&reference.target);
        makers.any(
            |maker| match (&reference.key, keys_from(maker, &reference.target)) {
                (Some(key), Some(keys)) => keys.contains(key.as_str()),
                _ => true,
            },
        )
    }

    fn exists_nowhere(&self, target: &ObjectKey) -> bool {
        !self.is_brought(target)
            && self.after.is_absent_today(target)
            && !self.after.has_a_maker_for(target)
            && !self.after.has_a_job_that_may("create", target, self.step)
    }

    fn may_be_filled_by_a_job(&self, target: &ObjectKey) -> bool {
        let mut verbs = ["create", "patch", "update"].iter();
        verbs.any(|verb| self.after.has_a_job_that_may(verb, target, self.step))
    }

    /// Whether a live workload beside it names the pull secret, and so has done without it.
    fn is_dispensable(&self, pull_secret: &ObjectKey) -> bool {
        self.after.live_pull_secrets().contains(pull_secret)
    }

    fn missing_object(&self, reference: &Reference) -> Option<Finding> {
        let target = &reference.target;
        if !self.exists_nowhere(target) {
            return None;
        }
        let message = format!(
            "{target} is neither in the cluster nor in the change, and Pods cannot start without it \
             ({})",
            symptom_of(reference)
        );
        let hint = "add it or correct the name, unless something else creates it";
        Some(Finding::warning(Rule::ReferenceMissing, message).hint(hint))
    }

    fn missing_pull_secret(&self, target: &ObjectKey) -> Option<Finding> {
        if !self.after.is_whole() || !self.exists_nowhere(target) || self.is_dispensable(target) {
            return None;
        }
        let message = format!(
            "{target} is neither in the cluster nor in the change, and a private image cannot be \
             pulled without it (ImagePullBackOff)"
        );
        let hint = "add it or correct the name, unless something else creates it";
        Some(Finding::warning(Rule::ReferenceMissing, message).hint(hint))
    }

    /// A key that only the live object has either stays, or is reported as removed.
    fn missing_key(&self, reference: &Reference, key: &str) -> Option<Finding> {
        let target = &reference.target;
        if self.is_met_by_the_change(reference) {
            return None;
        }
        let makers: Vec<_> = self.after.timeline.bringing(target).collect();
        let live = self.after.live(target);

        let mut known: BTreeSet<_> = makers
            .iter()
            .flat_map(|maker| keys_from(maker, target).unwrap_or_default())
            .collect();
        let is_own = !known.is_empty() && makers.iter().any(|maker| self.owns(maker, target));
        let is_certain = match &live {
            Lookup::Found(live) if data::keys_of(live).contains(key) => return None,
            Lookup::Found(live) => {
                known.extend(data::keys_of(live));
                is_own
            }
            Lookup::Absent if makers.is_empty() => return None,
            Lookup::Absent => is_own && self.after.is_whole(),
            Lookup::Unknown(_) if !is_own || self.had(reference) => return None,
            Lookup::Unknown(_) => false,
        };
        if self.may_be_filled_by_a_job(target) {
            return None;
        }

        let message = format!(
            "nothing sets {reference}, and Pods cannot start without it ({})",
            symptom_of(reference)
        );
        let (effect, hint) = if is_certain {
            (Effect::Rejects, "add the key, or correct its name")
        } else {
            (
                Effect::Warning,
                "add the key or correct its name, unless something else sets it",
            )
        };
        let hint = did_you_mean(key, known).unwrap_or(hint.into());
        let finding = Finding::new(effect, Rule::ReferenceMissing, message).hint(hint);
        Some(finding.also(makers.last().and_then(|maker| maker.as_related())))
    }

    /// Whether the maker is of the same unit, and alone decides the keys.
    fn owns(&self, maker: &Step<'_>, target: &ObjectKey) -> bool {
        let makes_all_of_it =
            maker.key == *target || owned_secret(maker.object(), maker.namespace()).is_some();
        maker.shares_unit_with(self.step) && makes_all_of_it
    }

    /// Whether the old Pods have read the same.
    fn had(&self, reference: &Reference) -> bool {
        let live = self
            .after
            .updated_by(self.step, self.review)
            .unwrap_or_default();
        let mut old = required_by(&live, self.step.namespace()).into_iter();
        old.any(|old| old.target == reference.target && old.key == reference.key)
    }
}

/// `None` if the manifest does not tell.
fn keys_from<'a>(maker: &Step<'a>, target: &ObjectKey) -> Option<BTreeSet<&'a str>> {
    let object = maker.object();
    if maker.key != *target {
        return promised_keys(object);
    }
    (!is_filled_by_a_controller(object)).then(|| data::keys_of(object))
}

fn is_filled_by_a_controller(object: &Value) -> bool {
    const ASKING_FOR_KEYS: [&str; 5] = [
        "/autogenerate",
        "/inject-cabundle",
        "/inject-trusted-cabundle",
        "/reflects",
        "/replicate-from",
    ];
    let labels = object.entries("metadata.labels");
    let mut marks = object.entries("metadata.annotations").chain(labels);
    object["type"] == "kubernetes.io/service-account-token"
        || marks.any(|(key, _)| ASKING_FOR_KEYS.iter().any(|end| key.ends_with(end)))
}

/// What `kubectl get pods` or the events would show.
fn symptom_of(reference: &Reference) -> &'static str {
    let is_a_volume = reference.field.0.contains(&Segment::Key("volumes".into()));
    match reference.target.kind.as_str() {
        "PersistentVolumeClaim" => "Pending",
        _ if is_a_volume => "FailedMount",
        _ => "CreateContainerConfigError",
    }
}
