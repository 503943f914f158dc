//! Tells a refusal that lasts from a fault that passes. The status code cannot: a webhook picks its
//! own, and the server answers 500 for many faults of the object.

use kube::core::Status;

use crate::model::Failure;

/// With these words, a 500 is the object's fault, and the deploy would get it too.
const ABOUT_THE_OBJECT: [&str; 18] = [
    // Decoding, and server-side apply.
    "cannot unmarshal",
    "failed to convert new object",
    "failed to create typed ",
    "unable to convert unstructured",
    // Strategic merge patches.
    "$setElementOrder",
    "$retainKeys",
    "cannot merge lists without merge key",
    "does not contain declared merge key",
    "list element types are not identical",
    "lists of lists are not supported",
    "merging an object in json but data type is not map or struct",
    "The order in patch list",
    "unable to find api field",
    "unknown patch type",
    // Admission.
    "insufficient quota to consume",
    "insufficient quota to match these scopes",
    // Storage.
    "request is too large",
    "resourceVersion should not be set on objects to be created",
];

/// Whether the same request would get the same status again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifespan {
    Lasting,
    Passing,
    /// It may pass, but each try takes a whole timeout.
    TimedOut,
}

pub fn lifespan(status: &Status) -> Lifespan {
    let message = &status.message;
    match status.code {
        _ if judges_the_object(message) => Lifespan::Lasting,
        504 => Lifespan::TimedOut,
        500.. if message.contains("deadline exceeded") => Lifespan::TimedOut,
        500.. => Lifespan::Passing,
        // A policy that has just been created cannot read its parameters yet.
        _ if message.contains("not yet synced") => Lifespan::Passing,
        _ => Lifespan::Lasting,
    }
}

/// Whether a message refuses the object, whatever its status code says.
pub fn judges_the_object(message: &str) -> bool {
    if let Some(rest) = message.strip_prefix("admission webhook \"") {
        return rest.contains("\" denied");
    }
    // A webhook that answers nonsense makes the server use the same words.
    if failing_webhook(message).is_some() {
        return false;
    }
    ABOUT_THE_OBJECT.iter().any(|words| message.contains(words))
}

/// The webhook that the server could not call.
pub fn failing_webhook(message: &str) -> Option<&str> {
    let (_, rest) = message.split_once("failed calling webhook \"")?;
    rest.split('"').next()
}

/// A read that is refused is never an object's fault.
pub fn failure_of_read(status: &Status) -> Failure {
    let message = reason_in(&status.message).to_owned();
    match status.code {
        403 => Failure::NoAccess(message),
        code => Failure::ServerError { code, message },
    }
}

/// Drops `pods "web-" is forbidden: `, since a report names the object itself.
pub fn reason_in(message: &str) -> &str {
    match message.split_once(" is forbidden: ") {
        Some((_, reason)) => reason,
        None => message,
    }
}
