//! The sources of an Application, looked at as Argo CD's repo server does.

mod directory;
mod helm;
mod helmfile;
mod kustomize;
mod plugins;
mod spec;
mod value_files;
mod variables;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use self::spec::SourceType;
pub use self::{plugins::Plugins, spec::ApplicationSource};
use super::{application::Application, installation::Installation};
use crate::{
    deployer::declare::{DeclareContext, UnitDraft},
    repo::{Obstacle, Tree},
    source::kustomize::{file_in, kustomization},
    yaml,
};

const CHART_FILE: &str = "Chart.yaml";

/// Works out how the sources of one Application are rendered.
pub struct RepoServer<'a> {
    pub application: &'a Application,
    pub installation: &'a Installation<'a>,
    pub context: &'a DeclareContext<'a>,
}

/// The folder that a source's `path` leads to.
struct SourceFolder {
    tree: Arc<Tree>,
    path: PathBuf,
}

impl RepoServer<'_> {
    pub async fn add_source(
        &self,
        source: &ApplicationSource,
        draft: &mut UnitDraft,
    ) -> Result<(), Obstacle> {
        draft.watched.extend(self.folders_of_patterns(source));
        if let Some(chart) = source.remote_chart() {
            draft.add_source(self.remote_chart(source, chart)?);
            return Ok(());
        }
        if source.only_lends_files() {
            return Ok(());
        }

        if source.path.starts_with('/') {
            let why = format!(
                "the path `{}` is absolute, and must be relative to the repository's root",
                source.path
            );
            return Err(Obstacle::Broken(why));
        }

        let tree = self.tree_of(source)?;
        let path = tree.resolve(Path::new(""), &source.path)?.real;
        let folder = SourceFolder { tree, path };
        draft
            .folders
            .push(folder.tree.repository_path(&folder.path));

        let source = self.with_overrides(source, &folder, draft)?;
        folder.watch(folder.absent_markers(), draft);
        self.add_folder(&source, &folder, draft).await
    }

    async fn add_folder(
        &self,
        source: &ApplicationSource,
        folder: &SourceFolder,
        draft: &mut UnitDraft,
    ) -> Result<(), Obstacle> {
        let source_type = source.explicit_type(&self.context.setup.plugins)?;
        if let Some(submodule) = folder.tree.absent_submodule_around(&folder.path) {
            let why = format!(
                "the submodule {} is not checked out",
                folder.tree.shown(&submodule)
            );
            return Err(Obstacle::Unsupported(why));
        }
        if !folder.tree.is_dir(&folder.path) {
            let mut why = format!("the path `{}` does not exist", source.path);
            if folder.tree.is_pinned {
                why += &format!(" at the revision `{}`", &*source.target_revision);
            }
            return Err(Obstacle::Broken(why));
        }

        match source_type.unwrap_or_else(|| folder.type_by_files()) {
            SourceType::Helm => draft.add_source(self.local_chart(source, folder)?),
            SourceType::Kustomize => draft.add_source(self.kustomization(source, folder)?),
            SourceType::Helmfile => self.add_helmfile(source, folder, draft).await?,
            SourceType::Directory => self.add_files(source, folder, draft)?,
        }
        Ok(())
    }

    /// Applies `.argocd-source.yaml`, and then the one for this Application alone.
    fn with_overrides(
        &self,
        source: &ApplicationSource,
        folder: &SourceFolder,
        draft: &mut UnitDraft,
    ) -> Result<ApplicationSource, Obstacle> {
        let tree = &folder.tree;
        let own = format!(".argocd-source-{}.yaml", self.application.metadata.name);

        let mut source = source.clone();
        for name in [".argocd-source.yaml", &own] {
            let file = tree.resolve(&folder.path, name)?.real;
            folder.watch([file.clone()], draft);
            if !tree.is_file(&file) {
                continue;
            }
            let patch = yaml::read_value(&tree.read(&file)?.text).map_err(Obstacle::Broken)?;
            source = source.patched(patch).map_err(|malformed| {
                Obstacle::Broken(format!("{}: {malformed}", tree.shown(&file)))
            })?;
        }
        Ok(source)
    }

    fn tree_of(&self, source: &ApplicationSource) -> Result<Arc<Tree>, Obstacle> {
        self.context
            .tree_at(&source.repo_url, &source.target_revision)
    }
}

impl SourceFolder {
    /// The change does not touch the files of another revision.
    fn watch(&self, paths: impl IntoIterator<Item = PathBuf>, draft: &mut UnitDraft) {
        if !self.tree.is_pinned {
            draft.watched.extend(paths);
        }
    }

    fn type_by_files(&self) -> SourceType {
        if file_in(&self.tree, &self.path).is_some() {
            SourceType::Kustomize
        } else if self.tree.is_file(&self.path.join(CHART_FILE)) {
            SourceType::Helm
        } else {
            SourceType::Directory
        }
    }

    /// If the change has deleted one of these, the source's type has changed, or it is gone.
    fn absent_markers(&self) -> Vec<PathBuf> {
        let mut markers = vec![self.path.clone(), self.path.join(CHART_FILE)];
        markers.extend(kustomization::FILE_NAMES.map(|name| self.path.join(name)));
        markers.retain(|marker| !self.tree.exists(marker));
        markers
    }
}
