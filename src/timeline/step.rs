//! One write of a deploy, with its object's kind and identity settled.

use std::collections::HashMap;

use serde_json::Value;

use crate::{
    deployer::{Conduct, MANAGER_ANNOTATION, Position, Unit, Write, WriteContext},
    k8s::{
        references::{Reference, required_by},
        schema::served_version,
    },
    model::{
        Finding, Kinds, Manifest, Object, ObjectKey, Place, Related, Relation, Resource, Role, Rule,
    },
    yaml,
};

/// One manifest of one unit.
pub struct Step<'a> {
    pub index: usize,
    pub unit: &'a Unit,
    pub manifest: &'a Manifest,
    /// With the namespace that the object will have. Without a name, it has the `generateName`.
    pub key: ObjectKey,
    pub kind: KindStatus<'a>,
}

/// Who knows an object's kind and version.
pub enum KindStatus<'a> {
    Served(&'a Resource),
    /// Only a CRD of the change has them.
    Defined(Box<Resource>),
    Unknown,
}

/// The CRDs of a deploy, by the group and kind that they define.
pub(super) struct CrdIndex<'a>(HashMap<(&'a str, &'a str), Vec<IndexedCrd<'a>>>);

/// A CRD with the index of its step.
pub(super) struct IndexedCrd<'a> {
    pub index: usize,
    object: &'a Value,
}

impl<'a> Step<'a> {
    pub fn object(&self) -> &'a Value {
        &self.manifest.object
    }

    /// What the deployer sends, given the live object.
    pub fn write(&self, live: Option<&Value>) -> Write {
        let context = WriteContext {
            live,
            role: self.manifest.role,
            destination: self.unit.namespace.as_deref(),
        };
        let mut write = self.unit.deployer.write(self.object_in_place(), &context);

        if let Some(manager) = self.own_manager().or(self.unit.field_manager.as_deref()) {
            write.manager = manager.into();
        }
        write
    }

    /// The manifest with the namespace that the deployer gives it, or takes from it.
    pub fn object_in_place(&self) -> Value {
        let mut object = self.object().clone();
        let given = self.object().at("metadata.namespace");
        match self.namespace() {
            // A namespace of the wrong type stays, for the server to refuse.
            Some(_) if given.is_number() || given.is_boolean() => {}
            Some(namespace) => object.set(&["metadata", "namespace"], namespace),
            None => {
                object.unset(&["metadata", "namespace"]);
            }
        }
        object
    }

    pub fn namespace(&self) -> Option<&str> {
        self.key.namespace.as_deref()
    }

    pub fn resource(&self) -> Option<&Resource> {
        self.kind.resource()
    }

    pub fn has_name(&self) -> bool {
        !self.object().name().is_empty()
    }

    pub fn is_checked(&self) -> bool {
        self.manifest.role != Role::Context
    }

    /// What its Pods cannot do without.
    pub fn references(&self) -> Vec<Reference> {
        required_by(self.object(), self.namespace())
    }

    pub fn position(&self, conduct: &Conduct) -> Position {
        match self.manifest.role {
            Role::Implied => Position::DESTINATION,
            Role::Record => Position::RECORD,
            Role::Check | Role::Context => {
                let own = self.unit.deployer.position(self.object(), self.index);
                own.unwrap_or_else(|| (conduct.position)(self.object(), self.index))
            }
        }
    }

    pub fn is_sent(&self) -> bool {
        // Working out the write copies the object, and only a mark can make a deployer skip it.
        let has_marks = ["metadata.annotations", "metadata.labels"]
            .iter()
            .any(|marks| self.object().at(marks).is_object());
        if !has_marks {
            return true;
        }
        let stop = self.write(None).stop;
        stop.is_none_or(|stop| stop.rule != Rule::NotSent)
    }

    /// For a finding that is about another step and this one.
    pub fn as_related(&self) -> Option<Related> {
        related(&self.key, self.manifest)
    }

    /// Gives each finding the place where the author must edit.
    pub fn place(&self, findings: &mut [Finding]) {
        let Some(origin) = &self.manifest.origin else {
            return;
        };
        for finding in findings
            .iter_mut()
            .filter(|finding| finding.place.is_none())
        {
            finding.place = Some(yaml::locate(origin, finding.field.as_ref()));
            self.unit
                .overrides
                .take_the_blame(finding, self.object(), origin);
        }
    }

    pub fn shares_unit_with(&self, other: &Step<'_>) -> bool {
        self.unit.id == other.unit.id
    }

    /// The field manager that the manifest names for itself.
    pub(super) fn own_manager(&self) -> Option<&str> {
        self.object().annotation(MANAGER_ANNOTATION)
    }
}

pub(super) fn related(key: &ObjectKey, manifest: &Manifest) -> Option<Related> {
    let place = yaml::locate(manifest.origin.as_ref()?, None);
    Some(Related {
        relation: Relation::OtherObject(key.clone()),
        place: Place {
            excerpt: None,
            ..place
        },
    })
}

impl<'a> KindStatus<'a> {
    pub(super) fn of(object: &Value, kinds: &'a Kinds, crds: &CrdIndex<'_>) -> Self {
        if let Some(resource) = kinds.of(object) {
            return Self::Served(resource);
        }
        for crd in crds.defining(object) {
            if served_version(crd.object, object.version()).is_some() {
                return Self::Defined(Box::new(Resource::defined_by(crd.object, object.version())));
            }
        }
        Self::Unknown
    }

    fn resource(&self) -> Option<&Resource> {
        match self {
            Self::Served(resource) => Some(resource),
            Self::Defined(resource) => Some(resource),
            Self::Unknown => None,
        }
    }
}

impl<'a> CrdIndex<'a> {
    pub fn of(units: &[&'a Unit]) -> Self {
        let mut crds = HashMap::<_, Vec<_>>::new();
        let manifests = units.iter().flat_map(|unit| &unit.manifests);
        for (index, manifest) in manifests.enumerate() {
            let object = &manifest.object;
            if object.is_crd() {
                let defined = (object.text("spec.group"), object.text("spec.names.kind"));
                crds.entry(defined)
                    .or_default()
                    .push(IndexedCrd { index, object });
            }
        }
        Self(crds)
    }

    pub fn defining<'s>(&'s self, object: &'s Value) -> &'s [IndexedCrd<'s>] {
        let crds: &HashMap<(&str, &str), Vec<IndexedCrd<'_>>> = &self.0;
        crds.get(&(object.group(), object.kind()))
            .map_or(&[], Vec::as_slice)
    }
}

/// `destination` is the namespace of objects that name none. It is empty where there is no default.
pub(super) fn key_of(
    object: &Value,
    kind: &KindStatus<'_>,
    kinds: &Kinds,
    destination: &str,
) -> ObjectKey {
    let resource = kind
        .resource()
        .or_else(|| kinds.preferred(object.group(), object.kind()));
    let is_namespaced = resource.is_none_or(|resource| resource.namespaced);
    let namespace = object.namespace().unwrap_or(destination);

    let mut key = ObjectKey::of(object);
    key.namespace = if is_namespaced && !namespace.is_empty() {
        Some(namespace.into())
    } else {
        None
    };
    if key.name.is_empty() {
        key.name = object.text("metadata.generateName").into();
    }
    key
}
