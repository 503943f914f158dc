//! What a template's `lookup` may read, and what it gets.

use clap::ValueEnum;
use http::StatusCode;
use k8s_openapi::api::core::v1::Namespace;
use serde_json::{Value, json};

use super::{EndpointReply, HelmEndpoint};
use crate::{
    k8s::data,
    model::{Failure, Finding, Object, Resource, Unread, secret::Placeholders},
    source::not_rendered,
};

/// For one rendering, since a template can loop.
const MAX_LOOKUPS: usize = 2000;
const MAX_LISTS: usize = 200;

/// The values of `--helm-lookup`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum LookupScope {
    /// The release's namespace, and the kinds that have none
    #[default]
    Namespace,
    /// All that the checker may read
    Cluster,
    /// Nothing
    None,
}

/// One call of `lookup`.
#[derive(Debug, PartialEq)]
pub struct LookupCall {
    pub api_version: String,
    pub plural: String,
    pub namespace: Option<String>,
    /// Without one, it asks for a list.
    pub name: Option<String>,
}

/// What has come of a template's lookups.
#[derive(Default)]
pub struct Lookups {
    pub placeholders: Placeholders,
    /// For the first that got no true answer.
    pub refusal: Option<Finding>,
    pub has_missed_in_a_sandbox: bool,
    pub were_made: bool,
    count: usize,
    lists: usize,
}

impl Lookups {
    pub(super) fn with(placeholders: Placeholders) -> Self {
        Self {
            placeholders,
            ..Self::default()
        }
    }
}

impl HelmEndpoint<'_> {
    pub(super) async fn look_up(&self, call: &LookupCall) -> EndpointReply {
        self.lookups.borrow_mut().were_made = true;
        let served = self.situation.cluster.target.kinds.all();
        let mut kinds = served.chain(&self.situation.new_kinds);
        let Some(resource) = kinds.find(|resource| call.is_about(resource)) else {
            return self.missed();
        };
        if let Some(refusal) = self.refusal_of(call, resource) {
            return self.refuse(refusal);
        }

        let live = self.read(call, resource).await;
        match (live, self.brought(call, resource)) {
            (Ok(Some(document)), _) => Ok(document),
            (_, Some(object)) => Ok(self.without_secrets(object)),
            (Ok(None), None) => self.missed(),
            (Err(_), None) if self.lacks_namespace_of(call).await => self.missed(),
            (Err(unread), None) => self.refuse(unread_finding(&unread)),
        }
    }

    /// The object as an earlier unit creates it.
    fn brought(&self, call: &LookupCall, resource: &Resource) -> Option<Value> {
        let name = call.name.as_deref()?;
        let found = self.situation.brought.iter().find(|brought| {
            brought.object.name() == name
                && brought.object.is(&resource.group, &resource.kind)
                && (!resource.namespaced || brought.namespace == call.namespace.as_deref())
        })?;

        let mut object = found.object.clone();
        if let Some(namespace) = &call.namespace {
            object.set(&["metadata", "namespace"], namespace.as_str());
        }
        if object.is("", "Secret") {
            data::fold_string_data(&mut object);
        }
        Some(object)
    }

    /// For a version that discovery does not list.
    pub(super) fn reply_for_unserved(&self, api_version: &str) -> EndpointReply {
        self.lookups.borrow_mut().were_made = true;
        let unavailable = &self.situation.cluster.target.kinds.unavailable;
        if !unavailable.iter().any(|version| version == api_version) {
            return self.missed();
        }
        let why = format!("`lookup` asks for {api_version}, whose server does not answer");
        self.refuse(not_rendered(why).hint("`kubectl get apiservices` shows its state"))
    }

    fn refusal_of(&self, call: &LookupCall, resource: &Resource) -> Option<Finding> {
        let mut lookups = self.lookups.borrow_mut();
        lookups.count += 1;
        lookups.lists += usize::from(call.name.is_none());
        if lookups.count > MAX_LOOKUPS || lookups.lists > MAX_LISTS {
            let why = format!(
                "it calls `lookup` more than {MAX_LOOKUPS} times, or for more than {MAX_LISTS} lists"
            );
            return Some(not_rendered(why));
        }

        if self.scope.allows(call, resource, self.situation.namespace) {
            return None;
        }
        let why = format!(
            "`lookup` asks for {}, and --helm-lookup forbids that",
            call.subject(resource)
        );
        let wider = if LookupScope::Namespace.allows(call, resource, self.situation.namespace) {
            "namespace"
        } else {
            "cluster"
        };
        Some(not_rendered(why).hint(format!(
            "if the authors of a change may see that, pass --helm-lookup={wider}"
        )))
    }

    async fn read(&self, call: &LookupCall, resource: &Resource) -> Result<Option<Value>, Unread> {
        let target = &self.situation.cluster.target;
        let is_new_kind = self.situation.new_kinds.contains(resource);

        let namespace = call.namespace.as_deref();
        if let Some(name) = &call.name {
            if is_new_kind {
                return Ok(None);
            }
            let object = target.read(resource, namespace, name).await.known()?;
            return Ok(object.map(|object| self.without_secrets(object)));
        }

        let mut items = Vec::new();
        if !is_new_kind {
            items = target.list(resource, namespace).await?;
        }
        if items.is_empty() {
            self.note_a_miss();
        }
        let items: Vec<_> = items
            .into_iter()
            .map(|item| self.without_secrets(item))
            .collect();
        Ok(Some(json!({
            "apiVersion": call.api_version,
            "kind": format!("{}List", resource.kind),
            "metadata": {},
            "items": items,
        })))
    }

    /// What is in a namespace that does not exist is absent, whoever may read it.
    async fn lacks_namespace_of(&self, call: &LookupCall) -> bool {
        let (Some(namespace), Some(_)) = (&call.namespace, &call.name) else {
            return false;
        };
        let target = &self.situation.cluster.target;
        let namespaces = Resource::of::<Namespace>();
        target
            .exists(&namespaces, None, namespace)
            .await
            .is_absent()
    }

    /// Helm can keep its revisions in ConfigMaps, and those hold every Secret of their release.
    fn without_secrets(&self, mut object: Value) -> Value {
        let is_a_revision = object.is("", "ConfigMap") && object.label("owner") == Some("helm");
        if object.is("", "Secret") || is_a_revision {
            let mut lookups = self.lookups.borrow_mut();
            lookups.placeholders.hide_in_secret(&mut object);
        }
        object
    }

    fn missed(&self) -> EndpointReply {
        self.note_a_miss();
        Err(StatusCode::NOT_FOUND)
    }

    fn note_a_miss(&self) {
        self.lookups.borrow_mut().has_missed_in_a_sandbox |= self.situation.cluster.is_sandbox;
    }

    fn refuse(&self, finding: Finding) -> EndpointReply {
        self.lookups.borrow_mut().refusal.get_or_insert(finding);
        Err(StatusCode::FORBIDDEN)
    }
}

fn unread_finding(unread: &Unread) -> Finding {
    if !matches!(unread.failure, Failure::NoAccess(_)) {
        return unread.finding("a template's `lookup` got no answer");
    }
    let why = format!(
        "the checker may not {}, which a template's `lookup` asks for",
        unread.read
    );
    not_rendered(why).hint(
        "let the checker read that (for Secrets, `kubevet rbac --secrets`), or waive this in \
         .kubevet.yaml",
    )
}

impl LookupScope {
    fn allows(self, call: &LookupCall, resource: &Resource, own_namespace: &str) -> bool {
        match self {
            Self::Cluster => true,
            Self::Namespace => {
                !resource.namespaced || call.namespace.as_deref() == Some(own_namespace)
            }
            Self::None => false,
        }
    }
}

impl LookupCall {
    fn is_about(&self, resource: &Resource) -> bool {
        resource.plural == self.plural && resource.api_version() == self.api_version
    }

    fn subject(&self, resource: &Resource) -> String {
        let plural = &self.plural;
        match (self.namespace.as_deref(), &self.name) {
            (namespace, Some(name)) => resource.key(namespace, name).to_string(),
            (Some(namespace), None) => format!("the {plural} in {namespace}"),
            (None, None) => format!("all {plural}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::own_namespace(Resource::of::<ConfigMap>(), Some("shop"), true)]
    #[case::cluster_scoped(Resource::of::<Namespace>(), None, true)]
    #[case::other_namespace(Resource::of::<ConfigMap>(), Some("billing"), false)]
    #[case::all_namespaces(Resource::of::<ConfigMap>(), None, false)]
    fn each_scope_allows_what_it_names(
        #[case] resource: Resource,
        #[case] namespace: Option<&str>,
        #[case] is_allowed_by_default: bool,
    ) {
        let call = LookupCall {
            api_version: resource.api_version(),
            plural: resource.plural.clone(),
            namespace: namespace.map(Into::into),
            name: None,
        };
        let scopes = [
            LookupScope::None,
            LookupScope::default(),
            LookupScope::Cluster,
        ];

        let allowed = scopes.map(|scope| scope.allows(&call, &resource, "shop"));

        assert_eq!(allowed, [false, is_allowed_by_default, true]);
    }
}
