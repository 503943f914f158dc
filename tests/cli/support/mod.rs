//! What the tests stand on. Every server here listens on loopback.

mod api;
pub mod certificates;
pub mod forge;
pub mod http;
mod manifests;
pub mod plane;
pub mod project;
pub mod proxy;
pub mod registry;
mod run;
mod waiting;
pub mod webhook;

use std::path::{Path, PathBuf};

pub use api::items;
use flate2::{Compression, write::GzEncoder};
pub use manifests::{ANY_FIELDS, config_map, crd, deployment, many_config_maps, object};
pub use plane::{ControlPlane, plane};
pub use project::Project;
pub use run::Run;
pub use serde_json::{Value, json};
pub use waiting::eventually;

#[track_caller]
pub fn assert_has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "`{wanted}` is not in:\n{text}");
}

pub fn fixture(path: &str) -> PathBuf {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR"));
    repository.join("fixtures").join(path)
}

/// One field of every element of a JSON array.
#[track_caller]
pub fn pluck(array: &Value, field: &str) -> Vec<Value> {
    let elements = array.as_array().unwrap();
    elements
        .iter()
        .map(|element| element[field].clone())
        .collect()
}

/// An archive of executable files, each given by its path and its contents.
pub fn tar_gz(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::none()));
    for (path, contents) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(contents.len() as u64);
        header.set_mode(0o755);
        archive.append_data(&mut header, path, *contents).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}
