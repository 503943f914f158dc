//! The same object twice in one unit.

use super::World;
use crate::{
    model::{Effect, Finding, Rule},
    plan::{Item, Tool},
    yaml,
};

/// Manifests with different field managers are parts of one object, and no duplicates.
pub fn check(world: World<'_>, item: &Item<'_>, tool: Tool) -> Option<Finding> {
    let twins = world.change.twins(item, true);
    // Said once, on the later one, unless the other is not being reported.
    let twin = twins.iter().find(|twin| twin.index < item.index || !twin.is_checked())?;
    let place =
        twin.manifest.origin.as_ref().map(|origin| format!(" at {}", yaml::locate(origin, None))).unwrap_or_default();
    let (effect, consequence) = match tool {
        Tool::Flux => (Effect::Rejects, "which fails Flux's build"),
        _ => (Effect::Warning, "and the later one wins"),
    };
    let finding =
        Finding::new(effect, Rule::DuplicateObject, format!("the same object also stands{place}, {consequence}"));
    Some(finding.hint("remove or rename one of them"))
}

/// Argo CD sends only the last.
pub fn is_superseded(world: World<'_>, item: &Item<'_>, tool: Tool) -> bool {
    tool == Tool::ArgoCd && world.change.twins(item, true).iter().any(|twin| twin.index > item.index)
}
