//! An object that Kyverno is asked about, and what the failure of a rule means for it.

use serde_json::Value;

use super::rules::KyvernoRule;
use crate::{
    dry_run::Review,
    k8s::{
        wording::field_named_in,
        workload::{Workload, controller_pod},
    },
    model::{
        Action, Checker, Effect, FieldPath, Finding, Lookup, Object, Rule, secret::has_placeholder,
    },
    timeline::{Ground, KyvernoUse, Step, Timeline},
};

/// Kyverno's default filters keep these from its webhook.
const EXEMPT_NAMESPACES: [&str; 4] = ["kube-node-lease", "kube-public", "kube-system", "kyverno"];
/// The server fills these in before a webhook is asked.
const DEFAULTED: [&str; 10] = [
    "dnsPolicy",
    "imagePullPolicy",
    "protocol",
    "replicas",
    "restartPolicy",
    "revisionHistoryLimit",
    "serviceAccountName",
    "strategy",
    "terminationGracePeriodSeconds",
    "type",
];

/// One admitted step.
pub struct PolicySubject<'a> {
    pub step: &'a Step<'a>,
    review: &'a Review,
    pub object: Value,
    /// One that its controller would create.
    pub pod: Option<Value>,
    /// Null unless it is updated.
    pub live: Value,
    pub namespace: Value,
    /// The cluster's own Kyverno has been asked, and has gone by the old policies.
    has_met_the_webhook: bool,
    /// It has values of the cluster, which a policy of the change could show to its author.
    is_not_to_be_quoted: bool,
}

/// A rule that one of them breaks.
pub struct BrokenRule<'a> {
    pub rule: KyvernoRule<'a>,
    pub words: String,
    pub is_of_the_pod: bool,
    /// The live object breaks it too.
    pub is_old: bool,
    /// A mutation that was not run may mend it.
    pub may_be_mended: bool,
}

impl<'a> PolicySubject<'a> {
    pub fn of(timeline: &Timeline<'_>, step: &'a Step<'a>, review: &'a Review) -> Option<Self> {
        let object = with_a_name(serde_json::from_str(review.impact.for_policies.as_ref()?).ok()?);
        let is_exempt = step
            .namespace()
            .is_some_and(|name| EXEMPT_NAMESPACES.contains(&name));
        if is_exempt || !review.deployer_sends_it() {
            return None;
        }

        let pod = Workload::of(&object).map(controller_pod).map(with_a_name);
        let live = match (timeline.live(step), review.impact.action) {
            (Lookup::Found(live), Action::Update) if !step.key.is("", "Secret") => live,
            _ => Value::Null,
        };
        let is_by_a_server = matches!(review.checker(), Some(Checker::Server | Checker::StandIn));

        let has_live_values = timeline.ground == Ground::Cluster
            && (review.impact.action != Action::Create
                || has_placeholder(&step.object().to_string()));

        Some(Self {
            is_not_to_be_quoted: has_live_values && timeline.kyverno == KyvernoUse::MayBeEdited,
            step,
            review,
            object,
            pod,
            live,
            namespace: step
                .namespace()
                .map(|name| timeline.namespace_after(name))
                .unwrap_or_default(),
            has_met_the_webhook: timeline.ground == Ground::Cluster && is_by_a_server,
        })
    }

    pub fn is_to_meet(&self, rule: &KyvernoRule<'_>) -> bool {
        (rule.policy.edited_by.is_some() || !self.has_met_the_webhook)
            && rule.may_be_about(self.step)
    }

    /// `None` for what was so before, under the same policy.
    pub fn finding(&self, breach: &BrokenRule<'_>) -> Option<Finding> {
        let BrokenRule {
            rule,
            is_of_the_pod,
            ..
        } = breach;
        let denial = self.denial(breach);
        let message = format!("the Kyverno rule {} {denial}", rule.full_name());

        let finding = if !self.meets_it_now(breach) {
            rule.policy.edited_by?;
            let what = if *is_of_the_pod { "its next Pod" } else { "it" };
            let message = format!(
                "it is deployed as it is, but after this change {what} breaks a rule: {message}"
            );
            Finding::warning(Rule::RulesChanged, message)
                .hint("bring it into line, in this change or before it")
        } else if *is_of_the_pod {
            Finding::error(
                Rule::PodsRefused,
                format!("accepted, but for its Pods {message}"),
            )
        } else {
            Finding::error(Rule::PolicyDenied, message)
        };

        let mut finding = Finding {
            field: self.field_of(breach),
            ..finding
        };
        finding
            .hint
            .get_or_insert("meet the rule, or add a PolicyException".into());
        if !rule.is_enforced_in(&self.namespace)
            || breach.may_be_mended
            || self.may_lack_a_default(breach)
        {
            finding.effect = Effect::Warning;
        }
        Some(finding.also(rule.policy.edited_by.and_then(Step::as_related)))
    }

    fn meets_it_now(&self, breach: &BrokenRule<'_>) -> bool {
        let impact = &self.review.impact;
        match impact.action {
            _ if breach.is_of_the_pod => impact.starts_pods,
            Action::Unchanged => false,
            Action::Update => {
                let is_tolerated = breach.is_old && breach.rule.allows_existing_violations();
                !is_tolerated && !breach.rule.spares_updates()
            }
            Action::Create | Action::Recreate | Action::Apply => true,
        }
    }

    fn denial(&self, breach: &BrokenRule<'_>) -> String {
        let rule = &breach.rule;
        let verb = if rule.is_enforced_in(&self.namespace) {
            "denies it"
        } else {
            "fails, and is audited"
        };

        let words = if self.is_not_to_be_quoted {
            rule.literal_message()
        } else {
            Some(breach.words.as_str())
        };
        match words {
            Some(words) => format!("{verb}: {words}"),
            None => verb.into(),
        }
    }

    fn field_of(&self, breach: &BrokenRule<'_>) -> Option<FieldPath> {
        match (&self.pod, Workload::of(&self.object)) {
            (Some(pod), Some(workload)) if breach.is_of_the_pod => Some(
                workload
                    .template_field()
                    .join(&field_named_in(&breach.words, pod)?.0),
            ),
            _ => field_named_in(&breach.words, &self.object),
        }
    }

    /// No server has seen an object that was checked client-side.
    fn may_lack_a_default(&self, breach: &BrokenRule<'_>) -> bool {
        let text = self.object.to_string();
        let is_missed = |key| {
            breach.words.contains(&format!("/{key}/")) && !text.contains(&format!("\"{key}\":"))
        };
        self.review.checker() == Some(Checker::Client) && DEFAULTED.into_iter().any(is_missed)
    }
}

fn with_a_name(mut object: Value) -> Value {
    if object.name().is_empty() {
        let name = format!("{}x7k2p", object.text("metadata.generateName"));
        object.set(&["metadata", "name"], name);
    }
    object
}
