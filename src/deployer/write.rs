//! What a deployer means to do with one object.

use serde_json::Value;

use super::Conduct;
use crate::model::{Finding, Object, Rule};

#[derive(Clone, Debug)]
pub struct Write {
    /// Of the deployer that sends it, which under `auto` differs from object to object.
    pub conduct: &'static Conduct,
    /// With its namespace and the deployer's own labels and annotations.
    pub object: Value,
    pub method: Method,
    pub manager: String,
    pub unknown_fields: UnknownFields,
    /// The live object is deleted first.
    pub recreates: bool,
    pub on_invalid: OnInvalid,
    pub takeover: Option<Takeover>,
    /// Why the deployer sends nothing: it skips the object, or fails on it.
    pub stop: Option<Finding>,
    /// The option by which the deployer expects something else to install the kind.
    pub expects_kind_by: Option<&'static str>,
    pub findings: Vec<Finding>,
    /// Why `auto` chose this deployer.
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    ServerSide(Conflicts),
    ClientSide,
    Replace,
    Create,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conflicts {
    Refuse,
    Force,
    /// The real deployer is unknown, so a conflict with ours proves nothing.
    Warn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnknownFields {
    /// `fieldValidation=Strict`.
    Strict,
    /// No `fieldValidation`: server-side apply refuses them, and other writes drop them with a warning.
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

/// The deployer claims the fields of other managers, and so removes those that the manifest omits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Takeover {
    /// Indices into the live object's `managedFields`.
    pub entries: Vec<usize>,
    pub timing: Timing,
}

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
            object,
            method,
            manager: manager.into(),
            unknown_fields: UnknownFields::ServerDefault,
            recreates: false,
            on_invalid: OnInvalid::Fail,
            takeover: None,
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

    pub fn skipped(self, why: &str) -> Self {
        self.stopped_by(Finding::note(Rule::NotSent, why))
    }

    pub fn is_server_side(&self) -> bool {
        self.stop.is_none() && matches!(self.method, Method::ServerSide(_))
    }

    pub fn describe(&self) -> String {
        let tool = self.conduct.name;
        if self.stop.is_some() {
            return tool.into();
        }
        let method = match self.method {
            Method::ServerSide(Conflicts::Force) => "forced server-side apply",
            Method::ServerSide(_) => "server-side apply",
            Method::ClientSide => "client-side apply",
            Method::Replace => "replace",
            Method::Create => "create",
        };
        let reason = self
            .reason
            .as_ref()
            .map(|reason| format!(", since {reason}"))
            .unwrap_or_default();
        format!("{tool}: {method} as {}{reason}", self.manager)
    }
}

impl Takeover {
    /// Of the entries that `owns` picks. Entries for subresources, such as `status`, always stay.
    pub fn of(live: Option<&Value>, timing: Timing, owns: impl Fn(&Value) -> bool) -> Option<Self> {
        let entries = live?.list("metadata.managedFields").iter().enumerate();
        let entries: Vec<_> = entries
            .filter(|(_, entry)| entry.text("subresource").is_empty() && owns(entry))
            .map(|(index, _)| index)
            .collect();
        (!entries.is_empty()).then_some(Self { entries, timing })
    }
}
