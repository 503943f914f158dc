//! The files of other tools that have the form of a manifest, but that no cluster serves.

/// API groups that only a tool on a workstation or a node reads. A group that some cluster serves,
/// built in or as a CRD, must not be here. None covers its subgroups, which may well be served.
const GROUPS: &[&str] = &[
    // Building and developing.
    "skaffold",
    "ctlptl.dev",
    "tilt.dev",
    "devspace.sh",
    "garden.io",
    "score.dev",
    "tanka.dev",
    "helmfile.io",
    "zarf.dev",
    "deploy.cloud.google.com",
    "backstage.io",
    "scaffolder.backstage.io",
    // Making clusters.
    "kind.x-k8s.io",
    "kind.sigs.k8s.io",
    "config.kwok.x-k8s.io",
    "k3d.io",
    "eksctl.io",
    "node.eks.aws",
    "kubeadm.k8s.io",
    "kubeone.k8c.io",
    "k0sctl.k0sproject.io",
    // The configuration of Kubernetes' own programs: kubelet, scheduler, API server, Kustomize.
    "config.k8s.io",
    "apiserver.config.k8s.io",
    "kubelet.config.k8s.io",
    "kubeproxy.config.k8s.io",
    "kubescheduler.config.k8s.io",
    "kubecontrollermanager.config.k8s.io",
    "kubectl.config.k8s.io",
    "kustomize.config.k8s.io",
    "pod-security.admission.config.k8s.io",
    "config.kubernetes.io",
    "apiserver.k8s.io",
    "audit.k8s.io",
    "admission.k8s.io",
    "eventratelimit.admission.k8s.io",
    "podtolerationrestriction.admission.k8s.io",
    "resourcequota.admission.k8s.io",
    "client.authentication.k8s.io",
    "abac.authorization.kubernetes.io",
    "controller-runtime.sigs.k8s.io",
    // Rendering and packaging.
    "builtin",
    "viaduct.ai",
    "fn.kpt.dev",
    "kbld.k14s.io",
    "vendir.k14s.io",
    "imgpkg.carvel.dev",
    "meta.pkg.crossplane.io",
    "krew.googlecontainertools.github.com",
    // Testing.
    "cli.kyverno.io",
    "test.gatekeeper.sh",
    "scorecard.operatorframework.io",
];

/// The files of these mix their own steps with objects, which are often partial or bad on purpose.
const TEST_GROUPS: &[&str] = &["kuttl.dev", "chainsaw.kyverno.io"];

/// Single kinds, where the group has real ones too or the file names none.
const KINDS: &[(&str, &str)] = &[
    ("", "ZarfPackageConfig"),
    ("", "ZarfInitConfig"),
    ("", "UDSBundle"),
    ("kpt.dev", "Kptfile"),
    ("kapp.k14s.io", "Config"),
    ("clusterctl.cluster.x-k8s.io", "Metadata"),
    ("descheduler", "DeschedulerPolicy"),
];

pub fn owns(api_version: &str, kind: &str) -> bool {
    let group = group_of(api_version);
    GROUPS.contains(&group) || is_test_step(api_version) || KINDS.contains(&(group, kind))
}

pub fn is_test_step(api_version: &str) -> bool {
    TEST_GROUPS.contains(&group_of(api_version))
}

fn group_of(api_version: &str) -> &str {
    match api_version.rsplit_once('/') {
        Some((group, _)) => group,
        // Kustomize's plugins have a group and no version.
        None if api_version == "builtin" => api_version,
        None => "",
    }
}

/// A chart's values may have any keys, such as `kind` and `metadata`.
pub fn is_helm_values(file_name: &str) -> bool {
    file_name
        .split(['.', '-', '_'])
        .any(|word| word == "values")
}
