//! Tells a kustomization that is broken from one that only kubevet cannot build.

use super::{Flags, closure::Closure, inflation};
use crate::{
    model::{Finding, Rule},
    source::not_rendered,
};

const NEEDS_PLUGIN: &[&str] = &["external plugins disabled"];
const FETCH_FAILED: &[&str] = &[
    "failed to run '",
    "dial tcp",
    "no such host",
    "git' program",
];
/// The options are withheld where a part of the build could not be vetted.
const NEEDS_OPTION: &[&str] = &["--enable-helm", "is not in or below"];

/// The finding for a build that failed with `message`.
pub fn explain(message: &str, flags: Flags, closure: &Closure) -> Finding {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));

    if let Some(message) = inflation::helms_error(message) {
        return broken(&message);
    }
    if flags.may_have_plugins && says(NEEDS_PLUGIN) {
        return not_rendered("it needs a Kustomize plugin, and plugins never run".into());
    }
    if !closure.remotes.is_empty() && says(FETCH_FAILED) {
        let why = format!("a remote base or chart cannot be fetched: {message}");
        return not_rendered(why);
    }
    if closure.has_unseen_parts && says(NEEDS_OPTION) {
        let why = format!("Kustomize cannot be given all that it needs: {message}");
        return not_rendered(why);
    }

    broken(message)
}

fn broken(message: &str) -> Finding {
    Finding::error(Rule::RenderError, format!("kustomize: {message}"))
        .hint("`kustomize build` in this folder shows the same")
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(Flags::BARE, Rule::NotRendered)]
    #[case(Flags::FLUX, Rule::RenderError)]
    fn a_plugin_is_an_error_only_where_the_deployer_has_none(
        #[case] flags: Flags,
        #[case] rule: Rule,
    ) {
        let finding = explain("external plugins disabled", flags, &Closure::default());
        assert_eq!(finding.rule, rule);
    }

    #[rstest]
    fn only_a_build_with_a_remote_base_is_excused(
        #[values("dial tcp: timeout", "must specify --enable-helm")] message: &str,
    ) {
        let local = Closure::default();
        let mut remote = Closure::default();
        remote.remotes.push("https://git.example/base".into());
        remote.has_unseen_parts = true;

        assert_eq!(
            explain(message, Flags::BARE, &local).rule,
            Rule::RenderError
        );
        assert_eq!(
            explain(message, Flags::BARE, &remote).rule,
            Rule::NotRendered
        );
    }
}
