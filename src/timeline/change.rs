//! All that one run deploys to one cluster, with each object's identity settled.

use std::collections::HashMap;

use serde_json::Value;

use super::order::{Order, order};
use crate::deployer::Conduct;
use crate::deployer::MANAGER_ANNOTATION;
use crate::deployer::Unit;
use crate::deployer::{Write, WriteContext};
use crate::{
    k8s::schema::served_version,
    model::{Kinds, Manifest, Object, ObjectKey, Resource, Role},
};

pub struct Change<'a> {
    pub units: Vec<&'a Unit>,
    pub items: Vec<Item<'a>>,
    by_key: HashMap<ObjectKey, Vec<usize>>,
    /// CRDs by the group and kind that they define.
    crds: HashMap<(&'a str, &'a str), Vec<usize>>,
}

pub struct Item<'a> {
    pub index: usize,
    pub unit: &'a Unit,
    pub manifest: &'a Manifest,
    pub key: ObjectKey,
    pub kind: KindStatus<'a>,
}

pub enum KindStatus<'a> {
    Served(&'a Resource),
    /// Only a CRD of the change has this kind and version.
    Defined(Box<Resource>),
    Unknown,
}

impl<'a> Item<'a> {
    pub fn object(&self) -> &'a Value {
        &self.manifest.object
    }

    /// The manifest with the namespace that the deployer gives it, or takes from it.
    pub fn object_in_place(&self) -> Value {
        let mut object = self.object().clone();
        match &self.key.namespace {
            Some(namespace)
                if !object.at("metadata.namespace").is_number()
                    && !object.at("metadata.namespace").is_boolean() =>
            {
                object.set(&["metadata", "namespace"], namespace.as_str());
            }
            Some(_) => {}
            None => _ = object.unset(&["metadata", "namespace"]),
        }
        object
    }

    pub fn resource(&self) -> Option<&Resource> {
        match &self.kind {
            KindStatus::Served(resource) => Some(resource),
            KindStatus::Defined(resource) => Some(resource),
            KindStatus::Unknown => None,
        }
    }

    pub fn write(&self, live: Option<&Value>) -> Write {
        let context = WriteContext {
            live,
            role: self.manifest.role,
            destination: self.unit.namespace.as_deref(),
        };
        let mut write = self.unit.deployer.write(self.object_in_place(), &context);
        if let Some(manager) = self.manager().or(self.unit.field_manager.as_deref()) {
            write.manager = manager.into();
        }
        write
    }

    pub fn is_checked(&self) -> bool {
        self.manifest.role != Role::Context
    }

    fn manager(&self) -> Option<&str> {
        self.object().annotation(MANAGER_ANNOTATION)
    }
}

impl<'a> Change<'a> {
    pub fn new(units: &[&'a Unit], kinds: &'a Kinds, default_namespace: &str) -> Self {
        let manifests = || {
            units
                .iter()
                .flat_map(|unit| unit.manifests.iter().map(move |manifest| (*unit, manifest)))
        };
        let objects: Vec<_> = manifests().map(|(_, manifest)| &manifest.object).collect();
        let mut change = Self {
            units: units.to_vec(),
            items: Vec::new(),
            by_key: HashMap::new(),
            crds: HashMap::new(),
        };
        for (index, crd) in objects
            .iter()
            .enumerate()
            .filter(|(_, object)| object.is_crd())
        {
            change
                .crds
                .entry((crd.text("spec.group"), crd.text("spec.names.kind")))
                .or_default()
                .push(index);
        }
        for (index, (unit, manifest)) in manifests().enumerate() {
            let object = &manifest.object;
            let defined = || {
                let mut crds = change
                    .crds
                    .get(&(object.group(), object.kind()))?
                    .iter()
                    .map(|index| objects[*index]);
                let crd = crds.find(|crd| served_version(crd, object.version()).is_some())?;
                Some(KindStatus::Defined(
                    Resource::defined_by(crd, object.version()).into(),
                ))
            };
            let kind = kinds
                .of(object)
                .map(KindStatus::Served)
                .or_else(defined)
                .unwrap_or(KindStatus::Unknown);
            let mut item = Item {
                index,
                unit,
                manifest,
                key: ObjectKey::of(object),
                kind,
            };
            let namespaced = item
                .resource()
                .or_else(|| kinds.preferred(object.group(), object.kind()))
                .is_none_or(|it| it.namespaced);
            let destination = unit.namespace.as_deref().unwrap_or(default_namespace);
            item.key.namespace = Some(object.namespace().unwrap_or(destination))
                .filter(|it| namespaced && !it.is_empty())
                .map(Into::into);
            if item.key.name.is_empty() {
                item.key.name = object.text("metadata.generateName").into();
            } else {
                change
                    .by_key
                    .entry(item.key.clone())
                    .or_default()
                    .push(index);
            }
            change.items.push(item);
        }
        change
    }

    pub fn with_key(&self, key: &ObjectKey) -> impl Iterator<Item = &Item<'a>> + use<'_, 'a> {
        self.by_key
            .get(key)
            .into_iter()
            .flatten()
            .map(|index| &self.items[*index])
    }

    /// The other manifests of this object in its unit: those of the same field manager, or else those of others.
    pub fn twins(&self, item: &Item<'_>, same_manager: bool) -> Vec<&Item<'a>> {
        let is_twin = |other: &&Item<'_>| {
            other.index != item.index
                && ![other.manifest.role, item.manifest.role].contains(&Role::Implied)
                && std::ptr::eq(other.unit, item.unit)
                && (other.manager() == item.manager()) == same_manager
        };
        self.with_key(&item.key).filter(is_twin).collect()
    }

    /// The object of the change with this key that comes soonest for `needer`.
    pub fn provider(
        &self,
        key: &ObjectKey,
        needer: &Item<'_>,
        tool: &'static Conduct,
    ) -> Option<(&Item<'a>, Order)> {
        self.soonest(self.by_key.get(key)?, needer, tool)
    }

    pub fn crd_for(&self, needer: &Item<'_>, tool: &'static Conduct) -> Option<(&Item<'a>, Order)> {
        self.soonest(
            self.crds
                .get(&(needer.key.group.as_str(), needer.key.kind.as_str()))?,
            needer,
            tool,
        )
    }

    fn soonest(
        &self,
        indices: &[usize],
        needer: &Item<'_>,
        tool: &'static Conduct,
    ) -> Option<(&Item<'a>, Order)> {
        // Working out an intent copies the object, and only these two can keep a deployer from sending it.
        let is_marked = |item: &Item<'_>| {
            ["metadata.annotations", "metadata.labels"]
                .iter()
                .any(|it| {
                    item.object()
                        .entries(it)
                        .any(|(key, _)| key.ends_with("/hook") || key.contains("fluxcd.io/"))
                })
        };
        let is_sent = |item: &&Item<'_>| !is_marked(item) || item.write(None).stop.is_none();
        let providers = indices
            .iter()
            .rev()
            .map(|index| &self.items[*index])
            .filter(is_sent);
        providers
            .map(|provider| (provider, order(tool, provider, needer)))
            .min_by_key(|(_, order)| *order)
    }
}
