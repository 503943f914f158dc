//! Helm follows the references in a chart's `values.schema.json`, to any file or URL, and quotes what it finds.

use std::{io::Read, path::Path};

use serde_json::Value;

use crate::yaml::MAX_FILE_BYTES;

/// Archives within archives.
const MAX_DEPTH: usize = 8;

/// `chart` is a staged folder or archive. The error says which reference may not be followed.
pub fn vet(chart: &Path, allowed_hosts: &[String]) -> Result<(), String> {
    let files = ignore::WalkBuilder::new(chart)
        .standard_filters(false)
        .build()
        .flatten();
    files
        .filter_map(|entry| Some((std::fs::File::open(entry.path()).ok()?, entry)))
        .try_for_each(|(mut file, entry)| vet_file(entry.path(), &mut file, allowed_hosts, 0))
}

fn vet_file(
    path: &Path,
    file: &mut dyn Read,
    allowed_hosts: &[String],
    depth: usize,
) -> Result<(), String> {
    if path.ends_with("values.schema.json") {
        return vet_value(
            &serde_json::from_reader(file.take(MAX_FILE_BYTES)).unwrap_or_default(),
            allowed_hosts,
        );
    }
    if path.extension().is_none_or(|extension| extension != "tgz") {
        return Ok(());
    }
    if depth == MAX_DEPTH {
        return Err("its charts are nested too deep".into());
    }
    // A broken archive is Helm's to report.
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(file));
    archive
        .entries()
        .into_iter()
        .flatten()
        .map_while(Result::ok)
        .try_for_each(|mut entry| {
            let path = entry.path().unwrap_or_default().into_owned();
            vet_file(&path, &mut entry, allowed_hosts, depth + 1)
        })
}

fn vet_value(value: &Value, allowed_hosts: &[String]) -> Result<(), String> {
    match value {
        Value::Array(items) => items
            .iter()
            .try_for_each(|item| vet_value(item, allowed_hosts)),
        Value::Object(map) => {
            map.iter()
                .try_for_each(|(key, value)| match (key.as_str(), value.as_str()) {
                    ("$ref" | "$dynamicRef" | "$recursiveRef", Some(target))
                        if target.starts_with("http") =>
                    {
                        crate::repo::url::check_allowed(target, allowed_hosts)
                    }
                    ("$ref" | "$dynamicRef" | "$recursiveRef" | "$schema", Some(target))
                        if !["#", "http://", "https://", "urn:"]
                            .iter()
                            .any(|start| target.starts_with(start)) =>
                    {
                        Err(format!("its values schema refers to the file `{target}`"))
                    }
                    _ => vet_value(value, allowed_hosts),
                })
        }
        _ => Ok(()),
    }
}
