//! The flags that helmfile gives to `helm upgrade --install`.

use super::state::{Defaults, StateOptions};
use crate::{model::Finding, source::not_rendered};

/// Those of `args` that leave the check as it is.
const IMMATERIAL: &str = "--debug --timeout --history-max --cleanup-on-fail --wait-for-jobs \
    --hide-notes --render-subchart-notes --description --burst-limit --qps --dependency-update \
    --disable-openapi-validation";

/// How a release is installed or upgraded. Each field is Helm's flag of that name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct UpgradeFlags {
    pub create_namespace: bool,
    pub take_ownership: bool,
    /// `None` leaves it to Helm.
    pub server_side: Option<bool>,
    pub force: bool,
    pub force_conflicts: bool,
    pub skip_crds: bool,
    pub no_hooks: bool,
    /// Otherwise helmfile passes `--reset-values`.
    pub reuse_values: bool,
    pub wait: bool,
    pub skip_schema_validation: bool,
    pub devel: bool,
}

impl UpgradeFlags {
    pub(super) fn of(release: &StateOptions, defaults: &Defaults) -> Self {
        let chosen =
            |get: fn(&StateOptions) -> Option<bool>| get(release).or(get(&defaults.options));
        let is_on = |get| chosen(get) == Some(true);
        let server_side = release.server_side.as_ref();
        let server_side = server_side.or(defaults.options.server_side.as_ref());

        Self {
            create_namespace: chosen(|options| options.create_namespace) != Some(false),
            take_ownership: is_on(|options| options.take_ownership),
            server_side: server_side.and_then(|text| text.parse().ok()),
            force: is_on(|options| options.force),
            force_conflicts: is_on(|options| options.force_conflicts),
            skip_crds: defaults.skip_crds,
            no_hooks: false,
            reuse_values: is_on(|options| options.reuse_values),
            wait: is_on(|options| options.wait)
                || is_on(|options| options.atomic)
                || is_on(|options| options.rollback_on_failure),
            skip_schema_validation: is_on(|options| options.skip_schema_validation),
            devel: is_on(|options| options.devel),
        }
    }

    /// Adds `args` and `syncArgs`. One that is not known might change anything.
    pub(super) fn add_arguments(&mut self, defaults: &Defaults) -> Result<(), Box<Finding>> {
        let arguments = defaults.args.iter().chain(&defaults.sync_args);
        let words = arguments.flat_map(|argument| argument.split_whitespace());
        for flag in words.filter(|word| word.starts_with('-')) {
            let (name, value) = flag.split_once('=').unwrap_or((flag, "true"));
            let is_on = value != "false";
            match name {
                "--create-namespace" => self.create_namespace = is_on,
                "--take-ownership" => self.take_ownership = is_on,
                "--server-side" if flag != name => self.server_side = value.parse().ok(),
                "--force" | "--force-replace" => self.force = is_on,
                "--force-conflicts" => self.force_conflicts = is_on,
                "--skip-crds" => self.skip_crds = is_on,
                "--no-hooks" => self.no_hooks = is_on,
                "--wait" | "--atomic" | "--rollback-on-failure" => self.wait |= is_on,
                "--skip-schema-validation" => self.skip_schema_validation = is_on,
                _ if IMMATERIAL.split(' ').any(|known| known == name) => {}
                _ => {
                    let why = format!("`helmDefaults` passes {name} to Helm");
                    return Err(not_rendered(why).into());
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn flags(release: Value, defaults: Value) -> Result<UpgradeFlags, Box<Finding>> {
        let defaults = serde_json::from_value(defaults).unwrap();
        let mut flags = UpgradeFlags::of(&serde_json::from_value(release).unwrap(), &defaults);
        flags.add_arguments(&defaults).map(|()| flags)
    }

    #[test]
    fn only_the_namespace_is_created_by_default() {
        let expected = UpgradeFlags {
            create_namespace: true,
            ..UpgradeFlags::default()
        };
        assert_eq!(flags(json!({}), json!({})), Ok(expected));
    }

    #[test]
    fn a_release_overrides_the_defaults_and_arguments_add_to_both() {
        let release = json!({"reuseValues": false, "atomic": true});
        let defaults = json!({
            "reuseValues": true, "createNamespace": false, "skipCRDs": true,
            "args": ["--timeout 5m --no-hooks"], "syncArgs": ["--server-side=false"],
        });

        let expected = UpgradeFlags {
            wait: true,
            skip_crds: true,
            no_hooks: true,
            server_side: Some(false),
            ..UpgradeFlags::default()
        };
        assert_eq!(flags(release, defaults), Ok(expected));
    }

    #[test]
    fn an_unknown_argument_is_named_without_its_value() {
        let finding = flags(json!({}), json!({"args": ["--set=password=x"]})).unwrap_err();
        assert!(finding.message.ends_with("passes --set to Helm"));
    }
}
