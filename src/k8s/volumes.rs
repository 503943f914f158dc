//! StorageClasses, claims and their volumes.

use serde_json::Value;

use crate::model::Object;

const DEFAULT_CLASS: [&str; 2] = [
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
];
const OLD_CLASS_FIELD: &str = "volume.beta.kubernetes.io/storage-class";

/// The kinds of volume that are attached to one node at a time, whatever else they are.
const ATTACHED: [&str; 8] = [
    "awsElasticBlockStore",
    "azureDisk",
    "cinder",
    "csi",
    "gcePersistentDisk",
    "iscsi",
    "rbd",
    "vsphereVolume",
];

pub fn is_default_class(class: &Value) -> bool {
    DEFAULT_CLASS
        .iter()
        .any(|key| class.annotation(key) == Some("true"))
}

/// Of a claim or a volume. An empty name asks for no class, and none for the default.
pub fn class_named_by(object: &Value) -> Option<&str> {
    let field = object.at("spec.storageClassName").as_str();
    object.annotation(OLD_CLASS_FIELD).or(field)
}

/// Of a claim or a volume.
pub fn has_only_mode(object: &Value, mode: &str) -> bool {
    object.texts("spec.accessModes").eq([mode])
}

/// Whether a second node must wait until the first has let the volume go.
pub fn is_attached_to_one_node(volume: &Value) -> bool {
    let is_attached = ATTACHED.iter().any(|kind| volume["spec"][kind].is_object());
    is_attached && has_only_mode(volume, "ReadWriteOnce")
}

/// The names of the claims that a Pod or a template mounts.
pub fn claims_of(pod: &Value) -> impl Iterator<Item = &str> {
    let volumes = pod.list("spec.volumes").iter();
    volumes.filter_map(|volume| volume.optional_text("persistentVolumeClaim.claimName"))
}
