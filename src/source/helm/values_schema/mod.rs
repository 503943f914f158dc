//! Helm follows the links in a chart's `values.schema.json` to any file or URL, then the links in
//! what it finds there, and quotes it all. So Helm is left no link to follow out.
//!
//! kubevet fetches each linked schema itself, from an allowed host, and points the link at its own
//! copy. Helm thus reads just what was vetted, whatever the host would answer a second time.

mod archive;
mod links;

use std::{
    collections::HashSet,
    io,
    path::{Path, PathBuf},
};

use reqwest::{Client, Url, redirect::Policy};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Deserializer, Value};

use self::links::Relinker;
use crate::{repo::url, system::files, yaml::MAX_FILE_BYTES};

const SCHEMA_FILE: &str = "values.schema.json";

/// Charts within charts.
const MAX_DEPTH: usize = 32;
/// For one chart with its subcharts: their unpacked archives, and the schemas that they link to.
const MAX_BYTES: u64 = 128 << 20;
const MAX_LINKED_SCHEMAS: usize = 200;
const MAX_REDIRECTS: usize = 10;

/// Helm drops this from the start of every file of a chart.
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Rewrites the folder or archive `staged`, and keeps the schemas that it links to in `scratch`.
/// The error says why Helm may not run.
pub async fn confine(
    staged: &Path,
    scratch: &Path,
    allowed_hosts: &[String],
) -> Result<(), String> {
    let mut schemas = ChartSchemas {
        copies: scratch.join("schemas"),
        linked: Vec::new(),
        seen_folders: HashSet::new(),
        bytes_left: MAX_BYTES,
    };
    schemas.confine_chart(staged, 0)?;
    schemas.fetch_linked(allowed_hosts).await
}

/// The schemas of one chart and of its subcharts.
struct ChartSchemas {
    /// The folder that all links lead to in the end.
    copies: PathBuf,
    /// The schemas on hosts, each once.
    linked: Vec<Url>,
    /// Symlinks can lead to a folder again.
    seen_folders: HashSet<PathBuf>,
    bytes_left: u64,
}

impl ChartSchemas {
    fn confine_chart(&mut self, chart: &Path, depth: usize) -> Result<(), String> {
        if chart.is_file() {
            return rewrite(chart, |packed| self.confine_archive(packed, depth));
        }
        if !chart.is_dir() {
            return Ok(());
        }
        let real = chart.canonicalize().map_err(unusable_copy)?;
        if !self.seen_folders.insert(real.clone()) {
            return Ok(());
        }

        let schema = real.join(SCHEMA_FILE);
        if schema.is_file() {
            rewrite(&schema, |text| self.confine_schema(text))?;
        }
        let subcharts = real.join("charts");
        if subcharts.is_dir() {
            for subchart in files::list(subcharts).map_err(unusable_copy)? {
                self.confine_chart(&subchart, one_deeper(depth)?)?;
            }
        }
        Ok(())
    }

    /// The text that Helm gets in place of a chart's own schema, if that must change.
    fn confine_schema(&mut self, text: &[u8]) -> Result<Option<Vec<u8>>, String> {
        let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);

        // What is no JSON at all is Helm's to report. What only kubevet cannot read is not safe.
        // Helm 3 ignores all that follows the first value.
        if IgnoredAny::deserialize(&mut Deserializer::from_slice(text)).is_err() {
            return Ok(None);
        }
        let schema = Value::deserialize(&mut Deserializer::from_slice(text))
            .map_err(|error| format!("its values schema cannot be vetted: {error}"))?;

        let address = Url::parse("file:///values.schema.json").expect("a valid URL");
        let name = files::sha256(text);
        let relinked = self.relink(schema.clone(), &address, &name)?;
        if relinked == schema {
            return Ok(None);
        }
        self.keep(&name, &relinked)?;
        Ok(Some(relinked.to_string().into()))
    }

    /// Each schema that is fetched can add to the list.
    async fn fetch_linked(&mut self, allowed_hosts: &[String]) -> Result<(), String> {
        if self.linked.is_empty() {
            return Ok(());
        }
        let client = Client::builder().redirect(Policy::none()).build();
        let client = client.map_err(|error| format!("no schema can be fetched: {error}"))?;

        let mut fetched = 0;
        while let Some(address) = self.linked.get(fetched).cloned() {
            let cannot = |why: String| {
                let shown = url::normalize(address.as_str());
                format!("its values schema refers to {shown}, and {why}")
            };
            let text = fetch(&client, &address, allowed_hosts).await;
            let text = text.map_err(cannot)?;
            self.spend(text.len() as u64)?;
            let schema = serde_json::from_slice(&text);
            let schema = schema.map_err(|_| cannot("that is no JSON".into()))?;

            let name = links::name_of_copy(&address);
            let relinked = self.relink(schema, &address, &name)?;
            self.keep(&name, &relinked)?;
            fetched += 1;
        }
        Ok(())
    }

    /// `schema` was found at `address`, and its own copy will be called `name`.
    fn relink(&mut self, mut schema: Value, address: &Url, name: &str) -> Result<Value, String> {
        let remote = Relinker::relink(&mut schema, address, &self.copies, name)?;
        for link in remote {
            if !self.linked.contains(&link) {
                self.linked.push(link);
            }
            if self.linked.len() > MAX_LINKED_SCHEMAS {
                return Err(format!(
                    "its values schema refers to more than {MAX_LINKED_SCHEMAS} others"
                ));
            }
        }
        Ok(schema)
    }

    fn keep(&self, name: &str, schema: &Value) -> Result<(), String> {
        files::write(&self.copies.join(name), schema.to_string()).map_err(unusable_copy)
    }

    fn spend(&mut self, bytes: u64) -> Result<(), String> {
        let too_large = || format!("its archives and schemas exceed {} MiB", MAX_BYTES >> 20);
        self.bytes_left = self.bytes_left.checked_sub(bytes).ok_or_else(too_large)?;
        Ok(())
    }
}

/// Replaces a file, never through a symlink, if `edit` gives new contents.
fn rewrite(
    file: &Path,
    edit: impl FnOnce(&[u8]) -> Result<Option<Vec<u8>>, String>,
) -> Result<(), String> {
    let contents = files::read(file).map_err(unusable_copy)?;
    let Some(edited) = edit(&contents)? else {
        return Ok(());
    };
    files::remove(file).map_err(unusable_copy)?;
    files::write(file, edited).map_err(unusable_copy)
}

fn one_deeper(depth: usize) -> Result<usize, String> {
    if depth == MAX_DEPTH {
        return Err("its charts are nested too deep".into());
    }
    Ok(depth + 1)
}

fn unusable_copy(error: io::Error) -> String {
    format!("its temporary copy cannot be vetted: {error}")
}

/// Follows redirects, each only to an allowed host.
async fn fetch(
    client: &Client,
    address: &Url,
    allowed_hosts: &[String],
) -> Result<Vec<u8>, String> {
    let mut address = address.clone();
    for _ in 0..=MAX_REDIRECTS {
        url::check_allowed(address.as_str(), allowed_hosts)?;
        let request = client.get(address.clone());
        let response = request.send().await.map_err(not_fetched)?;

        let location = response.headers().get("location");
        match location.and_then(|location| address.join(location.to_str().ok()?).ok()) {
            Some(next) if response.status().is_redirection() => address = next,
            _ => return read_body(response).await,
        }
    }
    Err("that redirects without end".into())
}

async fn read_body(response: reqwest::Response) -> Result<Vec<u8>, String> {
    let mut response = response.error_for_status().map_err(not_fetched)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(not_fetched)? {
        body.extend_from_slice(&chunk);
        if body.len() as u64 > MAX_FILE_BYTES {
            return Err(format!("that is larger than {} MiB", MAX_FILE_BYTES >> 20));
        }
    }
    Ok(body)
}

fn not_fetched(error: reqwest::Error) -> String {
    let with_causes = anyhow::Error::from(error.without_url());
    format!("that cannot be fetched: {with_causes:#}")
}
