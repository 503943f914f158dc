//! The stable names of findings, and what each kind of finding does to a verdict.

use serde::Serialize;

use super::{HOME, RELEASE};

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

/// `docs/rules.md` is generated from these entries.
macro_rules! rules {
    ($($variant:ident $name:literal $meaning:literal example $example:literal remedy $remedy:literal,)*) => {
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

            #[cfg(test)]
            pub fn example(self) -> &'static str {
                match self { $(Self::$variant => $example,)* }
            }

            pub fn remedy(self) -> &'static str {
                match self { $(Self::$variant => $remedy,)* }
            }
        }
    };
}

impl Rule {
    /// Its part of the manual.
    pub fn page(self) -> String {
        format!(
            "https://github.com/{HOME}/blob/{RELEASE}/docs/rules.md#{}",
            self.name()
        )
    }

    /// Whether admission says no in words of its own.
    pub fn is_a_denial(self) -> bool {
        matches!(
            self,
            Self::WebhookDenied | Self::PolicyDenied | Self::PodsRefused
        )
    }
}

rules! {
    ParseError "parse-error" "The file is not valid YAML or JSON, or is not text."
        example "A tab in the indentation"
        remedy "Correct the line that the finding shows.",
    InputLimit "input-limit" "The input passes a limit on size, nesting or work."
        example "A file of 40 MiB"
        remedy "Split the input, or leave it out with `--exclude`.",
    NotAManifest "not-a-manifest" "A document lacks `apiVersion`, `kind` or a usable name."
        example "A values file named on the command line"
        remedy "Add the missing key, or leave the file out with `--exclude`.",
    DuplicateKey "duplicate-key" "A key stands twice in one map."
        example "Two `env:` blocks in one container"
        remedy "Merge the two, since only one counts.",
    PathUnreadable "path-unreadable" "A path does not exist or cannot be read."
        example "`kubevet check aps` for `apps`"
        remedy "Correct the path, or its permissions.",
    OutsideRepository "outside-repository" "A path or symlink leaves the repository."
        example "A base at `../../../shared`, above the root"
        remedy "Move the files into the repository, or name a wider `--repo-root`.",
    RenderError "render-error" "Helm, Kustomize, a generator or a substitution fails."
        example "A template that reads a value which is not set"
        remedy "Correct what the renderer names.",
    SourceMissing "source-missing" "A chart, a version, a revision or a source that is named does not exist."
        example "`targetRevision: 9.9.9` of a chart that ends at 2.0.0"
        remedy "Correct the name or the version, or publish it first.",
    NotRendered "not-rendered" "kubevet cannot render this source."
        example "An Argo CD plugin that `plugins` does not map"
        remedy "Install the program, map the plugin or allow the host. Else render it yourself and pipe it to `kubevet check -`.",
    NoObjects "no-objects" "There is nothing to check."
        example "A folder with only a README"
        remedy "Name the files or folders that hold manifests.",
    InvalidValue "invalid-value" "A field has a value that is not allowed."
        example "`port: 70000`"
        remedy "Use a value that the message allows.",
    UnknownField "unknown-field" "The schema has no such field."
        example "`replicaz: 2`"
        remedy "Correct the spelling or the indentation.",
    WrongType "wrong-type" "A field has a value of the wrong type."
        example "`port: 80` in the data of a ConfigMap"
        remedy "Give the type that is expected. Text that looks like a number needs quotes.",
    MissingField "missing-field" "A required field is absent."
        example "A container without `image`"
        remedy "Add the field.",
    ImmutableField "immutable-field" "The field cannot change on a live object."
        example "A new label in a Deployment's `selector`"
        remedy "Keep the live value, or have the deployer delete and create the object.",
    WebhookDenied "webhook-denied" "An admission webhook denies the object."
        example "Gatekeeper demands a `team` label"
        remedy "Meet the rule, or ask its owners for an exception.",
    PolicyDenied "policy-denied" "An admission policy, Pod Security or a LimitRange denies the object."
        example "A privileged container in a `restricted` namespace"
        remedy "Meet the rule, or ask its owners for an exception.",
    FieldConflict "field-conflict" "Another field manager owns a field."
        example "`replicas` in a manifest, while an autoscaler owns it"
        remedy "Leave the field out, or force the apply.",
    KindNotServed "kind-not-served" "The cluster does not serve this kind or version."
        example "`policy/v1beta1` on Kubernetes 1.29"
        remedy "Use a version that is served, or deploy the CRD first.",
    NamespaceMissing "namespace-missing" "The namespace does not exist, and nothing creates it."
        example "`namespace: shpo`"
        remedy "Correct the name, add the Namespace, or have the deployer create it.",
    DependencyMissing "dependency-missing" "An account, class, role or unit that the object needs does not exist."
        example "`serviceAccountName: robot` without that account"
        remedy "Add it to the change, or correct the name.",
    QuotaExceeded "quota-exceeded" "The change does not fit a ResourceQuota."
        example "Ten more replicas under a quota of 12 Pods"
        remedy "Ask for less, or raise the quota.",
    TooLarge "too-large" "The object or its last-applied annotation is too large."
        example "A large CRD under client-side apply"
        remedy "Use server-side apply, or split the object.",
    AddressUnavailable "address-unavailable" "A nodePort or clusterIP is taken or out of range."
        example "`nodePort: 30080` in two Services"
        remedy "Pick another, or leave it out to get a free one.",
    PodsRefused "pods-refused" "The workload is accepted, but its Pods would be refused."
        example "A Deployment whose Pods break Pod Security"
        remedy "Change the Pod template as the message says.",
    Refused "refused" "The server refuses the object for another reason."
        example "A second default PriorityClass"
        remedy "Correct what the message names.",
    StillUsed "still-used" "The change removes an object or a key that something still needs."
        example "A ConfigMap is renamed, and a Deployment keeps the old name"
        remedy "Keep it until nothing uses it, or change its users too.",
    ApplyOrder "apply-order" "The object needs another one that is applied later."
        example "A PreSync Job that reads a Secret of the sync itself"
        remedy "Move what is needed to an earlier wave, hook or unit.",
    DuplicateObject "duplicate-object" "The same object stands twice in the change."
        example "A copied file that keeps its `name`"
        remedy "Remove or rename one of them.",
    NameConflict "name-conflict" "Another CRD of the group has one of this CRD's names."
        example "Two CRDs of one group with the short name `db`"
        remedy "Give it names that are unique in its group.",
    SharedResource "shared-resource" "Another Application or Helm release has the object, or Helm will not adopt it."
        example "Two Applications deploy one ConfigMap"
        remedy "Keep the object in one unit only.",
    ReleaseBlocked "release-blocked" "Helm will not upgrade the release, for its state or for what it has stored."
        example "A release that is `pending-upgrade`"
        remedy "Roll the release back, or mend its record as the finding says.",
    ProjectDenied "project-denied" "The AppProject does not permit the source, destination or kind."
        example "A ClusterRole in a project that permits none"
        remedy "Change the AppProject, or use another.",
    DeployerOption "deployer-option" "A deployer's option is misspelt, ignored or unusable."
        example "`ServerSideAply=true`"
        remedy "Correct the option, or remove it.",
    EncryptedSecret "encrypted-secret" "The object is encrypted with SOPS, so only its shape is known."
        example "A SOPS file in a Kustomization without `decryption`"
        remedy "Have the deployer decrypt it. Its values stay unchecked.",
    NoAccess "no-access" "The checker lacks a right."
        example "A credential that may not patch Deployments"
        remedy "Grant the right that the finding names. `kubevet rbac` prints all that are needed.",
    WebhookUnavailable "webhook-unavailable" "An admission webhook is down or refuses dry runs."
        example "A webhook whose Pods are down"
        remedy "Bring it back, or have it declare `sideEffects: None`.",
    NoCluster "no-cluster" "There is no kubeconfig, or it has no such context."
        example "A CI job without a kubeconfig"
        remedy "Set `KUBECONFIG` and `--context`, or use `--sandbox`.",
    ConnectionUnusable "connection-unusable" "The kubeconfig, a certificate, a key or a proxy setting is at fault."
        example "A server's certificate from another authority"
        remedy "Correct the kubeconfig or the proxy setting.",
    ClusterUnreachable "cluster-unreachable" "The cluster gives no usable answer."
        example "The VPN is down"
        remedy "Restore the connection, and run again.",
    CredentialsRejected "credentials-rejected" "The cluster does not accept the credentials."
        example "A token that has expired"
        remedy "Sign in again.",
    ClusterUnmapped "cluster-unmapped" "The unit is for a cluster that has no context."
        example "An Application for `name: prod-eu`"
        remedy "Map the destination under `clusters` in `.kubevet.yaml`.",
    KindUnknown "kind-unknown" "Whether the kind will exist cannot be known."
        example "A custom resource in an empty sandbox"
        remedy "Add its CRD to the change, or check against a snapshot.",
    CanaryAccepted "canary-accepted" "The canary was not denied, so admission cannot be trusted."
        example "A policy engine that is down and fails open"
        remedy "Bring the webhook back, and run again.",
    Incomplete "incomplete" "The run was interrupted or ran out of time."
        example "A run that passes `--timeout`"
        remedy "Run again, with more time if that was the cause.",
    Usage "usage" "An option, the configuration or the set-up is wrong."
        example "An unknown key in `.kubevet.yaml`"
        remedy "Correct the option or the key.",
    ClientFallback "client-fallback" "Only the schema was checked; webhooks and policies were not asked."
        example "An object in a namespace that the deployer will create"
        remedy "Use `--stand-in-namespace` or `--rehearse`.",
    WebhooksNotAsked "webhooks-not-asked" "A sandbox answered, without the target's webhooks."
        example "A check against a snapshot of a cluster with Gatekeeper"
        remedy "Check against the cluster, with `--stand-in-namespace` for a new namespace.",
    PartlyChecked "partly-checked" "Some part of the check could not be made."
        example "A CEL rule that kubevet cannot evaluate"
        remedy "Do as the finding says to get a full answer, or waive it.",
    StandInDiffers "stand-in-differs" "The stand-in namespace is treated differently from the new one."
        example "A webhook that selects only the new namespace's labels"
        remedy "Give the stand-in the same labels, or use `--rehearse`.",
    RulesChanged "rules-changed" "The change alters policy, quota or namespace labels that others are judged by."
        example "A tighter LimitRange beside a Deployment"
        remedy "Use `--rehearse`, or deploy the rule on its own first.",
    ServerWarning "server-warning" "The server sent a warning."
        example "`memory: 128m`"
        remedy "Correct what the server names.",
    NotAsWritten "not-as-written" "The object is accepted, but the cluster will not hold what its manifest says."
        example "Two entries of `env` with one name"
        remedy "Write it so that the server keeps it, as the finding says.",
    FieldsRemoved "fields-removed" "A takeover of field ownership removes fields."
        example "A first server-side apply over fields that kubectl has set"
        remedy "Add the fields that must stay to the manifest.",
    FieldTaken "field-taken" "A forced apply takes a field from another manager."
        example "Argo CD applies `replicas`, which an autoscaler owns"
        remedy "Leave the field out of the manifest.",
    ForcedDelete "forced-delete" "The deployer would delete the live object and then fail to create it."
        example "`Force=true` on an object that a policy denies"
        remedy "Correct the manifest before it is merged, or do not force.",
    ReferenceMissing "reference-missing" "A ConfigMap, Secret, key or claim is neither in the cluster nor in the change."
        example "A `secretKeyRef` to `pasword`"
        remedy "Correct the name, or add the object or the key.",
    TargetMissing "target-missing" "An Ingress, a route or an autoscaler names a Service, port or workload that will not exist."
        example "An Ingress keeps the old name of a port"
        remedy "Make the two names agree.",
    ClaimUnbound "claim-unbound" "A new claim has neither a StorageClass nor a free volume."
        example "`storageClassName: fats`"
        remedy "Name a class that exists, or add a volume.",
    ContainerRefused "container-refused" "The kubelet will not start a container, or can never find it ready."
        example "`runAsUser: 0` under `runAsNonRoot`"
        remedy "Correct the user, the image or the probe.",
    ImageUnavailable "image-unavailable" "The registry does not have the image, or not for the nodes' architecture."
        example "A tag that was never pushed"
        remedy "Push the image first, or correct its name.",
    Unschedulable "unschedulable" "No node can take a Pod, or there are too few."
        example "`cpu: 500` for `500m`"
        remedy "Ask for less or for other nodes, or add a node.",
    RolloutBlocked "rollout-blocked" "The roll-out waits for itself: for its old Pods, a pause, or its own webhook."
        example "A rolling update of one Pod on a ReadWriteOncePod claim"
        remedy "Let an old Pod go first, or remove what the finding names.",
    NoEndpoints "no-endpoints" "A Service selects no Pod, or none that has its port."
        example "A label is renamed on the Pods and not in the Service"
        remedy "Make the Service and its Pods agree.",
    Deletion "deletion" "The change removes an object or a whole unit from the repository."
        example "A renamed PersistentVolumeClaim"
        remedy "Keep the object. If the deletion is meant, waive it.",
    ConfigChanged "config-changed" "The change edits kubevet's own configuration."
        example "A request that adds a waiver"
        remedy "Review the edit of `.kubevet.yaml`.",
    WaiverExpired "waiver-expired" "A waiver has passed its date."
        example "`expires: 2020-01-31`"
        remedy "Remove the waiver, or renew it.",
    Assumed "assumed" "What kubevet took for granted to reach its answer."
        example "A Pod was asked about without its new ServiceAccount"
        remedy "None is needed. `--rehearse` assumes less.",
    NotSent "not-sent" "The deployer would not send this."
        example "A new file that its kustomization does not list"
        remedy "If it is meant to be deployed, list it or remove the mark that skips it.",
    NoEffect "no-effect" "A changed file leaves all that is rendered as it is."
        example "A misspelt key in a values file"
        remedy "If it is meant to change the deploy, check its keys and their indentation.",
}
