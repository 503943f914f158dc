//! The write for an object of the release's manifest: how it is sent, and whose it is.

use serde_json::{Map, Value};

use super::{CONDUCT, HelmDeploy, LastManifest};
use crate::{
    deployer::{
        Conduct, Deployer, Duplicates, Method, Ownership, PatchBase, Takeover, Timing, Write,
        helm::{
            ApplyMethod, HelmUser,
            hooks::Operation,
            marks::{self, ReleaseName},
            obstacles,
        },
    },
    k8s::managed_fields,
    model::{FieldPath, Finding, Object, ObjectKey, Rule},
    source::helm::HelmVersion,
};

// Each differs only in what becomes of two manifests of one object.
const CREATING: Conduct = Conduct {
    duplicates: Duplicates::Fail("so it already exists when Helm creates it a second time"),
    ..CONDUCT
};
const POST_RENDERING: Conduct = Conduct {
    duplicates: Duplicates::Fail("which fails Flux's post-rendering"),
    ..CONDUCT
};

impl HelmDeploy {
    pub(super) fn of_manifest(&self, mut object: Value, live: Option<&Value>) -> Write {
        self.release.mark(&mut object);
        let has_two_names =
            !object.name().is_empty() && object.optional_text("metadata.generateName").is_some();
        if has_two_names && self.version == HelmVersion::Four {
            let message = "Helm 4 refuses an object that has both `name` and `generateName`";
            let finding = Finding::error(Rule::InvalidValue, message).hint("remove `generateName`");
            let write = self.creation(object, self.conflicts());
            return write.stopped_by(finding.field(FieldPath::of("metadata.generateName")));
        }

        let mut write = match live {
            Some(live) => self.update(object, live),
            None => self.first_creation(object),
        };
        write.needs_its_kind_from_the_start = true;
        if self.user == HelmUser::Controller {
            write.conduct = &POST_RENDERING;
        }
        if self.flags.wait {
            write.await_health();
        }
        self.claim(write, live)
    }

    fn first_creation(&self, object: Value) -> Write {
        let mut write = self.creation(object, self.conflicts());
        if self.method == ApplyMethod::ServerSide {
            return write;
        }

        // In an upgrade, Helm 4 patches what it finds of a second copy.
        let is_install = self.operation == Operation::Install;
        if is_install || self.version == HelmVersion::Three {
            write.conduct = &CREATING;
        }

        let is_own_namespace =
            write.object.is("", "Namespace") && write.object.name() == self.release.namespace;
        if is_install && is_own_namespace && self.creates_namespace {
            let message = "--create-namespace makes this namespace first, so it already exists";
            let hint = "take the Namespace out of the chart";
            return write.stopped_by(Finding::error(Rule::Refused, message).hint(hint));
        }
        // In any other case Helm first gets the object by its name.
        if is_install && self.version == HelmVersion::Four {
            return write;
        }
        write.requiring_a_name()
    }

    fn update(&self, object: Value, live: &Value) -> Write {
        if self.method == ApplyMethod::ServerSide {
            let mut write = self.creation(object, self.conflicts());
            if self.migrates {
                write.takeover = Takeover::of(Some(live), Timing::BeforeApply, |entry| {
                    entry.text("manager") == self.manager() && entry.text("operation") == "Update"
                });
            }
            return match obstacles::of_an_adoption(self) {
                Some(refusal) => write.stopped_by(refusal),
                None => write,
            };
        }
        if self.flags.force_replace {
            return self.replacement(object);
        }

        let mut write = Write::new(&CONDUCT, object, Method::Patch, self.manager());
        write.patch_base = Some(PatchBase {
            original: self.original_of(&write.object, live),
            undoes_custom_drift: self.operation == Operation::Install && self.flags.take_ownership,
        });
        write
    }

    /// Helm takes an object that it adopts to have been as the chart has it.
    fn original_of(&self, object: &Value, live: &Value) -> Value {
        match &self.last_manifest {
            LastManifest::Known(objects) => objects
                .get(&ObjectKey::of(object))
                .unwrap_or(object)
                .clone(),
            LastManifest::Unknown => {
                let entry = marks::entries_of(live, self.user, "Update").next();
                let Some(entry) = entry else {
                    return object.clone();
                };
                let mut owned = managed_fields::owned_part(&entry["fieldsV1"], live);
                add_what_others_took(&mut owned, object, live);
                owned
            }
        }
    }

    /// Helm minds the marks only of an object that is new to the release.
    fn claim(&self, mut write: Write, live: Option<&Value>) -> Write {
        let other_owner = live
            .and_then(ReleaseName::marked_on)
            .filter(|owner| *owner != self.release);
        let was_in_release = match (&self.last_manifest, live) {
            (LastManifest::Known(objects), _) => objects
                .get(&ObjectKey::of(&write.object))
                .is_some_and(|last| last.api_version() == write.object.api_version()),
            (LastManifest::Unknown, Some(live)) => other_owner.is_none() && self.has_written(live),
            (LastManifest::Unknown, None) => false,
        };
        // Flux takes objects over unasked, so that is worth a warning.
        let is_meant = self.flags.take_ownership && self.user != HelmUser::Controller;
        if was_in_release || is_meant {
            return write;
        }

        let is_exclusive = !self.flags.take_ownership;
        if is_exclusive
            && other_owner.is_none()
            && let Some(refusal) = live.and_then(|live| self.release.refusal_to_adopt(live))
        {
            return write.stopped_by(refusal);
        }
        write.ownership = Some(Ownership {
            kind: "Helm release",
            other_owner: other_owner.map(|owner| owner.to_string()),
            is_exclusive,
            takeover_switch: is_exclusive.then_some("--take-ownership"),
        });
        write
    }

    fn has_written(&self, live: &Value) -> bool {
        let mut operations = ["Apply", "Update"].into_iter();
        operations.any(|operation| {
            marks::entries_of(live, self.user, operation)
                .next()
                .is_some()
        })
    }
}

/// What Helm last sent for a field that is another manager's now is not known. Most likely it is
/// what the chart still says.
fn add_what_others_took(owned: &mut Value, object: &Value, live: &Value) {
    for (key, value) in object.entries("") {
        match owned.get_mut(key) {
            Some(inner) => add_what_others_took(inner, value, &live[key]),
            None if live[key].is_null() => {}
            None if value.is_object() => {
                let mut inner = Value::Object(Map::new());
                add_what_others_took(&mut inner, value, &live[key]);
                owned.set(&[key], inner);
            }
            None => owned.set(&[key], value.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_field_that_another_manager_took_is_taken_to_be_unchanged() {
        let mut owned = json!({"spec": {"color": "red"}});
        let chart = json!({"spec": {"color": "blue", "disk": {"size": 1}, "new": true}});
        let live = json!({"spec": {"color": "red", "disk": {"size": 5}}});

        add_what_others_took(&mut owned, &chart, &live);

        assert_eq!(
            owned,
            json!({"spec": {"color": "red", "disk": {"size": 1}}})
        );
    }
}
