//! What Argo CD deletes, and when. See `getSyncTasks` in its `gitops-engine/pkg/sync`.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{hooks, options::has_option, sync::ArgoCd};
use crate::{
    deployer::{Position, Removal, helm},
    model::{Finding, Manifest, Object, Role, Rule},
};

pub fn spares(argocd: &ArgoCd, object: &Value, removal: Removal) -> bool {
    // A CRD gets no tracking mark, so no Application knows it for its own.
    if object.is_crd() {
        return true;
    }
    match removal {
        Removal::FromItsUnit => hooks::is_hook(object) || is_off(argocd, object, "Prune"),
        Removal::WithItsUnit => is_off(argocd, object, "Delete") || helm::is_kept(object),
    }
}

/// The object's own option beats the Application's.
fn is_off(argocd: &ArgoCd, object: &Value, name: &str) -> bool {
    let says = |value| has_option(object, &format!("{name}={value}"));
    let is_off_for_all =
        argocd.version.spares_by_the_applications_options() && argocd.has(&format!("{name}=false"));
    says("false") || (is_off_for_all && !says("true") && !says("confirm"))
}

/// An automated sync does not start if all that it would do is prune. Hooks do not count.
pub fn refusal(argocd: &ArgoCd, remaining: &[Manifest]) -> Option<Finding> {
    let rules = argocd.application.as_ref()?;
    let is_synced =
        |manifest: &Manifest| manifest.role != Role::Implied && !hooks::is_hook(&manifest.object);
    if rules.allows_empty || remaining.iter().any(is_synced) {
        return None;
    }

    let message = "the change leaves no object, and an automated sync refuses to prune all without `allowEmpty`";
    let hint = "remove the Application too, or set `automated.allowEmpty: true`";
    Some(Finding::error(Rule::DeployerOption, message).hint(hint))
}

/// A wave begins with its prunes. Those swap waves among themselves, so that what was created last
/// goes first.
pub fn positions(argocd: &ArgoCd, objects: &[&Value]) -> Vec<Position> {
    const LAST: &str = "PruneLast=true";
    let waves: BTreeSet<_> = objects.iter().map(|object| hooks::wave(object)).collect();

    let mut positions = Vec::new();
    for object in objects {
        let earlier_waves = waves.range(..hooks::wave(object)).count();
        positions.push(match waves.iter().nth_back(earlier_waves) {
            Some(wave) if !argocd.has(LAST) && !has_option(object, LAST) => {
                Position::opening_wave(*wave)
            }
            _ => Position::LAST,
        });
    }
    positions
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    fn annotated(key: &str, value: &str) -> Value {
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"annotations": {key: value}}})
    }

    fn with_option(option: &str) -> Value {
        annotated("argocd.argoproj.io/sync-options", option)
    }

    fn syncing_with(option: &str) -> ArgoCd {
        ArgoCd {
            sync_options: vec![option.into()],
            ..ArgoCd::default()
        }
    }

    #[rstest]
    #[case::its_own_option("", with_option("Prune=false"), [true, false])]
    #[case::the_other_option("", with_option("Delete=false"), [false, true])]
    #[case::the_applications_option("Prune=false", with_option(""), [true, false])]
    #[case::overridden("Prune=false", with_option("Prune=confirm"), [false, false])]
    #[case::helms_mark("", annotated("helm.sh/resource-policy", "keep"), [false, true])]
    #[case::fluxs_mark("", annotated("kustomize.toolkit.fluxcd.io/prune", "disabled"), [false, false])]
    #[case::a_hook("", annotated("argocd.argoproj.io/hook", "PreSync"), [true, false])]
    fn each_mark_spares_from_its_own_kind_of_deletion(
        #[case] option: &str,
        #[case] object: Value,
        #[case] from_pruning_and_cascading: [bool; 2],
    ) {
        let removals = [Removal::FromItsUnit, Removal::WithItsUnit];

        let spared = removals.map(|removal| spares(&syncing_with(option), &object, removal));

        assert_eq!(spared, from_pruning_and_cascading);
    }

    #[test]
    fn prunes_go_in_the_reverse_order_of_their_waves() {
        let objects = ["-1", "0", "5"].map(|wave| annotated("argocd.argoproj.io/sync-wave", wave));

        let found = positions(&syncing_with(""), &objects.each_ref());

        assert_eq!(found, [5, 0, -1].map(Position::opening_wave));
    }
}
