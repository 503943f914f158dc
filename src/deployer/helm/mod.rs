//! Helm as a deployer: `helm upgrade --install`, whether a person, helmfile or Flux runs it.
//!
//! What Helm sends depends on where the release stands in its cluster. So a [`Release`] is planned
//! when it is rendered: `history` reads that standing, `plan` has the chart rendered for it, and the
//! [`HelmDeploy`] that comes of it gives each object its write.

mod crds;
mod deploy;
mod history;
mod hooks;
mod marks;
mod obstacles;
mod options;
mod plan;
mod post_render;
mod revision;
mod templated;
mod values;

use std::{rc::Rc, sync::Arc};

use serde_json::Value;

pub use self::{
    deploy::HelmDeploy,
    options::{
        ApplyMethod, CrdPolicy, HelmFlags, HelmUser, HiddenValues, ReleaseOptions, ValueReuse,
    },
    post_render::PostRendering,
};
pub(super) use self::{
    hooks::{HOOK, HOOK_DELETE_POLICY},
    templated::{following_hooks, hook_phase, position},
};
use super::UnitDraft;
use crate::{model::Object, source::helm::Helm};

/// A chart with its values, and how Helm is run for it.
pub struct Release {
    chart: Rc<Helm>,
    options: ReleaseOptions,
    creates_namespace: bool,
}

/// Makes the draft's unit a release of `chart`. The unit must have its destination already.
pub fn add_release(draft: &mut UnitDraft, chart: Helm, options: ReleaseOptions) {
    if options.user != HelmUser::CommandIfReleased {
        draft.unit.deployer = Arc::new(HelmDeploy::default());
        draft.unit.prunes = true;
    }

    let chart = Rc::new(chart);
    draft.sources.push(chart.clone());
    draft.planner = Some(Box::new(Release {
        chart,
        options,
        creates_namespace: draft.unit.create_namespace,
    }));
}

pub(super) fn is_kept(object: &Value) -> bool {
    object.annotation("helm.sh/resource-policy") == Some("keep")
}
