//! How helm-controller runs Helm for a HelmRelease. This follows `internal/action` and
//! `internal/postrender` of its version 1.6.

use serde::Deserialize;
use serde_json::Map;

use crate::{
    deployer::{
        flux::post_build::CommonMetadata,
        helm::{
            ApplyMethod, CrdPolicy, HelmFlags, HelmUser, HiddenValues, PostRendering,
            ReleaseOptions, ValueReuse,
        },
    },
    model::ObjectKey,
    source::kustomize::Edits,
};

const DEFAULT_MAX_HISTORY: usize = 5;

/// The fields of `spec` that say how the release is made.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HelmSettings {
    pub storage_namespace: Option<String>,
    max_history: Option<usize>,
    install: ActionSettings<bool>,
    upgrade: ActionSettings<String>,
    post_renderers: Vec<PostRenderer>,
    post_render_strategy: String,
    common_metadata: CommonMetadata,
}

/// `spec.install` or `spec.upgrade`, which spell `serverSideApply` differently.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ActionSettings<Switch: Default> {
    server_side_apply: Option<Switch>,
    crds: String,
    disable_hooks: bool,
    disable_schema_validation: bool,
    disable_take_ownership: bool,
    disable_wait: bool,
    // Only for an install.
    create_namespace: bool,
    // Only for an upgrade.
    force: bool,
    preserve_values: bool,
}

#[derive(Deserialize)]
struct PostRenderer {
    kustomize: Option<Edits>,
}

impl HelmSettings {
    pub fn creates_namespace(&self) -> bool {
        self.install.create_namespace
    }

    /// `declaration` is the HelmRelease.
    pub fn into_options(self, declaration: &ObjectKey) -> ReleaseOptions {
        let upgrade_method = match self.upgrade.server_side_apply.as_deref() {
            Some("enabled") => Some(ApplyMethod::ServerSide),
            Some("disabled") => Some(ApplyMethod::ClientSide),
            _ => None,
        };

        let mut origin_labels = Map::new();
        for (name, value) in [
            ("name", Some(&declaration.name)),
            ("namespace", declaration.namespace.as_ref()),
        ] {
            origin_labels.insert(
                format!("{}/{name}", declaration.group),
                value.cloned().into(),
            );
        }

        let renderers = self.post_renderers.into_iter();
        ReleaseOptions {
            user: HelmUser::Controller,
            install: self
                .install
                .flags(self.install.server_side_apply.map(Into::into)),
            upgrade: self.upgrade.flags(upgrade_method),
            storage_namespace: self.storage_namespace.or(declaration.namespace.clone()),
            max_history: self.max_history.unwrap_or(DEFAULT_MAX_HISTORY),
            post_rendering: PostRendering {
                edits: renderers
                    .filter_map(|renderer| renderer.kustomize)
                    .collect(),
                labels: self.common_metadata.labels,
                annotations: self.common_metadata.annotations,
                origin_labels,
                spares_hooks: self.post_render_strategy == "nohooks",
            },
            hidden_values: HiddenValues::All,
        }
    }
}

impl<Switch: Default> ActionSettings<Switch> {
    fn flags(&self, method: Option<ApplyMethod>) -> HelmFlags {
        // The documentation calls `Skip` the default of an upgrade, but the code does not.
        let crds = match self.crds.as_str() {
            "Skip" => CrdPolicy::Skip,
            "CreateReplace" => CrdPolicy::Replace,
            _ => CrdPolicy::Create,
        };
        let values = if self.preserve_values {
            ValueReuse::Reuse
        } else {
            ValueReuse::Reset
        };

        // Of the two ways to force, Flux passes the one that fits the method.
        HelmFlags {
            method,
            force_conflicts: true,
            force_replace: self.force,
            take_ownership: !self.disable_take_ownership,
            no_hooks: self.disable_hooks,
            skip_schema_validation: self.disable_schema_validation,
            wait: !self.disable_wait,
            crds,
            values,
        }
    }
}
