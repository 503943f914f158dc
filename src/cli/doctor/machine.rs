//! What the doctor finds on this machine: programs, and the token for comments.

use super::{Diagnosis, DoctorLine};
use crate::{
    forge::Platform,
    sandbox::{Programs, minor_of},
    system::program,
};

pub async fn examine(cluster_version: Option<&str>) -> Vec<DoctorLine> {
    vec![
        renderers().about("renderers"),
        sandbox(cluster_version).await.about("sandbox"),
        comment_token().about("comments"),
    ]
}

fn renderers() -> Diagnosis {
    const RENDERERS: [&str; 3] = ["git", "helm", "kustomize"];

    let mut missing = RENDERERS.to_vec();
    missing.retain(|name| !is_available(name));

    if !missing.is_empty() {
        return Diagnosis::Warn(format!("not on PATH: {}", missing.join(", ")));
    }

    let found = RENDERERS.join(", ");
    if is_available("helmfile") {
        return Diagnosis::Ok(format!("{found}, helmfile"));
    }
    Diagnosis::Ok(format!("{found}; no helmfile, which only helmfiles need"))
}

fn is_available(name: &str) -> bool {
    // kubectl has Kustomize built in.
    program::find(name).is_some() || (name == "kustomize" && is_available("kubectl"))
}

async fn sandbox(cluster_version: Option<&str>) -> Diagnosis {
    let install = match cluster_version.and_then(minor_of) {
        Some(minor) => format!("kubevet sandbox install --kube-version 1.{minor}"),
        None => "kubevet sandbox install".into(),
    };

    let Ok(Programs { version, .. }) = Programs::find(cluster_version).await else {
        return Diagnosis::Warn(format!(
            "no etcd and kube-apiserver, which only --sandbox and --rehearse need; run `{install}`"
        ));
    };
    if let Some(wanted) = cluster_version
        && minor_of(wanted) != minor_of(&version)
    {
        return Diagnosis::Warn(format!(
            "kube-apiserver {version} is not the cluster's version; run `{install}`"
        ));
    }
    Diagnosis::Ok(format!("kube-apiserver {version} and etcd"))
}

fn comment_token() -> Diagnosis {
    let Some(platform) = Platform::detect() else {
        return Diagnosis::Ok("not in CI, so no token is needed".into());
    };

    let variable = platform.token_variable();
    if platform.has_token() {
        Diagnosis::Ok(format!("{variable} is set"))
    } else {
        Diagnosis::Warn(format!("{variable} is not set, so --comment cannot post"))
    }
}
