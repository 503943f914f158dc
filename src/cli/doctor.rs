//! `kubevet doctor`: whether the set-up is right, in a few lines. It finds out without writing.

use anyhow::Result;
use futures_util::future::join_all;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;

use crate::{
    cluster::{Right, Target, rbac},
    forge::Platform,
    model::{Object, Outcome, Request, Resource, Verb, list_some},
    report,
    sandbox::{Programs, minor_of},
    system::files,
};

const OLDEST_MINOR: u32 = 29;
const SAMPLE: [(&str, &str); 5] = [
    ("apps", "deployments"),
    ("", "services"),
    ("", "configmaps"),
    ("", "serviceaccounts"),
    ("batch", "jobs"),
];

/// A topic, and what is right or wrong with it.
type Line = (&'static str, Result<String, String>);

/// Warnings do not fail it; having no cluster does.
pub async fn doctor(target: Result<Target>, namespace: Option<String>) -> Result<Outcome> {
    let mut lines = match &target {
        Ok(target) => {
            about_cluster(
                target,
                namespace.as_deref().unwrap_or(&target.default_namespace),
            )
            .await
        }
        Err(error) => vec![("connection", Err(error.to_string()))],
    };
    lines.extend([renderers(), sandbox(target.as_ref().ok()).await, token()]);
    let line = |(topic, state): &Line| match state {
        Ok(text) => format!("ok    {topic:<13} {text}\n"),
        Err(text) => format!(
            "{}  {topic:<13} {text}\n",
            if *topic == "connection" {
                "FAIL"
            } else {
                "warn"
            }
        ),
    };
    files::print(&report::for_logs(
        &lines.iter().map(line).collect::<String>(),
    ))?;
    Ok(if target.is_ok() {
        Outcome::Pass
    } else {
        Outcome::Undecided
    })
}

async fn about_cluster(target: &Target, namespace: &str) -> Vec<Line> {
    let info = &target.info;
    let version = match minor_of(&info.version) {
        Some(OLDEST_MINOR..) => Ok(info.version.clone()),
        _ => Err(format!(
            "{} is older than 1.{OLDEST_MINOR}, the oldest that kubevet is tested with",
            info.version
        )),
    };
    let (rights, writes, impersonation, webhooks) = tokio::join!(
        rights(target, namespace),
        writes(target, namespace),
        impersonation(target),
        webhooks(target)
    );
    vec![
        (
            "connection",
            Ok(format!("{} at {}", info.name, target.server)),
        ),
        (
            "identity",
            info.identity
                .clone()
                .ok_or_else(|| "the server does not say".into()),
        ),
        ("version", version),
        ("rights", rights),
        ("writes", writes),
        ("impersonation", impersonation),
        ("webhooks", webhooks),
    ]
}

/// Those of `wanted`, each a verb, a group and a resource, for which the answer is `allowed`.
async fn where_allowed_is(
    allowed: bool,
    target: &Target,
    wanted: &[(&str, &str, &str)],
    namespace: Option<&str>,
) -> Vec<String> {
    let answers = join_all(wanted.iter().map(|(verb, group, plural)| {
        target.may(Right::Resource {
            verb,
            group,
            plural,
            namespace,
        })
    }))
    .await;
    let matching = wanted
        .iter()
        .zip(answers)
        .filter(|(_, answer)| answer.is_none_or(|answer| answer == allowed));
    matching
        .map(|((verb, _, plural), _)| format!("{verb} {plural}"))
        .collect()
}

async fn rights(target: &Target, namespace: &str) -> Result<String, String> {
    let mut needed: Vec<_> = SAMPLE
        .iter()
        .flat_map(|(group, plural)| ["get", "create", "patch"].map(|verb| (verb, *group, *plural)))
        .collect();
    needed.extend([
        ("create", "", "pods"),
        ("list", "", "resourcequotas"),
        ("get", "", "namespaces"),
    ]);
    match &where_allowed_is(false, target, &needed, Some(namespace)).await[..] {
        [] => Ok(format!(
            "may dry-run the common kinds, and probe Pods, in {namespace}"
        )),
        missing => Err(format!(
            "in {namespace}, may not {}; `kubevet rbac` prints the rights",
            list_some(missing, 6)
        )),
    }
}

async fn writes(target: &Target, namespace: &str) -> Result<String, String> {
    let metadata = json!({"name": rbac::GUARD_PROBE, "namespace": namespace});
    let probe = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
    let answer = target
        .dry_run(&Request::new(
            &Resource::of::<ConfigMap>(),
            Verb::Create,
            probe,
            "kubevet",
        ))
        .await;
    let is_guarded = answer
        .status()
        .is_some_and(|status| status.message.contains(rbac::GUARD_MESSAGE));
    let policies = [
        "validatingadmissionpolicies",
        "validatingadmissionpolicybindings",
    ];
    let undoing: Vec<_> = policies
        .iter()
        .flat_map(|plural| {
            ["delete", "patch", "update"]
                .map(|verb| (verb, "admissionregistration.k8s.io", *plural))
        })
        .collect();
    let writing: Vec<_> = SAMPLE
        .iter()
        .chain(&[("", "pods")])
        .flat_map(|(group, plural)| {
            ["create", "patch", "delete"].map(|verb| (verb, *group, *plural))
        })
        .collect();
    let mut open = where_allowed_is(true, target, &undoing, None).await;
    if !is_guarded {
        open.splice(
            ..0,
            where_allowed_is(true, target, &writing, Some(namespace)).await,
        );
    }
    match (open.is_empty(), is_guarded) {
        (true, true) => Ok("a policy denies this credential every write that is no dry run".into()),
        (true, false) => Ok(format!(
            "this credential has no right to write the common kinds in {namespace}"
        )),
        (false, _) => Err(format!(
            "this credential could really {}; `kubevet rbac` prints one that cannot",
            list_some(&open, 3)
        )),
    }
}

async fn impersonation(target: &Target) -> Result<String, String> {
    match &where_allowed_is(
        true,
        target,
        &["users", "groups", "serviceaccounts"].map(|plural| ("impersonate", "", plural)),
        None,
    )
    .await[..]
    {
        [] => Ok("not allowed".into()),
        allowed => Err(format!(
            "may {}, and so write as someone else",
            allowed.join(", ")
        )),
    }
}

async fn webhooks(target: &Target) -> Result<String, String> {
    let mut failing_open = Vec::new();
    for kind in [
        "ValidatingWebhookConfiguration",
        "MutatingWebhookConfiguration",
    ] {
        let listed = target
            .list_kind("admissionregistration.k8s.io", kind, None)
            .await
            .map_err(|_| "their configurations cannot be listed")?;
        let all = listed
            .iter()
            .flat_map(|configuration| configuration.list("webhooks"));
        failing_open.extend(
            all.filter(|webhook| webhook.text("failurePolicy") == "Ignore")
                .map(|webhook| webhook.text("name").to_owned()),
        );
    }
    match failing_open.is_empty() {
        true => Ok("none fails open".into()),
        false => Err(format!(
            "these fail open, passing everything while they are down: {}; --canary catches that",
            list_some(&failing_open, 5)
        )),
    }
}

fn renderers() -> Line {
    let has = |program: &&str| {
        which::which(program).is_ok()
            || (*program == "kustomize" && which::which("kubectl").is_ok())
    };
    let (found, missing): (Vec<_>, Vec<_>) =
        ["git", "helm", "kustomize"].into_iter().partition(has);
    (
        "renderers",
        if missing.is_empty() {
            Ok(found.join(", "))
        } else {
            Err(format!("not on PATH: {}", missing.join(", ")))
        },
    )
}

async fn sandbox(target: Option<&Target>) -> Line {
    let wanted = target.map(|target| target.info.version.as_str());
    let install = format!(
        "kubevet sandbox install{}",
        wanted
            .and_then(minor_of)
            .map(|minor| format!(" --kube-version 1.{minor}"))
            .unwrap_or_default()
    );
    (
        "sandbox",
        match Programs::find(wanted).await {
            Ok(programs)
                if wanted.is_none_or(|wanted| minor_of(wanted) == minor_of(&programs.version)) =>
            {
                Ok(format!("kube-apiserver {} and etcd", programs.version))
            }
            Ok(programs) => Err(format!(
                "kube-apiserver {} is not the cluster's version; run `{install}`",
                programs.version
            )),
            Err(_) => Err(format!(
                "no etcd and kube-apiserver, which only --sandbox and --rehearse need; run `{install}`"
            )),
        },
    )
}

fn token() -> Line {
    (
        "comments",
        match Platform::detect() {
            None => Ok("not in CI, so no token is needed".into()),
            Some(platform) if platform.has_token() => {
                Ok(format!("{} is set", platform.token_variable()))
            }
            Some(platform) => Err(format!(
                "{} is not set, so --comment cannot post",
                platform.token_variable()
            )),
        },
    )
}
