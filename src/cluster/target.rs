//! The cluster that is asked. It can be read and sent dry runs; this type offers no other write.

use http::Method;
use k8s_openapi::{
    api::{
        authentication::v1::SelfSubjectReview,
        authorization::v1::{
            NonResourceAttributes, ResourceAttributes, SelfSubjectAccessReview,
            SelfSubjectAccessReviewSpec,
        },
    },
    apimachinery::pkg::apis::meta::v1::ListMeta,
};
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::{
    Access, Endpoint, Response,
    call::{Call, Expected},
    connection::Connection,
    discovery,
    early::EarlyAnswers,
    facts::LiveObject,
    openapi::Schemas,
    paths,
    rbac::Reach,
    retry,
};
use crate::{
    k8s::schema::KindSchema,
    model::{
        ClusterInfo, Failure, Kinds, Lookup, ObjectKey, Request, Resource, Unread, is_addressable,
    },
    system::stop::Stop,
};

const PAGE_SIZE: usize = 500;
const ONLY_METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
const LIST_OF_METADATA: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

/// A connection to the cluster that a change is for.
pub struct Target {
    connection: Connection,
    schemas: Schemas,
    pub early_answers: EarlyAnswers,
    /// Absent unless the credential is one that `kubevet rbac` prints.
    reach: OnceCell<Option<Reach>>,
    pub info: ClusterInfo,
    pub version: ServerVersion,
    pub kinds: Kinds,
    pub server: String,
    pub default_namespace: String,
}

/// Something that the checker may or may not do.
pub enum Right<'a> {
    Resource {
        verb: &'a str,
        group: &'a str,
        plural: &'a str,
        namespace: Option<&'a str>,
    },
    Url(&'a str),
}

/// A part of a list.
#[derive(Deserialize)]
pub(super) struct ListPage {
    pub items: Option<Vec<LiveObject>>,
    metadata: ListMeta,
}

/// What `/version` answers. A provider's minor version may end in `+`.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServerVersion {
    git_version: String,
    major: String,
    minor: String,
}

impl ListPage {
    /// The token of the next page, if there is one.
    pub fn next(&self) -> Option<&str> {
        self.metadata
            .continue_
            .as_deref()
            .filter(|token| !token.is_empty())
    }
}

impl Target {
    pub async fn connect(
        endpoint: &Endpoint,
        access: &Access,
        stop: &Stop,
    ) -> Result<Self, Failure> {
        let contact = first_contact(endpoint, access, stop);
        let (connection, version) = match access.connect_timeout {
            None => contact.await?,
            Some(limit) => tokio::time::timeout(limit, contact)
                .await
                .map_err(|_| retry::timed_out(limit))??,
        };

        let (kinds, identity) =
            tokio::join!(discovery::discover(&connection), identity(&connection));
        Ok(Self {
            info: ClusterInfo {
                name: endpoint.name.clone(),
                version: version.git_version.clone(),
                identity,
            },
            version,
            kinds: kinds?,
            server: endpoint.server(),
            default_namespace: endpoint.dialling.config.default_namespace.clone(),
            schemas: Schemas::new(endpoint),
            early_answers: EarlyAnswers::default(),
            reach: OnceCell::new(),
            connection,
        })
    }

    pub async fn dry_run(&self, request: &Request) -> Response {
        let call = paths::dry_run(request);
        if let Some(response) = self.early_answers.take(&call) {
            return response;
        }

        let response = self.connection.response(&call).await;
        self.early_answers.note(&call, &response);
        response
    }

    pub async fn dry_run_deletion(&self, resource: &Resource, key: &ObjectKey) -> Response {
        let call = paths::dry_run_deletion(resource, key);
        self.connection.response(&call).await
    }

    pub async fn schema(&self, resource: &Resource) -> Result<KindSchema, Failure> {
        self.schemas.of(&self.connection, resource).await
    }

    pub async fn read(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        name: &str,
    ) -> Lookup<Value> {
        let lookup = self.read_unparsed(resource, namespace, name).await;
        lookup.map(|live| live.parse(resource))
    }

    pub(super) async fn read_unparsed(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        name: &str,
    ) -> Lookup<LiveObject> {
        if !is_addressable(name) {
            return Lookup::Absent;
        }
        let path = paths::object(resource, namespace, name);
        let call = Call::get(path, Expected::object(&resource.kind));
        self.connection
            .lookup(&call, || name_of_get(resource, namespace, name))
            .await
    }

    /// Asks for metadata alone, so that a Secret's data stays on the server.
    pub async fn exists(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        name: &str,
    ) -> Lookup<()> {
        if !is_addressable(name) {
            return Lookup::Absent;
        }
        let path = paths::object(resource, namespace, name);
        let kind = resource.kind.clone();
        let call = Call::get(path, Expected::Metadata { kind }).accepting(ONLY_METADATA);
        let lookup = self
            .connection
            .lookup(&call, || name_of_get(resource, namespace, name))
            .await;
        lookup.map(|IgnoredAny| ())
    }

    /// Without a namespace, of the whole cluster.
    pub async fn list(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
    ) -> Result<Vec<Value>, Unread> {
        let call_for = |token: &str| {
            let path = paths::page(resource, namespace, PAGE_SIZE, token);
            Call::get(path, Expected::List)
        };
        self.all_pages(resource, namespace, call_for).await
    }

    /// The metadata of the objects that have these `labels`, such as `owner=helm,name=shop`.
    pub async fn list_metadata(
        &self,
        resource: &Resource,
        namespace: &str,
        labels: &str,
    ) -> Result<Vec<Value>, Unread> {
        let call_for = |token: &str| {
            let page = paths::page(resource, Some(namespace), PAGE_SIZE, token);
            Call::get(paths::with_labels(&page, labels), Expected::List).accepting(LIST_OF_METADATA)
        };
        self.all_pages(resource, Some(namespace), call_for).await
    }

    /// `call_for` gives the call for a page, from the token of the page before.
    async fn all_pages(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        call_for: impl Fn(&str) -> Call,
    ) -> Result<Vec<Value>, Unread> {
        let mut objects = Vec::new();
        let mut token = String::new();
        loop {
            let page = self.connection.json::<ListPage>(&call_for(&token)).await;
            let page = page.map_err(|failure| Unread {
                read: name_of_list(resource, namespace),
                failure,
            })?;
            for live in page.items.iter().flatten() {
                objects.push(live.parse(resource));
            }
            match page.next() {
                Some(next) => token = next.into(),
                None => return Ok(objects),
            }
        }
    }

    /// A kind that is not served has no objects.
    pub async fn list_kind(
        &self,
        group: &str,
        kind: &str,
        namespace: Option<&str>,
    ) -> Result<Vec<Value>, Unread> {
        match self.resource_of(group, kind).known()? {
            Some(resource) => self.list(resource, namespace).await,
            None => Ok(Vec::new()),
        }
    }

    /// Unknown where the server behind the group does not answer.
    pub fn resource_of(&self, group: &str, kind: &str) -> Lookup<&Resource> {
        if let Some(resource) = self.kinds.preferred(group, kind) {
            return Lookup::Found(resource);
        }
        match self.kinds.unavailable_version_of(group) {
            Some(version) => Lookup::Unknown(Unread {
                read: format!("find {kind} in {group}"),
                failure: Failure::Unreachable(format!(
                    "the server behind {version} does not answer"
                )),
            }),
            None => Lookup::Absent,
        }
    }

    pub(super) async fn page(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        limit: usize,
        token: &str,
    ) -> Result<ListPage, Failure> {
        let path = paths::page(resource, namespace, limit, token);
        self.connection.json(&Call::get(path, Expected::List)).await
    }

    /// Whether the credential lacks the rights to this kind on purpose.
    pub async fn withholds(&self, resource: &Resource) -> bool {
        let reach = self.reach().await;
        reach.is_some_and(|reach| reach.withholds(resource))
    }

    /// Whether the credential lacks the right to delete on purpose.
    pub async fn withholds_deletions(&self) -> bool {
        self.reach().await.is_some()
    }

    async fn reach(&self) -> Option<&Reach> {
        self.reach.get_or_init(|| Reach::of(self)).await.as_ref()
    }

    /// `None` if the server does not say.
    pub async fn may(&self, right: Right<'_>) -> Option<bool> {
        let question = SelfSubjectAccessReview {
            spec: right.into(),
            ..Default::default()
        };
        let review = self_review(&self.connection, &question).await.ok()?;
        Some(review.status?.allowed)
    }
}

impl From<Right<'_>> for SelfSubjectAccessReviewSpec {
    fn from(right: Right<'_>) -> Self {
        let mut spec = Self::default();
        match right {
            Right::Resource {
                verb,
                group,
                plural,
                namespace,
            } => {
                spec.resource_attributes = Some(ResourceAttributes {
                    verb: Some(verb.into()),
                    group: Some(group.into()),
                    resource: Some(plural.into()),
                    namespace: namespace.map(Into::into),
                    ..Default::default()
                });
            }
            Right::Url(path) => {
                spec.non_resource_attributes = Some(NonResourceAttributes {
                    verb: Some("get".into()),
                    path: Some(path.into()),
                });
            }
        }
        spec
    }
}

/// The version is asked alone, so that the requests after it share its connection and do not each
/// dial their own.
async fn first_contact(
    endpoint: &Endpoint,
    access: &Access,
    stop: &Stop,
) -> Result<(Connection, ServerVersion), Failure> {
    let connection = Connection::open(endpoint, access, stop).await?;
    let version = connection
        .json(&Call::get("/version", Expected::Version))
        .await?;
    Ok((connection, version))
}

/// Only reports show it, so a server that does not say costs no verdict.
async fn identity(connection: &Connection) -> Option<String> {
    let review = self_review(connection, &SelfSubjectReview::default())
        .await
        .ok()?;
    review.status?.user_info?.username
}

/// A POST, but one that stores nothing.
async fn self_review<K>(connection: &Connection, question: &K) -> Result<K, Failure>
where
    K: k8s_openapi::Resource<Scope: 'static> + Serialize + DeserializeOwned,
{
    let path = paths::collection(&Resource::of::<K>(), None);
    let call = Call {
        method: Method::POST,
        body: serde_json::json!(question).to_string().into_bytes(),
        ..Call::get(path, Expected::object(K::KIND))
    };
    connection.json(&call).await
}

fn name_of_get(resource: &Resource, namespace: Option<&str>, name: &str) -> String {
    match namespace {
        Some(namespace) => format!("get {} {namespace}/{name}", resource.plural),
        None => format!("get {} {name}", resource.plural),
    }
}

fn name_of_list(resource: &Resource, namespace: Option<&str>) -> String {
    match namespace {
        Some(namespace) => format!("list {} in {namespace}", resource.plural),
        None if resource.namespaced => format!("list {} in all namespaces", resource.plural),
        None => format!("list {}", resource.plural),
    }
}
