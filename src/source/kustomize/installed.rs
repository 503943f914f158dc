//! Which Kustomize is on `PATH`.

use std::path::PathBuf;

use tokio::{process::Command, sync::OnceCell};

use crate::{
    model::Finding,
    source::{
        RenderContext,
        confinement::Allowance,
        renderer::{self, Scratch, not_installed},
    },
    system::program,
};

const INSTALL_PAGE: &str = "https://kubectl.docs.kubernetes.io/installation/kustomize/";

/// Kustomize itself, or the copy that is built into kubectl.
pub struct InstalledKustomize {
    program: PathBuf,
    subcommand: &'static str,
    asks_for_version: &'static [&'static str],
}

impl InstalledKustomize {
    pub fn find() -> Result<Self, Box<Finding>> {
        let candidates: [(_, _, &[_]); 2] = [
            ("kustomize", "build", &["version"]),
            ("kubectl", "kustomize", &["version", "--client"]),
        ];
        for (name, subcommand, asks_for_version) in candidates {
            if let Some(program) = program::find(name) {
                return Ok(Self {
                    program,
                    subcommand,
                    asks_for_version,
                });
            }
        }
        Err(not_installed("kustomize", INSTALL_PAGE))
    }

    pub fn build_command(&self, scratch: &Scratch) -> Command {
        let mut command = scratch.sealed_command(&self.program);
        command.arg(self.subcommand);
        command
    }

    /// As it prints that. It is asked once in a run.
    pub async fn version(
        &self,
        context: &RenderContext<'_>,
        scratch: &Scratch,
    ) -> Option<&'static str> {
        static VERSION: OnceCell<Option<String>> = OnceCell::const_new();

        let ask = async || {
            let mut command = scratch.sealed_command(&self.program);
            command.args(self.asks_for_version);
            let allowance = Allowance {
                folder: Some(scratch.path()),
                ..Allowance::default()
            };
            let printed = renderer::run(context, "`kustomize version`", command, &allowance).await;
            Some(printed.ok()?.text.clone())
        };
        VERSION.get_or_init(ask).await.as_deref()
    }
}
