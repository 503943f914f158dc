//! What each key of `.kubevet.yaml` could show the author of a change, and so whether the change
//! itself may set it.

use std::collections::BTreeSet;

use super::Config;
use crate::{
    cli::options::{SharedOptions, is_on},
    discover::ListedRelease,
    model::{FieldPath, Finding, Rule, list_some},
};

/// How many contexts a finding lists.
const CONTEXTS_SHOWN: usize = 10;

/// How far a key counts when the merge base's file does not have it.
enum Reach {
    /// It shows nothing that a manifest of the change could not ask for itself.
    Free,
    /// It shows more of a cluster, so only the base or the command line can turn it on.
    Switch(SwitchField),
    /// It widens `apps-from-cluster`, so under that only the base's entries count.
    RepositoryUrls,
    /// It picks a cluster. One that is new is checked, but its live values are not shown.
    Context,
    /// It picks a Helm release. Of one that is new, no earlier value is shown.
    Release,
}

type SwitchField = fn(&mut SharedOptions) -> &mut Option<bool>;

/// Every key, which a test holds to the schema. A row sees what the rows above have left.
const KEYS: &[(&str, Reach)] = &[
    // It shows the live fields of any object that the change names.
    ("diff", Reach::Switch(|options| &mut options.diff)),
    // It renders the values of live Applications with the change's templates.
    (
        "apps-from-cluster",
        Reach::Switch(|options| &mut options.apps_from_cluster),
    ),
    // The change's own policies then really run, and can quote what was copied from the cluster.
    ("rehearse", Reach::Switch(|options| &mut options.rehearse)),
    // They hand the values of a release's last revision to the change's templates.
    (
        "reuse-values",
        Reach::Switch(|options| &mut options.helm.reuse_values),
    ),
    (
        "reset-then-reuse-values",
        Reach::Switch(|options| &mut options.helm.reset_then_reuse_values),
    ),
    ("repo-urls", Reach::RepositoryUrls),
    ("context", Reach::Context),
    ("clusters", Reach::Context),
    ("namespace", Reach::Release),
    ("release-name", Reach::Release),
    ("charts", Reach::Release),
    // A manifest can name any namespace, and be any object.
    ("stand-in-namespace", Reach::Free),
    ("canary", Reach::Free),
    // They choose among the repository's own files.
    ("paths", Reach::Free),
    ("exclude", Reach::Free),
    ("declared-only", Reach::Free),
    ("values", Reach::Free),
    ("helmfile-environments", Reach::Free),
    ("plugins", Reach::Free),
    // They shape the dry runs, as an Application of the change can.
    ("create-namespace", Reach::Free),
    ("deployer", Reach::Free),
    ("sync-options", Reach::Free),
    ("migrate-manager", Reach::Free),
    ("argocd-version", Reach::Free),
    ("server-side", Reach::Free),
    ("force-conflicts", Reach::Free),
    ("field-manager", Reach::Free),
    ("take-ownership", Reach::Free),
    ("force-replace", Reach::Free),
    ("skip-crds", Reach::Free),
    ("no-hooks", Reach::Free),
    ("wait", Reach::Free),
    ("skip-schema-validation", Reach::Free),
    ("reset-values", Reach::Free),
    // They bear on the verdict alone, and `config-changed` tells the reviewer.
    ("no-pod-probes", Reach::Free),
    ("no-rollout-checks", Reach::Free),
    ("node-port-range", Reach::Free),
    ("max-object-bytes", Reach::Free),
    ("on-fallback", Reach::Free),
    ("on-unchecked", Reach::Free),
    ("on-warning", Reach::Free),
    ("on-deletion", Reach::Free),
    ("on-existing", Reach::Free),
    ("on-unreachable", Reach::Free),
    ("diff-ignore", Reach::Free),
    ("waivers", Reach::Free),
    ("version", Reach::Free),
];

/// What others than the author of the change have chosen.
pub struct TrustedChoices {
    pub base: Config,
    /// By flags and variables.
    pub given: SharedOptions,
    pub given_context: Option<String>,
    /// The kubeconfig's own choice.
    pub current_context: Option<String>,
    /// Under `--sandbox`, no context is used.
    pub has_cluster: bool,
}

/// What the change's file asks for and does not get.
#[derive(Default)]
pub struct Withheld {
    pub findings: Vec<Finding>,
    /// The contexts whose live values are not shown.
    pub diff_in: Vec<String>,
    /// The sight of the values that its releases carry over.
    pub earlier_values: bool,
    /// The excuse that the merge base fails too, which was rendered with the change's values.
    pub old_failures: bool,
}

/// Whether it says anything of the releases of charts.
pub fn names_a_release(config: &Config) -> bool {
    releases_in(config) != releases_in(&Config::default()) || !config.shared.values.is_empty()
}

fn releases_in(config: &Config) -> (&[ListedRelease], [&Option<String>; 2]) {
    let shared = &config.shared;
    (&config.charts, [&shared.namespace, &shared.release_name])
}

pub fn any_switch_is_on(options: &SharedOptions) -> bool {
    KEYS.iter().any(|(_, reach)| match reach {
        Reach::Switch(field) => is_on(value_of(*field, options)),
        _ => false,
    })
}

pub fn withhold(config: &mut Config, trusted: &TrustedChoices) {
    let base = &trusted.base;
    config.withheld.earlier_values = releases_in(config) != releases_in(base);
    config.withheld.old_failures =
        config.charts != base.charts || config.shared.values != base.shared.values;

    for (key, reach) in KEYS {
        let finding = match reach {
            Reach::Free | Reach::Release => None,
            Reach::Switch(field) => withhold_switch(key, *field, config, trusted),
            Reach::RepositoryUrls => withhold_urls(config, trusted),
            Reach::Context => withhold_diffs(key, config, trusted),
        };

        if let Some(finding) = finding {
            config
                .withheld
                .findings
                .push(finding.field(FieldPath::of(key)));
        }
    }
}

fn withhold_switch(
    key: &str,
    field: SwitchField,
    config: &mut Config,
    trusted: &TrustedChoices,
) -> Option<Finding> {
    let is_overridden = value_of(field, &trusted.given).is_some();
    let is_allowed = is_on(value_of(field, &trusted.base.shared));
    let switch = field(&mut config.shared);
    if is_overridden || is_allowed || !is_on(*switch) {
        return None;
    }

    *switch = None;
    Some(not_honoured(&format!("`{key}`"), &format!("--{key}")))
}

fn value_of(field: SwitchField, options: &SharedOptions) -> Option<bool> {
    *field(&mut options.clone())
}

fn withhold_urls(config: &mut Config, trusted: &TrustedChoices) -> Option<Finding> {
    if !is_on(
        trusted
            .given
            .apps_from_cluster
            .or(config.shared.apps_from_cluster),
    ) {
        return None;
    }

    let allowed: BTreeSet<_> = [&trusted.base.shared, &trusted.given]
        .iter()
        .flat_map(|options| &options.repo_urls)
        .collect();
    let urls = &mut config.shared.repo_urls;
    if urls.iter().all(|url| allowed.contains(url)) {
        return None;
    }

    urls.retain(|url| allowed.contains(url));
    Some(not_honoured("what is new in `repo-urls`", "--repo-url"))
}

fn withhold_diffs(key: &str, config: &mut Config, trusted: &TrustedChoices) -> Option<Finding> {
    if !trusted.has_cluster || !is_on(trusted.given.diff.or(config.shared.diff)) {
        return None;
    }

    let mut allowed = mapped_contexts(&trusted.base);
    allowed.extend(trusted.default_context(&trusted.base));
    // Removing `context` picks a cluster too.
    let picked = match key {
        "context" => BTreeSet::from_iter(trusted.default_context(config)),
        _ => mapped_contexts(config),
    };
    let new: Vec<String> = picked.difference(&allowed).cloned().collect();
    if new.is_empty() {
        return None;
    }

    let names = list_some(&new, CONTEXTS_SHOWN);
    config.withheld.diff_in.extend(new);
    let message =
        format!("no diff is shown for {names}, since the merge base's file does not lead there");
    Some(Finding::warning(Rule::ConfigChanged, message).hint("it is shown once this is merged"))
}

fn mapped_contexts(config: &Config) -> BTreeSet<String> {
    let mappings = config.clusters.iter();
    mappings.map(|mapping| mapping.context.clone()).collect()
}

impl TrustedChoices {
    fn default_context(&self, config: &Config) -> Option<String> {
        let chosen = self.given_context.as_ref().or(config.context.as_ref());
        chosen.or(self.current_context.as_ref()).cloned()
    }
}

fn not_honoured(what: &str, flag: &str) -> Finding {
    let message = format!(
        "{what} is not honoured, since it shows more of the cluster \
         than the merge base's file allows"
    );
    let hint = format!(
        "it counts once this is merged; until then, whoever runs the check can pass {flag}"
    );
    Finding::warning(Rule::ConfigChanged, message).hint(hint)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde::de::DeserializeOwned;

    use super::*;
    use crate::{cli::config::schema, yaml};

    fn parsed<T: DeserializeOwned>(keys: &str) -> T {
        serde_json::from_value(yaml::read_value(&format!("{{{keys}}}")).unwrap()).unwrap()
    }

    /// The kubeconfig's current context is `current`.
    fn limited(base: &str, head: &str, given: &str) -> Config {
        let given: Config = parsed(given);
        let trusted = TrustedChoices {
            base: parsed(base),
            given: given.shared,
            given_context: given.context,
            current_context: Some("current".into()),
            has_cluster: true,
        };

        let mut config = parsed(head);
        withhold(&mut config, &trusted);
        config
    }

    #[test]
    fn every_key_is_classified_once() {
        let schema = schema();
        let mut keys = Vec::from_iter(schema.as_value()["properties"].as_object().unwrap().keys());
        let mut classified: Vec<_> = KEYS.iter().map(|(key, _)| *key).collect();
        keys.sort();
        classified.sort_unstable();

        assert_eq!(
            classified, keys,
            "decide in `KEYS` what a change may show by that key"
        );
    }

    #[rstest]
    fn a_switch_counts_only_if_the_base_or_the_command_line_has_it(
        #[values("diff: true", "apps-from-cluster: true", "rehearse: true")] on: &str,
    ) {
        let added = limited("", on, "");
        assert!(!any_switch_is_on(&added.shared));
        assert_eq!(added.withheld.findings.len(), 1);

        for allowed in [limited(on, on, ""), limited("", on, on)] {
            assert!(any_switch_is_on(&allowed.shared));
            assert_eq!(allowed.withheld.findings, []);
        }
    }

    #[test]
    fn a_new_url_selects_no_more_live_applications() {
        let config = limited(
            "repo-urls: [a]",
            "repo-urls: [a, b]",
            "apps-from-cluster: true",
        );

        assert_eq!(config.shared.repo_urls, ["a"]);
    }

    #[rstest]
    #[case::chosen("", "context: prod", "prod")]
    #[case::mapped("context: a", "context: a, clusters: [{context: prod}]", "prod")]
    #[case::left_to_the_kubeconfig("context: a", "", "current")]
    fn a_cluster_that_is_new_shows_no_diff(
        #[case] base: &str,
        #[case] head: &str,
        #[case] new: &str,
    ) {
        assert_eq!(limited(base, head, "diff: true").withheld.diff_in, [new]);
    }

    #[rstest]
    #[case::a_new_url("", "repo-urls: [a]", "diff: true")]
    #[case::a_new_cluster("", "context: a, clusters: [{context: b}]", "rehearse: true")]
    #[case::the_current_context("", "context: current", "diff: true")]
    #[case::a_mapped_context("clusters: [{context: a}]", "context: a", "diff: true")]
    #[case::an_overridden_context("", "context: a", "diff: true, context: b")]
    #[case::a_switch_turned_off("diff: true", "diff: false", "")]
    fn what_shows_no_more_is_left_alone(
        #[case] base: &str,
        #[case] head: &str,
        #[case] given: &str,
    ) {
        assert_eq!(limited(base, head, given).withheld.findings, []);
    }
}
