//! What a change removes from the repository, and what it was failing on already.

use std::collections::HashSet;

use crate::deployer::Unit;
use crate::model::ClusterRef;
use crate::{deployer::Removal, model::UnitId};
use crate::{
    model::{Finding, Manifest, Object, ObjectKey, Place, Report, Role, Rule},
    yaml,
};

/// No cluster is asked, so a cluster-scoped object gets its unit's namespace too. It does so on both sides.
fn identity<'a>(unit: &'a Unit, manifest: &Manifest) -> (&'a ClusterRef, ObjectKey) {
    let mut key = ObjectKey::of(&manifest.object);
    let is_global =
        manifest.object.is_crd() || key.kind == "Namespace" || key.kind.starts_with("Cluster");
    key.namespace = key
        .namespace
        .or_else(|| unit.namespace.clone())
        .filter(|_| !is_global);
    (&unit.id.cluster, key)
}

/// `unknown` names the units whose present contents are not known, since they were not or could not be rendered.
pub fn findings(before: &[Unit], after: &[Unit], unknown: &[UnitId]) -> Vec<Finding> {
    let kept: HashSet<_> = after
        .iter()
        .flat_map(|unit| {
            unit.manifests
                .iter()
                .map(move |manifest| identity(unit, manifest))
        })
        .collect();
    let mut findings = Vec::new();
    for unit in before.iter().filter(|unit| !unknown.contains(&unit.id)) {
        let successor = after.iter().find(|it| it.id == unit.id);
        for manifest in unit
            .manifests
            .iter()
            .filter(|it| it.role == Role::Check && !it.object.name().is_empty())
        {
            let (cluster, key) = identity(unit, manifest);
            if !kept.contains(&(cluster, key.clone())) {
                findings.push(finding(&key, manifest, unit, successor));
            }
        }
    }
    findings
}

fn finding(key: &ObjectKey, manifest: &Manifest, unit: &Unit, successor: Option<&Unit>) -> Finding {
    let object = &manifest.object;
    let removal = if successor.is_some() {
        Removal::FromItsUnit
    } else {
        Removal::WithItsUnit
    };
    let protected = unit.deployer.spares(object, removal);
    let deleted = !protected && successor.map_or(unit.cascades, |successor| successor.prunes);
    let is_known = unit.declared_at.is_some() || !unit.deployer.conduct().can_prune;
    let fate = match (is_known, deleted) {
        (true, true) => format!("will be pruned from `{}`", unit.label),
        (true, false) => format!(
            "leaves `{}`, but is left behind in the cluster, since it is not pruned",
            unit.label
        ),
        (false, _) => "is removed, and will be deleted if its deployer prunes".into(),
    };
    let holds_data =
        object.is_crd() || key.is("", "Namespace") || key.is("", "PersistentVolumeClaim");
    let finding = match holds_data {
        true => Finding::warning(Rule::Deletion, format!("{key} {fate}"))
            .hint("deleting it destroys all that it holds; make sure that this is meant"),
        false => Finding::note(Rule::Deletion, format!("{key} {fate}")),
    };
    // The line is one of the merge base, so quoting it could only mislead.
    let place = manifest.origin.as_ref().map(|origin| Place {
        excerpt: None,
        ..yaml::locate(origin, None)
    });
    Finding { place, ..finding }
}

/// Marks the rejections that `base`, the report for the merge base, has too. An outage fails both sides alike, so what
/// is unchecked never passes for an old failure.
pub fn mark_existing(report: &mut Report, base: &Report) {
    let print = |result: Option<(&String, &ObjectKey)>, finding: &Finding| {
        let file = finding
            .place
            .as_ref()
            .filter(|_| result.is_none())
            .map(|place| place.committed_path().to_owned());
        (
            result.map(|(unit, key)| (unit.clone(), key.clone())),
            file,
            finding.rule,
            finding.message.clone(),
        )
    };
    let known: HashSet<_> = base
        .all_findings()
        .map(|(result, finding)| print(result.map(|it| (&it.unit, &it.key)), finding))
        .collect();
    let of_objects = report.results.iter_mut().flat_map(|result| {
        let subject = Some((&result.unit, &result.key));
        result
            .findings
            .iter_mut()
            .map(move |finding| (subject, finding))
    });
    for (subject, finding) in
        of_objects.chain(report.findings.iter_mut().map(|finding| (None, finding)))
    {
        finding.existing = finding.rejects() && known.contains(&print(subject, finding));
    }
}
