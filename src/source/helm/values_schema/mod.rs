//! Helm follows the links in a chart's `values.schema.json` to any file or URL, then the links in
//! what it finds there, and quotes it all. So Helm is left no link to follow out.
//!
//! kubevet fetches each linked schema itself, from an allowed host, and points the link at its own
//! copy. Helm thus reads just what was vetted, whatever the host would answer a second time.
//!
//! Helm does not need every link: not those of a disabled subchart, an unused definition or an
//! example. So a link that is refused leads to a copy that does not exist, and counts only if Helm
//! misses that.

mod links;
mod repack;

use std::{
    collections::HashSet,
    io,
    path::{Path, PathBuf},
    sync::LazyLock,
    time::Duration,
};

use regex::Regex;
use reqwest::{Client, Url, redirect::Policy};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Deserializer, Value};

use self::links::{Linked, Relinker};
use crate::{model::pattern, repo::url, system::files, yaml::MAX_FILE_BYTES};

const SCHEMA_FILE: &str = "values.schema.json";

/// In the scratch folder.
const COPIES_FOLDER: &str = "schemas";
/// Of the file that says why a copy is missing. Under Kustomize, another process may need that.
const REASON_EXTENSION: &str = "why";

static NAME_OF_COPY: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!("/{COPIES_FOLDER}/([0-9a-f]{{64}})")));

/// Charts within charts.
const MAX_DEPTH: usize = 32;
/// For one chart with its subcharts: their unpacked archives, and the schemas that they link to.
const MAX_BYTES: u64 = 128 << 20;
const MAX_LINKED_SCHEMAS: usize = 200;
const MAX_REDIRECTS: usize = 10;
/// A silent host must not use up the time of a chart that may not need it.
const MAX_SILENCE: Duration = Duration::from_secs(10);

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
        copies: scratch.join(COPIES_FOLDER),
        linked: Vec::new(),
        seen_folders: HashSet::new(),
        bytes_left: MAX_BYTES,
    };
    schemas.confine_chart(staged, 0)?;
    schemas.fetch_linked(allowed_hosts).await
}

/// Whether links were made to lead into `scratch`.
pub fn has_copies(scratch: &Path) -> bool {
    scratch.join(COPIES_FOLDER).exists()
}

/// Why Helm could not follow a link, if its `error` is that it misses a copy in `scratch`.
pub fn refused_link(error: &str, scratch: &Path) -> Option<String> {
    for name in NAME_OF_COPY.captures_iter(error) {
        let copy = scratch.join(COPIES_FOLDER).join(&name[1]);
        if !copy.exists()
            && let Ok(why) = files::read_text(copy.with_extension(REASON_EXTENSION))
        {
            return Some(why);
        }
    }
    None
}

/// The schemas of one chart and of its subcharts.
struct ChartSchemas {
    /// The folder that all links lead to in the end.
    copies: PathBuf,
    /// What they name outside themselves, each once.
    linked: Vec<Linked>,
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
        let builder = Client::builder().redirect(Policy::none());
        let client = builder
            .connect_timeout(MAX_SILENCE)
            .read_timeout(MAX_SILENCE)
            .build();
        let client = client.map_err(|error| format!("no schema can be fetched: {error}"))?;

        let mut done = 0;
        while let Some(linked) = self.linked.get(done).cloned() {
            let name = linked.name_of_copy();
            match &linked {
                Linked::File(link) => self.refuse(&name, &format!("the file `{link}`"))?,
                Linked::Remote(address) => {
                    let fetched = fetch(&client, address, allowed_hosts).await;
                    self.take_in(fetched, address, &name)?;
                }
            }
            done += 1;
        }
        Ok(())
    }

    /// Leaves the copy `name` of what was fetched from `address`, or the reason why there is none.
    fn take_in(
        &mut self,
        fetched: Result<Vec<u8>, String>,
        address: &Url,
        name: &str,
    ) -> Result<(), String> {
        let shown = url::normalize(address.as_str());
        let text = match fetched {
            Ok(text) => text,
            Err(why) => return self.refuse(name, &format!("{shown}, and {why}")),
        };
        self.spend(text.len() as u64)?;
        let Ok(schema) = serde_json::from_slice(&text) else {
            return self.refuse(name, &format!("{shown}, and that is no JSON"));
        };

        let relinked = self.relink(schema, address, name)?;
        self.keep(name, &relinked)
    }

    /// Sees to it that there is no copy `name`, and notes what it would have been.
    fn refuse(&self, name: &str, what: &str) -> Result<(), String> {
        let copy = self.copies.join(name);
        if copy.exists() {
            files::remove(&copy).map_err(unusable_copy)?;
        }
        let why = format!("its values schema refers to {what}");
        files::write(&copy.with_extension(REASON_EXTENSION), why).map_err(unusable_copy)
    }

    /// `schema` was found at `address`, and its own copy will be called `name`.
    fn relink(&mut self, mut schema: Value, address: &Url, name: &str) -> Result<Value, String> {
        for link in Relinker::relink(&mut schema, address, &self.copies, name)? {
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
