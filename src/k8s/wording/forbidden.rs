//! RBAC, quota, Pod Security, LimitRanges and several others all answer 403.

use super::{Cause, first_group, outage::reason_in};
use crate::{
    k8s::{
        limit_range::{Bound, Breach},
        need::{Need, NeedKind},
        pod_security::SecurityLevel,
        quantity::Quantity,
        usage::Usage,
    },
    model::Failure,
};

/// In a refusal at the level `restricted`, these words mean that `baseline` refuses too.
const BASELINE_VIOLATIONS: [&str; 9] = [
    "privileged (",
    "host namespaces",
    "hostPort",
    "hostPath",
    "hostProcess",
    "must not include",
    "sysctls",
    "procMount",
    "Unconfined",
];

pub fn cause_of(message: &str) -> Result<Cause, Failure> {
    if let Some(cause) = missing(message).or_else(|| quota_exceeded(message)) {
        return Ok(cause);
    }

    let lacks_a_right = pattern!(
        r#"forbidden: User "|is attempting to grant RBAC|must have cluster-admin"#,
        "|cannot set (an ownerRef|blockOwner)"
    );
    if lacks_a_right.is_match(message) {
        return Err(Failure::NoAccess(reason_in(message).into()));
    }

    let cause = pod_security(message)
        .or_else(|| quota_needs_resources(message))
        .or_else(|| limit_range(message))
        .or_else(|| of_a_class(message));
    Ok(cause.unwrap_or(Cause::Other))
}

fn of_a_class(message: &str) -> Option<Cause> {
    if message.contains("the storageclass that provisions the pvc must support resize") {
        return Some(Cause::NotResizable);
    }
    let holder = first_group(
        pattern!(r"PriorityClass (\S+) is already marked as default"),
        message,
    )?;
    Some(Cause::DefaultTaken { holder })
}

fn missing(message: &str) -> Option<Cause> {
    let patterns = [
        (
            NeedKind::ServiceAccount,
            pattern!(r#"serviceaccount "([^"]*)" not found"#),
        ),
        (
            NeedKind::PriorityClass,
            pattern!(r"no PriorityClass with name (\S+) was found"),
        ),
        (
            NeedKind::RuntimeClass,
            pattern!(r#"RuntimeClass "([^"]*)" not found"#),
        ),
    ];
    for (kind, pattern) in patterns {
        if let Some(name) = first_group(pattern, message) {
            return Some(Cause::Missing(Need { kind, name }));
        }
    }
    None
}

/// `exceeded quota: team, requested: cpu=1,memory=1Gi, used: …`
fn quota_exceeded(message: &str) -> Option<Cause> {
    let exceeded =
        pattern!(r"is forbidden: exceeded quota: (?<quota>[^,]*),(?: requested: (?<amounts>\S*))?");
    let found = exceeded.captures(message)?;

    let mut requested = Usage::default();
    for pair in found
        .name("amounts")
        .map_or("", |amounts| amounts.as_str())
        .split(',')
    {
        if let Some((resource, amount)) = pair.split_once('=')
            && let Some(amount) = Quantity::parse(amount)
        {
            requested.0.insert(resource.into(), amount);
        }
    }
    Some(Cause::QuotaExceeded {
        quota: found["quota"].into(),
        requested,
    })
}

/// `failed quota: team: must specify limits.cpu for: a,b; requests.cpu for: a`
fn quota_needs_resources(message: &str) -> Option<Cause> {
    let found =
        pattern!(r"failed quota: (?<quota>\S+): must specify (?<demands>.*)").captures(message)?;

    let mut resources = Vec::new();
    for demand in found["demands"].split("; ") {
        let (names, _containers) = demand.split_once(" for: ").unwrap_or((demand, ""));
        resources.extend(names.split(',').map(String::from));
    }
    Some(Cause::QuotaNeedsResources {
        quota: found["quota"].into(),
        resources,
    })
}

/// `violates PodSecurity "restricted:latest": runAsNonRoot != true (…)`
fn pod_security(message: &str) -> Option<Cause> {
    let (_, violations) = message.split_once("violates PodSecurity")?;

    let is_restricted = violations.contains("\"restricted:");
    let breaks_baseline = BASELINE_VIOLATIONS
        .iter()
        .any(|words| violations.contains(words));
    let refused_from = if is_restricted && !breaks_baseline {
        SecurityLevel::Restricted
    } else {
        SecurityLevel::Baseline
    };
    Some(Cause::PodSecurity { refused_from })
}

/// `[maximum cpu usage per Container is 1, but limit is 4, minimum memory usage per …]`
fn limit_range(message: &str) -> Option<Cause> {
    let any_fault = pattern!(r"(minimum|maximum) \S+ usage per |limit to request ratio per ");
    let faults = any_fault.find_iter(message).count();
    if faults == 0 {
        return None;
    }

    let with_amounts = pattern!(
        r"(?<bound>minimum|maximum) (?<resource>\S+) usage per (?<scope>\w+) ",
        r"is (?<allowed>[\w.]+), but \w+ is (?<asked>[\w.]*\w)"
    );
    let mut breaches: Vec<_> = with_amounts
        .captures_iter(message)
        .filter_map(|found| breach(&found))
        .collect();
    if breaches.len() < faults {
        breaches.clear();
    }
    Some(Cause::LimitRange { breaches })
}

fn breach(found: &regex::Captures<'_>) -> Option<Breach> {
    Some(Breach {
        bound: if &found["bound"] == "minimum" {
            Bound::Minimum
        } else {
            Bound::Maximum
        },
        resource: found["resource"].into(),
        scope: found["scope"].into(),
        allowed: Quantity::parse(&found["allowed"])?,
        asked: Quantity::parse(&found["asked"])?,
    })
}
