//! What a deploy takes away: whole objects, or keys of them.

use std::collections::{HashMap, HashSet};

use crate::{
    check::CheckContext,
    deployer::Unit,
    k8s::{promises::owned_secret, references::Reference},
    model::{Effect, Fate, Finding, ObjectKey, Rule},
    timeline::{Deletion, Event, Ground, Step, Timeline, delta::at_the_base},
};

/// By the object that has the gap.
pub type Gaps<'a> = HashMap<ObjectKey, Gap<'a>>;

/// What the deploy takes away from one object.
pub struct Gap<'a> {
    pub extent: Extent<'a>,
    /// The deploy writes a custom resource of the same name, whose operator may well make it anew.
    has_namesake: bool,
}

/// How much of the object goes.
pub enum Extent<'a> {
    /// The deletion is that of the object, or of its owner.
    Whole(&'a Deletion<'a>),
    Keys(&'a Step<'a>, &'a [String]),
}

pub fn gaps_of<'a>(context: &CheckContext<'a>) -> Gaps<'a> {
    let timeline = context.timeline;
    let custom_names = names_of_custom_objects(timeline);

    let mut gaps = Gaps::new();
    for (key, deletion) in lost_objects(timeline) {
        let holds_data = key.is("", "Secret") || key.is("", "ConfigMap");
        let gap = Gap {
            extent: Extent::Whole(deletion),
            has_namesake: holds_data && custom_names.contains(&(&key.namespace, key.name.as_str())),
        };
        gaps.insert(key, gap);
    }
    for (step, review) in context.admitted() {
        if !review.impact.keys_removed.is_empty() {
            let key = holder_of_keys(step);
            let gap = Gap {
                extent: Extent::Keys(step, &review.impact.keys_removed),
                has_namesake: timeline.bringing(&key).any(|other| other.key != step.key),
            };
            gaps.insert(key, gap);
        }
    }
    gaps
}

/// The step's own object, or the Secret that is made from it.
pub fn holder_of_keys(step: &Step<'_>) -> ObjectKey {
    owned_secret(step.object(), step.namespace()).unwrap_or(step.key.clone())
}

/// Each with the deletion that it goes by.
pub fn lost_objects<'a>(timeline: &'a Timeline<'a>) -> Vec<(ObjectKey, &'a Deletion<'a>)> {
    let mut lost = Vec::new();
    for deletion in &timeline.deletions {
        // What is not there today cannot be lost, and its users have a finding of their own.
        let is_there =
            timeline.ground != Ground::Cluster || !timeline.live_before(deletion).is_absent();
        if !deletion.may_leave_a_gap() || !is_there {
            continue;
        }

        let key = &deletion.key;
        if timeline.bringing(key).all(|step| step.key == *key) {
            lost.push((key.clone(), deletion));
        }
        if let Some(secret) =
            owned_secret(&deletion.leaving.manifest.object, key.namespace.as_deref())
            && timeline.bringing(&secret).all(|step| step.key == *key)
        {
            lost.push((secret, deletion));
        }
    }
    lost
}

/// An operator may make a Secret or a ConfigMap with the name of its own object.
fn names_of_custom_objects<'a>(
    timeline: &'a Timeline<'_>,
) -> HashSet<(&'a Option<String>, &'a str)> {
    let custom = timeline.checked_steps().filter(|step| step.key.is_custom());
    custom
        .map(|step| (&step.key.namespace, step.key.name.as_str()))
        .collect()
}

impl Gap<'_> {
    pub fn breaks(&self, reference: &Reference) -> bool {
        match (&self.extent, &reference.key) {
            (Extent::Whole(_), None) => true,
            (Extent::Keys(_, keys), Some(key)) => keys.contains(key),
            (Extent::Whole(_), Some(_)) | (Extent::Keys(..), None) => false,
        }
    }

    pub fn cause(&self) -> Event<'_> {
        match self.extent {
            Extent::Whole(deletion) => Event::Deletion(deletion),
            Extent::Keys(step, _) => Event::Write(step),
        }
    }

    /// The one whose deploy leaves the gap.
    pub fn unit(&self) -> &Unit {
        self.cause().unit()
    }

    /// `need` is the start of a sentence that ends with `target`, or a key of it.
    pub fn finding(&self, need: &str, target: &ObjectKey) -> Finding {
        let (cause, is_certain) = match self.extent {
            Extent::Keys(..) => ("this change removes".into(), true),
            Extent::Whole(deletion) => {
                let mut cause = String::from("this change deletes");
                if deletion.key != *target {
                    cause += &format!(" with {}", deletion.key);
                }
                if deletion.fate != Fate::Deleted {
                    cause += " if its deployer prunes";
                }
                (cause, deletion.fate == Fate::Deleted)
            }
        };

        let effect = if is_certain && !self.has_namesake {
            Effect::Rejects
        } else {
            Effect::Warning
        };
        Finding::new(effect, Rule::StillUsed, format!("{need}, which {cause}"))
            .hint("keep it until nothing uses it, or change its users too")
    }
}

/// For a finding whose user has no place in the repository.
pub fn at_the_deletion(finding: Finding, deletion: &Deletion<'_>) -> Finding {
    let origin = deletion.leaving.manifest.origin.as_ref();
    at_the_base(finding.about(&deletion.key), origin)
}
