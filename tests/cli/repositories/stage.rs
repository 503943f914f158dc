//! The cluster that the cases share. It is their own, since some of them alter all of it.

use std::{
    collections::BTreeMap,
    env,
    process::Command,
    sync::{LazyLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard},
};

use super::{argocd::ArgoCd, case::Case, kubelet};
use crate::support::{ControlPlane, Value, json};

pub const ARGOCD_NAMESPACE: &str = "argocd";
pub const ARGOCD_API: &str = "/apis/argoproj.io/v1alpha1/namespaces/argocd";

/// Argo CD deletes in the foreground, which only the garbage collector can finish.
const MORE_CONTROLLERS: &str =
    "--controllers=daemonset,endpointslice,garbagecollector,persistentvolume-binder,pvc-protection";

pub struct Stage {
    pub plane: &'static ControlPlane,
    /// Present under `scripts/test-argocd`.
    pub argocd: Option<ArgoCd>,
    turns: RwLock<()>,
}

/// A case's right to the cluster.
pub enum Turn {
    Shared {
        _guard: RwLockReadGuard<'static, ()>,
    },
    Alone {
        _guard: RwLockWriteGuard<'static, ()>,
    },
}

pub fn stage() -> &'static Stage {
    static STAGE: LazyLock<Stage> = LazyLock::new(Stage::set_up);
    &STAGE
}

impl Stage {
    fn set_up() -> Self {
        static PLANE: LazyLock<ControlPlane> =
            LazyLock::new(|| ControlPlane::start_with_controllers(MORE_CONTROLLERS));
        let plane = &*PLANE;

        install_argocd_objects(plane);
        install_flux_crds(plane);
        install_operator_crds(plane);
        kubelet::start(plane);

        let mut argocd = None;
        if env::var_os("REAL_ARGOCD").is_some() {
            argocd = Some(ArgoCd::start(plane));
        }
        Self {
            plane,
            argocd,
            turns: RwLock::default(),
        }
    }

    /// A case that has failed leaves the cluster fit for the next.
    pub fn take_turn(&'static self, case: &Case) -> Turn {
        if !case.runs_alone() {
            let _guard = self.turns.read().unwrap_or_else(PoisonError::into_inner);
            return Turn::Shared { _guard };
        }
        let _guard = self.turns.write().unwrap_or_else(PoisonError::into_inner);
        self.configure(&case.settings);
        Turn::Alone { _guard }
    }

    fn configure(&self, settings: &BTreeMap<String, String>) {
        let path = "/api/v1/namespaces/argocd/configmaps/argocd-cm";
        let mut config = self.plane.read(path);
        config["data"] = json!(settings);
        self.plane.replace(path, &config);

        if let Some(argocd) = &self.argocd {
            argocd.await_settings();
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if matches!(self, Self::Alone { .. }) {
            stage().configure(&BTreeMap::new());
        }
    }
}

/// What an installation of Argo CD has, without its programs.
fn install_argocd_objects(plane: &ControlPlane) {
    let crds = [
        argocd_crd("Application", json!({})),
        argocd_crd("ApplicationSet", json!({"status": {}})),
        argocd_crd("AppProject", json!({})),
    ];
    plane.admin(&["create", "--filename=-"], &list_of(&crds));
    for crd in crds {
        let kind = crd["spec"]["names"]["kind"].as_str().unwrap();
        plane.await_kind("argoproj.io/v1alpha1", kind);
    }

    let objects = include_str!("../../../fixtures/repositories/installation.yaml");
    plane.admin(&["create", "--filename=-"], objects);
}

/// Those whose objects kubevet knows. Their operators do not run.
fn install_operator_crds(plane: &ControlPlane) {
    let kinds = [
        ("bitnami.com", "SealedSecret"),
        ("external-secrets.io", "ExternalSecret"),
        ("gateway.networking.k8s.io", "HTTPRoute"),
    ];
    for (group, kind) in kinds {
        let crd = open_crd(group, "v1", kind, json!({}));
        plane.admin(&["create", "--filename=-"], &crd.to_string());
    }
    for (group, kind) in kinds {
        plane.await_kind(&format!("{group}/v1"), kind);
    }
}

fn argocd_crd(kind: &str, subresources: Value) -> Value {
    open_crd("argoproj.io", "v1alpha1", kind, subresources)
}

/// It takes any field.
fn open_crd(group: &str, version: &str, kind: &str, subresources: Value) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let approval = json!({"api-approved.kubernetes.io": "unapproved, for tests"});
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}"), "annotations": approval},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{
                "name": version,
                "served": true,
                "storage": true,
                "schema": {"openAPIV3Schema": schema},
                "subresources": subresources,
            }],
        },
    })
}

fn install_flux_crds(plane: &ControlPlane) {
    let components = "--components=source-controller,kustomize-controller,helm-controller";
    let export = Command::new("flux")
        .args(["install", "--export", components])
        .env("KUBECONFIG", plane.kubeconfig("admin"))
        .output()
        .expect("run scripts/test, which installs the programs");
    let mut crds: Vec<Value> = serde_saphyr::from_slice_multiple(&export.stdout).unwrap();
    crds.retain(|object| object["kind"] == "CustomResourceDefinition");

    plane.admin(&["create", "--filename=-"], &list_of(&crds));
    plane.await_kind("helm.toolkit.fluxcd.io/v2", "HelmRelease");
    plane.await_kind("kustomize.toolkit.fluxcd.io/v1", "Kustomization");
    plane.await_kind("source.toolkit.fluxcd.io/v1", "GitRepository");
}

pub fn list_of(objects: &[Value]) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()
}
