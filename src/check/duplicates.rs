//! The same object twice in one unit.

use crate::deployer::Conduct;
use crate::deployer::Duplicates;
use crate::{
    dry_run::World,
    model::{Effect, Finding, Object, Rule},
    timeline::change::Item,
    yaml,
};

/// Manifests with different field managers are parts of one object, and no duplicates.
pub fn check(world: World<'_>, item: &Item<'_>, tool: &'static Conduct) -> Option<Finding> {
    let twins = world.change.twins(item, true);
    // Said once, on the later one, unless the other is not being reported.
    let twin = twins
        .iter()
        .find(|twin| twin.index < item.index || !twin.is_checked())?;
    let place = twin
        .manifest
        .origin
        .as_ref()
        .map(|origin| format!(" at {}", yaml::locate(origin, None)))
        .unwrap_or_default();
    let (effect, consequence) = match tool.duplicates {
        Duplicates::Fail(consequence) => (Effect::Rejects, consequence),
        // Both are applied, the second as an update of the first.
        Duplicates::BothApplied if differ_immutably(item, twin) => {
            (Effect::Rejects, "and they differ in an immutable field")
        }
        _ => (Effect::Warning, "and the later one wins"),
    };
    let finding = Finding::new(
        effect,
        Rule::DuplicateObject,
        format!("the same object also stands{place}, {consequence}"),
    );
    Some(finding.hint("remove or rename one of them"))
}

fn differ_immutably(one: &Item<'_>, other: &Item<'_>) -> bool {
    let field = match (one.key.group.as_str(), one.key.kind.as_str()) {
        ("batch", "Job") => "spec.template",
        ("apps", _) => "spec.selector",
        ("rbac.authorization.k8s.io", _) => "roleRef.name",
        _ => return false,
    };
    one.object().at(field) != other.object().at(field)
}

/// Argo CD sends only the last.
pub fn is_superseded(world: World<'_>, item: &Item<'_>, tool: &'static Conduct) -> bool {
    matches!(tool.duplicates, Duplicates::OnlyLastSent(_))
        && world
            .change
            .twins(item, true)
            .iter()
            .any(|twin| twin.index > item.index)
}
