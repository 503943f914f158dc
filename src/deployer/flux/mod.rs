//! Flux: the units that its Kustomizations, HelmReleases and ResourceSets declare, and what its
//! controllers send for them.

mod apply;
mod artifact;
mod build;
mod common;
mod git_artifact;
mod helm_release;
mod ignored;
mod kustomization;
mod normalize;
mod order;
mod post_build;
mod resource_set;
mod sops;
mod sources;
pub(crate) mod substitute;

pub use self::apply::Flux;
pub(super) use self::{
    helm_release::HelmReleases, kustomization::Kustomizations, resource_set::ResourceSets,
};

pub(super) const MANAGER: &str = "kustomize-controller";
/// Of its labels and annotations.
pub(super) const PREFIX: &str = "kustomize.toolkit.fluxcd.io/";
pub(super) const NAME_LABEL: &str = "kustomize.toolkit.fluxcd.io/name";
