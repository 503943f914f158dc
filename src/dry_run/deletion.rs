//! Admission can refuse a deletion too. The target is asked where that matters to the deployer.

use futures_util::future::join_all;
use serde_json::Value;

use super::{DryRunner, server::Question};
use crate::{
    cluster::Reply,
    deployer::Removal,
    k8s::wording::{self, Cause, Denial, Meaning},
    model::{Effect, Finding, Lookup, ObjectKey, Resource, Rule, Unread},
    timeline::{Deletion, delta::at_the_base},
};

const CONSEQUENCE: &str = "whether the cluster lets the deployer delete that was not checked";

impl DryRunner<'_> {
    pub(super) async fn ask_about_deletions(&self) -> Vec<Finding> {
        let deletions = self.timeline.deletions.iter();
        let answers = join_all(deletions.map(|deletion| self.ask_about_deletion(deletion))).await;

        let mut findings = Vec::new();
        let mut failed = Vec::new();
        for answer in answers {
            match answer {
                Ok(finding) => findings.extend(finding),
                Err(unread) => failed.push(unread),
            }
        }

        for finding in Unread::findings(&failed, CONSEQUENCE) {
            // No healthy change could be rid of a warning for what the credential lacks on purpose.
            if finding.rule == Rule::NoAccess && self.target.withholds_deletions().await {
                let hint = "the credential of `kubevet rbac` may not delete, even in a dry run";
                findings.push(finding.with_effect(Effect::Note).hint(hint));
            } else {
                findings.push(finding);
            }
        }
        findings
    }

    /// Gives a finding if the deletion is refused.
    async fn ask_about_deletion(&self, deletion: &Deletion<'_>) -> Result<Option<Finding>, Unread> {
        let is_pruned = deletion.is_certain() && deletion.loss.removal == Removal::FromItsUnit;
        let effect = deletion.loss.unit.deployer.on_refused_deletion();
        let (true, Some(effect), Some(resource)) = (is_pruned, effect, deletion.resource) else {
            return Ok(None);
        };
        // A read that has failed is reported.
        if !matches!(self.timeline.live_before(deletion), Lookup::Found(_)) {
            return Ok(None);
        }

        let denial = self.denial_of_deletion(resource, &deletion.key).await?;
        Ok(denial.map(|denial| refused(deletion, &denial, effect)))
    }

    /// For an object that is deleted before it is created anew. If the checker may not ask, the
    /// answer for the creation has to do.
    pub(super) async fn refusal_to_make_way(&self, question: Question<'_>) -> Option<Finding> {
        let step = question.step;
        step.unit.deployer.on_refused_deletion()?;

        let denial = self.denial_of_deletion(question.resource, &step.key).await;
        let denial = denial.ok().flatten()?;
        let message = format!(
            "the live object cannot be deleted first: {}",
            denial.message
        );
        let hint = "have the rule allow that, or give the object a new name each time";
        Some(Finding::error(rule_of(&denial), message).hint(hint))
    }

    async fn denial_of_deletion(
        &self,
        resource: &Resource,
        key: &ObjectKey,
    ) -> Result<Option<Denial>, Unread> {
        let response = Box::pin(self.target.dry_run_deletion(resource, key)).await;
        let meaning = match response.reply {
            Reply::Object(_) => return Ok(None),
            Reply::Status(status) if status.is_not_found() => return Ok(None),
            Reply::Status(status) => wording::meaning_of(&status, &Value::Null),
            Reply::Failed(failure) => Meaning::Failed(failure),
        };
        match meaning {
            Meaning::Denied(denial) => Ok(Some(denial)),
            Meaning::Failed(failure) => Err(Unread {
                read: format!("delete {key}"),
                failure,
            }),
        }
    }
}

fn rule_of(denial: &Denial) -> Rule {
    match denial.cause {
        Cause::Webhook { .. } => Rule::WebhookDenied,
        Cause::Policy { .. } => Rule::PolicyDenied,
        _ => Rule::Refused,
    }
}

fn refused(deletion: &Deletion<'_>, denial: &Denial, effect: Effect) -> Finding {
    let consequence = match effect {
        Effect::Rejects => "which fails the deploy",
        _ => "so it is left behind",
    };
    let message = format!(
        "{} leaves `{}` and cannot be deleted, {consequence}: {}",
        deletion.key, deletion.loss.unit.label, denial.message
    );

    let finding = Finding::new(effect, rule_of(denial), message)
        .hint("keep the object, or mark the live one to be spared")
        .about(&deletion.key);
    at_the_base(finding, deletion.leaving.manifest.origin.as_ref())
}
