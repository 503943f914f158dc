//! What the tests stand on. Every server here listens on loopback.

pub mod forge;
pub mod http;
pub mod plane;
pub mod project;
pub mod proxy;
pub mod webhook;

use std::time::{Duration, Instant};

pub use plane::{ControlPlane, plane};
pub use project::{Project, Run};
pub use serde_json::{Value, json};

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(
            started.elapsed() < Duration::from_secs(120),
            "gave up waiting until {what}"
        );
        std::thread::sleep(Duration::from_millis(100));
    }
}

#[track_caller]
pub fn assert_has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "`{wanted}` is not in:\n{text}");
}

pub fn fixture(path: &str) -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("fixtures")
        .join(path)
}

pub fn config_map(name: &str, data: &str) -> String {
    format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata: {data}\n")
}

/// `spec` is on line 7, and `container` goes after the image.
pub fn deployment(name: &str, spec: &str, container: &str) -> String {
    format!(
        "---\napiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: {name}\nspec:\n  {spec}\n  \
         selector: {{matchLabels: {{app: a}}}}\n  template:\n    metadata: {{labels: {{app: a}}}}\n    \
         spec: {{containers: [{{name: a, image: example/a:1, {container}}}]}}\n"
    )
}

/// `metadata` and `body` are in flow style.
pub fn object(api_version: &str, kind: &str, metadata: &str, body: &str) -> String {
    format!("---\napiVersion: {api_version}\nkind: {kind}\nmetadata: {{{metadata}}}\n{body}\n")
}

/// Of a namespaced kind whose `spec` has this schema.
pub fn crd(group: &str, kind: &str, versions: &[&str], spec: &str) -> String {
    let plural = format!("{}s", kind.to_lowercase()).replace("ys", "ies");
    let schema = format!("{{openAPIV3Schema: {{type: object, properties: {{spec: {spec}}}}}}}");
    let versions: Vec<_> = versions
        .iter()
        .map(|name| {
            format!(
                "{{name: {name}, served: true, storage: {}, schema: {schema}}}",
                *name == versions[0]
            )
        })
        .collect();
    let body = format!(
        "spec: {{group: {group}, scope: Namespaced, names: {{kind: {kind}, plural: {plural}}}, versions: [{}]}}",
        versions.join(", ")
    );
    object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        &format!("name: {plural}.{group}"),
        &body,
    )
}

pub const ANY_FIELDS: &str = "{type: object, x-kubernetes-preserve-unknown-fields: true}";

pub fn many_config_maps(number: usize) -> String {
    (0..number)
        .map(|index| config_map(&format!("c{index}"), "{}"))
        .collect()
}

pub fn tar_gz(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(
        Vec::new(),
        flate2::Compression::none(),
    ));
    for (path, contents) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(contents.len() as u64);
        header.set_mode(0o755);
        archive.append_data(&mut header, path, *contents).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}
