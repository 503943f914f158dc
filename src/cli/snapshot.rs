//! `kubevet snapshot`: what a sandbox needs to judge like this cluster, as files that change only
//! when that does.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use futures_util::future::try_join_all;
use serde_json::{Value, json};

use super::{
    connect,
    options::ConnectionOptions,
    output::{READABLE_BY_ALL, warn},
};
use crate::{
    cluster::{Target, read_all_limits, read_cluster_wide, service_range},
    deployer::argocd,
    discover::SNAPSHOT_HEADER,
    k8s::{
        generated::LAST_APPLIED,
        kyverno,
        scheduling::{NODE_POOL, shape_of},
    },
    model::{Object, ObjectKey, Outcome, Unread, count},
    report::mask,
    sandbox::{ABOUT_SNAPSHOT, minor_of, tidy},
    system::files,
    yaml,
};

const CRD: &str = "CustomResourceDefinition";

pub async fn snapshot(connection: &ConnectionOptions, folder: &Path) -> Result<Outcome> {
    let target = connect(connection).await?;

    // By key, so that their order does not depend on the server.
    let mut objects = BTreeMap::new();
    for object in read_state(&target).await? {
        objects.insert(ObjectKey::of(&object), cleaned(&object));
    }

    let mut texts = BTreeMap::new();
    for object in objects.values() {
        let path = folder.join(file_name(object));
        let text = texts.entry(path).or_insert(String::from(SNAPSHOT_HEADER));
        *text += "---\n";
        *text += &yaml::write(object);
    }
    replace_snapshot(folder, &texts)?;

    let written = count(objects.len(), "object");
    let message = format!("wrote {written} to {}\n", folder.display());
    files::print(&mask::message(&message))?;
    Ok(Outcome::Pass)
}

async fn read_state(target: &Target) -> Result<Vec<Value>> {
    let (mut state, limits, crds, namespaces, service_range) = tokio::join!(
        read_cluster_wide(target, &[]),
        read_all_limits(target),
        target.list_kind("apiextensions.k8s.io", CRD, None),
        target.list_kind("", "Namespace", None),
        service_range(target),
    );
    state.extend(limits);
    state.add(CRD, crds);
    state.add("Namespace", namespaces);

    if !state.unread.is_empty() {
        let kinds: Vec<&str> = state
            .unread
            .iter()
            .map(|unread| unread.kind.as_str())
            .collect();
        bail!(
            "cannot list {}; \
             a snapshot without them would pass what the cluster refuses, so grant `list`",
            kinds.join(", ")
        );
    }
    for binding in &state.secret_bindings {
        warn(&format!("the Secret that {binding} takes is left out"));
    }

    let (hosts, policies, argocd) = tokio::join!(
        read_hosts(target),
        read_kyverno(target),
        argocd::read_for_a_snapshot(target)
    );
    state.objects.extend(if_allowed(hosts, "the nodes")?);
    state
        .objects
        .extend(if_allowed(policies, "Kyverno's policies")?);
    state
        .objects
        .extend(if_allowed(argocd, "Argo CD's projects and settings")?);
    state.objects.push(about_cluster(target, service_range));
    Ok(state.objects)
}

/// A credential that may not read these still makes a snapshot of all else.
fn if_allowed(read: Result<Vec<Value>, Unread>, what: &str) -> Result<Vec<Value>> {
    match read {
        Err(unread) if unread.failure.is_missing_right() => {
            warn(&format!("cannot {}, so {what} are left out", unread.read));
            Ok(Vec::new())
        }
        other => Ok(other?),
    }
}

async fn read_hosts(target: &Target) -> Result<Vec<Value>, Unread> {
    let (group, kind) = NODE_POOL;
    let (nodes, pools) = tokio::try_join!(
        target.list_kind("", "Node", None),
        target.list_kind(group, kind, None)
    )?;
    Ok([shapes_of(&nodes), pools].concat())
}

async fn read_kyverno(target: &Target) -> Result<Vec<Value>, Unread> {
    let lists = kyverno::KINDS.map(|(group, kind)| target.list_kind(group, kind, None));
    Ok(try_join_all(lists).await?.concat())
}

/// Each shape once, and named for what it is, so that the file stays while nodes come and go.
fn shapes_of(nodes: &[Value]) -> Vec<Value> {
    let mut shapes = Vec::new();
    for node in nodes {
        let mut shape = shape_of(node);
        let name = format!("shape-{:.10}", files::sha256(shape.to_string()));
        shape.set(&["metadata", "name"], name);
        shapes.push(shape);
    }
    shapes
}

/// What no object says, and the sandbox must be started with.
fn about_cluster(target: &Target, service_range: Option<String>) -> Value {
    let minor = minor_of(&target.info.version).unwrap_or_default();
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": ABOUT_SNAPSHOT, "namespace": "kube-system"},
        "data": {
            "version": format!("1.{minor}"),
            "serviceRange": service_range.unwrap_or_default(),
        },
    })
}

fn cleaned(object: &Value) -> Value {
    let mut object = tidy(object);
    object.unset(&["metadata", "ownerReferences"]);
    object.unset(&["metadata", "annotations", LAST_APPLIED]);
    if object.entries("metadata.annotations").next().is_none() {
        object.unset(&["metadata", "annotations"]);
    }

    // A webhook is kept for its name and its reach. Its address and certificate are not the
    // repository's business.
    if object.is_crd() {
        object.unset(&["spec", "conversion"]);
    }
    for webhook in object.list_mut("webhooks") {
        webhook.unset(&["clientConfig"]);
    }
    object
}

/// CRDs are large, so each gets a file of its own.
fn file_name(object: &Value) -> String {
    if object.is_crd() {
        format!("crd-{}.yaml", object.name())
    } else {
        format!("{}.yaml", object.kind().to_lowercase())
    }
}

/// Overwrites and removes only what an earlier snapshot wrote.
fn replace_snapshot(folder: &Path, texts: &BTreeMap<PathBuf, String>) -> Result<()> {
    for path in texts.keys() {
        if path.exists() && !is_from_a_snapshot(path) {
            bail!(
                "{} is not from a snapshot; choose an empty folder",
                path.display()
            );
        }
    }

    for (path, text) in texts {
        files::replace(path, text.as_bytes(), READABLE_BY_ALL)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }

    for path in files::list(folder)? {
        if !texts.contains_key(&path) && is_from_a_snapshot(&path) {
            files::remove(&path)?;
        }
    }
    Ok(())
}

fn is_from_a_snapshot(path: &Path) -> bool {
    files::read_text(path).is_ok_and(|text| text.starts_with(SNAPSHOT_HEADER))
}
