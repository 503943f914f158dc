//! A unit that waits for the health of an object which does not exist is applied, but never ready.
//! Something else may create the object, so that is only a warning.

use super::{Check, CheckContext, Findings};
use crate::{
    cluster::Reads,
    deployer::{Dependency, Unit},
    model::{Finding, Lookup, ObjectKey, Role, Rule},
    timeline::{Ground, Timeline},
    yaml,
};

/// Finds the health checks that can never pass.
pub struct HealthChecks;

/// One health check that the change does not meet.
struct UnmetCheck<'a> {
    unit: &'a Unit,
    written: &'a Dependency,
    lack: Lack,
}

enum Lack {
    /// The kind needs one, and the deployer has no default.
    Namespace,
    Deleted,
    Kind,
    /// Unless the cluster has this object.
    Object(ObjectKey),
}

impl Check for HealthChecks {
    fn needs(&self, timeline: &Timeline<'_>, reads: &mut Reads) {
        for check in unmet_by_the_change(timeline) {
            if let Lack::Object(key) = &check.lack {
                let consequence = "whether a health check can pass was not checked";
                timeline.needs_existence(key, consequence, reads);
            }
        }
    }

    fn run(&self, context: &CheckContext<'_>, findings: &mut Findings) {
        let timeline = context.timeline;
        for check in unmet_by_the_change(timeline) {
            let why = match &check.lack {
                Lack::Namespace => "names no namespace",
                Lack::Deleted => "is for what the change deletes",
                Lack::Object(key) if !timeline.facts.exists(key).is_absent() => continue,
                _ if adds_an_unread_unit(timeline) => continue,
                Lack::Kind => "is for a kind that the cluster does not serve",
                Lack::Object(_) => "is for what is neither in the cluster nor in the change",
            };
            findings.add_to_run(check.finding(why));
        }
    }
}

fn unmet_by_the_change<'a>(timeline: &Timeline<'a>) -> Vec<UnmetCheck<'a>> {
    // What a sandbox lacks, the real cluster may well have.
    if timeline.ground != Ground::Cluster {
        return Vec::new();
    }

    let mut unmet = Vec::new();
    for &unit in &timeline.units {
        let mut manifests = unit.manifests.iter();
        let is_selected = manifests.any(|manifest| manifest.role == Role::Check);
        for written in unit.deployer.health_checks() {
            if let Some(lack) = lack_of(timeline, &written.key)
                && (is_selected || matches!(lack, Lack::Deleted))
            {
                unmet.push(UnmetCheck {
                    unit,
                    written,
                    lack,
                });
            }
        }
    }
    unmet
}

fn lack_of(timeline: &Timeline<'_>, written: &ObjectKey) -> Option<Lack> {
    let kinds = timeline.kinds;
    let resource = kinds.preferred(&written.group, &written.kind);
    let key = match resource {
        Some(resource) if resource.namespaced && written.namespace.is_none() => {
            return Some(Lack::Namespace);
        }
        Some(resource) => resource.key(written.namespace.as_deref(), &written.name),
        None => written.clone(),
    };

    if timeline.bringing(&key).next().is_some() {
        None
    } else if timeline
        .removing(&key)
        .any(|deletion| deletion.is_certain())
    {
        Some(Lack::Deleted)
    } else if resource.is_some() {
        Some(Lack::Object(key))
    } else {
        let may_be_served = kinds.unavailable_version_of(&key.group).is_some();
        (!may_be_served).then_some(Lack::Kind)
    }
}

/// Such a unit may hold any object. Those of an older one are in the cluster already.
fn adds_an_unread_unit(timeline: &Timeline<'_>) -> bool {
    let unread = timeline.units.iter().filter(|unit| unit.is_opaque);
    unread
        .filter_map(|unit| unit.declared_by.as_ref())
        .flat_map(|declaration| timeline.writing(declaration))
        .any(|step| step.is_checked() && !matches!(timeline.live(step), Lookup::Found(_)))
}

impl UnmetCheck<'_> {
    fn finding(&self, why: &str) -> Finding {
        let Dependency { key, field } = self.written;
        let message =
            format!("it is applied but never ready, since its health check of {key} {why}");
        let hint = match self.lack {
            Lack::Namespace => "add the `namespace` to the health check",
            _ => "correct or remove the health check, unless something else creates the object",
        };

        let mut finding = Finding::warning(Rule::DependencyMissing, message).hint(hint);
        let declared_at = self.unit.declared_at.as_ref();
        finding.place = declared_at.map(|origin| yaml::locate(origin, Some(field)));
        finding.prefixed(&self.unit.label)
    }
}
