//! The objects that leave the repository, as steps of the deploy.

use serde_json::Value;

use super::{
    KindStatus, Timeline,
    delta::{Leaving, Loss},
    step,
};
use crate::{
    cluster::{Read, Reads},
    deployer::{Position, Removal},
    model::{Fate, Kinds, Lookup, Object, ObjectKey, Resource},
};

/// One object that leaves one unit. Whether it is really deleted is its `fate`.
pub struct Deletion<'a> {
    pub loss: &'a Loss,
    pub leaving: &'a Leaving,
    pub key: ObjectKey,
    /// Absent for a kind that the cluster does not serve.
    pub resource: Option<&'a Resource>,
    pub fate: Fate,
    /// In its unit's sync.
    pub position: Position,
}

impl<'a> Deletion<'a> {
    pub(super) fn new(
        loss: &'a Loss,
        leaving: &'a Leaving,
        kinds: &'a Kinds,
        default_namespace: &str,
    ) -> Self {
        let object = &leaving.manifest.object;
        let resource = kinds
            .of(object)
            .or_else(|| kinds.preferred(object.group(), object.kind()));
        let destination = loss.unit.namespace.as_deref().unwrap_or(default_namespace);
        let key = match resource {
            Some(resource) => {
                step::key_of(object, &KindStatus::Served(resource), kinds, destination)
            }
            None => loss.unit.likely_key_of(object),
        };

        Self {
            loss,
            leaving,
            key,
            resource,
            fate: loss.fate,
            position: Position::LAST,
        }
    }

    /// Whether it may be missing after the deploy. One that another unit takes over is not.
    pub fn may_leave_a_gap(&self) -> bool {
        self.fate != Fate::LeftBehind && self.leaving.heir.is_none()
    }

    pub fn is_certain(&self) -> bool {
        self.fate == Fate::Deleted && self.leaving.heir.is_none()
    }
}

impl Timeline<'_> {
    pub fn needs_deleted_objects(&self, reads: &mut Reads) {
        for deletion in &self.deletions {
            if let Some(resource) = deletion.resource
                && deletion.loss.fate != Fate::LeftBehind
            {
                reads.add_for_check(
                    Read::Object(resource.clone(), deletion.key.clone()),
                    "whether it is marked to be spared was told from the repository alone",
                );
            }
        }
    }

    /// The object as the cluster has it before the deploy.
    pub fn live_before(&self, deletion: &Deletion<'_>) -> Lookup<Value> {
        match deletion.resource {
            Some(resource) => self.facts.object(resource, &deletion.key),
            None => Lookup::Absent,
        }
    }

    /// Works out what is spared and when the rest goes, by what has been read so far.
    pub fn settle_deletions(&mut self) {
        // A deployer goes by the marks of the live object, which are often set by hand.
        let mut marked = Vec::new();
        for deletion in &self.deletions {
            marked.push(match self.live_before(deletion) {
                Lookup::Found(live) => live,
                Lookup::Absent | Lookup::Unknown(_) => deletion.leaving.manifest.object.clone(),
            });
        }

        let mut deletions: Vec<_> = self.deletions.iter_mut().zip(&marked).collect();
        for of_one_unit in
            deletions.chunk_by_mut(|(one, _), (other, _)| one.loss.unit.id == other.loss.unit.id)
        {
            settle(of_one_unit);
        }
    }
}

/// Each deletion of one unit, with the object whose marks count.
fn settle(deletions: &mut [(&mut Deletion<'_>, &Value)]) {
    let loss = deletions[0].0.loss;
    let deployer = &loss.unit.deployer;
    for (deletion, object) in deletions.iter_mut() {
        let is_spared =
            deletion.leaving.manifest.is_never_deleted || deployer.spares(object, loss.removal);
        deletion.fate = loss.fate.only_if(!is_spared);
    }

    if loss.removal == Removal::FromItsUnit {
        let objects: Vec<_> = deletions.iter().map(|(_, object)| *object).collect();
        for ((deletion, _), position) in
            deletions.iter_mut().zip(deployer.prune_positions(&objects))
        {
            deletion.position = position;
        }
    }
}
