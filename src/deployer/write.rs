//! What a deployer means to do with one object.

use serde_json::Value;

use super::Conduct;
use crate::model::{FieldPath, Finding, Object, Rule, secret::Swapped};

/// One object, and how its deployer sends it.
#[derive(Clone, Debug)]
pub struct Write {
    /// Of the deployer that sends it, which under `auto` differs from object to object.
    pub conduct: &'static Conduct,
    /// With its namespace and the deployer's own labels and annotations.
    pub object: Value,
    pub method: Method,
    /// For [`Method::Patch`].
    pub patch_base: Option<PatchBase>,
    pub manager: String,
    pub unknown_fields: UnknownFields,
    /// The live object is deleted first.
    pub recreates: bool,
    pub on_invalid: OnInvalid,
    pub sending: Sending,
    /// What the deployer compares with the live object in place of `object`, to ignore differences.
    pub compared_as: Option<Value>,
    pub comparison: Option<Comparison>,
    pub takeover: Option<Takeover>,
    pub health: Health,
    pub ownership: Option<Ownership>,
    /// Why the deployer sends nothing: it skips the object, or fails on it.
    pub stop: Option<Finding>,
    /// The option by which the deployer expects something else to install the kind.
    pub expects_kind_by: Option<&'static str>,
    /// The deployer looks its kind up before it sends anything but definitions.
    pub needs_its_kind_from_the_start: bool,
    /// The deployer first deletes another object of its kind, so that no quota is in the way.
    pub takes_no_room: bool,
    /// For an object that was rendered with placeholders.
    pub swapped: Swapped,
    pub findings: Vec<Finding>,
    /// Why `auto` chose this deployer.
    pub reason: Option<String>,
}

/// The kind of request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    ServerSide(Conflicts),
    ClientSide,
    /// Like a client-side apply, but the deployer itself remembers what it last sent.
    Patch,
    Replace,
    Create,
}

/// What a patch is worked out from, besides the manifest and the live object.
#[derive(Clone, Debug)]
pub struct PatchBase {
    /// What the deployer last sent.
    pub original: Value,
    /// Without this, the patch of a custom resource holds only what differs from the original.
    pub undoes_custom_drift: bool,
}

/// What a server-side apply does about a field that another manager owns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conflicts {
    Refuse,
    Force,
    /// The real deployer is unknown, so a conflict with ours proves nothing.
    Warn,
}

/// What becomes of a field that the schema lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnknownFields {
    /// `fieldValidation=Strict`.
    Strict,
    /// No `fieldValidation`: server-side apply refuses them, and other writes drop them with a
    /// warning.
    ServerDefault,
    /// The deployer drops them from built-in kinds before it sends.
    DroppedFirst,
}

/// What the deployer does when the server refuses an update.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnInvalid {
    Fail,
    Recreate,
}

/// In which deploys an object is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sending {
    Always,
    /// Where the live object differs from its manifest.
    IfDifferent,
    /// Where something else has failed.
    OnFailure,
}

/// Before it deploys, the deployer compares the manifest with the live object, in a way that can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Comparison {
    pub differ: Differ,
    /// No deploy starts while it fails.
    pub is_required: bool,
}

/// What works out the difference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Differ {
    /// The deployer, by the schema that the cluster has now.
    Schema,
    /// The server, in a dry run of a server-side apply.
    Server,
}

/// Whether the deployer's gates wait for the object to turn healthy: for its Pods to run, or for a
/// claim to be bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Awaited,
    Ignored,
}

/// The deployer marks the object as its unit's own.
#[derive(Clone, Debug)]
pub struct Ownership {
    /// What such a unit is called.
    pub kind: &'static str,
    /// The unit whose mark the live object has, if that is another.
    pub other_owner: Option<String>,
    /// The deploy fails on an object with another unit's mark.
    pub is_exclusive: bool,
    /// What has it take such an object all the same.
    pub takeover_switch: Option<&'static str>,
}

/// The deployer claims the fields of other managers, and so removes those that the manifest omits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Takeover {
    /// Indices into the live object's `managedFields`.
    pub entries: Vec<usize>,
    pub timing: Timing,
}

/// When a takeover happens, which decides what must pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    /// Only the apply after the takeover is ever sent.
    BeforeApply,
    /// A plain dry run must pass, and then the apply after the takeover.
    AfterDryRun,
    /// A second apply follows the takeover, and its failure is only a warning.
    AfterApply,
}

impl Write {
    pub fn new(conduct: &'static Conduct, object: Value, method: Method, manager: &str) -> Self {
        Self {
            conduct,
            stop: None,
            expects_kind_by: None,
            needs_its_kind_from_the_start: false,
            takes_no_room: false,
            swapped: Swapped::default(),
            object,
            method,
            patch_base: None,
            manager: manager.into(),
            unknown_fields: UnknownFields::ServerDefault,
            recreates: false,
            on_invalid: OnInvalid::Fail,
            sending: Sending::Always,
            compared_as: None,
            comparison: None,
            takeover: None,
            health: Health::Ignored,
            ownership: None,
            findings: Vec::new(),
            reason: None,
        }
    }

    /// The deployer sends nothing: it skips the object, or fails on it, as the finding says.
    pub fn stopped_by(mut self, finding: Finding) -> Self {
        match self.stop {
            None => self.stop = Some(finding),
            Some(_) => self.findings.push(finding),
        }
        self
    }

    /// A CronJob is healthy at once, long before its first Pod. So is a DaemonSet that replaces none.
    pub(super) fn await_health(&mut self) {
        let replaces_none = self.object.is("apps", "DaemonSet")
            && self.object.at("spec.updateStrategy.type") == "OnDelete";
        if !self.object.is("batch", "CronJob") && !replaces_none {
            self.health = Health::Awaited;
        }
    }

    pub fn skipped(self, why: &str) -> Self {
        self.stopped_by(Finding::note(Rule::NotSent, why))
    }

    /// Stops an apply of an object that has only `generateName`.
    pub(super) fn requiring_a_name(self) -> Self {
        if !self.object.name().is_empty() {
            return self;
        }
        let message = "an apply needs `metadata.name`, and this object has only `generateName`";
        let finding = Finding::error(Rule::MissingField, message)
            .hint("give it a name, or make it a hook of your deployer")
            .field(FieldPath::of("metadata.generateName"));
        self.stopped_by(finding)
    }

    /// Whether the deployer works out a patch.
    pub fn is_patch(&self) -> bool {
        matches!(self.method, Method::ClientSide | Method::Patch)
    }

    pub fn is_server_side(&self) -> bool {
        self.stop.is_none() && matches!(self.method, Method::ServerSide(_))
    }

    /// As reports show it, such as `flux: forced server-side apply as kustomize-controller`.
    pub fn describe(&self) -> String {
        let deployer = self.conduct.name;
        if self.stop.is_some() {
            return deployer.into();
        }
        let method = match self.method {
            Method::ServerSide(Conflicts::Force) => "forced server-side apply",
            Method::ServerSide(_) => "server-side apply",
            Method::ClientSide => "client-side apply",
            Method::Patch => "three-way patch",
            Method::Replace => "replace",
            Method::Create => "create",
        };
        let description = format!("{deployer}: {method} as {}", self.manager);
        match &self.reason {
            Some(reason) => format!("{description}, since {reason}"),
            None => description,
        }
    }
}

impl Takeover {
    /// Of the entries that `is_taken` picks. Those for subresources, such as `status`, always stay.
    pub fn of(
        live: Option<&Value>,
        timing: Timing,
        is_taken: impl Fn(&Value) -> bool,
    ) -> Option<Self> {
        let mut entries = Vec::new();
        for (index, entry) in live?.list("metadata.managedFields").iter().enumerate() {
            if entry.text("subresource").is_empty() && is_taken(entry) {
                entries.push(index);
            }
        }
        if entries.is_empty() {
            return None;
        }
        Some(Self { entries, timing })
    }
}
