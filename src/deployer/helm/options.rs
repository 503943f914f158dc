//! How Helm is run for a release.

use serde::Deserialize;

use super::PostRendering;

/// What `helm upgrade` keeps by default.
const MAX_HISTORY: usize = 10;

/// All that decides what Helm does with a chart, but for its values.
#[derive(Clone, Debug, Default)]
pub struct ReleaseOptions {
    pub user: HelmUser,
    pub install: HelmFlags,
    pub upgrade: HelmFlags,
    /// Where the revisions are stored, if not in the release's namespace.
    pub storage_namespace: Option<String>,
    /// How many of them are kept. With 0, all are.
    pub max_history: usize,
    pub post_rendering: PostRendering,
    pub hidden_values: HiddenValues,
}

/// Which of the values that carry over reach a template only as placeholders.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HiddenValues {
    /// For a release that the change itself may have picked, and so may be anyone's.
    #[default]
    All,
    Credentials,
}

/// Who runs Helm.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HelmUser {
    /// A person or a pipeline, with the `helm` that is on `PATH`.
    #[default]
    Command,
    /// The same if the release exists. If not, nothing says that Helm deploys the chart.
    CommandIfReleased,
    /// Flux's helm-controller, which has Helm 4 built in.
    Controller,
}

/// The flags of an install or an upgrade, under Helm's own names.
#[derive(Clone, Copy, Debug, Default)]
pub struct HelmFlags {
    /// `--server-side`. Without a method it is `auto`.
    pub method: Option<ApplyMethod>,
    pub force_conflicts: bool,
    pub force_replace: bool,
    pub take_ownership: bool,
    pub no_hooks: bool,
    pub skip_schema_validation: bool,
    pub wait: bool,
    pub crds: CrdPolicy,
    pub values: ValueReuse,
}

/// How the objects of a revision are sent. Helm 3 knows only the client's side.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq)]
pub enum ApplyMethod {
    #[serde(rename = "ssa")]
    ServerSide,
    #[default]
    #[serde(other)]
    ClientSide,
}

/// What becomes of `crds/`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CrdPolicy {
    Skip,
    /// Client-side this leaves a CRD that exists as it is. Server-side it does not.
    #[default]
    Create,
    Replace,
}

/// What an upgrade takes from the last revision.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ValueReuse {
    /// Its values, unless any are given.
    #[default]
    IfNoneAreGiven,
    /// `--reset-values`: nothing.
    Reset,
    /// `--reuse-values`: its values, and the defaults of its chart too.
    Reuse,
    /// `--reset-then-reuse-values`: its values.
    ResetThenReuse,
}

impl ReleaseOptions {
    /// For `helm upgrade --install` with these flags.
    pub fn of_command(flags: HelmFlags) -> Self {
        Self {
            install: flags,
            upgrade: HelmFlags {
                crds: CrdPolicy::Skip,
                ..flags
            },
            max_history: MAX_HISTORY,
            ..Self::default()
        }
    }
}

impl HelmUser {
    pub(super) fn field_manager(self) -> &'static str {
        match self {
            Self::Command | Self::CommandIfReleased => "helm",
            Self::Controller => "helm-controller",
        }
    }
}

/// From a switch such as `--server-side`.
impl From<bool> for ApplyMethod {
    fn from(is_server_side: bool) -> Self {
        if is_server_side {
            Self::ServerSide
        } else {
            Self::ClientSide
        }
    }
}
