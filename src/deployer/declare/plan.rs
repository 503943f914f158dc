//! For a deployer that keeps state of its own in the cluster, as Helm does with its revisions. What
//! it renders and how it sends that are then worked out together.

use std::sync::Arc;

use futures_util::future::LocalBoxFuture;

use crate::{
    deployer::{Deployer, Unit},
    model::{Finding, Manifest, secret::Secrets},
    source::RenderContext,
    yaml::Contents,
};

/// Renders a unit in place of its one source.
pub trait Planner {
    /// The `earlier` units are rendered, and are deployed before this one.
    fn plan<'a>(
        &'a self,
        context: &'a RenderContext<'a>,
        earlier: &'a [&'a Unit],
    ) -> LocalBoxFuture<'a, Plan>;
}

/// What the next deploy of a unit is.
#[derive(Default)]
pub struct Plan {
    pub contents: Contents,
    /// It takes the place of the unit's, and prunes.
    pub deployer: Option<Arc<dyn Deployer>>,
    /// What the last deploy has, and this one lacks.
    pub leftovers: Vec<Manifest>,
    /// Findings that are about the run, and are said once however many units have them.
    pub remarks: Vec<Finding>,
    /// The values from the cluster that the rendering has seen.
    pub secrets: Secrets,
}

impl Plan {
    /// For a unit that stays with the deployer that it has.
    pub fn of(contents: Contents) -> Self {
        Self {
            contents,
            ..Self::default()
        }
    }
}
