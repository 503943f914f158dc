//! The cluster's webhooks that an object would meet, and that a sandbox has not asked.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    k8s::admission::{webhooks, would_call},
    model::{Finding, Object, Resource, Rule, list_some},
};

/// Webhooks by name.
#[derive(Default)]
pub struct UnaskedWebhooks<'a> {
    names: BTreeSet<&'a str>,
    /// The first of them that may alter the object.
    pub mutating: Option<&'a str>,
    /// Their configurations could not be read.
    are_unknown: bool,
}

impl<'a> UnaskedWebhooks<'a> {
    pub fn none() -> Self {
        Self::default()
    }

    pub fn unknown() -> Self {
        Self {
            are_unknown: true,
            ..Self::default()
        }
    }

    pub fn add_those_for(
        &mut self,
        configurations: &'a [Value],
        resource: &Resource,
        object: &Value,
        namespace: Option<&Value>,
    ) {
        for (webhook, mutates) in webhooks(configurations) {
            if would_call(webhook, resource, object, namespace) {
                self.names.insert(webhook.text("name"));
                if mutates {
                    self.mutating.get_or_insert(webhook.text("name"));
                }
            }
        }
    }

    /// `None` if the object would meet none.
    pub fn finding(&self) -> Option<Finding> {
        let which = if self.are_unknown {
            "their configurations could not be read".into()
        } else if self.names.is_empty() {
            return None;
        } else {
            list_some(&Vec::from_iter(&self.names), 8)
        };

        let message =
            format!("checked in a sandbox, so the cluster's webhooks were not asked: {which}");
        let hint =
            "only the cluster itself can ask them; for a new namespace, --stand-in-namespace does";
        Some(Finding::fallback(Rule::WebhooksNotAsked, message).hint(hint))
    }
}
