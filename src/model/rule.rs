//! The stable names of findings, and what each kind of finding does to a verdict.

use serde::Serialize;

/// What a finding means for the deploy, from the gravest to the mildest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    /// The deploy would fail.
    Rejects,
    /// The run as a whole has no answer, and no option changes that.
    NoVerdict,
    /// Nothing was learned about something.
    Unchecked,
    /// The check was weaker than asking the target.
    Fallback,
    /// The deploy would go through, but probably not as intended.
    Warning,
    Note,
}

impl Effect {
    pub fn severity(self) -> &'static str {
        match self {
            Self::Rejects | Self::NoVerdict => "error",
            Self::Unchecked | Self::Fallback | Self::Warning => "warning",
            Self::Note => "note",
        }
    }
}

/// Each rule is one line: its variant, its name and its meaning. `docs/rules.md` is generated from
/// these lines.
macro_rules! rules {
    ($($variant:ident $name:literal $meaning:literal,)*) => {
        /// What a finding is about. Its name is stable, since waivers refer to it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Rule { $(#[doc = $meaning] $variant,)* }

        impl Rule {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub fn meaning(self) -> &'static str {
                match self { $(Self::$variant => $meaning,)* }
            }
        }
    };
}

rules! {
    ParseError "parse-error" "The file is not valid YAML or JSON, or is not text.",
    InputLimit "input-limit" "The input passes a limit on size, nesting or work.",
    NotAManifest "not-a-manifest" "A document lacks `apiVersion`, `kind` or a usable name.",
    DuplicateKey "duplicate-key" "A key stands twice in one map.",
    PathUnreadable "path-unreadable" "A path does not exist or cannot be read.",
    OutsideRepository "outside-repository" "A path or symlink leaves the repository.",
    RenderError "render-error" "Helm, Kustomize, a generator or a substitution fails.",
    SourceMissing "source-missing" "A chart, a version, a revision or a source that is named does not exist.",
    NotRendered "not-rendered" "kubevet cannot render this source.",
    NoObjects "no-objects" "There is nothing to check.",
    InvalidValue "invalid-value" "A field has a value that is not allowed.",
    UnknownField "unknown-field" "The schema has no such field.",
    WrongType "wrong-type" "A field has a value of the wrong type.",
    MissingField "missing-field" "A required field is absent.",
    ImmutableField "immutable-field" "The field cannot change on a live object.",
    WebhookDenied "webhook-denied" "An admission webhook denies the object.",
    PolicyDenied "policy-denied" "An admission policy, Pod Security or a LimitRange denies the object.",
    FieldConflict "field-conflict" "Another field manager owns a field.",
    KindNotServed "kind-not-served" "The cluster does not serve this kind or version.",
    NamespaceMissing "namespace-missing" "The namespace does not exist, and nothing creates it.",
    DependencyMissing "dependency-missing" "An account, class, role or unit that the object needs does not exist.",
    QuotaExceeded "quota-exceeded" "The change does not fit a ResourceQuota.",
    TooLarge "too-large" "The object or its last-applied annotation is too large.",
    AddressUnavailable "address-unavailable" "A nodePort or clusterIP is taken or out of range.",
    PodsRefused "pods-refused" "The workload is accepted, but its Pods would be refused.",
    Refused "refused" "The server refuses the object for another reason.",
    StillUsed "still-used" "The change removes an object or a key that something still needs.",
    ApplyOrder "apply-order" "The object needs another one that is applied later.",
    DuplicateObject "duplicate-object" "The same object stands twice in the change.",
    NameConflict "name-conflict" "Another CRD of the group has one of this CRD's names.",
    SharedResource "shared-resource" "Another Application or Helm release has the object, or Helm will not adopt it.",
    ReleaseBlocked "release-blocked" "Helm will not upgrade the release, for its state or for what it has stored.",
    ProjectDenied "project-denied" "The AppProject does not permit the source, destination or kind.",
    DeployerOption "deployer-option" "A deployer's option is misspelt, ignored or unusable.",
    EncryptedSecret "encrypted-secret" "The object is encrypted with SOPS, so only its shape is known.",
    NoAccess "no-access" "The checker lacks a right.",
    WebhookUnavailable "webhook-unavailable" "An admission webhook is down or refuses dry runs.",
    NoCluster "no-cluster" "There is no kubeconfig, or it has no such context.",
    ConnectionUnusable "connection-unusable" "The kubeconfig, a certificate, a key or a proxy setting is at fault.",
    ClusterUnreachable "cluster-unreachable" "The cluster gives no usable answer.",
    CredentialsRejected "credentials-rejected" "The cluster does not accept the credentials.",
    ClusterUnmapped "cluster-unmapped" "The unit is for a cluster that has no context.",
    KindUnknown "kind-unknown" "Whether the kind will exist cannot be known.",
    CanaryAccepted "canary-accepted" "The canary was not denied, so admission cannot be trusted.",
    Incomplete "incomplete" "The run was interrupted or ran out of time.",
    Usage "usage" "An option, the configuration or the set-up is wrong.",
    ClientFallback "client-fallback" "Only the schema was checked; webhooks and policies were not asked.",
    WebhooksNotAsked "webhooks-not-asked" "A sandbox answered, without the target's webhooks.",
    PartlyChecked "partly-checked" "Some part of the check could not be made.",
    StandInDiffers "stand-in-differs" "The stand-in namespace is treated differently from the new one.",
    RulesChanged "rules-changed" "The change alters policy, quota or namespace labels that others are judged by.",
    ServerWarning "server-warning" "The server sent a warning.",
    NotAsWritten "not-as-written" "The object is accepted, but the cluster will not hold what its manifest says.",
    FieldsRemoved "fields-removed" "A takeover of field ownership removes fields.",
    FieldTaken "field-taken" "A forced apply takes a field from another manager.",
    ForcedDelete "forced-delete" "The deployer would delete the live object and then fail to create it.",
    ReferenceMissing "reference-missing" "A ConfigMap, Secret, key or claim is neither in the cluster nor in the change.",
    TargetMissing "target-missing" "An Ingress, a route or an autoscaler names a Service, port or workload that will not exist.",
    ClaimUnbound "claim-unbound" "A new claim has neither a StorageClass nor a free volume.",
    ContainerRefused "container-refused" "The kubelet will not start a container, or can never find it ready.",
    ImageUnavailable "image-unavailable" "The registry does not have the image, or not for the nodes' architecture.",
    Unschedulable "unschedulable" "No node can take a Pod, or there are too few.",
    RolloutBlocked "rollout-blocked" "The roll-out waits for itself: for its old Pods, a pause, or its own webhook.",
    NoEndpoints "no-endpoints" "A Service selects no Pod, or none that has its port.",
    Deletion "deletion" "The change removes an object or a whole unit from the repository.",
    ConfigChanged "config-changed" "The change edits kubevet's own configuration.",
    WaiverExpired "waiver-expired" "A waiver has passed its date.",
    Assumed "assumed" "What kubevet took for granted to reach its answer.",
    NotSent "not-sent" "The deployer would not send this.",
}
