//! Takes one object from its intent to its judgement, asking whichever source can answer for it.

use std::{cell::OnceCell, collections::BTreeSet};

use futures_util::{StreamExt, stream};
use indicatif::ProgressBar;
use serde_json::Value;
use tokio::sync::watch;

use super::{
    Judgement, Trial, World, client, crd,
    rehearsal::combine::stands,
    route::{Source, route},
};
use crate::deployer::Conduct;
use crate::{
    check::{duplicates, quota, size},
    cluster::{ClusterState, Right, Target, rbac, read_cluster_wide},
    deployer::{Conflicts, Method, Write},
    k8s::{
        diff,
        schema::KindSchema,
        wording::{Cause, Refusal},
    },
    model::{Action, Checker, Finding, Lookup, Object, Resource, Rule},
    run::Settings,
    system::stop::Stop,
    timeline::{alterations, change::Item},
};

pub struct Examiner<'a> {
    pub world: World<'a>,
    pub target: &'a Target,
    pub settings: &'a Settings,
    pub stop: &'a Stop,
    /// Becomes true at the first object that a sandbox could tell more about, or false at the end.
    pub rehearsal_needed: watch::Sender<Option<bool>>,
    alterations: OnceCell<Vec<&'a Item<'a>>>,
    admission: tokio::sync::OnceCell<ClusterState>,
    credential: tokio::sync::OnceCell<rbac::Reach>,
    with_quota: BTreeSet<String>,
    progress: ProgressBar,
}

impl<'a> Examiner<'a> {
    pub fn new(
        world: World<'a>,
        target: &'a Target,
        settings: &'a Settings,
        stop: &'a Stop,
    ) -> Self {
        let progress = if settings.checks.progress {
            ProgressBar::no_length()
        } else {
            ProgressBar::hidden()
        };
        Self {
            world,
            target,
            settings,
            stop,
            rehearsal_needed: watch::Sender::new(None),
            alterations: OnceCell::new(),
            admission: tokio::sync::OnceCell::new(),
            credential: tokio::sync::OnceCell::new(),
            with_quota: quota::namespaces_with_quota(world),
            progress: progress.with_finish(indicatif::ProgressFinish::AndClear),
        }
    }

    pub fn start_progress(&self, objects: usize) {
        self.progress.set_length(objects as u64);
    }

    pub fn set_alterations(&self, items: Vec<&'a Item<'a>>) {
        self.alterations.get_or_init(|| items);
    }

    pub fn alterations(&self) -> &[&'a Item<'a>] {
        self.alterations.get().map_or(&[], Vec::as_slice)
    }

    /// Those that a sandbox can put into force, which webhooks are not.
    pub fn alterations_for(&self, item: &Item<'_>, tool: &'static Conduct) -> Vec<&'a Item<'a>> {
        let applies = |rule: &&Item<'_>| {
            !alterations::is_webhook(rule) && alterations::affects(self.world, rule, item, tool)
        };
        self.alterations().iter().copied().filter(applies).collect()
    }

    /// The target's webhooks, policies and classes, read when first needed.
    pub async fn admission(&self) -> &ClusterState {
        let brought = || {
            self.world
                .change
                .items
                .iter()
                .map(Item::object)
                .filter(|it| it.kind().contains("AdmissionPolicy"))
                .collect::<Vec<_>>()
        };
        self.admission
            .get_or_init(async || read_cluster_wide(self.target, &brought()).await)
            .await
    }

    pub async fn examine_all(&self, items: &[&Item<'_>], judgements: &mut [Option<Judgement>]) {
        // More than the requests in flight, so that a free slot never waits for an object to be prepared.
        let mut examined = stream::iter(items)
            .map(async |item| (item.index, self.examine(item).await))
            .buffer_unordered(2 * self.settings.access.concurrency);
        while let Some((index, judgement)) = examined.next().await {
            judgements[index] = Some(judgement);
            self.progress.inc(1);
        }
    }

    /// The live object, unless the deployer gives the manifest a new name each time.
    pub fn intent_for(&self, item: &Item<'_>) -> (Write, Lookup<Value>) {
        let live = item.resource().map_or(Lookup::Absent, |resource| {
            self.world.facts.live(resource, &item.key)
        });
        let mut intent = item.write(live.as_ref().known().ok().flatten());
        if duplicates::is_superseded(self.world, item, intent.conduct) {
            intent = intent.skipped("Argo CD sends only the last manifest of an object");
        }
        let is_renamed = intent.object.name() != item.key.name;
        (intent, if is_renamed { Lookup::Absent } else { live })
    }

    async fn examine(&self, item: &Item<'_>) -> Judgement {
        let (mut intent, live) = self.intent_for(item);
        let mut missing = item
            .key
            .namespace
            .as_ref()
            .is_some_and(|name| self.world.facts.lacks_namespace(name));
        if matches!(live, Lookup::Absent) {
            self.complete_partial(item, &mut intent).await;
        }
        let mut trial = self.trial(item, &intent, &live, missing).await;
        // Without the right to read namespaces, this is how a missing one shows.
        if !missing
            && trial
                .refusal
                .as_ref()
                .is_some_and(|refusal| refusal.cause == Cause::NamespaceMissing)
        {
            missing = true;
            trial = Box::pin(self.trial(item, &intent, &Lookup::Absent, missing)).await;
        }
        if missing && item.key.is("", "Pod") && trial.by.is_some() && trial.is_accepted() {
            trial.refusal = crate::dry_run::probe::findings::account_missing_in_new_namespace(
                self.world,
                item,
                &intent.object,
            );
        }
        trial
            .findings
            .extend(duplicates::check(self.world, item, intent.conduct));
        let live = live.known().ok().flatten();
        let probe = self
            .probe(item, &intent, &trial, live.as_ref(), missing)
            .await;
        let mut judgement = Judgement {
            trial,
            probe,
            intent,
            action: Action::Create,
            diff: None,
            claims: Vec::new(),
        };
        self.summarize(item, &mut judgement, live.as_ref());
        if self.is_rehearsed(item, &judgement) {
            self.rehearsal_needed.send_replace(Some(true));
        } else if !alterations::sets_rules(item) {
            // Kept for ten thousand objects, the answers would take more memory than all else.
            judgement.trial.object = None;
            judgement
                .probe
                .iter_mut()
                .for_each(|probe| probe.trial.object = None);
        }
        judgement.intent.object = Value::Null;
        judgement
    }

    pub fn is_rehearsed(&self, item: &Item<'_>, judgement: &Judgement) -> bool {
        self.settings.checks.rehearse && judgement.is_sent() && judgement.trial.by.is_some() && {
            let alterations = self.alterations_for(item, judgement.tool());
            let wanted = judgement.trial.wants_rehearsal
                || judgement
                    .probe
                    .as_ref()
                    .is_some_and(|it| it.trial.wants_rehearsal);
            (wanted || !alterations.is_empty()) && !stands(&judgement.trial, &alterations)
        }
    }

    /// A manifest with only the fields of its own manager is applied on top of the others of its object.
    async fn complete_partial(&self, item: &Item<'_>, intent: &mut Write) {
        let parts = self.world.change.twins(item, false);
        let Some(resource) = item
            .resource()
            .filter(|_| !parts.is_empty() && intent.is_server_side())
        else {
            return;
        };
        let schema = self.target.schema(resource).await.ok();
        let mut whole = Value::Null;
        for part in parts
            .iter()
            .filter(|part| part.index < item.index)
            .map(|part| part.object())
            .chain([&intent.object])
        {
            crate::k8s::patch::apply_merge(
                &mut whole,
                part,
                schema
                    .as_ref()
                    .map_or(crate::k8s::schema::Schema::UNKNOWN, KindSchema::root),
            );
        }
        intent.object = whole;
    }

    async fn trial(
        &self,
        item: &Item<'_>,
        intent: &Write,
        live: &Lookup<Value>,
        namespace_is_missing: bool,
    ) -> Trial {
        let route = route(self.world, item, intent, namespace_is_missing);
        let trial = match (route.to, item.resource()) {
            (Source::NewKind(schema), _) => {
                client::check(&schema, intent, None, client::new_kind())
            }
            (Source::NewNamespace, Some(resource)) => {
                Box::pin(self.in_new_namespace(item, resource, intent)).await
            }
            (Source::Server, Some(resource)) => self.on_server(item, resource, intent, live).await,
            (Source::Nobody, _) | (_, None) => Trial::default(),
        };
        let by = trial.by.or(route
            .findings
            .iter()
            .chain(&intent.stop)
            .chain(&intent.findings)
            .any(Finding::rejects)
            .then_some(Checker::Client));
        Trial {
            by,
            ..trial.after(route.findings)
        }
    }

    async fn on_server(
        &self,
        item: &Item<'_>,
        resource: &Resource,
        intent: &Write,
        live: &Lookup<Value>,
    ) -> Trial {
        let trial = match live {
            Lookup::Unknown(unread)
                if unread.failure.is_missing_right()
                    && intent.is_server_side()
                    && !intent.recreates =>
            {
                let mut trial = self.ask(item, resource, intent, None, false).await;
                let unread = Finding::warning(
                    Rule::NoAccess,
                    "the live object could not be read, so this was judged as if it were new",
                );
                trial.findings.extend(
                    trial
                        .refusal
                        .is_none()
                        .then(|| unread.hint("grant `get` on this kind")),
                );
                trial
            }
            Lookup::Unknown(unread) => Trial::refused(Refusal::of_read(&unread.failure)),
            _ => {
                let first = self
                    .ask(
                        item,
                        resource,
                        intent,
                        live.as_ref().known().ok().flatten(),
                        false,
                    )
                    .await;
                self.under_changed_crd(
                    item,
                    intent,
                    live.as_ref().known().ok().flatten(),
                    first,
                    async |intent| {
                        self.ask(
                            item,
                            resource,
                            intent,
                            live.as_ref().known().ok().flatten(),
                            false,
                        )
                        .await
                    },
                )
                .await
            }
        };
        if trial
            .refusal
            .as_ref()
            .is_some_and(|refusal| refusal.cause == Cause::NoAccess)
            && self.is_withheld(resource).await
        {
            let why = client::fallback(
                "the credential has no rights to this kind, on purpose",
                "`kubevet rbac --help` says which kinds are withheld, and why",
            );
            return Trial {
                wants_rehearsal: false,
                ..Box::pin(self.on_client(item, resource, intent, why)).await
            };
        }
        trial
    }

    pub async fn under_changed_crd(
        &self,
        item: &Item<'_>,
        intent: &Write,
        live: Option<&Value>,
        first: Trial,
        ask_again: impl AsyncFn(&Write) -> Trial,
    ) -> Trial {
        let Some(shift) = crd::shift(self.world, item, intent, live) else {
            return first;
        };
        match shift.second_question(&first, intent) {
            Some(question) => shift.judge(first, Some(Box::pin(ask_again(&question)).await)),
            None => shift.judge(first, None),
        }
    }

    pub async fn on_client(
        &self,
        item: &Item<'_>,
        resource: &Resource,
        intent: &Write,
        why: Finding,
    ) -> Trial {
        let brought = self
            .world
            .change
            .crd_for(item, intent.conduct)
            .and_then(|(crd, _)| KindSchema::of_crd(crd.object(), &resource.version));
        let schema = match brought {
            Some(schema) => Ok(schema),
            None => self.target.schema(resource).await,
        };
        schema.map_or_else(
            |reply| Trial::refused(Refusal::of_read(&reply)),
            |schema| client::check(&schema, intent, None, why),
        )
    }

    async fn is_withheld(&self, resource: &Resource) -> bool {
        let reach = self.credential.get_or_init(async || {
            let has = async |marker| self.target.may(Right::Url(marker)).await == Some(true);
            // An administrator may get any URL, so these count only when something else was refused.
            rbac::Reach::of(
                has(rbac::CLUSTER_MARKER).await,
                has(rbac::NAMESPACES_MARKER).await,
                rbac::aggregated_groups(self.target)
                    .await
                    .unwrap_or_default(),
            )
        });
        Box::pin(reach).await.withholds(resource)
    }

    /// What follows from the object as it would be stored: the action, the diff, its size and its claims on quota.
    pub fn summarize(&self, item: &Item<'_>, judgement: &mut Judgement, live: Option<&Value>) {
        let Judgement {
            trial,
            intent,
            probe,
            ..
        } = judgement;
        let (checks, stored) = (
            &self.settings.checks,
            trial.object.as_ref().unwrap_or(&intent.object),
        );
        let as_new = |object: &Value| {
            crate::k8s::generated::without_generated(object.clone(), &[&intent.object])
        };
        let changes = match live {
            Some(live) if trial.recreated => diff::changes(&as_new(live), &as_new(stored)),
            Some(live) => trial
                .object
                .as_ref()
                .map(|stored| diff::changes(live, stored))
                .unwrap_or_default(),
            None if checks.diff => diff::changes(&Value::Null, &as_new(stored)),
            None => Vec::new(),
        };
        judgement.action = match live {
            None => Action::Create,
            Some(_) if trial.recreated => Action::Recreate,
            Some(_) if changes.is_empty() && trial.object.is_some() => Action::Unchanged,
            Some(_) => Action::Update,
        };
        if let (Some(resource), true) = (
            item.resource(),
            item.key
                .namespace
                .as_ref()
                .is_some_and(|it| self.with_quota.contains(it)),
        ) {
            judgement.claims = if intent.stop.is_some() {
                Vec::new()
            } else {
                crate::dry_run::demands::of(
                    self.world,
                    item,
                    resource,
                    stored,
                    live,
                    probe.as_ref(),
                )
            };
        }
        let mut findings = Vec::from_iter(
            size::check(stored, checks.max_object_bytes)
                .filter(|_| trial.is_accepted() && trial.by.is_some()),
        );
        if let (Some(live), Action::Update, Method::ServerSide(Conflicts::Force), true) = (
            live,
            judgement.action,
            intent.method,
            trial.object.is_some(),
        ) {
            findings.extend(crate::dry_run::takeover::taken_by_force(
                intent, live, stored,
            ));
        }
        trial.findings.extend(findings);
        judgement.diff = checks.diff.then_some(changes);
    }
}
