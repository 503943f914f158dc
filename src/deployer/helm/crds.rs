//! Which of a chart's `crds/` are sent, and what follows for the rest of the release.

use serde_json::Value;

use super::{ApplyMethod, CrdPolicy, HelmDeploy, HelmUser, hooks::is_hook};
use crate::{
    model::{Finding, Kinds, Manifest, Object, Resource, Rule},
    yaml,
};

/// The contents of `crds/`.
#[derive(Default)]
pub struct Definitions {
    pub sent: Vec<Manifest>,
    pub unsent: Vec<Manifest>,
}

impl Definitions {
    pub fn sort_out(all: Vec<Manifest>, deploy: &HelmDeploy, served: &Kinds) -> Self {
        let is_sent = |object: &Value| match deploy.flags.crds {
            CrdPolicy::Skip => false,
            _ if !object.is_crd() => deploy.user != HelmUser::Controller,
            CrdPolicy::Create if deploy.method == ApplyMethod::ClientSide => {
                !exists(object, served)
            }
            CrdPolicy::Create | CrdPolicy::Replace => true,
        };
        let (sent, unsent) = all
            .into_iter()
            .partition(|manifest| is_sent(&manifest.object));
        Self { sent, unsent }
    }

    /// Tells each object whose CRD stays as it is, since that may be why it is refused.
    pub fn explain_to(&self, manifests: &mut [Manifest]) {
        for Manifest {
            object, findings, ..
        } in manifests
        {
            if self.unsent.iter().any(|crd| defines(&crd.object, object)) {
                let message = "its CRD in crds/ is not sent, so the cluster's own decides";
                findings.push(Finding::note(Rule::NotSent, message));
            }
        }
    }

    /// What `crds/` creates has none of the release's marks, so no template can have it too.
    pub fn refuse_copies_among(&self, manifests: &mut [Manifest], served: &Kinds) {
        for Manifest {
            object, findings, ..
        } in manifests
        {
            let is_created = |crd: &Manifest| crd.object.name() == object.name();
            let is_new_crd = object.is_crd() && !is_hook(object) && !exists(object, served);
            if is_new_crd && self.sent.iter().any(is_created) {
                let message =
                    "crds/ creates it first, without the ownership metadata of the release";
                let hint = "keep it either in crds/ or among the templates";
                findings.push(Finding::error(Rule::SharedResource, message).hint(hint));
            }
        }
    }

    /// For the CRDs that come with an upgrade by the command, which has no flag to send them.
    pub fn never_created(&self, served: &Kinds) -> Vec<Finding> {
        let mut findings = Vec::new();
        for Manifest { object, origin, .. } in &self.unsent {
            if object.is_crd() && !exists(object, served) {
                let message = format!(
                    "the cluster lacks the CRD {}, and an upgrade sends nothing from crds/",
                    object.name()
                );
                let hint = "apply it before the upgrade, or move it among the templates";
                let mut finding = Finding::warning(Rule::NotSent, message).hint(hint);
                finding.place = origin.as_ref().map(|origin| yaml::locate(origin, None));
                findings.push(finding);
            }
        }
        findings
    }
}

/// Those that the CRDs among `objects` add to the kinds that are served.
pub fn new_kinds<'a>(objects: impl Iterator<Item = &'a Value>, served: &Kinds) -> Vec<Resource> {
    let mut kinds = Vec::new();
    for crd in objects.filter(|object| object.is_crd()) {
        for version in crd.list("spec.versions") {
            let resource = Resource::defined_by(crd, version.text("name"));
            if version.is_true("served") && !served.named(&resource.kind).contains(&resource) {
                kinds.push(resource);
            }
        }
    }
    kinds
}

fn exists(crd: &Value, served: &Kinds) -> bool {
    let resource = served.preferred(crd.text("spec.group"), crd.text("spec.names.kind"));
    resource.is_some()
}

fn defines(crd: &Value, object: &Value) -> bool {
    object.is(crd.text("spec.group"), crd.text("spec.names.kind"))
}
