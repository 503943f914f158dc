//! Steps that alter the rules for other steps: policies and their parameters, quotas, LimitRanges
//! and the labels of namespaces. The cluster still judges those others by the old rules.

use serde_json::Value;

use super::{Event, Order, Step, Timeline};
use crate::{
    deployer::Conduct,
    k8s::{
        admission::{covers, covers_pods},
        selector::picks_parameter,
        wording::Cause,
        workload::Workload,
    },
    model::{Lookup, Object, ObjectKey},
};

pub const ADMISSION: &str = "admissionregistration.k8s.io";

/// The ways in which an object sets rules for others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuleKind {
    NamespaceLabels,
    Quota,
    LimitRange,
    Webhooks,
    Policy,
    PolicyBinding,
    /// An object of any kind that a binding hands to its policy.
    PolicyParameter,
}

/// A step that sets rules.
#[derive(Clone, Copy)]
pub struct Alteration<'a> {
    pub step: &'a Step<'a>,
    pub kind: RuleKind,
}

impl RuleKind {
    /// Never a parameter, which its kind does not show.
    pub fn of(step: &Step<'_>) -> Option<Self> {
        match (step.key.group.as_str(), step.key.kind.as_str()) {
            ("", "Namespace") => Some(Self::NamespaceLabels),
            ("", "ResourceQuota") => Some(Self::Quota),
            ("", "LimitRange") => Some(Self::LimitRange),
            (ADMISSION, kind) if kind.ends_with("WebhookConfiguration") => Some(Self::Webhooks),
            (ADMISSION, kind) if kind.ends_with("Binding") => Some(Self::PolicyBinding),
            (ADMISSION, _) => Some(Self::Policy),
            _ => None,
        }
    }
}

impl<'a> Alteration<'a> {
    /// `admission` holds the live policies and bindings, by which parameters are known.
    pub fn of(step: &'a Step<'a>, admission: &[Value]) -> Option<Self> {
        let kind = match RuleKind::of(step) {
            Some(kind) => kind,
            None if is_parameter(step, admission) => RuleKind::PolicyParameter,
            None => return None,
        };
        Some(Self { step, kind })
    }

    /// The one outside which it affects nothing, if there is such.
    pub fn namespace(&self) -> Option<&'a str> {
        match self.kind {
            RuleKind::NamespaceLabels => Some(&self.step.key.name),
            RuleKind::Quota | RuleKind::LimitRange => self.step.namespace(),
            RuleKind::Webhooks
            | RuleKind::Policy
            | RuleKind::PolicyBinding
            | RuleKind::PolicyParameter => None,
        }
    }

    /// Those that can affect the step, of `all` in the order of their namespaces.
    pub fn around<'s>(step: &Step<'_>, all: &'s [Self]) -> impl Iterator<Item = &'s Self> {
        let with_namespace = |namespace: Option<&str>| {
            let from_there = &all[all.partition_point(|one| one.namespace() < namespace)..];
            &from_there[..from_there.partition_point(|one| one.namespace() == namespace)]
        };
        let own = step.namespace().map(|name| with_namespace(Some(name)));
        with_namespace(None).iter().chain(own.unwrap_or_default())
    }

    /// Whether it is in force, and may matter, by the time that `other` or its Pods are admitted.
    pub fn affects(&self, timeline: &Timeline<'_>, other: &Step<'_>, conduct: &Conduct) -> bool {
        if other.key.group == ADMISSION || other.index == self.step.index {
            return false;
        }
        // A controller creates Pods for as long as it takes.
        self.applies_to(timeline, other)
            && (has_pods(other)
                || Order::of(Event::Write(self.step), other, conduct) != Order::Never)
    }

    /// Whether its live version is the very thing that refused.
    pub fn is_behind(&self, cause: &Cause) -> bool {
        let name = &self.step.key.name;
        match (self.kind, cause) {
            (RuleKind::NamespaceLabels, Cause::PodSecurity { .. } | Cause::Policy { .. })
            | (
                RuleKind::LimitRange,
                Cause::LimitRange { .. } | Cause::QuotaNeedsResources { .. },
            )
            | (RuleKind::Quota, Cause::QuotaNeedsResources { .. })
            | (RuleKind::PolicyParameter, Cause::Policy { .. }) => true,
            (RuleKind::Policy, Cause::Policy { policy, .. }) => policy == name,
            (RuleKind::PolicyBinding, Cause::Policy { binding, .. }) => binding == name,
            _ => false,
        }
    }

    fn applies_to(&self, timeline: &Timeline<'_>, other: &Step<'_>) -> bool {
        if other.resource().is_none() {
            return false;
        }
        let shares_namespace = other.namespace() == self.step.namespace();
        match self.kind {
            RuleKind::NamespaceLabels => other.namespace() == Some(&self.step.key.name),
            RuleKind::Quota => shares_namespace && may_count(self.step.object(), other),
            RuleKind::LimitRange => {
                shares_namespace
                    && (has_pods(other)
                        || other.key.is("", "Pod")
                        || other.key.is("", "PersistentVolumeClaim"))
            }
            RuleKind::Webhooks => {
                let mut webhooks = self.step.object().list("webhooks").iter();
                webhooks.any(|webhook| reaches(webhook.list("rules"), other))
            }
            RuleKind::Policy | RuleKind::PolicyBinding => match self.new_policy(timeline) {
                Some(policy) => reaches(policy.list("spec.matchConstraints.resourceRules"), other),
                // The live version may have covered anything.
                None => true,
            },
            RuleKind::PolicyParameter => true,
        }
    }

    /// The policy that this is or binds, if the repository's version is the only one.
    fn new_policy<'t>(&self, timeline: &'t Timeline<'_>) -> Option<&'t Value> {
        let key = &self.step.key;
        let name = self
            .step
            .object()
            .optional_text("spec.policyName")
            .unwrap_or(&key.name);
        let key = ObjectKey::new(ADMISSION, key.kind.trim_end_matches("Binding"), None, name);

        let policy = timeline.writing(&key).last()?;
        let is_only_version =
            !policy.is_checked() || matches!(timeline.live(policy), Lookup::Absent);
        is_only_version.then_some(policy.object())
    }
}

/// A limit on any kind but Pods has that kind's plural in its name, or is on storage.
fn may_count(quota: &Value, step: &Step<'_>) -> bool {
    let mut limits = quota.entries("spec.hard");
    let plural = step.resource().map_or("", |resource| &resource.plural);
    has_pods(step)
        || step.key.is("", "Pod")
        || step.key.is("", "PersistentVolumeClaim")
        || limits.any(|(name, _)| name.contains(plural))
}

fn has_pods(step: &Step<'_>) -> bool {
    Workload::of(step.object()).is_some()
}

/// Whether the rules of a webhook or policy cover the step or its Pods.
fn reaches(rules: &[Value], step: &Step<'_>) -> bool {
    let covers_object = step
        .resource()
        .is_some_and(|resource| covers(rules, resource));
    covers_object || (has_pods(step) && covers_pods(rules))
}

fn is_parameter(step: &Step<'_>, admission: &[Value]) -> bool {
    admission
        .iter()
        .any(|binding| picks(binding, step) && policy_takes_kind_of(binding, step, admission))
}

fn picks(binding: &Value, step: &Step<'_>) -> bool {
    let reference = binding.at("spec.paramRef");
    let namespace = reference.optional_text("namespace");
    reference.is_object()
        && (namespace.is_none() || namespace == step.namespace())
        && picks_parameter(reference, step.object())
}

fn policy_takes_kind_of(binding: &Value, step: &Step<'_>, admission: &[Value]) -> bool {
    admission.iter().any(|policy| {
        let parameter = policy.at("spec.paramKind");
        policy.name() == binding.text("spec.policyName")
            && step.key.is(parameter.group(), parameter.kind())
    })
}
