//! From a helmfile to the drafts of its units: one for each release in each environment.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
};

use futures_util::{FutureExt, future::LocalBoxFuture};

use super::{
    Unit,
    declare::{DeclareContext, FileDeclarer, UnitDraft},
    helm::{CrdPolicy, HelmFlags, ReleaseOptions, ValueReuse, add_release},
    implied_namespace,
};
pub use crate::source::helmfile::AllowedVariables;
use crate::{
    model::{ClusterRef, Finding, ObjectKey, Rule, UnitId},
    repo::Tree,
    source::{
        helm::Helm,
        helmfile::{self, Helmfile, HelmfileOutcome, HelmfileRelease, ReleaseAction, UpgradeFlags},
    },
};

/// No cluster serves it. It only keeps these units' identities apart from all others.
pub const GROUP: &str = "helmfile.io";

/// What the user says of how helmfile is run.
#[derive(Clone, Debug, Default)]
pub struct HelmfileSetup {
    /// Without any, it is helmfile's default.
    pub environments: Vec<String>,
    pub variables: AllowedVariables,
    /// The kubeconfig context that the options name.
    pub context: Option<String>,
    /// For a release that names none.
    pub namespace: Option<String>,
}

/// `helmfile.yaml`, `helmfile.yaml.gotmpl` and `helmfile.d`.
pub struct Helmfiles;

impl FileDeclarer for Helmfiles {
    fn declaration_around<'a>(&self, file: &'a Path) -> Option<&'a Path> {
        helmfile::entry_of(file)
    }

    fn recognizes(&self, tree: &Tree, file: &Path) -> bool {
        let read = || tree.read_reference(Path::new(""), file);
        helmfile::entry_of(file).is_some()
            || read().is_ok_and(|file| helmfile::is_like_a_helmfile(&file.text))
    }

    fn key(&self, path: &Path) -> ObjectKey {
        ObjectKey::new(GROUP, "Helmfile", None, &path.to_string_lossy())
    }

    fn declare<'a>(
        &'a self,
        path: &'a Path,
        context: &'a DeclareContext<'a>,
    ) -> LocalBoxFuture<'a, Vec<UnitDraft>> {
        declare(path, context).boxed_local()
    }
}

async fn declare(path: &Path, context: &DeclareContext<'_>) -> Vec<UnitDraft> {
    let setup = &context.setup.helmfile;
    let mut environments: Vec<_> = setup
        .environments
        .iter()
        .map(|name| Some(&**name))
        .collect();
    if environments.is_empty() {
        environments.push(None);
    }

    let mut drafts: Vec<UnitDraft> = Vec::new();
    for environment in environments {
        let helmfile = Helmfile {
            tree: context.tree,
            path,
            environment,
            variables: &setup.variables,
        };
        let drafter = Drafter {
            helmfile: &helmfile,
            context,
            taken: drafts.iter().map(|draft| draft.unit.id.clone()).collect(),
        };
        drafts.extend(drafter.drafts(helmfile.evaluate(&context.rendering).await));
    }
    drafts
}

/// Drafts the units of one environment.
struct Drafter<'a> {
    helmfile: &'a Helmfile<'a>,
    context: &'a DeclareContext<'a>,
    /// The units of the environments before it.
    taken: HashSet<UnitId>,
}

impl Drafter<'_> {
    fn drafts(&self, evaluation: HelmfileOutcome) -> Vec<UnitDraft> {
        let mut own = self.own_draft();
        own.add_source(evaluation.files);
        for finding in evaluation.findings {
            own.report(match self.helmfile.environment {
                Some(name) => finding.prefixed(&format!("environment `{name}`")),
                None => finding,
            });
        }

        let mut drafts = vec![own];
        let mut stage_before = Vec::new();
        for stage in evaluation.stages.into_iter().filter(|all| !all.is_empty()) {
            let ids = stage.iter().map(|one| (one.id.clone(), self.id_of(one)));
            let ids: HashMap<_, _> = ids.collect();
            for release in stage {
                let needed = release.needs.iter().filter_map(|need| ids.get(need));
                let depends_on = needed.chain(&stage_before).cloned().collect();
                drafts.push(self.release_draft(release, depends_on));
            }
            stage_before = ids.into_values().collect();
        }
        drafts
    }

    /// It has no objects, but reads the helmfile's files and says what is wrong with them. A change
    /// to those touches only the releases whose descriptions then differ.
    fn own_draft(&self) -> UnitDraft {
        let Helmfile { tree, path, .. } = self.helmfile;
        let key = ObjectKey {
            namespace: self.helmfile.environment.map(Into::into),
            ..Helmfiles.key(path)
        };
        UnitDraft::new(Unit {
            id: UnitId::declared(self.context.home.clone(), key),
            label: self.label(tree.shown(path)),
            is_generator: true,
            ..Unit::default()
        })
    }

    fn release_draft(&self, release: HelmfileRelease, depends_on: Vec<UnitId>) -> UnitDraft {
        let namespace = self.namespace_of(&release);
        let qualifier = namespace.map(|name| format!("{name}/")).unwrap_or_default();
        let mut draft = UnitDraft::new(Unit {
            id: self.id_of(&release),
            label: self.label(format!("release {qualifier}{}", release.name)),
            namespace: namespace.map(Into::into),
            cascades: true,
            installed_as: Some(release.name.clone()),
            declared_at: Some(release.origin),
            ..Unit::default()
        });
        draft.depends_on = depends_on;
        draft.spec = Some(release.description);

        match release.action {
            ReleaseAction::Install(helm) => deploy_with_helm(&mut draft, *helm, &release.flags),
            // A release that is merely left out stays in the cluster. This one loses all it had.
            ReleaseAction::Uninstall => draft.unit.installed_as = None,
            ReleaseAction::Unknown(files) => draft.add_source(*files),
        }
        if release.has_hooks {
            let message = "helmfile's hooks never run, so what they do is not part of the check";
            draft.report(Finding::note(Rule::Assumed, message));
        }
        draft
    }

    fn label(&self, name: String) -> String {
        match self.helmfile.environment {
            Some(environment) => format!("{name} in {environment}"),
            None => name,
        }
    }

    fn namespace_of<'a>(&'a self, release: &'a HelmfileRelease) -> Option<&'a str> {
        let default = self.context.setup.helmfile.namespace.as_deref();
        release.namespace.as_deref().or(default)
    }

    fn id_of(&self, release: &HelmfileRelease) -> UnitId {
        let key = ObjectKey::new(GROUP, "Release", self.namespace_of(release), &release.name);
        let mut id = UnitId::declared(self.cluster_of(release), key);
        // One cluster cannot have the same release in two environments.
        if let Some(name) = self.helmfile.environment
            && self.taken.contains(&id)
        {
            id.cluster = ClusterRef::Unmapped(name.into());
        }
        id
    }

    /// The helmfile comes with the change, so it reaches only the contexts that the user has named.
    fn cluster_of(&self, release: &HelmfileRelease) -> ClusterRef {
        let DeclareContext { mappings, home, .. } = self.context;
        let named = |name: &str| {
            mappings
                .iter()
                .find(|one| one.name.as_deref() == Some(name))
        };

        let Some(wanted) = &release.kube_context else {
            return match self.helmfile.environment.and_then(named) {
                Some(mapping) => ClusterRef::Context(mapping.context.clone()),
                None => (*home).clone(),
            };
        };
        let listed = mappings.iter().find(|mapping| mapping.context == *wanted);
        match named(wanted).or(listed) {
            Some(mapping) => ClusterRef::Context(mapping.context.clone()),
            None if self.context.setup.helmfile.context.as_ref() == Some(wanted) => {
                ClusterRef::Default
            }
            None => ClusterRef::Unmapped(wanted.clone()),
        }
    }
}

fn deploy_with_helm(draft: &mut UnitDraft, chart: Helm, flags: &UpgradeFlags) {
    let unit = &mut draft.unit;
    unit.create_namespace = flags.create_namespace;
    if flags.create_namespace
        && let Some(namespace) = &unit.namespace
    {
        let origin = unit.declared_at.clone();
        unit.manifests.push(implied_namespace(namespace, origin));
    }
    add_release(draft, chart, ReleaseOptions::of_command(helm_flags(flags)));
}

fn helm_flags(flags: &UpgradeFlags) -> HelmFlags {
    HelmFlags {
        method: flags.server_side.map(Into::into),
        force_conflicts: flags.force_conflicts,
        force_replace: flags.force,
        take_ownership: flags.take_ownership,
        no_hooks: flags.no_hooks,
        skip_schema_validation: flags.skip_schema_validation,
        wait: flags.wait,
        crds: if flags.skip_crds {
            CrdPolicy::Skip
        } else {
            CrdPolicy::Create
        },
        values: if flags.reuse_values {
            ValueReuse::Reuse
        } else {
            ValueReuse::Reset
        },
    }
}
