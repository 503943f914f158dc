//! Real deploys by Helm. For a HelmRelease it stands in for helm-controller, which has Helm built in.

use std::{fs, io::Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{Compression, write::GzEncoder};

use super::{
    case::{Case, Deployer, Outcome, Revision},
    stage::stage,
};
use crate::support::{Project, Value, items, json};

const CONTROLLER: &str = "helm-controller";

/// Which of its two commits a case deploys.
#[derive(Clone, Copy, PartialEq)]
pub enum Commit {
    First,
    Change,
}

pub fn deploy(case: &Case, project: &Project, commit: Commit) -> Result<(), String> {
    if case.deployer != Deployer::Flux {
        return upgrade(case, project, commit, &[]);
    }

    let namespace = &project.namespace;
    let all = format!("/apis/helm.toolkit.fluxcd.io/v2/namespaces/{namespace}/helmreleases");
    for release in items(&stage().plane.read(&all)) {
        let values = release["spec"].get("values").map(Value::to_string);
        fs::write(project.outside.join("values"), values.unwrap_or_default()).unwrap();

        rename_manager(case, project, CONTROLLER, "helm");
        upgrade(
            case,
            project,
            commit,
            &["--reset-values", "--values=$OUTSIDE/values"],
        )?;
        if commit == Commit::First {
            rename_manager(case, project, "helm", CONTROLLER);
        }
    }
    Ok(())
}

fn upgrade(case: &Case, project: &Project, commit: Commit, more: &[&str]) -> Result<(), String> {
    let (deployer, flags) = match commit {
        Commit::First => (case.deployer_before, case.helm_flags_before.as_ref()),
        Commit::Change => (None, None),
    };
    let program = match deployer.unwrap_or(case.deployer) {
        Deployer::Helm3 => "helm3",
        _ => "helm",
    };
    // Only a hook that never ends takes all of this time.
    let timeout = match (commit, case.outcome) {
        (Commit::Change, Outcome::Fail | Outcome::NotPass) => "--timeout=15s",
        _ => "--timeout=120s",
    };

    let mut arguments = vec!["upgrade", "--install", &case.release, "chart", timeout];
    arguments.extend(more);
    arguments.extend(flags.unwrap_or(&case.helm_flags).iter().map(String::as_str));

    let run = project.helm(program, &arguments);
    match run.code {
        0 => Ok(()),
        _ => Err(run.stderr),
    }
}

/// Helm's field manager is always `helm`, and Flux's is not.
fn rename_manager(case: &Case, project: &Project, from: &str, to: &str) {
    let manifest = project
        .helm("helm", &["get", "manifest", &case.release])
        .stdout;
    let objects: Vec<Value> = serde_saphyr::from_multiple(&manifest).unwrap();

    for object in objects.iter().filter(|object| object.is_object()) {
        let object = object.to_string();
        let get = [
            "get",
            "--filename=-",
            "--output=json",
            "--show-managed-fields",
        ];
        let live: Value = serde_json::from_str(&project.admin(&get, &object)).unwrap();

        let mut entries = live["metadata"]["managedFields"].clone();
        for entry in entries.as_array_mut().into_iter().flatten() {
            if entry["manager"] == from {
                entry["manager"] = to.into();
            }
        }
        let patch = format!(
            "--patch={}",
            json!({"metadata": {"managedFields": entries}})
        );
        project.admin(&["patch", "--filename=-", "--type=merge", &patch], &object);
    }
}

pub fn store(case: &Case, project: &Project, revision: &Revision) {
    let Revision {
        version,
        status,
        manifest,
    } = revision;
    let release = json!({
        "name": case.release,
        "namespace": project.namespace,
        "version": version,
        "manifest": project.expand(manifest),
        "info": {"status": status},
        "chart": {"metadata": {"apiVersion": "v2", "name": "shop", "version": "1.0.0"}},
    });
    let mut zip = GzEncoder::new(Vec::new(), Compression::fast());
    zip.write_all(release.to_string().as_bytes()).unwrap();

    let labels = json!({"owner": "helm", "name": case.release, "status": status, "version": version.to_string()});
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "type": "helm.sh/release.v1",
        "metadata": {"name": format!("sh.helm.release.v1.{}.v{version}", case.release), "labels": labels},
        "stringData": {"release": BASE64_STANDARD.encode(zip.finish().unwrap())},
    });
    project.admin(&["create", "--filename=-"], &secret.to_string());
}
