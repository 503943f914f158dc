//! Tells the findings that a change brings from those that its merge base has too.

use std::collections::{HashMap, HashSet};

use crate::{
    deployer::Unit,
    model::{Effect, Finding, Object, ObjectKey, Report, Role, Rule, UnitId},
};

/// What makes two findings the same, whichever line they have moved to.
#[derive(PartialEq, Eq, Hash)]
struct Signature {
    subject: Subject,
    effect: Effect,
    rule: Rule,
    message: String,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Subject {
    Object(Box<UnitId>, ObjectKey),
    File(String),
    Run,
}

/// An outage fails both sides alike, and some findings are about the change as such.
pub fn may_be_old(finding: &Finding) -> bool {
    match finding.effect {
        Effect::Rejects => true,
        Effect::Warning => ![Rule::ConfigChanged, Rule::Deletion].contains(&finding.rule),
        Effect::Unchecked => {
            [Rule::ClusterUnmapped, Rule::KindUnknown, Rule::NotRendered].contains(&finding.rule)
        }
        Effect::NoVerdict | Effect::Fallback | Effect::Note => false,
    }
}

/// Of the merge base, only the units that have findings at the head need an answer. An object that
/// has one is asked about even where the change only governs it.
pub fn narrow_to_findings(base: &mut [Unit], head: &Report) {
    let mut failing = HashMap::<_, HashSet<_>>::new();
    for result in &head.results {
        if result.findings.iter().any(may_be_old) {
            let objects = failing.entry(&result.unit_id).or_default();
            objects.insert((result.key.kind.as_str(), result.key.name.as_str()));
        }
    }

    for unit in base {
        let objects = failing.get(&unit.id);
        for manifest in &mut unit.manifests {
            let object = (manifest.object.kind(), manifest.object.name());
            match objects {
                None => manifest.role = Role::Context,
                Some(objects) if manifest.role == Role::Context && objects.contains(&object) => {
                    manifest.role = Role::Check;
                }
                Some(_) => {}
            }
        }
    }
}

pub fn mark(head: &mut Report, base: &Report) {
    let mut known = HashSet::new();
    for (result, finding) in base.all_findings() {
        let subject = match result {
            Some(result) => Subject::Object(result.unit_id.clone().into(), result.key.clone()),
            None => Subject::of_source(finding),
        };
        known.insert(Signature::new(subject, finding));
    }

    let mark = |subject, finding: &mut Finding| {
        finding.existing = may_be_old(finding) && known.contains(&Signature::new(subject, finding));
    };
    for finding in &mut head.findings {
        mark(Subject::of_source(finding), finding);
    }
    for result in &mut head.results {
        for finding in &mut result.findings {
            mark(
                Subject::Object(result.unit_id.clone().into(), result.key.clone()),
                finding,
            );
        }
    }
}

impl Subject {
    fn of_source(finding: &Finding) -> Self {
        match finding.place_in_template() {
            Some(place) => Self::File(place.committed_path().into()),
            None => Self::Run,
        }
    }
}

impl Signature {
    fn new(subject: Subject, finding: &Finding) -> Self {
        Self {
            subject,
            effect: finding.effect,
            rule: finding.rule,
            message: finding.message.clone(),
        }
    }
}
