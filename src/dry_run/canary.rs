//! A webhook that fails open lets everything pass while it is down. An object that must be denied
//! shows that.

use std::fmt;

use futures_util::future::join_all;

use crate::{
    cluster::{Reply, Target},
    k8s::wording::{Cause, Meaning, meaning_of},
    model::{Finding, Manifest, Object, Request, Rule, Verb},
    yaml,
};

/// When the canaries are sent.
#[derive(Clone, Copy)]
pub enum Moment {
    BeforeTheRun,
    AfterTheRun,
}

/// A finding for each canary that admission has not denied. `namespace` is for those that name
/// none.
pub async fn check_canaries(
    target: &Target,
    canaries: &[Manifest],
    namespace: &str,
    moment: Moment,
) -> Vec<Finding> {
    let results = join_all(
        canaries
            .iter()
            .map(|canary| expect_denial(target, canary, namespace)),
    )
    .await;

    let mut findings = Vec::new();
    for (canary, result) in canaries.iter().zip(results) {
        let Err(instead) = result else {
            continue;
        };
        let message = format!(
            "no webhook or policy of {} denied the canary {moment}: {instead}",
            target.info.name
        );
        let hint =
            "a webhook with `failurePolicy: Ignore` may be down; `kubevet doctor` lists those";
        let place = canary
            .origin
            .as_ref()
            .map(|origin| yaml::locate(origin, None));
        findings.push(Finding {
            place,
            ..Finding::no_verdict(Rule::CanaryAccepted, message).hint(hint)
        });
    }
    findings
}

/// The error says what happened instead.
async fn expect_denial(target: &Target, canary: &Manifest, namespace: &str) -> Result<(), String> {
    let resource = target
        .kinds
        .of(&canary.object)
        .ok_or("its kind is not served")?;
    let mut object = canary.object.clone();
    object.set(
        &["metadata", "namespace"],
        canary.object.namespace().unwrap_or(namespace),
    );

    let request = Request::new(resource, Verb::Create, object, "kubevet");
    let status = match target.dry_run(&request).await.reply {
        Reply::Object(_) => return Err("it was accepted".into()),
        Reply::Failed(failure) => return Err(failure.to_string()),
        Reply::Status(status) => status,
    };
    match meaning_of(&status, &canary.object) {
        Meaning::Denied(denial)
            if matches!(
                denial.cause,
                Cause::Webhook { .. } | Cause::Policy { .. } | Cause::PodSecurity { .. }
            ) =>
        {
            Ok(())
        }
        Meaning::Denied(_) | Meaning::Failed(_) => Err(status.message),
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::BeforeTheRun => "before the run",
            Self::AfterTheRun => "after the run",
        })
    }
}
