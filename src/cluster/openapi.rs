//! Fetches a group's schemas when an object first needs them, and keeps them on disk under their hash.

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use serde_json::Value;
use tokio::sync::{Mutex, OnceCell};

use super::call::{Call, Expected};
use super::{Endpoint, connection::Connection, paths};
use crate::model::Failure;
use crate::{
    k8s::schema::{KindSchema, OpenApiDocument},
    model::{Object, Resource},
    system::files,
};

type Fetched<T> = OnceCell<Result<T, Failure>>;

pub struct Schemas {
    index: Fetched<Value>,
    documents: Mutex<HashMap<String, Arc<Fetched<OpenApiDocument>>>>,
    /// Per server, so that one cluster cannot plant a schema for another.
    cache: Option<PathBuf>,
}

fn missing(what: String) -> Failure {
    Failure::Unreachable(format!("the cluster publishes no usable schema for {what}"))
}

impl Schemas {
    pub fn new(endpoint: &Endpoint) -> Self {
        let cache = files::cache_dir().filter(|_| endpoint.lasting);
        let cache = cache.map(|cache| {
            cache
                .join("openapi")
                .join(&files::sha256(endpoint.server())[..16])
        });
        Self {
            index: OnceCell::new(),
            documents: Mutex::default(),
            cache,
        }
    }

    pub async fn of(
        &self,
        connection: &Connection,
        resource: &Resource,
    ) -> Result<KindSchema, Failure> {
        let name = paths::group_version(resource);
        let cell = self
            .documents
            .lock()
            .await
            .entry(name.clone())
            .or_default()
            .clone();
        let document = cell
            .get_or_init(|| self.fetch(connection, &name))
            .await
            .as_ref()
            .map_err(Failure::clone)?;
        document
            .kind(&resource.group, &resource.version, &resource.kind)
            .ok_or_else(|| missing(resource.kind.clone()))
    }

    async fn fetch(&self, connection: &Connection, name: &str) -> Result<OpenApiDocument, Failure> {
        let index = self
            .index
            .get_or_init(async || {
                connection
                    .json(&Call::get("/openapi/v3", Expected::OpenApi))
                    .await
            })
            .await;
        let url = index.as_ref().map_err(Failure::clone)?["paths"][name].text("serverRelativeURL");
        let hash = url
            .split_once("?hash=")
            .map(|(_, hash)| hash)
            .filter(|hash| hash.chars().all(char::is_alphanumeric));
        // One file per group, led by its hash, so that old versions do not pile up.
        let cached = self
            .cache
            .as_ref()
            .zip(hash)
            .map(|(folder, hash)| (folder.join(name.replace('/', "_")), hash));
        if let Some((path, hash)) = &cached
            && let Ok(bytes) = std::fs::read(path)
            && let Some(Ok(document)) = bytes
                .strip_prefix(hash.as_bytes())
                .map(OpenApiDocument::parse)
        {
            return Ok(document);
        }
        let bytes = connection
            .bytes(&Call::get(format!("/openapi/v3/{name}"), Expected::OpenApi))
            .await?;
        let document = OpenApiDocument::parse(&bytes).map_err(|_| missing(name.into()))?;
        if let Some((path, hash)) = cached
            && let Err(error) = files::replace(&path, &[hash.as_bytes(), &bytes].concat(), 0o600)
        {
            tracing::debug!("cannot cache {}: {error}", path.display());
        }
        Ok(document)
    }
}
