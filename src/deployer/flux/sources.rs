//! Follows a `sourceRef` to the files or the chart that source-controller would serve.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, de::DeserializeOwned};

use super::{
    artifact::{ArtifactGenerator, ArtifactSpec},
    common::{ObjectReference, suspend_switch},
    git_artifact::GitRepositorySpec,
    ignored::IGNORE_FILE,
};
use crate::{
    deployer::declare::{
        Consulted, DeclareContext, HoldsBack, ObjectKind, Referent, typed::Unquoted,
    },
    model::ObjectKey,
    repo::{Listing, Obstacle, Tree, View},
    source::helm::RemoteChart,
};

/// What a Kustomization refers to.
pub const FILE_REFERENTS: &[ObjectKind] =
    &[ObjectKind::CONFIG_MAP, GIT_REPOSITORY, ARTIFACT_GENERATOR];

/// What a HelmRelease refers to.
pub const CHART_REFERENTS: &[ObjectKind] = &[
    ObjectKind::CONFIG_MAP,
    ObjectKind::new("", "Secret"),
    GIT_REPOSITORY,
    ARTIFACT_GENERATOR,
    ObjectKind::new(GROUP, "HelmRepository"),
    ObjectKind::new(GROUP, "OCIRepository"),
];

const GROUP: &str = "source.toolkit.fluxcd.io";
const GIT_REPOSITORY: ObjectKind = ObjectKind::new(GROUP, "GitRepository");
const ARTIFACT_GENERATOR: ObjectKind =
    ObjectKind::new("source.extensions.fluxcd.io", "ArtifactGenerator");

const NOT_RENDERED: &str = "what depends on it was not rendered";

/// `flux bootstrap` gives this name to the repository that it is run on.
const BOOTSTRAPPED: &str = "flux-system";

/// That one artifact is made of. It also ends a cycle of inclusions.
const MAX_REPOSITORIES: usize = 64;

/// A GitRepository, HelmRepository or OCIRepository.
#[derive(Deserialize)]
struct FluxRepository<Spec = FluxRepositorySpec> {
    spec: Spec,
}

#[derive(Deserialize)]
struct FluxRepositorySpec {
    url: String,
    #[serde(default, rename = "ref")]
    revision: RevisionSelector,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RevisionSelector {
    branch: Option<Unquoted>,
    commit: Option<Unquoted>,
    name: Option<String>,
    semver: Option<Unquoted>,
    tag: Option<Unquoted>,
    digest: Option<String>,
}

impl RevisionSelector {
    /// In the order of Flux's precedence. It is empty for the default branch.
    fn of_git(&self) -> &str {
        let exact = self.commit.as_deref().or(self.name.as_deref());
        let version = self.semver.as_deref().or(self.tag.as_deref());
        exact
            .or(version)
            .or(self.branch.as_deref())
            .unwrap_or_default()
    }

    fn version(&self) -> &str {
        let version = self.semver.as_deref().or(self.tag.as_deref());
        self.digest.as_deref().or(version).unwrap_or_default()
    }
}

/// The files of a source.
pub struct ServedFiles {
    pub tree: Arc<Tree>,
    /// For an artifact that is put together: the folders of the repository that it is copied from.
    pub copied_from: Option<Vec<PathBuf>>,
}

/// Follows the references of one Kustomization or HelmRelease.
pub struct SourceController<'a> {
    pub context: &'a DeclareContext<'a>,
    /// That of the object whose references these are.
    pub namespace: &'a str,
    pub consulted: &'a mut Consulted,
}

impl SourceController<'_> {
    pub async fn files(&mut self, reference: &ObjectReference) -> Result<ServedFiles, Obstacle> {
        if reference.kind == "ExternalArtifact"
            && let Some(generator) = self.generator_of(&reference.name).await
            && let Some(artifact) = generator.artifact(&reference.name)
        {
            return self.assemble(&generator, artifact).await;
        }
        Ok(ServedFiles {
            tree: self.git_repository(reference).await?,
            copied_from: None,
        })
    }

    pub async fn chart_in_helm_repository(
        &mut self,
        reference: &ObjectReference,
        name: &str,
        version: &str,
    ) -> Result<RemoteChart, Obstacle> {
        Ok(RemoteChart {
            repository: self.required_repository(reference).await?.url,
            name: name.into(),
            version: version.into(),
        })
    }

    pub async fn chart_in_oci_repository(
        &mut self,
        reference: &ObjectReference,
    ) -> Result<RemoteChart, Obstacle> {
        let source = self.required_repository(reference).await?;
        let (repository, name) = source.url.rsplit_once('/').unwrap_or_default();
        Ok(RemoteChart {
            repository: repository.into(),
            name: name.into(),
            version: source.revision.version().into(),
        })
    }

    /// An object without which the unit cannot be rendered.
    async fn find<T: DeserializeOwned>(&mut self, key: &ObjectKey) -> Referent<T> {
        self.context.find(key, NOT_RENDERED, self.consulted).await
    }

    pub async fn find_values<T: DeserializeOwned>(&mut self, key: &ObjectKey) -> Referent<T> {
        self.context
            .find_values(key, NOT_RENDERED, self.consulted)
            .await
    }

    async fn required_repository(
        &mut self,
        reference: &ObjectReference,
    ) -> Result<FluxRepositorySpec, Obstacle> {
        let key = reference.key(GROUP, self.namespace);
        self.note_source(&key);
        match self.find(&key).await {
            Referent::Found(FluxRepository { spec }) => Ok(spec),
            Referent::Absent => Err(self.absent(&key).await),
            Referent::Unknown => Err(unreadable(&key)),
        }
    }

    /// While a source is suspended, it serves what it has fetched before.
    fn note_source(&mut self, key: &ObjectKey) {
        let switches = &mut self.consulted.switches;
        if switches.iter().all(|switch| switch.key != *key) {
            let manifest = self.context.in_repository(key);
            switches.push(suspend_switch(
                key.clone(),
                HoldsBack::NewRevisions,
                manifest,
            ));
        }
    }

    /// A cluster without Flux lacks every source, which says nothing about this one.
    async fn absent(&self, key: &ObjectKey) -> Obstacle {
        let why = format!(
            "its {} `{}` is neither in the repository nor in the cluster",
            key.kind, key.name
        );

        let clusters = self.context.clusters;
        let served = clusters
            .capabilities(self.context.home)
            .await
            .map(|cluster| cluster.api_versions);
        let has_flux = served
            .iter()
            .flatten()
            .any(|version| version.starts_with(GROUP));
        if has_flux && !clusters.are_blank() {
            return Obstacle::Missing(why);
        }
        Obstacle::Unsupported(why)
    }

    async fn git_repository(&mut self, reference: &ObjectReference) -> Result<Arc<Tree>, Obstacle> {
        let ObjectReference { kind, name, .. } = reference;
        if kind != "GitRepository" {
            let why = format!("its source is the {kind} `{name}`, not this repository");
            return Err(Obstacle::Unsupported(why));
        }
        let key = reference.key(GROUP, self.namespace);
        self.artifact_of(&key, &mut 0).await
    }

    /// `count` is how many repositories have gone into the outermost artifact so far.
    async fn artifact_of(
        &mut self,
        key: &ObjectKey,
        count: &mut usize,
    ) -> Result<Arc<Tree>, Obstacle> {
        *count += 1;
        if *count > MAX_REPOSITORIES {
            let why = format!("its source includes itself, or over {MAX_REPOSITORIES} others");
            return Err(Obstacle::Unsupported(why));
        }

        self.note_source(key);
        let (tree, spec) = self.repository_and_spec(key).await?;
        if !tree.is_pinned {
            self.consulted.files.extend(tree.all_named(IGNORE_FILE));
        }

        let mut included = Vec::new();
        for inclusion in &spec.include {
            let mut key = key.clone();
            key.name.clone_from(&inclusion.repository.name);
            included.push(Box::pin(self.artifact_of(&key, count)).await?);
        }
        spec.artifact(&key.name, &tree, &included)
    }

    async fn repository_and_spec(
        &mut self,
        key: &ObjectKey,
    ) -> Result<(Arc<Tree>, GitRepositorySpec), Obstacle> {
        let found = if key.name == BOOTSTRAPPED {
            let consequence = "it was taken to be this repository";
            self.context.find(key, consequence, self.consulted).await
        } else {
            self.find(key).await
        };
        match found {
            Referent::Found(FluxRepository::<GitRepositorySpec> { spec }) => {
                let tree = self.context.tree_at(&spec.url, spec.revision.of_git())?;
                Ok((tree, spec))
            }
            _ if key.name == BOOTSTRAPPED => {
                Ok((self.context.tree.clone(), GitRepositorySpec::default()))
            }
            Referent::Absent => Err(self.absent(key).await),
            Referent::Unknown => Err(unreadable(key)),
        }
    }

    async fn generator_of(&mut self, artifact: &str) -> Option<ArtifactGenerator> {
        let context = self.context;
        for key in context.keys_in_repository(ARTIFACT_GENERATOR, self.namespace) {
            if let Referent::Found(generator) = self.find::<ArtifactGenerator>(&key).await
                && generator.artifact(artifact).is_some()
            {
                return Some(generator);
            }
        }
        None
    }

    async fn assemble(
        &mut self,
        generator: &ArtifactGenerator,
        artifact: &ArtifactSpec,
    ) -> Result<ServedFiles, Obstacle> {
        let mut view = View::default();
        let mut folders = BTreeSet::new();
        for rule in &artifact.copy {
            let tree = self.git_repository(&generator.source_of(rule)?).await?;
            if rule.merges() {
                return Err(Obstacle::Unsupported("its artifact merges files".into()));
            }

            let root = Path::new("");
            for file in tree.list(root, Listing::Committable) {
                if let Some(target) = rule.target_of(&file) {
                    folders.insert(tree.repository_path(file.parent().unwrap_or(root)));
                    view.mount(tree.resolve(root, target)?.named, &tree, file);
                }
            }
        }

        Ok(ServedFiles {
            tree: Arc::new(self.context.tree.showing(view)),
            copied_from: Some(Vec::from_iter(folders)),
        })
    }
}

/// For an object that is unknown. Another finding says why.
pub fn unreadable(key: &ObjectKey) -> Obstacle {
    Obstacle::Unsupported(format!("its {} `{}` cannot be read", key.kind, key.name))
}

/// For a ConfigMap that is not optional. Something outside the repository may yet create it.
pub fn absent_config_map(key: &ObjectKey) -> Obstacle {
    Obstacle::Unsupported(format!(
        "its ConfigMap `{}` was found neither in the repository nor in the cluster",
        key.name
    ))
}
