//! Runs the real Kustomize, and traces each object back to the file that it came from.

mod closure;
mod edit;
mod explain;
pub(super) mod inflation;
mod installed;
pub mod kustomization;
mod plain;
mod secrets;
mod trace;

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use futures_util::{FutureExt, future::LocalBoxFuture};
use serde_json::Value;
use tokio::process::Command;

use self::{closure::Closure, explain::explain, installed::InstalledKustomize};
pub use self::{
    edit::{Edits, edit},
    kustomization::{file_in, read},
};
use super::{
    Input, RenderContext, Rendered, Source,
    cache::CacheEntry,
    confinement::{Allowance, ssh},
    not_rendered,
    renderer::{self, RenderFailure, Scratch, staging_failed, without_folder},
};
use crate::{
    model::{Finding, SourceFile, secret::Secrets},
    repo::{Tree, url},
    system::{files, program},
};

/// One `kustomize build`.
pub struct Kustomize {
    pub tree: Arc<Tree>,
    folder: PathBuf,
    /// The folder's kustomization, as the deployer has edited it.
    top: Value,
    flags: Flags,
    /// What the charts that it inflates are told of their cluster. Without it, they are told nothing.
    pub told_of_cluster: Option<ClusterClaims>,
    pub closure: Closure,
}

/// What a source says of its cluster, in place of what that says itself. Either may be empty.
pub struct ClusterClaims {
    pub version: String,
    pub api_versions: Vec<String>,
}

/// What the deployer lets Kustomize do.
#[derive(Clone, Copy)]
pub struct Flags {
    pub reads_above_root: bool,
    pub inflates_charts: bool,
    /// The deployer may have plugins, so needing one is not known to be an error.
    pub may_have_plugins: bool,
    /// Flux builds with a library, so the program on `PATH` is run only where it has work to do.
    pub may_skip_the_build: bool,
}

impl Flags {
    /// For a deployer whose settings are not known.
    pub const BARE: Self = Self {
        reads_above_root: true,
        inflates_charts: true,
        may_have_plugins: true,
        may_skip_the_build: false,
    };
    pub const FLUX: Self = Self {
        reads_above_root: true,
        inflates_charts: false,
        may_have_plugins: false,
        may_skip_the_build: true,
    };
}

impl Source for Kustomize {
    fn inputs(&self) -> Vec<Input<'_>> {
        let tree = &self.tree;
        let paths = self.closure.paths();
        paths.map(|path| Input { tree, path }).collect()
    }

    fn overrides(&self) -> Vec<Arc<SourceFile>> {
        let paths = self.closure.overrides.iter();
        paths.filter_map(|path| self.tree.read(path).ok()).collect()
    }

    fn render<'a>(
        &'a self,
        context: &'a RenderContext<'a>,
    ) -> LocalBoxFuture<'a, Result<Rendered, Box<Finding>>> {
        async move {
            if let Some(refusal) = &self.closure.refusal {
                return Err(refusal.clone());
            }
            if self.flags.may_skip_the_build
                && context.stop.reason().is_none()
                && let Some(contents) = self.plain_manifests()
            {
                return Ok(contents.into());
            }
            let built = self.build(context).await;
            built.map_err(|finding| self.at_kustomization(finding))
        }
        .boxed_local()
    }

    fn conceal(&self, findings: &mut [Finding]) -> Secrets {
        let secrets = self.secrets();
        for finding in findings {
            finding.message = secrets.conceal(&finding.message);
        }
        secrets.into_secrets()
    }
}

impl Kustomize {
    /// Builds `folder` with `top` in place of its own kustomization, which it need not have.
    pub fn new(tree: &Arc<Tree>, folder: &Path, top: Value, flags: Flags) -> Self {
        Self {
            closure: Closure::of(tree, folder, &top),
            tree: tree.clone(),
            folder: folder.into(),
            top,
            flags,
            told_of_cluster: None,
        }
    }

    async fn build(&self, context: &RenderContext<'_>) -> Result<Rendered, Box<Finding>> {
        for remote in &self.closure.remotes {
            url::check_allowed(remote, context.allowed_hosts).map_err(not_rendered)?;
        }
        let installed = InstalledKustomize::find()?;
        let template_options = self.template_options(context).await;

        let scratch = Scratch::acquire().await?;
        let copy = scratch.path().join("repository");
        self.stage(&copy).map_err(staging_failed)?;

        let mut command = installed.build_command(&scratch);
        command.arg(copy.join(&self.folder));
        self.add_options(
            &mut command,
            &scratch,
            context.allowed_hosts,
            &template_options,
        )
        .map_err(staging_failed)?;
        ssh::route(&mut command, &scratch).map_err(staging_failed)?;

        let entry = self
            .cache_entry(context, &installed, &scratch, &command)
            .await;
        if let Some(text) = entry.as_ref().and_then(CacheEntry::read) {
            return Ok(self.trace(&renderer::as_output(text)));
        }

        match renderer::run(context, "kustomize", command, &self.allowance(&scratch)).await {
            Ok(output) => {
                let rendered = self.trace(&output);
                // The key knows nothing of Helm, nor of what that fetches.
                if let Some(entry) = entry
                    && !inflation::has_happened(&scratch)
                {
                    entry.keep(&output.text, &rendered.contents);
                }
                Ok(rendered)
            }
            Err(RenderFailure::NoAnswer(finding)) => Err(finding),
            Err(RenderFailure::Refused(message)) => {
                if let Some(why) = inflation::obstacle(&scratch) {
                    return Err(not_rendered(without_folder(&why, &copy)).into());
                }
                let message = without_folder(&message, &copy);
                Err(explain(&message, self.flags, &self.closure).into())
            }
        }
    }

    /// What is remote can change under the same name, and so is never cached.
    async fn cache_entry<'a>(
        &self,
        context: &RenderContext<'a>,
        installed: &InstalledKustomize,
        scratch: &Scratch,
        command: &Command,
    ) -> Option<CacheEntry<'a>> {
        let cache = context.cache?;
        if self.closure.has_unseen_parts || !self.closure.remotes.is_empty() {
            return None;
        }
        let version = installed.version(context, scratch).await?;
        cache.entry(scratch, command, &[version])
    }

    async fn template_options(&self, context: &RenderContext<'_>) -> Vec<String> {
        let Some(claims) = &self.told_of_cluster else {
            return Vec::new();
        };
        let (mut version, mut api_versions) = (claims.version.clone(), claims.api_versions.clone());
        if let Some(cluster) = context.clusters.capabilities(context.cluster).await {
            if version.is_empty() {
                version = cluster.version;
            }
            if api_versions.is_empty() {
                api_versions = cluster.api_versions;
            }
        }

        // A line break in a claim would start another option.
        let options = [
            ("--kube-version", version),
            ("--api-versions", api_versions.join(",")),
        ];
        let usable = options
            .into_iter()
            .filter(|(_, value)| !value.is_empty() && !value.contains('\n'));
        usable
            .map(|(name, value)| format!("{name}={value}"))
            .collect()
    }

    fn stage(&self, copy: &Path) -> io::Result<()> {
        self.closure.stage(&self.tree, copy)?;

        // This replaces the file, and so never writes through a symlink.
        let file = copy.join(kustomization::expected_file(&self.tree, &self.folder));
        let top = self.top_with_origins().to_string();
        files::replace(&file, top.as_bytes(), files::PRIVATE)
    }

    fn add_options(
        &self,
        command: &mut Command,
        scratch: &Scratch,
        allowed_hosts: &[String],
        template_options: &[String],
    ) -> io::Result<()> {
        // Both widen what a path or a chart entry can do, so all of those must have been vetted.
        if self.closure.has_unseen_parts {
            return Ok(());
        }
        if self.flags.reads_above_root {
            command.arg("--load-restrictor=LoadRestrictionsNone");
        }
        if self.flags.inflates_charts {
            inflation::enable(command, scratch, allowed_hosts, template_options)?;
        }
        Ok(())
    }

    fn allowance<'a>(&'a self, scratch: &'a Scratch) -> Allowance<'a> {
        let mut allowance = Allowance {
            urls: &self.closure.remotes,
            ..Allowance::default()
        };
        // A remote base needs git and ssh with their own files. Kustomize itself then keeps each
        // path below its kustomization.
        if !self.closure.has_unseen_parts {
            allowance.folder = Some(scratch.path());
            allowance.programs.extend(program::find("helm"));
        }
        allowance
    }

    fn file(&self) -> Option<PathBuf> {
        file_in(&self.tree, &self.folder)
    }

    fn at_kustomization(&self, mut finding: Box<Finding>) -> Box<Finding> {
        finding.place = self.file().map(|file| self.tree.place(&file));
        finding
    }
}
