//! Says what becomes of each object and each unit that the change removes. Unlike a check, this
//! needs no answer of a cluster.

use crate::{
    deployer::Removal,
    model::{Fate, Finding, RemovedObject, Rule, count, list_some},
    timeline::{
        Deletion, Timeline,
        delta::{Loss, Stake, at_the_base},
    },
    yaml,
};

const MOST_OBJECTS_SHOWN: usize = 8;
const ACKNOWLEDGE: &str = "if this is meant, acknowledge it with a waiver of `deletion`";

/// A warning where data or a whole unit is lost, and notes for the rest.
pub fn findings_of(timeline: &Timeline<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for loss in timeline
        .losses
        .iter()
        .filter(|loss| !loss.unit.is_generator)
    {
        if let Some(refusal) = &loss.refusal {
            let mut refusal = [refusal.clone().prefixed(&loss.unit.label)];
            yaml::place_findings(&mut refusal, loss.unit.declared_at.as_ref());
            findings.extend(refusal);
        }

        let deletions = timeline.deletions_of(loss);
        if loss.removal == Removal::WithItsUnit {
            findings.extend(of_a_unit(loss, deletions));
        }
        findings.extend(deletions.iter().filter_map(of_an_object));
    }
    findings
}

/// For the report's list and counts. What only moves to another unit is not removed.
pub fn removed_objects(timeline: &Timeline<'_>) -> Vec<RemovedObject> {
    let mut removed = Vec::new();
    for deletion in timeline
        .deletions
        .iter()
        .filter(|deletion| !only_moves(deletion) && !deletion.loss.unit.is_generator)
    {
        removed.push(RemovedObject {
            unit_id: deletion.loss.unit.id.clone(),
            unit: deletion.loss.unit.label.clone(),
            key: deletion.key.clone(),
            fate: deletion.fate,
        });
    }
    removed
}

fn only_moves(deletion: &Deletion<'_>) -> bool {
    let is_taken_along =
        deletion.loss.removal == Removal::WithItsUnit && deletion.fate != Fate::LeftBehind;
    deletion.leaving.heir.is_some() && !is_taken_along
}

fn of_a_unit(loss: &Loss, deletions: &[Deletion<'_>]) -> Option<Finding> {
    let mut deleted: Vec<_> = deletions
        .iter()
        .filter(|deletion| deletion.fate != Fate::LeftBehind)
        .collect();
    deleted.sort_by_key(|deletion| deletion.leaving.stake);
    let names: Vec<_> = deleted
        .iter()
        .map(|deletion| deletion.key.to_string())
        .collect();

    let contents = match names.len() {
        0 if loss.unit.is_opaque => "all that it holds".into(),
        0 => return None,
        number => format!(
            "{}: {}",
            count(number, "object"),
            list_some(&names, MOST_OBJECTS_SHOWN)
        ),
    };
    let declaration = loss.unit.id.declaration()?;
    let heir = deleted
        .iter()
        .find_map(|deletion| deletion.leaving.heir.as_ref());
    let is_installed_anew = heir == Some(&loss.unit.label);

    let message = match loss.fate {
        _ if is_installed_anew => {
            format!("{declaration} is installed under another name, after deleting {contents}")
        }
        Fate::Deleted => format!("{declaration} will be deleted, and with it {contents}"),
        Fate::MayBeDeleted => {
            format!("{declaration} is removed, and deleting it from the cluster deletes {contents}")
        }
        Fate::LeftBehind => return None,
    };

    let hint = match heir {
        Some(heir) if !is_installed_anew => format!(
            "`{heir}` creates them anew, unless it happens to take them over first; \
             to rename it safely, first deploy a change that keeps it from deleting its objects"
        ),
        _ => ACKNOWLEDGE.into(),
    };
    let finding = Finding::warning(Rule::Deletion, message).hint(hint);
    Some(at_the_base(
        finding.about(declaration),
        loss.unit.declared_at.as_ref(),
    ))
}

fn of_an_object(deletion: &Deletion<'_>) -> Option<Finding> {
    let leaving = deletion.leaving;
    // What goes with its unit is named in the warning for that.
    let is_pruned =
        deletion.fate != Fate::LeftBehind && deletion.loss.removal == Removal::FromItsUnit;

    let finding = match (&leaving.heir, leaving.stake) {
        (Some(heir), Stake::Data | Stake::Units) if is_pruned => {
            may_be_lost_on_the_way(deletion, heir)
        }
        (Some(_), _) => return None,
        (None, Stake::Data) if is_pruned => {
            Finding::warning(Rule::Deletion, fate_in_words(deletion)).hint(format!(
                "deleting it destroys all that it holds; {ACKNOWLEDGE}"
            ))
        }
        (None, _) => Finding::note(Rule::Deletion, fate_in_words(deletion)),
    };
    Some(at_the_base(
        finding.about(&deletion.key),
        leaving.manifest.origin.as_ref(),
    ))
}

fn may_be_lost_on_the_way(deletion: &Deletion<'_>, heir: &str) -> Finding {
    let message = format!(
        "{} moves to `{heir}`, and is deleted if `{}` prunes it before that has taken it over",
        deletion.key, deletion.loss.unit.label
    );
    Finding::warning(Rule::Deletion, message)
        .hint("first deploy a change that marks it not to be pruned")
}

fn fate_in_words(deletion: &Deletion<'_>) -> String {
    let label = &deletion.loss.unit.label;
    let fate = match (deletion.fate, deletion.loss.removal) {
        (Fate::Deleted, Removal::FromItsUnit) => format!("will be pruned from `{label}`"),
        (Fate::Deleted, Removal::WithItsUnit) => format!("will be deleted with `{label}`"),
        (Fate::MayBeDeleted, Removal::FromItsUnit) => {
            "is removed, and will be deleted if its deployer prunes".into()
        }
        (Fate::MayBeDeleted, Removal::WithItsUnit) => {
            format!("goes with `{label}`, if that is deleted")
        }
        (Fate::LeftBehind, _) => format!("leaves `{label}`, but is left behind in the cluster"),
    };
    format!("{} {fate}", deletion.key)
}
