//! Why the server said no. Structured fields are trusted first, and the wording only where it is all there is.

mod outage;

use std::sync::LazyLock;

use kube::core::Status;
use regex::Regex;
use serde_json::Value;

use super::schema::{Problem, Violation};
use crate::cluster::Reply;
use crate::model::{Failure, FieldPath, Object};
pub use outage::{Lifespan, failing_webhook, failure_of_read, judges_the_object, lifespan};

#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub cause: Cause,
    pub message: String,
    pub code: u16,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    Fields(Vec<Violation>),
    Webhook(String),
    Policy {
        policy: String,
        binding: String,
    },
    PodSecurity,
    LimitRange,
    QuotaExceeded(String),
    QuotaNeedsResources,
    /// Each field, with its owner.
    Conflict(Vec<(FieldPath, String)>),
    Missing(Need),
    NamespaceMissing,
    AlreadyExists,
    TooLarge,
    Other,
    NoAccess,
    WebhookDown(String),
    WebhookRefusesDryRun(String),
    ServerError,
    Failure(Failure),
}

/// Another object without which admission refuses this one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Need {
    pub group: &'static str,
    pub kind: &'static str,
    pub name: String,
}

macro_rules! pattern {
    ($($part:literal),+ $(,)?) => {{
        static PATTERN: LazyLock<Regex> = LazyLock::new(|| Regex::new(concat!($($part),+)).expect("a valid pattern"));
        &*PATTERN
    }};
}

impl Refusal {
    /// `object` is what was sent, which tells where the keys in the server's field paths end.
    pub fn of(reply: &Reply, object: &Value) -> Option<Self> {
        match reply {
            Reply::Object(_) => None,
            Reply::Status(status) => Some(Self {
                cause: cause_of(status, object),
                message: status.message.clone(),
                code: status.code,
            }),
            Reply::Failed(fault) => Some(Self {
                cause: Cause::Failure(fault.clone()),
                message: fault.to_string(),
                code: 0,
            }),
        }
    }

    /// A read that fails is never the object's fault.
    pub fn of_read(failure: &Failure) -> Option<Self> {
        let cause = if failure.is_missing_right() {
            Cause::NoAccess
        } else {
            Cause::Failure(failure.clone())
        };
        Some(Self {
            cause,
            message: failure.to_string(),
            code: 0,
        })
    }

    pub fn violations(&self) -> &[Violation] {
        match &self.cause {
            Cause::Fields(violations) => violations,
            _ => &[],
        }
    }

    pub fn stops_decoding(&self) -> bool {
        self.violations().iter().any(Violation::stops_decoding)
    }

    /// The server stops at the first fault in decoding, often names no list index, and suggests nothing. The schema
    /// does better on all three.
    pub fn sharpen(&mut self, by_schema: Vec<Violation>) {
        let sharper: Vec<_> = by_schema
            .into_iter()
            .filter(Violation::stops_decoding)
            .collect();
        if !sharper.is_empty() {
            self.cause = Cause::Fields(sharper);
        }
    }
}

impl Cause {
    /// Nothing was learned about the object.
    pub fn is_inconclusive(&self) -> bool {
        matches!(
            self,
            Self::NoAccess
                | Self::WebhookDown(_)
                | Self::WebhookRefusesDryRun(_)
                | Self::ServerError
                | Self::Failure(_)
        )
    }

    /// Admission that runs inside the API server, and so in a sandbox too.
    pub fn is_built_in_admission(&self) -> bool {
        matches!(
            self,
            Self::Policy { .. }
                | Self::PodSecurity
                | Self::LimitRange
                | Self::QuotaExceeded(_)
                | Self::QuotaNeedsResources
        )
    }
}

fn cause_of(status: &Status, object: &Value) -> Cause {
    let message = status.message.as_str();
    // A webhook picks its own status code and may imitate any wording, so it is ruled out first.
    if let Some(cause) = admission(message) {
        return cause;
    }
    let details = status.details.as_ref();
    let causes = details.map_or(&[][..], |details| &details.causes);
    let decoding = decoding_violations(message, object);
    match status.code {
        400 | 422 | 500 if !decoding.is_empty() => Cause::Fields(decoding),
        404 if details.is_some_and(|details| details.kind == "namespaces") => {
            Cause::NamespaceMissing
        }
        404 if object.kind().ends_with("RoleBinding") => {
            let kind = if object.text("roleRef.kind") == "Role" {
                "Role"
            } else {
                "ClusterRole"
            };
            Cause::Missing(Need {
                group: "rbac.authorization.k8s.io",
                kind,
                name: object.text("roleRef.name").into(),
            })
        }
        403 => forbidden(message),
        409 if status.reason == "AlreadyExists" => Cause::AlreadyExists,
        409 if causes
            .iter()
            .any(|cause| cause.reason == "FieldManagerConflict") =>
        {
            Cause::Conflict(
                causes
                    .iter()
                    .map(|it| {
                        (
                            FieldPath::resolve(&it.field, object),
                            it.message.split('"').nth(1).unwrap_or_default().into(),
                        )
                    })
                    .collect(),
            )
        }
        413 => Cause::TooLarge,
        422 if !causes.is_empty() => {
            let real = causes.iter().filter(|cause| {
                !cause
                    .message
                    .contains("some validation rules were not checked")
            });
            Cause::Fields(
                real.map(|cause| invalid(&cause.reason, &cause.field, &cause.message, object))
                    .collect(),
            )
        }
        _ if message.contains("request is too large") => Cause::TooLarge,
        // The live object changed between reading it and the dry run.
        409 => Cause::ServerError,
        429 | 500.. if !judges_the_object(message) => Cause::ServerError,
        _ => Cause::Other,
    }
}

fn admission(message: &str) -> Option<Cause> {
    let first = |pattern: &Regex| pattern.captures(message).map(|found| found[1].to_owned());
    let policy = || {
        let found = pattern!(
            r#"is forbidden: (?:ValidatingAdmissionPolicy|policy) ['"]([^'"]*)['"]"#,
            r#"(?: with binding ['"]([^'"]*)['"])? denied request"#
        )
        .captures(message)?;
        Some(Cause::Policy {
            policy: found[1].into(),
            binding: found.get(2).map_or("", |it| it.as_str()).into(),
        })
    };
    first(pattern!(
        r#"^admission webhook "([^"]*)" denied the request"#
    ))
    .map(Cause::Webhook)
    .or_else(|| {
        first(pattern!(
            r#"^admission webhook "([^"]*)" does not support dry run"#
        ))
        .map(Cause::WebhookRefusesDryRun)
    })
    .or_else(|| {
        first(pattern!(
            r#"^Internal error occurred: failed calling webhook "([^"]*)""#
        ))
        .map(Cause::WebhookDown)
    })
    .or_else(policy)
}

/// RBAC, quota, Pod Security and several others all answer 403.
fn forbidden(message: &str) -> Cause {
    let first = |pattern: &Regex| pattern.captures(message).map(|found| found[1].to_owned());
    let need = |group, kind, pattern: &Regex| {
        first(pattern).map(|name| Cause::Missing(Need { group, kind, name }))
    };
    let missing = need(
        "",
        "ServiceAccount",
        pattern!(r#"serviceaccount "([^"]*)" not found"#),
    )
    .or_else(|| {
        need(
            "scheduling.k8s.io",
            "PriorityClass",
            pattern!(r"no PriorityClass with name (\S+) was found"),
        )
    })
    .or_else(|| {
        need(
            "node.k8s.io",
            "RuntimeClass",
            pattern!(r#"RuntimeClass "([^"]*)" not found"#),
        )
    });
    let lacks_rights = pattern!(
        r#"forbidden: User "|is attempting to grant RBAC|must have cluster-admin"#,
        "|cannot set (an ownerRef|blockOwner)"
    );
    let out_of_range = pattern!(r"(minimum|maximum) \S+ usage per |limit to request ratio per ");
    match missing.or_else(|| {
        first(pattern!(r"is forbidden: exceeded quota: ([^,]*),")).map(Cause::QuotaExceeded)
    }) {
        Some(cause) => cause,
        None if lacks_rights.is_match(message) => Cause::NoAccess,
        None if message.contains("violates PodSecurity") => Cause::PodSecurity,
        None if message.contains("failed quota") && message.contains("must specify") => {
            Cause::QuotaNeedsResources
        }
        None if out_of_range.is_match(message) => Cause::LimitRange,
        None => Cause::Other,
    }
}

/// These messages may quote the whole request, so only their last part is kept.
fn decoding_violations(message: &str, object: &Value) -> Vec<Violation> {
    let at = |problem, path: &str, detail: &str| {
        Violation::new(problem, FieldPath::resolve(path, object), detail)
    };
    if let Some((_, errors)) = message.split_once("failed to create typed patch object") {
        let errors = errors
            .split_once("): ")
            .map_or(errors, |(_, errors)| errors);
        let violations = errors
            .lines()
            .filter_map(|line| line.trim().split_once(": "))
            .map(|(path, detail)| match detail {
                "field not declared in schema" => at(Problem::Unknown, path, ""),
                _ if detail.starts_with("duplicate entries") => {
                    at(Problem::DuplicateItem, path, detail)
                }
                _ => at(
                    Problem::WrongType,
                    path,
                    detail.split(", got ").next().unwrap_or(detail),
                ),
            });
        return violations.collect();
    }
    if let Some((_, errors)) = message.rsplit_once("strict decoding error: ") {
        return pattern!(r#"unknown field "([^"]*)""#)
            .captures_iter(errors)
            .map(|found| at(Problem::Unknown, &found[1], ""))
            .collect();
    }
    if let Some(found) =
        pattern!(r"cannot unmarshal (\w+).{0,40}? into Go struct field \w*\.(\S+) of type (\S+)")
            .captures(message)
    {
        return vec![at(
            Problem::WrongType,
            &found[2],
            &format!("expected {}, got {}", &found[3], &found[1]),
        )];
    }
    let unplaced = pattern!(
        r"quantities must match the regular expression|unable to parse quantity's suffix|illegal base64 data",
        r"|unrecognized type: \w+|cannot (convert|restore|unmarshal) [\w ]+"
    );
    unplaced
        .find(message)
        .map(|found| at(Problem::WrongType, "", found.as_str()))
        .into_iter()
        .collect()
}

fn invalid(reason: &str, field: &str, message: &str, object: &Value) -> Violation {
    let immutable = pattern!(
        r"is immutable|cannot change roleRef|may not change|updates to .* are forbidden|may not be changed"
    );
    let problem = match reason {
        _ if immutable.is_match(message) => Problem::Immutable,
        "FieldValueRequired" => Problem::Missing,
        "FieldValueTooLong" => Problem::TooLong,
        // A string in the wrong format has this reason too.
        "FieldValueTypeInvalid"
            if pattern!(r"of type (string|integer|number|boolean|array|object)")
                .is_match(message) =>
        {
            Problem::WrongType
        }
        _ => Problem::Invalid,
    };
    // A value that is a whole structure runs to kilobytes, and a Secret's must not be shown at all.
    let detail = match pattern!(r#"(?s)^Invalid value: (?:"(?:[^"\\]|\\.)*"|.*[}\])]): (.*)$"#)
        .captures(message)
    {
        Some(found)
            if object.is("", "Secret")
                || message.len() - found[1].len() > 120
                || problem == Problem::Immutable =>
        {
            found[1].to_owned()
        }
        _ => message.to_owned(),
    };
    Violation::new(
        problem,
        FieldPath::resolve(if field == "<nil>" { "" } else { field }, object),
        detail,
    )
}

/// The cluster's range of Service addresses, from the refusal of one outside it.
pub fn service_range(status: &Status) -> Option<&str> {
    let (_, rest) = status.message.split_once("The range of valid IPs is ")?;
    rest.split([' ', '\n', ',', ']']).next()
}
