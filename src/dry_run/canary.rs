//! A webhook that fails open lets everything pass while it is down. An object that must be denied shows that.

use futures_util::future::join_all;

use crate::{
    cluster::Target,
    k8s::wording::{Cause, Refusal},
    model::{Finding, Manifest, Object, Request, Rule, Verb},
    yaml,
};

pub async fn check(
    target: &Target,
    canaries: &[Manifest],
    namespace: &str,
    when: &str,
) -> Vec<Finding> {
    let findings = join_all(canaries.iter().map(async |canary| {
        let mut object = canary.object.clone();
        object.set(
            &["metadata", "namespace"],
            canary.object.namespace().unwrap_or(namespace),
        );
        let why = match target.kinds.of(&object) {
            None => "its kind is not served".into(),
            Some(resource) => {
                let answer = target
                    .dry_run(&Request::new(resource, Verb::Create, object, "kubevet"))
                    .await;
                match Refusal::of(&answer.reply, &canary.object) {
                    Some(Refusal {
                        cause: Cause::Webhook(_) | Cause::Policy { .. } | Cause::PodSecurity,
                        ..
                    }) => {
                        return None;
                    }
                    Some(refusal) => refusal.message,
                    None => "it was accepted".into(),
                }
            }
        };
        let finding = Finding::no_verdict(
            Rule::CanaryAccepted,
            format!(
                "no webhook or policy of {} denied the canary {when} the run: {why}",
                target.info.name
            ),
        )
        .hint("a webhook with `failurePolicy: Ignore` may be down; `kubevet doctor` lists those");
        Some(Finding {
            place: canary
                .origin
                .as_ref()
                .map(|origin| yaml::locate(origin, None)),
            ..finding
        })
    }));
    findings.await.into_iter().flatten().collect()
}
