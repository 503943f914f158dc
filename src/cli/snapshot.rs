//! `kubevet snapshot`: what a sandbox needs to judge like this cluster, as files that change only when that does.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::k8s::generated::LAST_APPLIED;
use crate::{
    cluster::{Target, read_all_limits, read_cluster_wide, service_range},
    discover::SNAPSHOT_HEADER,
    model::{Object, ObjectKey, count},
    sandbox::{ABOUT_SNAPSHOT, minor_of, tidy},
    system::files,
    yaml,
};

pub async fn snapshot(target: &Target, folder: &Path) -> Result<()> {
    let (mut state, namespaced, crds, namespaces, range) = tokio::join!(
        read_cluster_wide(target, &[]),
        read_all_limits(target),
        target.list_kind("apiextensions.k8s.io", "CustomResourceDefinition", None),
        target.list_kind("", "Namespace", None),
        service_range(target),
    );
    state.extend(namespaced);
    for (kind, listed) in [
        ("CustomResourceDefinition", crds),
        ("Namespace", namespaces),
    ] {
        state.add(kind, listed);
    }
    let secrets: Vec<_> = state
        .secret_bindings
        .iter()
        .map(|name| format!("the Secret that {name} takes"))
        .collect();
    let unread: Vec<_> = state
        .unread
        .iter()
        .map(|unread| unread.kind.as_str())
        .collect();
    ensure!(
        unread.is_empty(),
        "cannot list {}; a snapshot without them would pass what the cluster refuses, so grant `list`",
        unread.join(", ")
    );
    secrets
        .iter()
        .for_each(|what| super::say("warning", &format!("{what} is left out")));
    state.objects.push(json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": ABOUT_SNAPSHOT, "namespace": "kube-system"},
        "data": {
            "version": format!("1.{}", minor_of(&target.info.version).unwrap_or_default()),
            "serviceRange": range.unwrap_or_default(),
        },
    }));

    let objects: BTreeMap<_, _> = state
        .objects
        .iter()
        .map(|object| (ObjectKey::of(object), cleaned(object)))
        .collect();
    let mut texts = BTreeMap::<_, String>::new();
    for (key, object) in &objects {
        // CRDs are large, so each gets a file of its own.
        let name = if object.is_crd() {
            format!("crd-{}.yaml", key.name)
        } else {
            format!("{}.yaml", key.kind.to_lowercase())
        };
        *texts
            .entry(folder.join(name))
            .or_insert_with(|| SNAPSHOT_HEADER.into()) += &format!("---\n{}", yaml::write(object));
    }
    let is_ours = |path: &Path| {
        std::fs::read_to_string(path).is_ok_and(|text| text.starts_with(SNAPSHOT_HEADER))
    };
    for path in texts.keys() {
        ensure!(
            !path.exists() || is_ours(path),
            "{} is not from a snapshot; choose an empty folder",
            path.display()
        );
    }
    for (path, text) in &texts {
        files::replace(path, text.as_bytes(), 0o644)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    for stale in folder
        .read_dir()?
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| !texts.contains_key(path) && is_ours(path))
    {
        std::fs::remove_file(stale)?;
    }
    Ok(files::print(&format!(
        "wrote {} to {}\n",
        count(objects.len(), "object"),
        folder.display()
    ))?)
}

/// A webhook is kept for its name and its reach. Its address and certificate are not the repository's business.
fn cleaned(object: &Value) -> Value {
    let mut object = tidy(object);
    object.unset(&["metadata", "annotations", LAST_APPLIED]);
    object.unset(&["metadata", "ownerReferences"]);
    if object.entries("metadata.annotations").next().is_none() {
        object.unset(&["metadata", "annotations"]);
    }
    if object.is_crd() {
        object.unset(&["spec", "conversion"]);
    }
    object
        .list_mut("webhooks")
        .iter_mut()
        .for_each(|webhook| _ = webhook.unset(&["clientConfig"]));
    object
}
