//! The units at the merge base against the units at the head: what the change removes, and whether
//! that is deleted.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::{
    deployer::{Removal, Unit},
    model::{ClusterRef, Fate, Finding, Manifest, Object, ObjectKey, Origin, Place, Role, UnitId},
    yaml,
};

/// What one unit loses.
#[derive(Debug)]
pub struct Loss {
    /// As it is at the head, if it is still there. It has no manifests.
    pub unit: Unit,
    pub removal: Removal,
    /// Of the objects that are not marked to be spared.
    pub fate: Fate,
    pub objects: Vec<Leaving>,
    /// Why the deployer will not start at all.
    pub refusal: Option<Finding>,
}

/// An object that a unit deploys at the merge base, and not at the head.
#[derive(Debug)]
pub struct Leaving {
    pub manifest: Manifest,
    /// The label of the unit that deploys it at the head.
    pub heir: Option<String>,
    pub stake: Stake,
}

/// What goes with an object that is deleted, from the most to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stake {
    Data,
    /// The objects of the units that it declares.
    Units,
    Nothing,
}

/// The units of the two revisions.
struct Delta<'a> {
    base: HashMap<UnitId, &'a Unit>,
    head: HashMap<UnitId, &'a Unit>,
    /// Those whose contents at the head are not known.
    unknown: HashSet<UnitId>,
    /// Who deploys each object at the head.
    deployers: HashMap<(&'a ClusterRef, ObjectKey), Vec<(&'a Unit, &'a Manifest)>>,
    /// What is declared at the head, for whichever cluster.
    declarations: HashSet<&'a ObjectKey>,
    /// The objects of the base that take a unit's objects with them.
    cascading: HashSet<&'a ObjectKey>,
    /// The objects of the base that declare a unit, by the unit that deploys them.
    declaring: HashMap<(&'a UnitId, &'a ObjectKey), &'a Value>,
}

/// `unknown` names the units that were not or could not be rendered at the head.
pub fn losses(base: &[Unit], head: &[Unit], unknown: &[UnitId]) -> Vec<Loss> {
    // A deployer's own record shows what a unit loses even without a merge base.
    let in_base: HashSet<_> = base.iter().map(|unit| &unit.id).collect();
    let only_on_record: Vec<_> = head
        .iter()
        .filter(|unit| !unit.leftovers.is_empty() && !in_base.contains(&unit.id))
        .map(Unit::without_manifests)
        .collect();
    if base.is_empty() && only_on_record.is_empty() {
        return Vec::new();
    }

    let delta = Delta::new(base, head, unknown);
    let units = base.iter().chain(&only_on_record);
    units.filter_map(|unit| delta.loss_of(unit)).collect()
}

impl<'a> Delta<'a> {
    fn new(base: &'a [Unit], head: &'a [Unit], unknown: &[UnitId]) -> Self {
        // The live copy of a declaration that the change removes does not keep it.
        let in_repository: HashSet<_> = base
            .iter()
            .filter(|unit| unit.declared_at.is_some())
            .map(|unit| &unit.id)
            .collect();
        let is_copy = |unit: &&Unit| unit.declared_at.is_none() && in_repository.contains(&unit.id);
        let (copies, head): (Vec<_>, Vec<_>) = head.iter().partition(is_copy);

        let mut unknown: HashSet<_> = unknown.iter().map(UnitId::without_twin).collect();
        for copy in copies {
            unknown.remove(&copy.id);
        }

        let mut deployers = HashMap::<_, Vec<_>>::new();
        for &unit in &head {
            for manifest in &unit.manifests {
                let key = unit.likely_key_of(&manifest.object);
                deployers
                    .entry((&unit.id.cluster, key))
                    .or_default()
                    .push((unit, manifest));
            }
        }

        let cascading = base.iter().filter(|unit| unit.cascades);
        Self {
            base: by_identity(base),
            declaring: declaring_objects(base),
            unknown,
            deployers,
            declarations: head
                .iter()
                .filter_map(|unit| unit.id.declaration())
                .collect(),
            cascading: cascading
                .filter_map(|unit| unit.declared_by.as_ref())
                .collect(),
            head: by_identity(head),
        }
    }

    fn loss_of(&self, unit: &Unit) -> Option<Loss> {
        let (removal, fate) = self.fate_in(unit)?;

        let mut objects = Vec::new();
        for manifest in unit.manifests.iter().chain(self.leftovers_of(unit)) {
            if manifest.role == Role::Check && !manifest.object.name().is_empty() {
                objects.extend(self.leaving(unit, manifest, removal));
            }
        }
        // What an unrendered unit holds is not known, but goes with it all the same.
        if objects.is_empty() && !(removal == Removal::WithItsUnit && unit.is_opaque) {
            return None;
        }

        // Its objects are where the merge base has put them.
        let mut header = self.successor_of(unit).unwrap_or(unit).without_manifests();
        header.namespace.clone_from(&unit.namespace);
        let refusal = self.refusal_of(unit, &objects);
        Some(Loss {
            unit: header,
            removal,
            fate: fate.only_if(refusal.is_none()),
            objects,
            refusal,
        })
    }

    /// Those of the unit at the head, but for what the merge base has too.
    fn leftovers_of(&self, unit: &Unit) -> Vec<&'a Manifest> {
        let Some(successor) = self.head.get(&unit.id) else {
            return Vec::new();
        };
        let key_of = |manifest: &Manifest| unit.likely_key_of(&manifest.object);

        let mut leftovers: Vec<_> = successor.leftovers.iter().collect();
        if !leftovers.is_empty() {
            let in_base: HashSet<_> = unit.manifests.iter().map(key_of).collect();
            leftovers.retain(|manifest| !in_base.contains(&key_of(manifest)));
        }
        leftovers
    }

    /// An object that moves is no longer this unit's to prune, once its heir has synced.
    fn refusal_of(&self, unit: &Unit, objects: &[Leaving]) -> Option<Finding> {
        let successor = self.successor_of(unit)?;
        if !successor.prunes || objects.iter().all(|leaving| leaving.heir.is_some()) {
            return None;
        }
        successor.deployer.refusal_to_prune(&successor.manifests)
    }

    fn leaving(&self, unit: &Unit, manifest: &Manifest, removal: Removal) -> Option<Leaving> {
        let key = unit.likely_key_of(&manifest.object);
        let stake = if holds_data(manifest) {
            Stake::Data
        } else if self.cascading.contains(&key) {
            Stake::Units
        } else {
            Stake::Nothing
        };

        let mut heir = None;
        let at_the_head = self.deployers.get(&(&unit.id.cluster, key));
        for (other, theirs) in at_the_head.into_iter().flatten() {
            if !manifest.is_kept_by(theirs) {
                continue;
            }
            let is_itself = other.id.without_twin() == unit.id.without_twin();
            if (is_itself && removal == Removal::FromItsUnit) || !unit.is_declared() {
                return None;
            }
            // Files that have lost their declaration look bare, but nothing deploys them.
            if other.is_declared() {
                heir = Some(other.label.clone());
            }
        }
        Some(Leaving {
            manifest: manifest.clone(),
            heir,
            stake,
        })
    }

    /// What becomes of an object that the unit no longer deploys, or `None` if that is not known.
    fn fate_in(&self, unit: &Unit) -> Option<(Removal, Fate)> {
        if self.unknown.contains(&unit.id.without_twin()) {
            return None;
        }
        let successor = self.successor_of(unit);
        if !unit.is_declared() && !successor.is_some_and(|successor| successor.prunes) {
            let can_prune = unit.deployer.conduct().can_prune;
            return Some((Removal::FromItsUnit, Fate::MayBeDeleted.only_if(can_prune)));
        }

        match successor {
            Some(successor) if successor.installed_as != unit.installed_as && !unit.is_opaque => {
                Some((
                    Removal::WithItsUnit,
                    Fate::Deleted.only_if(successor.cascades),
                ))
            }
            Some(successor) => Some((
                Removal::FromItsUnit,
                Fate::Deleted.only_if(successor.prunes),
            )),
            None => {
                let fate = self.fate_of_declaration(unit)?;
                Some((Removal::WithItsUnit, fate.only_if(unit.cascades)))
            }
        }
    }

    /// Whether the object that declares a unit, which is gone, is deleted itself.
    fn fate_of_declaration(&self, unit: &Unit) -> Option<Fate> {
        let declared_by = unit.declared_by.as_ref()?;
        let is_generated = declared_by != unit.id.declaration()?;
        // One that manages itself prunes its own declaration.
        if !is_generated && let Some(object) = self.declaring.get(&(&unit.id, declared_by)) {
            let is_pruned = unit.prunes && !unit.deployer.spares(object, Removal::FromItsUnit);
            return Some(
                Fate::Deleted.only_if(is_pruned && !self.declarations.contains(declared_by)),
            );
        }
        let parent = self.base.get(unit.parent.as_ref()?)?;

        // A generator that fails has a unit in its own name, and may still generate this one.
        let as_a_unit = UnitId::declared(parent.id.cluster.clone(), declared_by.clone());
        if self.unknown.contains(&as_a_unit) {
            return None;
        }
        let (removal, fate) = self.fate_in(parent)?;

        // Pointed at another cluster, a deployer forgets the first.
        if self.declarations.contains(unit.id.declaration()?) {
            return Some(Fate::LeftBehind);
        }
        if self
            .deployers
            .contains_key(&(&parent.id.cluster, declared_by.clone()))
        {
            return Some(Fate::Deleted.only_if(is_generated && !unit.outlives_its_generation));
        }

        let object = self.declaring.get(&(&parent.id, declared_by))?;
        let deployer = &self.successor_of(parent).unwrap_or(parent).deployer;
        Some(fate.only_if(!deployer.spares(object, removal)))
    }

    /// The unit itself at the head, or else one of its twins.
    fn successor_of(&self, unit: &Unit) -> Option<&'a Unit> {
        let exact = self.head.get(&unit.id);
        exact
            .or_else(|| self.head.get(&unit.id.without_twin()))
            .copied()
    }
}

/// The line is one of the merge base, so quoting it could only mislead.
pub fn at_the_base(finding: Finding, origin: Option<&Origin>) -> Finding {
    match origin {
        Some(origin) => finding.at(Place {
            excerpt: None,
            ..yaml::locate(origin, None)
        }),
        None => finding,
    }
}

fn declaring_objects(units: &[Unit]) -> HashMap<(&UnitId, &ObjectKey), &Value> {
    let keys: HashSet<_> = units
        .iter()
        .filter_map(|unit| unit.declared_by.as_ref())
        .collect();
    if keys.is_empty() {
        return HashMap::new();
    }

    let mut objects = HashMap::new();
    for unit in units {
        for Manifest { object, .. } in &unit.manifests {
            if let Some(&key) = keys.get(&unit.likely_key_of(object)) {
                objects.entry((&unit.id, key)).or_insert(object);
            }
        }
    }
    objects
}

fn by_identity<'a>(units: impl IntoIterator<Item = &'a Unit>) -> HashMap<UnitId, &'a Unit> {
    let mut by_identity = HashMap::new();
    for unit in units {
        by_identity.entry(unit.id.without_twin()).or_insert(unit);
        by_identity.insert(unit.id.clone(), unit);
    }
    by_identity
}

fn holds_data(manifest: &Manifest) -> bool {
    let object = &manifest.object;
    object.is_crd()
        || object.is("", "Namespace")
        || object.is("", "PersistentVolumeClaim")
        || object.at("spec.persistentVolumeClaimRetentionPolicy.whenDeleted") == "Delete"
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;
    use crate::{
        deployer::implied_namespace,
        model::{Provenance, Twin},
        timeline::sample::{self, object},
    };

    fn key(kind: &str, name: &str) -> ObjectKey {
        ObjectKey::new("argoproj.io", kind, Some("argocd"), name)
    }

    fn declaration(kind: &str, name: &str) -> Value {
        let metadata = json!({"name": name, "namespace": "argocd"});
        json!({"apiVersion": "argoproj.io/v1alpha1", "kind": kind, "metadata": metadata})
    }

    /// It prunes and cascades, and `root` deploys it.
    fn application(name: &str, objects: impl IntoIterator<Item = Value>) -> Unit {
        let id_of = |name| UnitId::declared(ClusterRef::Default, key("Application", name));
        Unit {
            id: id_of(name),
            label: name.into(),
            deployer: sample::argocd(),
            prunes: true,
            cascades: true,
            parent: Some(id_of("root")),
            declared_by: Some(key("Application", name)),
            manifests: objects
                .into_iter()
                .map(|object| Manifest::new(object, None))
                .collect(),
            ..Unit::default()
        }
    }

    fn shop() -> Unit {
        application("shop", [object("ConfigMap", "a")])
    }

    fn root(children: &[&str]) -> Unit {
        application(
            "root",
            children.iter().map(|name| declaration("Application", name)),
        )
    }

    /// What becomes of the objects of `shop`.
    fn fate_of_shop(base: &[Unit], head: &[Unit], unknown: &[UnitId]) -> Option<(Removal, Fate)> {
        let mut losses = losses(base, head, unknown).into_iter();
        let loss = losses.find(|loss| loss.unit.label == "shop")?;
        Some((loss.removal, loss.fate))
    }

    #[rstest]
    #[case(Unit { prunes: true, ..application("shop", []) }, Fate::Deleted)]
    #[case(Unit { prunes: false, ..application("shop", []) }, Fate::LeftBehind)]
    fn an_object_is_pruned_by_the_rules_of_the_head(#[case] head: Unit, #[case] fate: Fate) {
        assert_eq!(
            fate_of_shop(&[shop()], &[head], &[]),
            Some((Removal::FromItsUnit, fate))
        );
    }

    #[rstest]
    #[case::pruned_with_its_finalizer(root(&[]), shop(), Fate::Deleted)]
    #[case::without_a_finalizer(root(&[]), Unit { cascades: false, ..shop() }, Fate::LeftBehind)]
    #[case::not_pruned(Unit { prunes: false, ..root(&[]) }, shop(), Fate::LeftBehind)]
    fn a_unit_takes_its_objects_along_only_if_it_is_deleted_and_cascades(
        #[case] root_after: Unit,
        #[case] shop: Unit,
        #[case] fate: Fate,
    ) {
        let found = fate_of_shop(&[root(&["shop"]), shop], &[root_after], &[]);

        assert_eq!(found, Some((Removal::WithItsUnit, fate)));
    }

    #[test]
    fn a_renamed_unit_still_deletes_what_the_new_one_deploys() {
        let store = application("store", [object("ConfigMap", "a")]);

        let losses = losses(&[root(&["shop"]), shop()], &[root(&["store"]), store], &[]);

        assert_eq!(losses[1].fate, Fate::Deleted);
        assert_eq!(losses[1].objects[0].heir.as_deref(), Some("store"));
    }

    #[test]
    fn a_unit_that_manages_itself_prunes_itself_when_it_is_renamed() {
        let named = |name| {
            application(
                name,
                [declaration("Application", name), object("Secret", "a")],
            )
        };

        let found = fate_of_shop(&[named("shop")], &[named("store")], &[]);

        assert_eq!(found, Some((Removal::WithItsUnit, Fate::Deleted)));
    }

    #[test]
    fn a_namespace_is_pruned_although_the_deployer_would_create_it() {
        let before = application("shop", [object("Namespace", "shop")]);
        let mut after = application("shop", []);
        after.manifests.push(implied_namespace("shop", None));

        assert_eq!(
            fate_of_shop(&[before], &[after], &[]),
            Some((Removal::FromItsUnit, Fate::Deleted))
        );
    }

    #[test]
    fn files_that_have_lost_their_declaration_are_no_heir() {
        let loose = Unit {
            manifests: shop().manifests,
            ..Unit::default()
        };

        let losses = losses(&[root(&["shop"]), shop()], &[root(&[]), loose], &[]);

        assert_eq!(losses[1].objects[0].heir, None);
    }

    #[test]
    fn nothing_is_lost_below_a_parent_that_fails_to_render() {
        let base = [root(&["shop"]), shop()];

        assert!(losses(&base, &[root(&[])], &[root(&[]).id]).is_empty());
    }

    #[rstest]
    #[case::no_longer_generated(shop(), vec![], Some(Fate::Deleted))]
    #[case::by_policy(Unit { outlives_its_generation: true, ..shop() }, vec![], Some(Fate::LeftBehind))]
    #[case::a_generator_fails(shop(), vec![key("ApplicationSet", "all")], None)]
    fn a_generated_unit_goes_when_its_generator_is_known_to_drop_it(
        #[case] mut shop: Unit,
        #[case] failed: Vec<ObjectKey>,
        #[case] fate: Option<Fate>,
    ) {
        shop.declared_by = Some(key("ApplicationSet", "all"));
        let root = Unit {
            prunes: false,
            ..application("root", [declaration("ApplicationSet", "all")])
        };
        let unknown: Vec<_> = failed
            .into_iter()
            .map(|key| UnitId::declared(ClusterRef::Default, key))
            .collect();

        let found = fate_of_shop(&[root.clone(), shop], &[root], &unknown);

        assert_eq!(found.map(|(_, fate)| fate), fate);
    }

    #[test]
    fn nothing_is_removed_that_an_unrendered_twin_may_still_deploy() {
        let mut twin = shop();
        twin.id.provenance = Provenance::Declared {
            by: key("Application", "shop"),
            twin: Some(Twin::default()),
        };

        assert!(losses(&[twin], &[], &[shop().id]).is_empty());
    }
}
