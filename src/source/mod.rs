//! What renders to the manifests of a unit: files, a chart, a kustomization, Jsonnet.
//!
//! Charts and kustomizations are rendered by the real programs, on a temporary copy of just the
//! files that were vetted. Each object is then traced back to the file that its author would edit.

mod cache;
mod callback;
mod chart_secrets;
mod confinement;
pub mod files;
pub mod helm;
pub mod helmfile;
pub mod jsonnet;
pub mod kustomize;
pub mod kyverno;
pub mod registry;
mod renderer;

use std::{path::Path, sync::Arc, time::Duration};

use futures_util::future::LocalBoxFuture;

use self::helm::LookupScope;
pub use self::{cache::RenderCache, callback::Callback, renderer::not_on_path};
use crate::{
    cluster::LiveClusters,
    model::{ClusterRef, Finding, Origin, Rule, SourceFile, secret::Secrets},
    repo::Tree,
    system::stop::Stop,
    yaml::Contents,
};

/// One way to get manifests from a repository.
pub trait Source {
    /// The files and folders that it reads, whether or not they exist. A change to any of them
    /// has its unit rendered.
    fn inputs(&self) -> Vec<Input<'_>>;

    /// The files that set values over those of its templates or bases, highest precedence first.
    fn overrides(&self) -> Vec<Arc<SourceFile>> {
        Vec::new()
    }

    /// The error says why there are no manifests at all.
    fn render<'a>(
        &'a self,
        context: &'a RenderContext<'a>,
    ) -> LocalBoxFuture<'a, Result<Rendered, Box<Finding>>>;

    /// Takes what may be secret out of the findings of a rendering that failed, since a renderer
    /// quotes its inputs. Returns those among them that are certainly a Secret's.
    fn conceal(&self, _findings: &mut [Finding]) -> Secrets {
        Secrets::default()
    }
}

/// A file or folder that a source reads.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub tree: &'a Tree,
    pub path: &'a Path,
}

/// The unit that a source is rendered for, and the limits on doing so.
pub struct RenderContext<'a> {
    pub cluster: &'a ClusterRef,
    pub namespace: Option<&'a str>,
    /// The object that declares the unit.
    pub declared_at: Option<&'a Origin>,
    pub clusters: &'a dyn LiveClusters,
    /// The hosts of `--allow-remote`. Empty allows any.
    pub allowed_hosts: &'a [String],
    pub lookup_scope: LookupScope,
    /// For one run of a renderer.
    pub timeout: Duration,
    pub cache: Option<&'a RenderCache>,
    pub stop: &'a Stop,
}

/// What a source renders to.
#[derive(Clone, Default)]
pub struct Rendered {
    pub contents: Contents,
    /// Each manifest as the renderer printed it, where a deployer goes on to edit that text. Empty
    /// if there is nothing to edit.
    pub texts: Vec<String>,
}

impl From<Contents> for Rendered {
    fn from(contents: Contents) -> Self {
        Self {
            contents,
            texts: Vec::new(),
        }
    }
}

/// The finding for a source that only kubevet cannot render.
pub fn not_rendered(why: String) -> Finding {
    Finding::unchecked(Rule::NotRendered, format!("not checked, since {why}"))
        .hint("render it yourself and pipe it to `kubevet check -`, or waive this in .kubevet.yaml")
}

/// The finding for a source that no deployer can have either.
pub fn source_missing(why: String) -> Finding {
    Finding::error(Rule::SourceMissing, why)
        .hint("correct the name or the version, or publish it first")
}
