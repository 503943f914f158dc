//! The Argo CD that an Application belongs to: its settings, its version, its clusters and its
//! projects.

use serde_json::Value;

use super::{
    ArgoCdVersion, GROUP,
    cluster::{KnownCluster, SECRET_TYPE, known_clusters},
    project::AppProject,
    settings::ArgoCdConfig,
};
use crate::{
    cluster::rbac::DeclarationRead,
    deployer::declare::{Consulted, DeclareContext, ObjectKind, Referent},
    k8s::data::text_of,
    model::{Object, ObjectKey},
};

pub const REFERRED_KINDS: &[ObjectKind] = &[ObjectKind::CONFIG_MAP, PROJECT, OWN_SECRET];

pub const READS: &[DeclarationRead] = &[
    DeclarationRead {
        is_listed: true,
        ..DeclarationRead::anywhere(GROUP, "appprojects")
    },
    DeclarationRead {
        name: Some(SETTINGS),
        ..DeclarationRead::anywhere("", "configmaps")
    },
    DeclarationRead {
        name: Some(CONTROLLER),
        ..DeclarationRead::anywhere("apps", "statefulsets")
    },
];

const PROJECT: ObjectKind = ObjectKind::new(GROUP, "AppProject");
const OWN_SECRET: ObjectKind = ObjectKind::new("", "Secret").with_label(SECRET_TYPE);

const USUAL_NAMESPACE: &str = "argocd";
pub const SETTINGS: &str = "argocd-cm";
const CONTROLLER: &str = "argocd-application-controller";

/// One Argo CD. Each part comes from the repository, else from the cluster, else is the default.
pub struct Installation<'a> {
    /// Without it, there may be no Argo CD here at all.
    pub config: Option<ArgoCdConfig>,
    pub namespace: String,
    pub version: ArgoCdVersion,
    pub clusters: Vec<KnownCluster>,
    /// Only the repository's, since the cluster's Secrets are not read.
    secrets: Vec<&'a Value>,
}

impl<'a> Installation<'a> {
    /// The one that serves an Application or ApplicationSet.
    pub async fn serving(
        object: &Value,
        context: &DeclareContext<'a>,
        consulted: &mut Consulted,
    ) -> Self {
        let own_namespace = object.namespace().unwrap_or(USUAL_NAMESPACE);
        let (namespace, config) = match find_config(own_namespace, context, consulted).await {
            Some((namespace, config)) => (namespace, Some(config)),
            None => (own_namespace, None),
        };

        let mut version = config.as_ref().and_then(ArgoCdConfig::version);
        if version.is_none() && config.is_some() {
            version = version_of_controller(namespace, context, consulted).await;
        }

        let secrets = context.all_in_repository(OWN_SECRET, namespace);
        Self {
            config,
            namespace: namespace.into(),
            version: version.unwrap_or(context.setup.argocd_version),
            clusters: known_clusters(&secrets, context.mappings),
            secrets,
        }
    }

    pub fn key_of_project(&self, name: &str) -> ObjectKey {
        ObjectKey::new(GROUP, PROJECT.kind, Some(&self.namespace), name)
    }

    /// With all that it inherits from global projects, and the repositories and clusters that name
    /// it as theirs.
    pub async fn project(
        &self,
        name: &str,
        context: &DeclareContext<'_>,
        consulted: &mut Consulted,
    ) -> Referent<AppProject> {
        let consequence = "what the project permits was not checked";
        let key = self.key_of_project(name);
        let mut project: AppProject = match context.find(&key, consequence, consulted).await {
            Referent::Found(project) => project,
            absent_or_unknown => return absent_or_unknown,
        };

        let global_projects = self
            .config
            .iter()
            .flat_map(|config| &config.data.global_projects);
        for global in global_projects {
            if global.project_name == name || !project.is_selected_by(&global.label_selector) {
                continue;
            }
            let key = self.key_of_project(&global.project_name);
            consulted.optional.insert(key.clone());
            match context.find(&key, consequence, consulted).await {
                Referent::Found(global) => project.inherit(global),
                Referent::Absent => {}
                Referent::Unknown => return Referent::Unknown,
            }
        }

        for url in self.repositories_of(name) {
            project.permit_repository(url);
        }
        for cluster in self
            .clusters
            .iter()
            .filter(|cluster| cluster.project == name)
        {
            project.permit_cluster(cluster);
        }
        Referent::Found(project)
    }

    fn repositories_of(&self, project: &str) -> Vec<String> {
        let mut urls = Vec::new();
        for secret in &self.secrets {
            if secret.label(SECRET_TYPE) == Some("repository")
                && text_of(secret, "project").as_deref() == Some(project)
            {
                urls.extend(text_of(secret, "url"));
            }
        }
        urls
    }
}

/// An Application is in Argo CD's namespace, unless Argo CD watches others too.
async fn find_config<'n>(
    own_namespace: &'n str,
    context: &DeclareContext<'_>,
    consulted: &mut Consulted,
) -> Option<(&'n str, ArgoCdConfig)> {
    let mut namespaces = vec![own_namespace, USUAL_NAMESPACE];
    namespaces.dedup();

    let consequence = "Argo CD's default settings were assumed";
    for namespace in namespaces {
        let key = ObjectKey::new("", "ConfigMap", Some(namespace), SETTINGS);
        consulted.optional.insert(key.clone());
        if let Referent::Found(config) = context.find(&key, consequence, consulted).await {
            return Some((namespace, config));
        }
    }
    None
}

async fn version_of_controller(
    namespace: &str,
    context: &DeclareContext<'_>,
    consulted: &mut Consulted,
) -> Option<ArgoCdVersion> {
    let key = ObjectKey::new("apps", "StatefulSet", Some(namespace), CONTROLLER);
    let consequence = "Argo CD's version is not known";
    let controller = context
        .live_if_allowed(&key, consequence, consulted)
        .await?;

    let mut containers = controller.list("spec.template.spec.containers").iter();
    let own =
        containers.find(|container| container.text("name").ends_with("application-controller"))?;
    ArgoCdVersion::of_image(own.text("image"))
}
