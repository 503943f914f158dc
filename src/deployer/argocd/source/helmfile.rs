//! A plugin that only runs `helmfile template --include-crds`. Argo CD deploys what that prints, so
//! the releases are no units of their own, and Helm installs none.

use std::collections::BTreeMap;

use super::{ApplicationSource, RepoServer, SourceFolder, variables::BUILD_VARIABLES};
use crate::{
    deployer::declare::UnitDraft,
    repo::Obstacle,
    source::helmfile::{self, AllowedVariables, Helmfile, ReleaseAction},
};

/// Argo CD puts this before the name of each variable in `plugin.env`.
const PREFIX: &str = "ARGOCD_ENV_";
const ENVIRONMENT_VARIABLE: &str = "HELMFILE_ENVIRONMENT";

impl RepoServer<'_> {
    pub(super) async fn add_helmfile(
        &self,
        source: &ApplicationSource,
        folder: &SourceFolder,
        draft: &mut UnitDraft,
    ) -> Result<(), Obstacle> {
        let Some(path) = helmfile::entry_in(&folder.tree, &folder.path) else {
            folder.watch([folder.path.clone()], draft);
            let why = format!("the path `{}` has no helmfile", source.path);
            return Err(Obstacle::Unsupported(why));
        };

        let variables = self.plugin_variables(source);
        let environment = variables.given.get(ENVIRONMENT_VARIABLE);
        let helmfile = Helmfile {
            tree: &folder.tree,
            path: &path,
            environment: environment.map(String::as_str),
            variables: &variables,
        };
        let evaluation = helmfile.evaluate(&self.context.rendering).await;

        draft.add_source(evaluation.files);
        for finding in evaluation.findings {
            draft.report(finding);
        }
        for release in evaluation.stages.into_iter().flatten() {
            match release.action {
                ReleaseAction::Install(mut helm) => {
                    if release.flags.skip_schema_validation {
                        helm.flags.push("--skip-schema-validation".into());
                    }
                    draft.add_source(*helm);
                }
                ReleaseAction::Unknown(files) => draft.add_source(files.about(&release.name)),
                ReleaseAction::Uninstall => {}
            }
        }
        Ok(())
    }

    /// Such plugins commonly take the prefix off again, so each of `plugin.env` has both names.
    fn plugin_variables(&self, source: &ApplicationSource) -> AllowedVariables {
        let mut given = BTreeMap::new();
        for variable in source.plugin_variables() {
            let value = self.expand(&variable.value, source);
            given.insert(format!("{PREFIX}{}", variable.name), value.clone());
            given.insert(variable.name.clone(), value);
        }
        for name in BUILD_VARIABLES {
            given.insert(name.into(), self.expand(&format!("${name}"), source));
        }
        AllowedVariables {
            given,
            ..AllowedVariables::default()
        }
    }
}
