//! Only one PriorityClass can be the default. Each dry run sees only the live ones, and so lets two
//! new defaults through.

use super::{Check, CheckContext, Findings};
use crate::{
    model::{Effect, FieldPath, Finding, Object, Rule},
    timeline::Step,
};

/// Finds the second default of a change.
pub struct DefaultPriority;

impl Check for DefaultPriority {
    fn run(&self, context: &CheckContext<'_>, findings: &mut Findings) {
        let mut first: Option<&Step<'_>> = None;
        for (step, _) in context.admitted() {
            if !step.key.is("scheduling.k8s.io", "PriorityClass")
                || !step.object().is_true("globalDefault")
            {
                continue;
            }
            let first = *first.get_or_insert(step);
            if first.key == step.key {
                continue;
            }

            let effect = if first.unit.surely_shares_a_cluster_with(step.unit) {
                Effect::Rejects
            } else {
                Effect::Warning
            };
            let message = format!(
                "{} in this change is the default too, and only one default can exist",
                first.key
            );
            let finding = Finding::new(effect, Rule::Refused, message)
                .hint("keep `globalDefault` on one of them");
            findings.add(step, finding.field(FieldPath::of("globalDefault")));
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::{
        check::findings_of,
        timeline::sample::{Sample, object},
    };

    #[rstest]
    #[case::two_defaults([true, true], 1)]
    #[case::one_default([false, true], 0)]
    fn a_change_may_bring_one_default(#[case] are_default: [bool; 2], #[case] errors: usize) {
        let mut classes = ["a", "b"].map(|name| object("PriorityClass", name));
        for (class, is_default) in classes.iter_mut().zip(are_default) {
            class.set(&["globalDefault"], is_default);
        }

        assert_eq!(
            findings_of(&DefaultPriority, &Sample::of(classes)).len(),
            errors
        );
    }
}
