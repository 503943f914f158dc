//! StorageClasses, claims and their volumes.

use serde::Deserialize;
use serde_json::Value;

use super::quantity::Quantity;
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
pub fn is_attached_to_one_node(volume: &Value, drivers: &[Value]) -> bool {
    let is_attached = ATTACHED.iter().any(|kind| volume["spec"][kind].is_object());
    let is_only_mounted = drivers.iter().any(|driver| {
        driver.name() == volume.text("spec.csi.driver") && driver["spec"]["attachRequired"] == false
    });
    is_attached && !is_only_mounted && has_only_mode(volume, "ReadWriteOnce")
}

/// Whether a volume has the class, the size and the modes that a claim asks for.
pub fn can_serve(volume: &Value, claim: &Value) -> bool {
    let size_at = |object: &Value, path| Quantity::deserialize(object.at(path)).ok();
    let has_mode = |mode| volume.texts("spec.accessModes").any(|own| own == mode);

    class_named_by(volume).unwrap_or_default() == class_named_by(claim).unwrap_or_default()
        && size_at(volume, "spec.capacity.storage")
            >= size_at(claim, "spec.resources.requests.storage")
        && claim.texts("spec.accessModes").all(has_mode)
}

/// The names of the claims that a Pod or a template mounts.
pub fn claims_of(pod: &Value) -> impl Iterator<Item = &str> {
    let volumes = pod.list("spec.volumes").iter();
    volumes.filter_map(|volume| volume.optional_text("persistentVolumeClaim.claimName"))
}
