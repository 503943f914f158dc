//! A stand-in answers for a new namespace only as far as admission treats the two alike.

use serde_json::Value;

use crate::{
    k8s::{admission::webhooks, pod_security::SecurityLevel, selector::selects, wording::Cause},
    model::{Finding, Object, Rule, list_some},
};

const POLICY_SELECTORS: [&str; 2] = [
    "spec.matchResources.namespaceSelector",
    "spec.matchConstraints.namespaceSelector",
];

/// The stand-in beside one new namespace.
pub struct Likeness<'a> {
    pub stand_in: &'a Value,
    pub new: Value,
    /// The target's webhook configurations, policies and bindings.
    pub admission: &'a [Value],
}

/// The namespace selector of a webhook, policy or binding.
struct NamedSelector<'a> {
    owner: &'a str,
    selector: &'a Value,
}

impl Likeness<'_> {
    /// Whether a denial comes only from the stand-in's labels, quota or limits.
    pub fn is_stand_ins_own(&self, cause: &Cause) -> bool {
        match cause {
            Cause::QuotaExceeded { .. }
            | Cause::QuotaNeedsResources { .. }
            | Cause::NoCoveringQuota { .. }
            | Cause::LimitRange { .. } => true,
            Cause::PodSecurity { .. } => match SecurityLevel::enforced_in(&self.new) {
                Some(SecurityLevel::Privileged) => true,
                level => {
                    SecurityLevel::enforced_in(self.stand_in)
                        > level.max(Some(SecurityLevel::Privileged))
                }
            },
            Cause::Webhook { name } => self.spares_the_new(name),
            Cause::Policy { policy, binding } => {
                self.spares_the_new(policy) || self.spares_the_new(binding)
            }
            _ => false,
        }
    }

    /// The webhooks that see one namespace and not the other. No rehearsal makes up for those.
    pub fn differing_webhooks(&self) -> Vec<&str> {
        self.differing(self.webhook_selectors())
    }

    /// The same, with the policies and Pod Security.
    pub fn differing_admission(&self) -> Vec<&str> {
        let mut names = self.differing_webhooks();
        names.extend(self.differing(self.policy_selectors()));
        if SecurityLevel::enforced_in(self.stand_in) != SecurityLevel::enforced_in(&self.new) {
            names.push("Pod Security");
        }
        names
    }

    pub fn finding(&self, differing: &[&str]) -> Option<Finding> {
        if differing.is_empty() {
            return None;
        }
        let message = format!(
            "the labels of the stand-in {} differ from those of {} in a way that matters to {}",
            self.stand_in.name(),
            self.new.name(),
            list_some(differing, 8)
        );
        let hint = "label the stand-in like the new namespace; \
                    --rehearse covers policies and Pod Security";
        Some(Finding::warning(Rule::StandInDiffers, message).hint(hint))
    }

    fn spares_the_new(&self, owner: &str) -> bool {
        let mut selectors = self
            .webhook_selectors()
            .into_iter()
            .chain(self.policy_selectors());
        selectors.any(|named| named.owner == owner && !selects(named.selector, &self.new))
    }

    fn differing<'s>(&self, selectors: Vec<NamedSelector<'s>>) -> Vec<&'s str> {
        let mut owners = Vec::new();
        for NamedSelector { owner, selector } in selectors {
            if selects(selector, self.stand_in) != selects(selector, &self.new) {
                owners.push(owner);
            }
        }
        owners.dedup();
        owners
    }

    fn webhook_selectors(&self) -> Vec<NamedSelector<'_>> {
        let mut selectors = Vec::new();
        for (webhook, _) in webhooks(self.admission) {
            selectors.push(NamedSelector {
                owner: webhook.text("name"),
                selector: &webhook["namespaceSelector"],
            });
        }
        selectors
    }

    fn policy_selectors(&self) -> Vec<NamedSelector<'_>> {
        let mut selectors = Vec::new();
        for object in self.admission {
            for path in POLICY_SELECTORS {
                selectors.push(NamedSelector {
                    owner: object.name(),
                    selector: object.at(path),
                });
            }
        }
        selectors
    }
}
