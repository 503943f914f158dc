//! What renders to the manifests of a unit: files, a chart, a kustomization.

pub mod helm;
pub mod kustomize;
pub mod renderer;
