//! The cluster that is asked. It can be read and sent dry runs; this type offers no other write.

use http::Method;
use k8s_openapi::api::{
    authentication::v1::SelfSubjectReview, authorization::v1::SelfSubjectAccessReview,
};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{
    Access, Endpoint,
    connection::{Call, Connection},
    discovery,
    openapi::Schemas,
    paths,
};
use crate::{
    k8s::schema::KindSchema,
    model::{Answer, ClusterInfo, Fault, Kinds, Live, Lookup, Object, Reply, Request, Resource},
    system::stop::Stop,
};

const PAGE_SIZE: usize = 500;

pub struct Target {
    connection: Connection,
    schemas: Schemas,
    pub info: ClusterInfo,
    pub kinds: Kinds,
    pub server: String,
    pub default_namespace: String,
}

pub enum Right<'a> {
    Resource {
        verb: &'a str,
        group: &'a str,
        plural: &'a str,
        namespace: Option<&'a str>,
    },
    Url(&'a str),
}

#[derive(Deserialize)]
pub(super) struct Page {
    pub items: Option<Vec<Box<RawValue>>>,
    metadata: Value,
}

impl Page {
    pub fn next(&self) -> Option<&str> {
        self.metadata.optional_text("continue")
    }
}

impl Target {
    pub async fn connect(endpoint: &Endpoint, access: &Access, stop: &Stop) -> Result<Self, Reply> {
        let first_contact = async {
            let connection = Connection::open(endpoint, access, stop)
                .await
                .map_err(Reply::Failed)?;
            // Alone, so that the requests after it share its connection and do not each dial their own.
            let version: Value = connection.json(&Call::get("/version")).await?;
            Ok((connection, version))
        };
        let (connection, version) = match access.connect_timeout {
            None => first_contact.await?,
            Some(limit) => tokio::time::timeout(limit, first_contact)
                .await
                .map_err(|_| {
                    Reply::Failed(Fault::Unreachable(format!(
                        "no answer within {}",
                        humantime::format_duration(limit)
                    )))
                })??,
        };
        let (kinds, review) = tokio::join!(
            discovery::discover(&connection),
            self_review(&connection, Resource::of::<SelfSubjectReview>(), None)
        );
        let identity = review.and_then(|review| {
            review
                .optional_text("status.userInfo.username")
                .map(Into::into)
        });
        Ok(Self {
            info: ClusterInfo {
                name: endpoint.name.clone(),
                version: version.text("gitVersion").into(),
                identity,
            },
            kinds: kinds?,
            server: endpoint.server(),
            default_namespace: endpoint.config.default_namespace.clone(),
            schemas: Schemas::new(endpoint),
            connection,
        })
    }

    pub async fn dry_run(&self, request: &Request) -> Answer {
        self.connection.answer(&paths::dry_run(request)).await
    }

    pub async fn schema(&self, resource: &Resource) -> Result<KindSchema, Reply> {
        self.schemas.of(&self.connection, resource).await
    }

    pub async fn get(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        name: &str,
    ) -> Lookup<Live> {
        lookup(
            self.connection
                .json(&Call::get(paths::object(resource, namespace, name)))
                .await,
        )
        .map(Live)
    }

    pub async fn read(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        name: &str,
    ) -> Option<Value> {
        self.get(resource, namespace, name)
            .await
            .found()
            .map(|live| live.parse(resource))
    }

    /// Asks for metadata alone, so that a Secret's data stays on the server.
    pub async fn exists(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        name: &str,
    ) -> Lookup<()> {
        let call = Call::get(paths::object(resource, namespace, name));
        let call = call.accepting("application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1");
        lookup(self.connection.bytes(&call).await).map(drop)
    }

    pub(super) async fn page(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        limit: usize,
        token: &str,
    ) -> Result<Page, Reply> {
        self.connection
            .json(&Call::get(paths::page(resource, namespace, limit, token)))
            .await
    }

    pub async fn list(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
    ) -> Result<Vec<Value>, Reply> {
        let (mut objects, mut token) = (Vec::new(), Some(String::new()));
        while let Some(from) = token {
            let page = self.page(resource, namespace, PAGE_SIZE, &from).await?;
            token = page.next().map(Into::into);
            objects.extend(
                page.items
                    .into_iter()
                    .flatten()
                    .map(|item| Live(item).parse(resource)),
            );
        }
        Ok(objects)
    }

    /// A kind that is not served has no objects.
    pub async fn list_kind(
        &self,
        group: &str,
        kind: &str,
        namespace: Option<&str>,
    ) -> Result<Vec<Value>, Reply> {
        match self.kinds.preferred(group, kind) {
            Some(resource) => self.list(resource, namespace).await,
            None => Ok(Vec::new()),
        }
    }

    /// `None` if the server does not say.
    pub async fn may(&self, right: Right<'_>) -> Option<bool> {
        let spec = match right {
            Right::Resource {
                verb,
                group,
                plural,
                namespace,
            } => {
                json!({"resourceAttributes": {"verb": verb, "group": group, "resource": plural, "namespace": namespace}})
            }
            Right::Url(path) => json!({"nonResourceAttributes": {"verb": "get", "path": path}}),
        };
        let review = self_review(
            &self.connection,
            Resource::of::<SelfSubjectAccessReview>(),
            Some(spec),
        )
        .await?;
        review.at("status.allowed").as_bool()
    }
}

/// A POST, but one that stores nothing.
async fn self_review(
    connection: &Connection,
    resource: Resource,
    spec: Option<Value>,
) -> Option<Value> {
    let mut body = json!({"apiVersion": resource.api_version(), "kind": resource.kind});
    if let Some(spec) = spec {
        body.set(&["spec"], spec);
    }
    let call = Call::get(paths::collection(&resource, None));
    connection
        .json(&Call {
            method: Method::POST,
            body: body.to_string().into_bytes(),
            ..call
        })
        .await
        .ok()
}

fn lookup<T>(result: Result<T, Reply>) -> Lookup<T> {
    match result {
        Ok(found) => Lookup::Found(found),
        Err(Reply::Refused(status)) if status.code == 404 => Lookup::Absent,
        Err(reply) => Lookup::Unknown(reply),
    }
}
