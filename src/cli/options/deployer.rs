//! Which deployer the options name or imply, for what no Application or Kustomization declares.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use clap::ValueEnum;
use serde::Deserialize;

use super::{SharedOptions, helm::HelmSwitches, is_on};
use crate::{
    deployer::{
        Deployer,
        argocd::{ArgoCd, ArgoCdVersion},
        auto::Auto,
        flux::Flux,
        helm::{ApplyMethod, HelmUser, ReleaseOptions},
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
    Helm,
    Spinnaker,
}

/// The values of `--server-side`. The file has no `auto`, which there is the key's absence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "bool")]
pub enum ServerSide {
    On,
    Off,
    Auto,
}

impl From<bool> for ServerSide {
    fn from(is_on: bool) -> Self {
        if is_on { Self::On } else { Self::Off }
    }
}

impl SharedOptions {
    pub fn build_deployer(&self) -> Result<Arc<dyn Deployer>> {
        let name = self.chosen_deployer().unwrap_or(DeployerName::Auto);
        self.check_options_fit(name)?;

        Ok(match name {
            // Helm deploys only charts, and each of those gets a deployer of its own.
            DeployerName::Auto | DeployerName::Helm => Arc::new(Auto),
            DeployerName::Kubectl => Arc::new(Kubectl {
                server_side: self.is_server_side(),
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

    /// How Helm is run for a chart that nothing declares. `None` if another deployer is chosen.
    pub fn release_options(&self) -> Option<ReleaseOptions> {
        let mut flags = self.helm.flags();
        match self.chosen_deployer() {
            Some(DeployerName::Helm) => {
                flags.force_conflicts = is_on(self.force_conflicts);
                flags.method = match self.server_side {
                    Some(ServerSide::On) => Some(ApplyMethod::ServerSide),
                    Some(ServerSide::Off) => Some(ApplyMethod::ClientSide),
                    Some(ServerSide::Auto) | None => None,
                };
                Some(ReleaseOptions::of_command(flags))
            }
            Some(_) => None,
            None => Some(ReleaseOptions {
                user: HelmUser::CommandIfReleased,
                ..ReleaseOptions::of_command(flags)
            }),
        }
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
            _ if self.helm_option().is_some() => Some(DeployerName::Helm),
            _ if self.has_kubectl_options() => Some(DeployerName::Kubectl),
            _ => None,
        }
    }

    fn has_argocd_options(&self) -> bool {
        !self.sync_options.is_empty() || self.migrate_manager.is_some()
    }

    fn has_kubectl_options(&self) -> bool {
        self.is_server_side() || is_on(self.force_conflicts)
    }

    fn is_server_side(&self) -> bool {
        self.server_side == Some(ServerSide::On)
    }

    /// One that only Helm has.
    fn helm_option(&self) -> Option<&'static str> {
        let is_auto = self.server_side == Some(ServerSide::Auto);
        self.helm
            .first_given()
            .or(is_auto.then_some("--server-side=auto"))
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
        if name == DeployerName::Helm {
            return Ok(());
        }

        if let Some(option) = self.helm_option() {
            bail!("{option} goes only with --deployer helm");
        }
        if self.has_kubectl_options() && name != DeployerName::Kubectl {
            bail!(HintedError::new(
                "--server-side and --force-conflicts go only with --deployer kubectl or helm",
                "for Argo CD, use --sync-option ServerSideApply=true",
            ));
        }
        if is_on(self.force_conflicts) && !self.is_server_side() {
            bail!("--force-conflicts needs --server-side, as in kubectl");
        }
        Ok(())
    }

    /// The file's options for one deployer make no sense once the command line has chosen another.
    pub(super) fn overrules_deployer_of(&self, file: &Self) -> bool {
        let of_the_file = file.chosen_deployer();
        match self.deployer.or(self.chosen_deployer()) {
            None => false,
            // kubectl's options are Helm's too.
            Some(DeployerName::Kubectl) if self.deployer.is_none() => !matches!(
                of_the_file,
                Some(DeployerName::Kubectl | DeployerName::Helm)
            ),
            given => given != of_the_file,
        }
    }

    pub(super) fn forget_deployer(&mut self) {
        self.deployer = None;
        self.sync_options.clear();
        self.migrate_manager = None;
        self.server_side = None;
        self.force_conflicts = None;
        self.helm = HelmSwitches::default();
    }
}
