//! What a repository deploys, as far as that shows without a cluster and without any host.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde_json::Value;

use super::{COMMAND_TIMEOUT, job::Job};
use crate::{
    deployer::{Unit, helmfile},
    discover::Loaded,
    k8s::kyverno::is_policy,
    model::{ClusterRef, Provenance, Role, count},
    repo::url::NO_HOST,
    run,
    source::{kyverno, not_on_path},
    system::{program, stop::Stop},
};

const RENDERERS: [&str; 3] = ["helm", "helmfile", "kustomize"];

/// The units of one repository.
pub struct Inventory(pub Loaded);

impl Inventory {
    pub async fn take(job: &mut Job) -> Result<Self> {
        job.settings.load.allowed_hosts = vec![NO_HOST.into()];
        let stop = Stop::on_signal_or_after(COMMAND_TIMEOUT)?;
        let clusters = run::Clusters::offline(&job.settings, &stop);
        Ok(Self(
            run::render(&job.settings, &job.scope()?, &clusters, &stop).await,
        ))
    }

    pub fn objects(&self) -> impl Iterator<Item = &Value> {
        let manifests = self.0.units.iter().flat_map(|unit| &unit.manifests);
        manifests.map(|manifest| &manifest.object)
    }

    /// Those that are deployed, whether or not they could be rendered.
    pub fn units(&self) -> impl Iterator<Item = &Unit> {
        self.0.units.iter().filter(|unit| {
            unit.is_opaque
                || unit
                    .manifests
                    .iter()
                    .any(|manifest| manifest.role == Role::Check)
        })
    }

    /// "14 Applications, 2 folders".
    pub fn summary(&self) -> String {
        let mut numbers = BTreeMap::<_, usize>::new();
        for unit in self.units() {
            let noun = match &unit.id.provenance {
                Provenance::Declared { by, .. } => by.kind.as_str(),
                Provenance::Folder(_) | Provenance::Listed(..) => "undeclared folder",
                Provenance::LooseFiles => "set",
            };
            *numbers.entry(noun).or_default() += 1;
        }

        let parts = numbers.into_iter().map(|(noun, number)| match noun {
            "set" => "plain manifests".into(),
            _ => count(number, noun),
        });
        Vec::from_iter(parts).join(", ")
    }

    pub fn unmapped_clusters(&self) -> BTreeSet<&str> {
        let clusters = self.units().filter_map(|unit| match &unit.id.cluster {
            ClusterRef::Unmapped(name) => Some(name.as_str()),
            ClusterRef::Default | ClusterRef::Context(_) => None,
        });
        clusters.collect()
    }

    /// Those that it needs, and that GitHub's runners do not come with.
    pub fn unusual_programs(&self) -> Vec<&'static str> {
        let is_of_a_helmfile = |unit: &Unit| matches!(&unit.id.provenance, Provenance::Declared { by, .. } if by.group == helmfile::GROUP);

        let mut programs = Vec::new();
        if self.0.units.iter().any(is_of_a_helmfile) {
            programs.push("helmfile");
        }
        if self.objects().any(is_policy) {
            programs.push(kyverno::PROGRAM);
        }
        programs
    }

    /// Those that this repository has a use for.
    pub fn missing_programs(&self) -> Vec<&'static str> {
        let mut missing = RENDERERS.to_vec();
        missing.retain(|name| {
            let words = not_on_path(name);
            self.0
                .findings
                .iter()
                .any(|finding| finding.message.contains(&words))
        });

        if self.objects().any(is_policy) && program::find(kyverno::PROGRAM).is_none() {
            missing.push(kyverno::PROGRAM);
        }
        missing
    }
}
