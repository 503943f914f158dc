//! Which deployer the options name or imply, for what no Application or Kustomization declares.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use clap::ValueEnum;
use serde::Deserialize;

use super::{SharedOptions, is_on};
use crate::{
    deployer::{
        Deployer,
        argocd::{ArgoCd, ArgoCdVersion},
        auto::Auto,
        flux::Flux,
        kubectl::Kubectl,
        spinnaker::Spinnaker,
    },
    model::HintedError,
};

/// The values of `--deployer`.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DeployerName {
    Auto,
    Kubectl,
    Argocd,
    Flux,
    Spinnaker,
}

impl SharedOptions {
    pub fn build_deployer(&self) -> Result<Arc<dyn Deployer>> {
        let name = self.chosen_deployer().unwrap_or(DeployerName::Auto);
        self.check_options_fit(name)?;

        Ok(match name {
            DeployerName::Auto => Arc::new(Auto),
            DeployerName::Kubectl => Arc::new(Kubectl {
                server_side: is_on(self.server_side),
                force_conflicts: is_on(self.force_conflicts),
            }),
            DeployerName::Argocd => Arc::new(ArgoCd {
                sync_options: self.sync_options.clone(),
                migrate_manager: self.migrate_manager.clone(),
                version: self.argocd_version()?,
                application: None,
            }),
            DeployerName::Flux => Arc::new(Flux::default()),
            DeployerName::Spinnaker => Arc::new(Spinnaker),
        })
    }

    pub fn argocd_version(&self) -> Result<ArgoCdVersion> {
        match &self.argocd_version {
            Some(text) => text
                .parse()
                .map_err(|why| anyhow!("--argocd-version: {why}")),
            None => Ok(ArgoCdVersion::default()),
        }
    }

    /// The deployer that the options name or imply. `auto` chooses none.
    fn chosen_deployer(&self) -> Option<DeployerName> {
        match self.deployer {
            Some(name) if name != DeployerName::Auto => Some(name),
            _ if self.has_argocd_options() => Some(DeployerName::Argocd),
            _ if self.has_kubectl_options() => Some(DeployerName::Kubectl),
            _ => None,
        }
    }

    fn has_argocd_options(&self) -> bool {
        !self.sync_options.is_empty() || self.migrate_manager.is_some()
    }

    fn has_kubectl_options(&self) -> bool {
        is_on(self.server_side) || is_on(self.force_conflicts)
    }

    /// An option that the deployer does not have is refused, and never silently dropped.
    fn check_options_fit(&self, name: DeployerName) -> Result<()> {
        for option in &self.sync_options {
            if !option.contains('=') {
                bail!("--sync-option is `{option}`, and must be like ServerSideApply=true");
            }
        }
        if self.has_argocd_options() && name != DeployerName::Argocd {
            bail!("--sync-option and --migrate-manager go only with --deployer argocd");
        }
        if self.has_kubectl_options() && name != DeployerName::Kubectl {
            bail!(HintedError::new(
                "--server-side and --force-conflicts go only with --deployer kubectl",
                "for Argo CD, use --sync-option ServerSideApply=true",
            ));
        }
        if is_on(self.force_conflicts) && !is_on(self.server_side) {
            bail!("--force-conflicts needs --server-side, as in kubectl");
        }
        Ok(())
    }

    /// The file's options for one deployer make no sense once the command line has chosen another.
    pub(super) fn overrules_deployer_of(&self, file: &Self) -> bool {
        let given = self.deployer.or(self.chosen_deployer());
        given.is_some() && given != file.chosen_deployer()
    }

    pub(super) fn forget_deployer(&mut self) {
        self.deployer = None;
        self.sync_options.clear();
        self.migrate_manager = None;
        self.server_side = None;
        self.force_conflicts = None;
    }
}
