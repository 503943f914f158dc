//! What a deployer means to do with one object.

use serde_json::Value;

use crate::model::{Finding, Object, Rule};

#[derive(Clone, Debug)]
pub struct Intent {
    pub tool: Tool,
    /// With its namespace and the deployer's own labels and annotations.
    pub object: Value,
    pub method: Method,
    pub manager: String,
    pub unknown_fields: UnknownFields,
    /// The live object is deleted first.
    pub recreates: bool,
    pub on_invalid: OnInvalid,
    pub takeover: Option<Takeover>,
    pub findings: Vec<Finding>,
    /// Why `auto` chose this deployer.
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Unknown,
    Kubectl,
    ArgoCd,
    Flux,
    Helm,
    Spinnaker,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    ServerSide(Conflicts),
    ClientSide,
    Replace,
    Create,
    /// Nothing is sent; a finding says why.
    Nothing,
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

impl Intent {
    pub fn new(tool: Tool, object: Value, method: Method, manager: &str) -> Self {
        Self {
            tool,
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
        self.findings.push(finding);
        Self {
            method: Method::Nothing,
            ..self
        }
    }

    pub fn skipped(self, why: &str) -> Self {
        self.stopped_by(Finding::note(Rule::NotSent, why))
    }

    pub fn is_server_side(&self) -> bool {
        matches!(self.method, Method::ServerSide(_))
    }

    pub fn describe(&self) -> String {
        let tool = match self.tool {
            Tool::Unknown => "kubevet",
            Tool::Kubectl => "kubectl",
            Tool::ArgoCd => "argocd",
            Tool::Flux => "flux",
            Tool::Helm => "helm",
            Tool::Spinnaker => "spinnaker",
        };
        let method = match self.method {
            Method::ServerSide(Conflicts::Force) => "forced server-side apply",
            Method::ServerSide(_) => "server-side apply",
            Method::ClientSide => "client-side apply",
            Method::Replace => "replace",
            Method::Create => "create",
            Method::Nothing => return tool.into(),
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
