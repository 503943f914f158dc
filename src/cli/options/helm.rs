//! Helm's own flags, under Helm's own names.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{is_on, shared::Switch};
use crate::{
    cli::paths::canonical,
    deployer::helm::{CrdPolicy, HelmFlags, ValueReuse},
    source::helm::LookupScope,
};

/// Those that `.kubevet.yaml` can set too. Each implies `--deployer helm`.
#[derive(Args, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case")]
pub struct HelmSwitches {
    /// As in helm upgrade: adopt objects that belong to no release, or to another
    #[arg(long, switch = (), help_heading = "Helm")]
    take_ownership: Option<bool>,

    /// As in helm upgrade: replace objects, and do not patch them
    #[arg(long, alias = "force", switch = (), help_heading = "Helm")]
    force_replace: Option<bool>,

    /// As in helm upgrade: an install does not send crds/
    #[arg(long, switch = (), help_heading = "Helm")]
    skip_crds: Option<bool>,

    /// As in helm upgrade: run no hooks
    #[arg(long, switch = (), help_heading = "Helm")]
    no_hooks: Option<bool>,

    /// As in helm upgrade: the hooks after the release wait until it is ready
    #[arg(long, switch_without_parser = (), value_parser = waits, help_heading = "Helm")]
    #[arg(aliases = ["atomic", "rollback-on-failure"], overrides_with = "wait")]
    wait: Option<bool>,

    /// As in helm upgrade: ignore values.schema.json
    #[arg(long, switch = (), help_heading = "Helm")]
    skip_schema_validation: Option<bool>,

    /// As in helm upgrade: take no values from the last revision
    #[arg(long, switch = (), help_heading = "Helm")]
    reset_values: Option<bool>,

    /// As in helm upgrade: start from the last revision's values, and its chart's defaults
    #[arg(long, switch = (), help_heading = "Helm")]
    pub reuse_values: Option<bool>,

    /// As in helm upgrade: start from the last revision's values
    #[arg(long, switch = (), help_heading = "Helm")]
    pub reset_then_reuse_values: Option<bool>,
}

/// Those that only a flag or a variable can set.
#[derive(Args)]
pub struct HelmArguments {
    /// A value for charts that nothing declares, as in helm
    #[arg(long = "set", value_name = "KEY=VALUE", help_heading = "Helm")]
    sets: Vec<String>,

    /// The same for a value that is text, whatever it looks like
    #[arg(long, value_name = "KEY=VALUE", help_heading = "Helm")]
    set_string: Vec<String>,

    /// The same for a value in JSON
    #[arg(long, value_name = "KEY=JSON", help_heading = "Helm")]
    set_json: Vec<String>,

    /// The same for a value in which no character is special
    #[arg(long, value_name = "KEY=VALUE", help_heading = "Helm")]
    set_literal: Vec<String>,

    /// The same for a value that is the text of a file
    #[arg(
        long,
        value_name = "KEY=FILE",
        value_delimiter = ',',
        help_heading = "Helm"
    )]
    set_file: Vec<String>,

    /// What a template's `lookup` may read, and so show the author of a change
    #[arg(
        long,
        value_name = "WHAT",
        default_value = "namespace",
        help_heading = "Helm"
    )]
    pub helm_lookup: LookupScope,
}

/// Helm 4 takes the name of a strategy too.
fn waits(word: &str) -> Result<bool, String> {
    match word {
        "true" | "1" | "watcher" | "legacy" => Ok(true),
        "false" | "0" | "hookOnly" => Ok(false),
        _ => Err("it takes true, false, watcher, legacy or hookOnly".into()),
    }
}

impl HelmSwitches {
    /// The flag of the first that is on.
    pub(super) fn first_given(&self) -> Option<&'static str> {
        let switches = [
            ("--take-ownership", self.take_ownership),
            ("--force-replace", self.force_replace),
            ("--skip-crds", self.skip_crds),
            ("--no-hooks", self.no_hooks),
            ("--wait", self.wait),
            ("--skip-schema-validation", self.skip_schema_validation),
            ("--reset-values", self.reset_values),
            ("--reuse-values", self.reuse_values),
            ("--reset-then-reuse-values", self.reset_then_reuse_values),
        ];
        let (flag, _) = switches.into_iter().find(|(_, switch)| is_on(*switch))?;
        Some(flag)
    }

    pub(super) fn flags(&self) -> HelmFlags {
        let crds = if is_on(self.skip_crds) {
            CrdPolicy::Skip
        } else {
            CrdPolicy::Create
        };
        HelmFlags {
            force_replace: is_on(self.force_replace),
            take_ownership: is_on(self.take_ownership),
            no_hooks: is_on(self.no_hooks),
            skip_schema_validation: is_on(self.skip_schema_validation),
            wait: is_on(self.wait),
            crds,
            values: self.value_reuse(),
            ..HelmFlags::default()
        }
    }

    /// Of several, Helm follows the first in this order.
    fn value_reuse(&self) -> ValueReuse {
        if is_on(self.reset_values) {
            ValueReuse::Reset
        } else if is_on(self.reuse_values) {
            ValueReuse::Reuse
        } else if is_on(self.reset_then_reuse_values) {
            ValueReuse::ResetThenReuse
        } else {
            ValueReuse::IfNoneAreGiven
        }
    }
}

impl HelmArguments {
    /// Each is whole, such as `--set=a=b`.
    pub fn assignments(&self) -> Vec<String> {
        let mut flags = Vec::new();
        for (flag, arguments) in [
            ("--set", &self.sets),
            ("--set-string", &self.set_string),
            ("--set-json", &self.set_json),
            ("--set-literal", &self.set_literal),
        ] {
            flags.extend(
                arguments
                    .iter()
                    .map(|argument| format!("{flag}={argument}")),
            );
        }
        flags
    }

    /// Each key of `--set-file`, with its file.
    pub fn files(&self) -> Result<Vec<(String, PathBuf)>> {
        let mut files = Vec::new();
        for argument in &self.set_file {
            let (key, file) = argument
                .split_once('=')
                .context("--set-file takes KEY=FILE")?;
            files.push((key.into(), canonical(file.as_ref())?));
        }
        Ok(files)
    }
}
