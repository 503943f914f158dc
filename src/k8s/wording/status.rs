//! What the status of a refused write means.

use kube::core::Status;
use serde_json::Value;
use vec1::Vec1;

use super::{
    Cause, Denial, OwnedField, fields, first_group, forbidden,
    outage::{judges_the_object, reason_in},
};
use crate::{
    k8s::need::{Need, NeedKind},
    model::{Failure, FieldPath, Object},
};

/// A status either judges the object, or says nothing about it.
#[derive(Debug, PartialEq)]
pub enum Meaning {
    Denied(Denial),
    Failed(Failure),
}

/// `manifest` is what was to be written, which tells where the keys in the server's paths end.
pub fn meaning_of(status: &Status, manifest: &Value) -> Meaning {
    let cause = match cause_of(status, manifest) {
        Ok(cause) => cause,
        Err(failure) => return Meaning::Failed(failure),
    };

    let message = match cause {
        Cause::Webhook { .. } => &status.message,
        _ => reason_in(&status.message),
    };
    let says_immutable = message.contains("is immutable") || message.contains("immutable field");
    Meaning::Denied(Denial {
        provokes_recreate: matches!(status.code, 409 | 422) || says_immutable,
        already_allocated: fields::already_allocated(status, manifest),
        ..Denial::new(cause, message)
    })
}

/// The cluster's range of Service addresses, from the refusal of one outside it.
pub fn service_range(status: &Status) -> Option<&str> {
    let (_, rest) = status.message.split_once("The range of valid IPs is ")?;
    rest.split([' ', '\n', ',', ']']).next()
}

/// Whether a refusal or a warning has these words in it.
pub fn repeats(status: Option<&Status>, warnings: &[String], words: &str) -> bool {
    let mut texts = warnings.iter().chain(status.map(|status| &status.message));
    texts.any(|text| text.contains(words))
}

fn cause_of(status: &Status, manifest: &Value) -> Result<Cause, Failure> {
    let message = status.message.as_str();

    // A webhook or policy picks its own code and may imitate any wording, so it is ruled out first.
    if let Some(cause) = denial_by_admission(message) {
        return Ok(cause);
    }
    if let Some(failure) = webhook_failure(message) {
        return Err(failure);
    }

    if matches!(status.code, 400 | 422 | 500)
        && let Ok(violations) = Vec1::try_from_vec(fields::undecodable(message, manifest))
    {
        return Ok(Cause::Fields(violations));
    }

    if let Some(what) = first_group(
        pattern!(r"^(?:\S+ \S+ is forbidden: )?insufficient quota to (match|consume)"),
        message,
    ) {
        return Ok(Cause::NoCoveringQuota {
            needs_scopes: what == "match",
        });
    }

    let server_error = || Failure::ServerError {
        code: status.code,
        message: reason_in(message).into(),
    };
    match status.code {
        403 => forbidden::cause_of(message),
        404 => Ok(what_is_missing(status, manifest)),
        // Without another cause, the live object has changed since it was read.
        409 => conflict(status, manifest).ok_or_else(server_error),
        413 => Ok(Cause::TooLarge),
        422 => Ok(Vec1::try_from_vec(fields::invalid(status, manifest))
            .map_or(Cause::Other, Cause::Fields)),
        _ if message.contains("request is too large") => Ok(Cause::TooLarge),
        429 | 500.. if !judges_the_object(message) => Err(server_error()),
        _ => Ok(Cause::Other),
    }
}

fn denial_by_admission(message: &str) -> Option<Cause> {
    let by_webhook = pattern!(r#"^admission webhook "([^"]*)" denied the request"#);
    if let Some(name) = first_group(by_webhook, message) {
        return Some(Cause::Webhook { name });
    }

    let by_policy = pattern!(
        r#"is forbidden: (?:ValidatingAdmissionPolicy|policy) ['"](?<policy>[^'"]*)['"]"#,
        r#"(?: with binding ['"](?<binding>[^'"]*)['"])? denied request"#
    );
    let found = by_policy.captures(message)?;
    Some(Cause::Policy {
        policy: found["policy"].into(),
        binding: found
            .name("binding")
            .map_or("", |binding| binding.as_str())
            .into(),
    })
}

fn webhook_failure(message: &str) -> Option<Failure> {
    let has_side_effects = pattern!(r#"^admission webhook "([^"]*)" does not support dry run"#);
    if let Some(webhook) = first_group(has_side_effects, message) {
        return Some(Failure::WebhookRefusesDryRun {
            webhook,
            message: message.into(),
        });
    }

    let is_down = pattern!(r#"^Internal error occurred: failed calling webhook "([^"]*)""#);
    let webhook = first_group(is_down, message)?;
    Some(Failure::WebhookDown {
        webhook,
        message: message.into(),
    })
}

fn what_is_missing(status: &Status, manifest: &Value) -> Cause {
    if status
        .details
        .as_ref()
        .is_some_and(|details| details.kind == "namespaces")
    {
        return Cause::NamespaceMissing;
    }
    if !manifest.kind().ends_with("RoleBinding") {
        return Cause::Other;
    }

    // For a caller that may not `bind`, the server looks the role up to compare its rights.
    let kind = match manifest.text("roleRef.kind") {
        "Role" => NeedKind::Role,
        _ => NeedKind::ClusterRole,
    };
    Cause::Missing(Need {
        kind,
        name: manifest.text("roleRef.name").into(),
    })
}

fn conflict(status: &Status, manifest: &Value) -> Option<Cause> {
    if status.reason == "AlreadyExists" {
        return Some(Cause::AlreadyExists);
    }

    let mut owned = Vec::new();
    for cause in fields::causes_of(status) {
        if cause.reason == "FieldManagerConflict" {
            // `conflict with "kubectl" using v1`
            let manager = cause.message.split('"').nth(1).unwrap_or_default();
            owned.push(OwnedField {
                field: FieldPath::resolve(&cause.field, manifest),
                manager: manager.into(),
            });
        }
    }
    if let Ok(owned) = Vec1::try_from_vec(owned) {
        return Some(Cause::Conflict(owned));
    }

    let pinned = if pattern!(r"Precondition failed: UID|uid mismatch").is_match(&status.message) {
        "metadata.uid"
    } else {
        "metadata.resourceVersion"
    };
    manifest.optional_text(pinned)?;
    Some(Cause::Stale(FieldPath::of(pinned)))
}
