//! Fetches a group's schemas when an object first needs them, and keeps them on disk under their
//! hash.

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use serde::Deserialize;
use tokio::sync::{Mutex, OnceCell};

use super::{
    Endpoint,
    call::{Call, Expected},
    connection::Connection,
    paths,
};
use crate::{
    k8s::schema::{KindSchema, OpenApiDocument},
    model::{Failure, Resource},
    system::files,
};

/// How much of the digest of a server's URL names its folder in the cache.
const FOLDER_NAME_LENGTH: usize = 16;

/// Fetched once, however many ask at a time. A failure is kept too.
type Fetched<T> = OnceCell<Result<T, Failure>>;

/// The schemas that one cluster publishes.
pub struct Schemas {
    index: Fetched<OpenApiIndex>,
    /// By their name in the index.
    documents: Mutex<HashMap<String, Arc<Fetched<OpenApiDocument>>>>,
    /// Per server, so that one cluster cannot plant a schema for another.
    cache_folder: Option<PathBuf>,
}

impl Schemas {
    pub fn new(endpoint: &Endpoint) -> Self {
        Self {
            index: OnceCell::new(),
            documents: Mutex::default(),
            cache_folder: cache_folder_of(endpoint),
        }
    }

    pub async fn of(
        &self,
        connection: &Connection,
        resource: &Resource,
    ) -> Result<KindSchema, Failure> {
        let name = paths::group_version(resource);
        let cell = self.cell_for(&name).await;
        let fetched = cell.get_or_init(|| self.fetch(connection, &name)).await;
        let document = fetched.as_ref().map_err(Failure::clone)?;

        document
            .kind(&resource.group, &resource.version, &resource.kind)
            .ok_or_else(|| no_usable_schema(&resource.kind))
    }

    /// The lock is not held while a document is fetched, so that groups load side by side.
    async fn cell_for(&self, name: &str) -> Arc<Fetched<OpenApiDocument>> {
        let mut documents = self.documents.lock().await;
        Arc::clone(documents.entry(name.into()).or_default())
    }

    async fn fetch(&self, connection: &Connection, name: &str) -> Result<OpenApiDocument, Failure> {
        let index = self.index(connection).await?;
        let cached = self.cached_document(index, name);
        if let Some(cached) = &cached
            && let Some(document) = cached.load()
        {
            return Ok(document);
        }

        let call = Call::get(format!("/openapi/v3/{name}"), Expected::OpenApi);
        let bytes = connection.bytes(&call).await?;
        let document = OpenApiDocument::parse(&bytes).map_err(|_| no_usable_schema(name))?;

        if let Some(cached) = &cached {
            cached.store(&bytes);
        }
        Ok(document)
    }

    async fn index(&self, connection: &Connection) -> Result<&OpenApiIndex, Failure> {
        let call = Call::get("/openapi/v3", Expected::OpenApi);
        let fetched = self.index.get_or_init(|| connection.json(&call)).await;
        fetched.as_ref().map_err(Failure::clone)
    }

    fn cached_document(&self, index: &OpenApiIndex, name: &str) -> Option<CachedOpenApi> {
        Some(CachedOpenApi {
            path: self.cache_folder.as_ref()?.join(name.replace('/', "_")),
            hash: index.hash_of(name)?.into(),
        })
    }
}

fn cache_folder_of(endpoint: &Endpoint) -> Option<PathBuf> {
    if !endpoint.lasting {
        return None;
    }
    let server = &files::sha256(endpoint.server())[..FOLDER_NAME_LENGTH];
    Some(files::cache_dir()?.join("openapi").join(server))
}

fn no_usable_schema(what: &str) -> Failure {
    Failure::Unreachable(format!("the cluster publishes no usable schema for {what}"))
}

/// What `/openapi/v3` answers: a link to each document, by a name such as `apis/apps/v1`.
#[derive(Deserialize)]
struct OpenApiIndex {
    paths: HashMap<String, OpenApiLink>,
}

#[derive(Deserialize)]
struct OpenApiLink {
    #[serde(rename = "serverRelativeURL", default)]
    url: String,
}

impl OpenApiIndex {
    /// The hash of the document as the server has it.
    fn hash_of(&self, name: &str) -> Option<&str> {
        let (_, hash) = self.paths.get(name)?.url.split_once("?hash=")?;
        if hash.chars().all(char::is_alphanumeric) {
            Some(hash)
        } else {
            None
        }
    }
}

/// A document's place on disk. There is one file per group version, led by its hash, so that old
/// documents do not pile up.
struct CachedOpenApi {
    path: PathBuf,
    hash: String,
}

impl CachedOpenApi {
    /// `None` if the file is missing, outdated or damaged.
    fn load(&self) -> Option<OpenApiDocument> {
        let contents = files::read(&self.path).ok()?;
        let document = contents.strip_prefix(self.hash.as_bytes())?;
        OpenApiDocument::parse(document).ok()
    }

    /// A cache that cannot be written costs only time.
    fn store(&self, document: &[u8]) {
        let contents = [self.hash.as_bytes(), document].concat();
        if let Err(error) = files::replace(&self.path, &contents, files::PRIVATE) {
            tracing::debug!("cannot cache {}: {error}", self.path.display());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cached_document_serves_only_while_its_hash_is_the_servers() {
        let folder = tempfile::tempdir().unwrap();
        let with_hash = |hash: &str| CachedOpenApi {
            path: folder.path().join("apis_apps_v1"),
            hash: hash.into(),
        };

        with_hash("AAAA").store(br#"{"components": {}, "paths": {}}"#);

        assert!(with_hash("AAAA").load().is_some());
        assert!(with_hash("BBBB").load().is_none());
    }
}
