//! Helm follows the references in a chart's `values.schema.json`, to any file or URL, and quotes
//! what it finds. So they are vetted before Helm runs.

use std::{
    io::{self, BufReader, Read},
    path::Path,
};

use flate2::read::GzDecoder;
use serde_json::Value;
use tar::Archive;

use crate::{repo::url, system::files, yaml::MAX_FILE_BYTES};

/// Archives within archives.
const MAX_DEPTH: usize = 8;

const REFERENCE_KEYS: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];

/// `staged` is a chart's folder or archive. The error says which reference may not be followed.
pub fn vet(staged: &Path, allowed_hosts: &[String]) -> Result<(), String> {
    let unreadable = |error: io::Error| format!("its temporary copy cannot be read: {error}");

    if staged.is_file() {
        let mut file = files::open(staged).map_err(unreadable)?;
        vet_file(staged, &mut file, allowed_hosts, 0)?;
    } else if staged.is_dir() {
        for path in files::list(staged).map_err(unreadable)? {
            vet(&path, allowed_hosts)?;
        }
    }
    Ok(())
}

fn vet_file(
    path: &Path,
    file: &mut dyn Read,
    allowed_hosts: &[String],
    depth: usize,
) -> Result<(), String> {
    if path.ends_with("values.schema.json") {
        // A broken schema is Helm's to report.
        let reader = BufReader::new(file.take(MAX_FILE_BYTES));
        let schema = serde_json::from_reader(reader).unwrap_or_default();
        return vet_schema(&schema, allowed_hosts);
    }
    if path.extension().is_some_and(|extension| extension == "tgz") {
        return vet_archive(file, allowed_hosts, depth);
    }
    Ok(())
}

fn vet_archive(file: &mut dyn Read, allowed_hosts: &[String], depth: usize) -> Result<(), String> {
    if depth == MAX_DEPTH {
        return Err("its charts are nested too deep".into());
    }

    // A broken archive is Helm's to report.
    let mut archive = Archive::new(GzDecoder::new(file));
    let Ok(entries) = archive.entries() else {
        return Ok(());
    };
    for mut entry in entries.map_while(Result::ok) {
        let path = entry.path().unwrap_or_default().into_owned();
        vet_file(&path, &mut entry, allowed_hosts, depth + 1)?;
    }
    Ok(())
}

fn vet_schema(schema: &Value, allowed_hosts: &[String]) -> Result<(), String> {
    match schema {
        Value::Array(items) => {
            for item in items {
                vet_schema(item, allowed_hosts)?;
            }
        }
        Value::Object(map) => {
            for (key, value) in map {
                match value {
                    Value::String(text) => vet_keyword(key, text, allowed_hosts)?,
                    nested => vet_schema(nested, allowed_hosts)?,
                }
            }
        }
        _ => {}
    }
    Ok(())
}

fn vet_keyword(key: &str, target: &str, allowed_hosts: &[String]) -> Result<(), String> {
    let is_reference = REFERENCE_KEYS.contains(&key);
    let is_url = target.starts_with("http://") || target.starts_with("https://");
    let is_file = !is_url && !target.starts_with('#') && !target.starts_with("urn:");

    if is_file && (is_reference || key == "$schema") {
        return Err(format!("its values schema refers to the file `{target}`"));
    }
    // Nearly every schema has the URL of its draft in `$schema`, and Helm has those built in.
    if is_url && is_reference {
        return url::check_allowed(target, allowed_hosts);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    fn vet_nested(key: &str, target: &str, allowed_hosts: &[String]) -> Result<(), String> {
        vet_schema(&json!({"allOf": [{key: target}]}), allowed_hosts)
    }

    #[rstest]
    #[case("$ref", "#/definitions/image")]
    #[case("$ref", "https://schemas.example/image.json")]
    #[case("$schema", "http://json-schema.org/draft-07/schema#")]
    #[case("description", "file:///etc")]
    fn what_leads_nowhere_forbidden_passes(#[case] key: &str, #[case] target: &str) {
        assert_eq!(vet_nested(key, target, &["schemas.example".into()]), Ok(()));
    }

    #[rstest]
    fn a_reference_to_a_file_is_refused(
        #[values("$ref", "$dynamicRef", "$schema")] key: &str,
        #[values("file:///a.json", "../a.json", "http/../../a.json")] target: &str,
    ) {
        assert!(vet_nested(key, target, &[]).is_err());
    }

    #[test]
    fn a_reference_to_a_host_that_is_not_allowed_is_refused() {
        assert!(vet_nested("$ref", "https://schemas.example/a", &["none".into()]).is_err());
    }
}
