//! The server accepts a CRD whose names another CRD of its group has, and then never serves it.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::Value;

use super::{Check, CheckContext, Findings};
use crate::{
    cluster::{Read, Reads},
    model::{Effect, FieldPath, Finding, Lookup, Object, ObjectKey, Resource, Rule},
    timeline::{Step, Timeline},
};

/// Finds the CRDs that lose a name to another.
pub struct CrdNames;

/// Names of resources and names of kinds conflict only among themselves.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum CrdName {
    Resource(String),
    Kind(String),
}

/// The CRDs that have or want each name, in each group.
type NameHolders<'a> = BTreeMap<(&'a str, CrdName), Vec<NameHolder>>;

struct NameHolder {
    crd: ObjectKey,
    /// The index of the step that gives it the name, unless it has that already.
    from_step: Option<usize>,
}

impl Check for CrdNames {
    fn needs(&self, timeline: &Timeline<'_>, reads: &mut Reads) {
        for (_, key) in live_siblings(timeline) {
            let read = Read::Object(Resource::of::<CustomResourceDefinition>(), key);
            reads.add_for_check(read, "whether a new CRD's names are free was not checked");
        }
    }

    fn run(&self, context: &CheckContext<'_>, findings: &mut Findings) {
        let timeline = context.timeline;
        let holders = holders(timeline);

        for (step, _) in context.admitted() {
            for name in new_names(timeline, step) {
                let wanted = (group_defined_by(step), name);
                let mut rivals = holders.get(&wanted).into_iter().flatten();
                if let Some(holder) = rivals.find(|holder| holder.is_ahead_of(step)) {
                    findings.add(step, conflict(timeline, step, &wanted.1, &holder.crd));
                    break;
                }
            }
        }
    }
}

impl NameHolder {
    fn is_ahead_of(&self, step: &Step<'_>) -> bool {
        self.crd != step.key && self.from_step.is_none_or(|index| index < step.index)
    }
}

fn group_defined_by<'a>(crd: &Step<'a>) -> &'a str {
    crd.object().text("spec.group")
}

fn names_of(crd: &Value) -> BTreeSet<CrdName> {
    let names = crd.at("spec.names");
    let kind = names.text("kind");
    let or_default = |key, default: String| names.optional_text(key).map_or(default, String::from);

    let mut all = BTreeSet::from([
        CrdName::Resource(names.text("plural").into()),
        CrdName::Resource(or_default("singular", kind.to_lowercase())),
        CrdName::Kind(kind.into()),
        CrdName::Kind(or_default("listKind", format!("{kind}List"))),
    ]);
    all.extend(
        names
            .texts("shortNames")
            .map(|name| CrdName::Resource(name.into())),
    );
    all
}

/// Those that the step's CRD does not have yet. Any other object has none.
fn new_names(timeline: &Timeline<'_>, step: &Step<'_>) -> BTreeSet<CrdName> {
    if !step.object().is_crd() {
        return BTreeSet::new();
    }
    let mut names = names_of(step.object());
    match timeline.live(step) {
        Lookup::Found(live) => {
            let held = names_of(&live);
            names.retain(|name| !held.contains(name));
        }
        Lookup::Absent => {}
        Lookup::Unknown(_) => names.clear(),
    }
    names
}

/// In the groups that get new names, the CRDs that the cluster serves and the change leaves alone.
fn live_siblings<'a>(timeline: &'a Timeline<'_>) -> BTreeSet<(&'a str, ObjectKey)> {
    let renaming = timeline
        .checked_steps()
        .filter(|step| !new_names(timeline, step).is_empty());
    let groups: BTreeSet<_> = renaming.map(group_defined_by).collect();

    let crds = Resource::of::<CustomResourceDefinition>();
    let mut siblings = BTreeSet::new();
    for resource in timeline.kinds.all() {
        if let Some(&group) = groups.get(resource.group.as_str()) {
            siblings.insert((group, crds.key(None, &resource.qualified_name())));
        }
    }
    siblings.retain(|(_, key)| timeline.altering(key).next().is_none());
    siblings
}

fn holders<'a>(timeline: &'a Timeline<'_>) -> NameHolders<'a> {
    let mut holders = NameHolders::new();
    let mut add = |group, name, crd: &ObjectKey, from_step| {
        let crd = crd.clone();
        holders
            .entry((group, name))
            .or_default()
            .push(NameHolder { crd, from_step });
    };

    let crds = Resource::of::<CustomResourceDefinition>();
    for (group, key) in live_siblings(timeline) {
        if let Lookup::Found(live) = timeline.facts.object(&crds, &key) {
            for name in names_of(&live) {
                add(group, name, &key, None);
            }
        }
    }

    let steps = timeline.steps_of_kind(&crds.group, &crds.kind);
    for step in steps.filter(|step| step.is_checked()) {
        let new = new_names(timeline, step);
        for name in names_of(step.object()) {
            let from_step = new.contains(&name).then_some(step.index);
            add(group_defined_by(step), name, &step.key, from_step);
        }
    }
    holders
}

/// A CRD that is served already stays so. A new one fails the deploy if anything is of its kind.
fn conflict(
    timeline: &Timeline<'_>,
    step: &Step<'_>,
    name: &CrdName,
    holder: &ObjectKey,
) -> Finding {
    let crd = step.object();
    let kind = crd.text("spec.names.kind");
    let is_used = timeline
        .steps_of_kind(group_defined_by(step), kind)
        .next()
        .is_some();

    let (effect, consequence) = match (timeline.live(step), is_used) {
        (Lookup::Absent, true) => (Effect::Rejects, format!("{kind} is never served")),
        (Lookup::Absent, false) => (Effect::Warning, format!("{kind} is never served")),
        _ => (Effect::Warning, "it keeps its old names".into()),
    };
    let (CrdName::Resource(name) | CrdName::Kind(name)) = name;
    let message = format!("accepted, but {holder} has the name `{name}` already, so {consequence}");
    Finding::new(effect, Rule::NameConflict, message)
        .hint("give it a kind, a plural and short names that are unique in its group")
        .field(FieldPath::of("spec.names"))
        .also(timeline.writing(holder).last().and_then(Step::as_related))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;
    use crate::{check::findings_of, timeline::sample::Sample};

    fn crd(group: &str, kind: &str, short_name: &str) -> Value {
        let plural = format!("{}s", kind.to_lowercase());
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {"group": group, "names": {"kind": kind, "plural": plural, "shortNames": [short_name]}},
        })
    }

    #[rstest]
    #[case::a_short_name(crd("shop.test", "Quote", "q"), 1)]
    #[case::a_short_name_that_is_a_singular(crd("shop.test", "Quote", "queue"), 1)]
    #[case::other_names(crd("shop.test", "Quote", "qt"), 0)]
    #[case::another_group(crd("bank.test", "Quote", "q"), 0)]
    fn of_two_new_crds_the_second_loses_a_name_that_they_share(
        #[case] second: Value,
        #[case] conflicts: usize,
    ) {
        let sample = Sample::of([crd("shop.test", "Queue", "q"), second]);

        assert_eq!(findings_of(&CrdNames, &sample).len(), conflicts);
    }
}
