//! For each cause of a denial, the write or deletion of the change that removes it.

use k8s_openapi::api::core::v1::LimitRange;
use serde_json::Value;

use super::{Event, Provider, Viewpoint, alterations::ADMISSION, quotas};
use crate::{
    k8s::{
        limit_range::{Breach, Limits},
        pod_security::SecurityLevel,
        quota::Quota,
        service::addresses_of,
        usage::PodTraits,
        wording::{Cause, Denial},
    },
    model::{FieldPath, Lookup, Object, ObjectKey, Resource},
};

const LIFTS: &str = "lifts that";

/// What removes the cause of a denial.
pub struct Relief<'a> {
    pub provider: Provider<'a>,
    /// What it does, to end a sentence that starts with its object.
    pub does: &'static str,
    /// The field of the denied object that the cause is about, if there is just one.
    pub field: Option<FieldPath>,
}

impl<'a> Viewpoint<'a> {
    /// `object` is what was denied: the step's own, or one that its controller creates.
    pub fn relief(&self, denial: &Denial, object: &Value) -> Option<Relief<'a>> {
        let at = |field| Some(FieldPath::of(field));
        let (provider, does, field) = match &denial.cause {
            Cause::Fields(_) => {
                let (provider, field) = self.freed_address(denial, object)?;
                (provider, "gives up the port", Some(field))
            }
            Cause::DefaultTaken { holder } => (
                self.freed_default(holder)?,
                "gives up being the default",
                at("globalDefault"),
            ),
            Cause::NotResizable => (
                self.expansion()?,
                "lets claims grow",
                at("spec.resources.requests.storage"),
            ),
            Cause::PodSecurity { refused_from } => (self.lower_level(*refused_from)?, LIFTS, None),
            Cause::LimitRange { breaches } => (self.wider_range(breaches)?, LIFTS, None),
            Cause::QuotaNeedsResources { quota, resources } => {
                (self.quota_without(quota, resources)?, LIFTS, None)
            }
            Cause::NoCoveringQuota { .. } => (
                self.covering_quota(&denial.cause, object)?,
                "is the quota that it needs",
                None,
            ),
            Cause::Policy { policy, binding } => {
                (self.deleted_policy(policy, binding)?, "is deleted", None)
            }
            _ => return None,
        };
        Some(Relief {
            provider,
            does,
            field,
        })
    }

    fn freed_default(&self, holder: &str) -> Option<Provider<'a>> {
        let key = ObjectKey::new("scheduling.k8s.io", "PriorityClass", None, holder);
        self.once(&key, |class| {
            class.is_none_or(|class| !class.is_true("globalDefault"))
        })
    }

    fn lower_level(&self, refused_from: SecurityLevel) -> Option<Provider<'a>> {
        self.once(
            &ObjectKey::of_namespace(self.step.namespace()?),
            |namespace| {
                let level = namespace.and_then(SecurityLevel::enforced_in);
                level.is_some_and(|level| level < refused_from)
            },
        )
    }

    fn quota_without(&self, name: &str, resources: &[String]) -> Option<Provider<'a>> {
        self.once(&quotas::key_of(self.step.namespace()?, name), |quota| {
            let quota = Quota::of(quota.unwrap_or(&Value::Null));
            quota.is_some_and(|quota| resources.iter().all(|name| !quota.hard.contains_key(name)))
        })
    }

    fn deleted_policy(&self, policy: &str, binding: &str) -> Option<Provider<'a>> {
        let deletion = |kind, name| {
            self.once(&ObjectKey::new(ADMISSION, kind, None, name), |object| {
                object.is_none()
            })
        };
        deletion("ValidatingAdmissionPolicyBinding", binding)
            .or_else(|| deletion("ValidatingAdmissionPolicy", policy))
    }

    fn freed_address(&self, denial: &Denial, service: &Value) -> Option<(Provider<'a>, FieldPath)> {
        if denial.already_allocated.is_empty() {
            return None;
        }
        let Lookup::Found(holders) = self.timeline.address_holders() else {
            return None;
        };

        for named in addresses_of(service) {
            if denial.already_allocated.contains(&named.field)
                && let Some(holder) = holders.get(&named.address)
                && let Some(release) = self.release_of(holder, &named.address)
            {
                return Some((release, named.field));
            }
        }
        None
    }

    /// The live claim has the class, even if its manifest leaves that to the default.
    fn expansion(&self) -> Option<Provider<'a>> {
        let Lookup::Found(claim) = self.timeline.live(self.step) else {
            return None;
        };
        let name = claim.optional_text("spec.storageClassName")?;
        let key = ObjectKey::new("storage.k8s.io", "StorageClass", None, name);
        self.once(&key, |class| {
            class.is_some_and(|class| class.is_true("allowVolumeExpansion"))
        })
    }

    /// Each bound that was breached must be that of one range, and be gone or wide enough.
    fn wider_range(&self, breaches: &[Breach]) -> Option<Provider<'a>> {
        let widens = |event: &Event<'_>| {
            let live = self
                .timeline
                .facts
                .object(&Resource::of::<LimitRange>(), event.key());
            let Lookup::Found(Some(old)) = live.map(|live| Limits::of(&live)) else {
                return false;
            };
            let Some(new) = Limits::of(event.result().unwrap_or(&Value::Null)) else {
                return false;
            };
            !breaches.is_empty()
                && breaches
                    .iter()
                    .all(|breach| old.is_breached_by(breach) && new.allows(breach))
        };

        let ranges = self
            .timeline
            .altering_all("LimitRange", self.step.namespace()?);
        self.soonest(ranges.filter(widens))
    }

    fn covering_quota(&self, cause: &Cause, pod: &Value) -> Option<Provider<'a>> {
        let needs_scopes = *cause == Cause::NoCoveringQuota { needs_scopes: true };
        let traits = PodTraits::of(&pod["spec"]);
        let covers =
            |quota: Quota| quota.counts(Some(&traits)) && (quota.has_scopes() || !needs_scopes);

        let quotas = self
            .timeline
            .altering_all("ResourceQuota", self.step.namespace()?);
        self.soonest(quotas.filter(|event| event.result().and_then(Quota::of).is_some_and(covers)))
    }
}
