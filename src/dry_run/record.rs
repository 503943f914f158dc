//! A deployer's own record is asked about like any object, but is nothing that the author wrote.

use crate::model::{Effect, Finding, ObjectResult, Role, Rule};

/// The results, each given with its role, without the records that are in nobody's way.
pub fn without_quiet_records(results: Vec<(Role, ObjectResult)>) -> Vec<ObjectResult> {
    let is_shown: Vec<_> = results
        .iter()
        .map(|(role, result)| *role != Role::Record || has_news(result, &results))
        .collect();

    let shown = results
        .into_iter()
        .zip(is_shown)
        .filter(|(_, is_shown)| *is_shown);
    shown.map(|((_, result), _)| result).collect()
}

/// That the checker may not write a record says nothing about the deployer.
fn has_news(record: &ObjectResult, all: &[(Role, ObjectResult)]) -> bool {
    let is_said_of_an_object = |finding: &Finding| {
        let objects = all.iter().filter(|(role, _)| *role != Role::Record);
        let mut theirs = objects.flat_map(|(_, result)| &result.findings);
        theirs.any(|other| other.message == finding.message)
    };
    record.findings.iter().any(|finding| {
        finding.effect <= Effect::Unchecked
            && finding.rule != Rule::NoAccess
            && !is_said_of_an_object(finding)
    })
}
