//! Reads YAML and JSON exactly as the deployer does, and finds the line of a field.

mod decode;
mod document;
mod locate;
mod manifests;
mod scalar;
mod split;

pub use decode::{MAX_FILE_BYTES, decode};
pub use locate::{locate, place_findings};
pub use manifests::{
    Contents, looks_like_manifests, pieces, read_documents, read_manifests, read_value,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// YAML 1.1 as go-yaml v2 has it: kubectl, Argo CD's directories, and Helm's output.
    Kubectl,
    /// Closer to YAML 1.2: Kustomize, and so Flux.
    Kustomize,
}

/// YAML that either dialect reads back as the same value.
pub fn write(value: &serde_json::Value) -> String {
    let reads_back = |text: &String| {
        [Dialect::Kubectl, Dialect::Kustomize]
            .iter()
            .all(|dialect| {
                document::parse(text, *dialect, &mut document::Budget::default())
                    .is_ok_and(|parsed| parsed.value == *value)
            })
    };
    // JSON is YAML too, and has no scalars to misread.
    serde_saphyr::to_string(value)
        .ok()
        .filter(reads_back)
        .unwrap_or_else(|| format!("{value:#}\n"))
}

#[cfg(test)]
mod tests;
