//! Reads YAML and JSON exactly as the deployer does, and finds the line of a field.
//!
//! A file goes through these steps: `decode` makes text of its bytes, `split` cuts the text into
//! pieces, `document` and `json` parse one piece each, `read` turns what went wrong into findings,
//! and `manifests` picks out the Kubernetes objects.

mod decode;
mod document;
mod go_style;
mod go_syntax;
mod identity;
mod json;
mod locate;
mod manifests;
mod number;
mod read;
mod scalar;
mod simple;
mod split;
#[cfg(test)]
mod tests;
mod verbatim;
mod written;

use serde_json::Value;

use self::document::AliasBudget;
pub use self::{
    decode::{MAX_FILE_BYTES, NotText, decode},
    go_style::write_as_go_does,
    locate::{locate, place_findings},
    manifests::{Contents, read_manifests},
    read::{pieces, read_documents, read_value},
    simple::is_simple,
    verbatim::write_verbatim,
};

/// Whose reading of YAML to follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// YAML 1.1 as go-yaml v2 has it: kubectl, Argo CD's directories, and Helm's output.
    Kubectl,
    /// Closer to YAML 1.2: Kustomize, and so Flux.
    Kustomize,
    /// Like Kustomize's, with keys of any type. What is read can be passed on without loss, by
    /// [`write_verbatim`].
    Helmfile,
}

/// YAML that either dialect reads back as the same value.
pub fn write(value: &Value) -> String {
    if let Ok(text) = serde_saphyr::to_string(value)
        && reads_as(&text, Dialect::Kubectl, value)
        && reads_as(&text, Dialect::Kustomize, value)
    {
        return text;
    }
    // JSON is YAML too, and has no scalars to misread.
    format!("{value:#}\n")
}

fn reads_as(text: &str, dialect: Dialect, value: &Value) -> bool {
    document::parse(text, dialect, &mut AliasBudget::default())
        .is_ok_and(|parsed| parsed.value == *value)
}
