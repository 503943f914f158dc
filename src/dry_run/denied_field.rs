//! A policy's own message seldom names a field, but its expression does.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use serde_json::Value;
use tokio::sync::OnceCell;

use super::{DryRunner, answer::Answer};
use crate::{
    k8s::{
        policy::failed_rule,
        wording::{Cause, field_named_in},
    },
    model::Lookup,
    timeline::alterations::ADMISSION,
};

/// The policies that have denied something, each read once. Without the right to, there is none.
#[derive(Default)]
pub struct DenyingPolicies(Mutex<HashMap<String, Arc<OnceCell<Option<Value>>>>>);

impl DryRunner<'_> {
    /// Gives a policy's denial of `object` the field that the failed rule reads.
    pub(super) async fn name_the_denied_field(&self, answer: &mut Answer, object: &Value) {
        if let Answer::Refused { why, .. } = answer
            && let Some(denial) = &why.denial
            && let Cause::Policy { policy, .. } = &denial.cause
            && let Some(policy) = self.policy_named(policy).await
            && let Some(rule) = failed_rule(&policy, denial)
            && let Some(field) = field_named_in(&rule, object)
        {
            why.findings.first_mut().field = Some(field);
        }
    }

    pub(super) async fn policy_named(&self, name: &str) -> Option<Value> {
        let cell = {
            let mut known = self
                .policies
                .0
                .lock()
                .unwrap_or_else(PoisonError::into_inner);
            known.entry(name.into()).or_default().clone()
        };
        let read = async || {
            let policies = self
                .target
                .kinds
                .preferred(ADMISSION, "ValidatingAdmissionPolicy")?;
            match self.target.read(policies, None, name).await {
                Lookup::Found(policy) => Some(policy),
                Lookup::Absent | Lookup::Unknown(_) => None,
            }
        };
        cell.get_or_init(read).await.clone()
    }
}
