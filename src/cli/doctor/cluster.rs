//! What the doctor asks the cluster: whether the credential can check, and can do no more.

use std::fmt;

use futures_util::future::join_all;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;

use super::{Diagnosis, DoctorLine};
use crate::{
    cluster::{Right, Target, rbac},
    model::{Object, Request, Resource, Verb, list_some},
    sandbox::minor_of,
};

const OLDEST_MINOR: u32 = 29;
const ADMISSION: &str = "admissionregistration.k8s.io";

const MISSING_RIGHTS_NAMED: usize = 6;
const OPEN_WRITES_NAMED: usize = 3;
const WEBHOOKS_NAMED: usize = 5;

/// A sample of what gets deployed, by group and resource.
const COMMON_KINDS: [(&str, &str); 5] = [
    ("apps", "deployments"),
    ("", "services"),
    ("", "configmaps"),
    ("", "serviceaccounts"),
    ("batch", "jobs"),
];

pub async fn examine(target: &Target, namespace: &str) -> Vec<DoctorLine> {
    let (rights, writes, impersonation, webhooks) = tokio::join!(
        rights(target, namespace),
        writes(target, namespace),
        impersonation(target),
        webhooks(target),
    );

    vec![
        Diagnosis::Ok(format!("{} at {}", target.info.name, target.server)).about("connection"),
        identity(target).about("identity"),
        version(&target.info.version).about("version"),
        rights.about("rights"),
        writes.about("writes"),
        impersonation.about("impersonation"),
        webhooks.about("webhooks"),
    ]
}

fn identity(target: &Target) -> Diagnosis {
    match &target.info.identity {
        Some(user) => Diagnosis::Ok(user.clone()),
        None => Diagnosis::Warn("the server does not say".into()),
    }
}

fn version(version: &str) -> Diagnosis {
    match minor_of(version) {
        Some(OLDEST_MINOR..) => Diagnosis::Ok(version.into()),
        _ => Diagnosis::Warn(format!(
            "{version} is older than 1.{OLDEST_MINOR}, the oldest that kubevet is tested with"
        )),
    }
}

async fn rights(target: &Target, namespace: &str) -> Diagnosis {
    let needed = [
        permissions(&["get", "create", "patch"], &COMMON_KINDS),
        permissions(&["create"], &[("", "pods")]),
        permissions(&["list"], &[("", "resourcequotas")]),
        permissions(&["get"], &[("", "namespaces")]),
    ];
    let missing = ask(target, &needed.concat(), Some(namespace))
        .await
        .perhaps_denied;

    if missing.is_empty() {
        return Diagnosis::Ok(format!(
            "may dry-run the common kinds, and probe Pods, in {namespace}"
        ));
    }
    let missing = list_some(&missing, MISSING_RIGHTS_NAMED);
    Diagnosis::Warn(format!(
        "in {namespace}, may not {missing}; `kubevet rbac` prints the rights"
    ))
}

async fn writes(target: &Target, namespace: &str) -> Diagnosis {
    let is_guarded = is_guarded(target, namespace).await;

    let mut open = Vec::new();
    if !is_guarded {
        let kinds = [COMMON_KINDS.as_slice(), &[("", "pods")]].concat();
        let writing = permissions(&["create", "patch", "delete"], &kinds);
        open.extend(ask(target, &writing, Some(namespace)).await.perhaps_allowed);
    }

    // A guard is worth nothing to a credential that can remove it.
    let policies = [
        (ADMISSION, "validatingadmissionpolicies"),
        (ADMISSION, "validatingadmissionpolicybindings"),
    ];
    let unguarding = permissions(&["delete", "patch", "update"], &policies);
    open.extend(ask(target, &unguarding, None).await.perhaps_allowed);

    if !open.is_empty() {
        let open = list_some(&open, OPEN_WRITES_NAMED);
        Diagnosis::Warn(format!(
            "this credential could really {open}; `kubevet rbac` prints one that cannot"
        ))
    } else if is_guarded {
        Diagnosis::Ok("a policy denies this credential every write that is no dry run".into())
    } else {
        Diagnosis::Ok(format!(
            "this credential has no right to write the common kinds in {namespace}"
        ))
    }
}

/// The policy of `kubevet rbac` denies one name even in a dry run, so that it can be seen to work.
async fn is_guarded(target: &Target, namespace: &str) -> bool {
    let probe = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": rbac::GUARD_PROBE, "namespace": namespace},
    });
    let request = Request::new(&Resource::of::<ConfigMap>(), Verb::Create, probe, "kubevet");

    target.dry_run(&request).await.repeats(rbac::GUARD_MESSAGE)
}

async fn impersonation(target: &Target) -> Diagnosis {
    let identities = [("", "users"), ("", "groups"), ("", "serviceaccounts")];
    let impersonating = permissions(&["impersonate"], &identities);
    let allowed = ask(target, &impersonating, None).await.perhaps_allowed;

    if allowed.is_empty() {
        return Diagnosis::Ok("not allowed".into());
    }
    let allowed = allowed.join(", ");
    Diagnosis::Warn(format!("may {allowed}, and so write as someone else"))
}

async fn webhooks(target: &Target) -> Diagnosis {
    let mut failing_open = Vec::new();
    for kind in [
        "ValidatingWebhookConfiguration",
        "MutatingWebhookConfiguration",
    ] {
        let Ok(configurations) = target.list_kind(ADMISSION, kind, None).await else {
            return Diagnosis::Warn("their configurations cannot be listed".into());
        };
        for configuration in &configurations {
            for webhook in configuration.list("webhooks") {
                if webhook.text("failurePolicy") == "Ignore" {
                    failing_open.push(webhook.text("name").to_owned());
                }
            }
        }
    }

    if failing_open.is_empty() {
        return Diagnosis::Ok("none fails open".into());
    }
    let names = list_some(&failing_open, WEBHOOKS_NAMED);
    Diagnosis::Warn(format!(
        "these fail open, passing everything while they are down: {names}; --canary catches that"
    ))
}

/// One verb on one resource.
#[derive(Clone, Copy)]
struct Permission {
    verb: &'static str,
    group: &'static str,
    plural: &'static str,
}

/// What the server says to some permissions. One on which it is silent is in both lists.
#[derive(Default)]
struct PermissionAnswers {
    perhaps_allowed: Vec<String>,
    perhaps_denied: Vec<String>,
}

/// Each verb on each resource, which is given with its group.
fn permissions(
    verbs: &[&'static str],
    resources: &[(&'static str, &'static str)],
) -> Vec<Permission> {
    let mut permissions = Vec::new();
    for (group, plural) in resources {
        for verb in verbs {
            permissions.push(Permission {
                verb,
                group,
                plural,
            });
        }
    }
    permissions
}

async fn ask(
    target: &Target,
    permissions: &[Permission],
    namespace: Option<&str>,
) -> PermissionAnswers {
    let questions = permissions.iter().map(|permission| {
        target.may(Right::Resource {
            verb: permission.verb,
            group: permission.group,
            plural: permission.plural,
            namespace,
        })
    });

    let mut answers = PermissionAnswers::default();
    for (permission, is_allowed) in permissions.iter().zip(join_all(questions).await) {
        if is_allowed != Some(false) {
            answers.perhaps_allowed.push(permission.to_string());
        }
        if is_allowed != Some(true) {
            answers.perhaps_denied.push(permission.to_string());
        }
    }
    answers
}

impl fmt::Display for Permission {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}", self.verb, self.plural)
    }
}
