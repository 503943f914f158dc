//! Renders a chart as `helm upgrade --install` does: with its revision, the values that carry over,
//! exactly the cluster's kinds, and `lookup`.
//!
//! Helm runs its own dry run, without any credential. Its cluster is kubevet's [`HelmEndpoint`], and its
//! history is a file for its `memory` driver. With that driver it also leaves the rendered objects
//! alone, so that a kind which is not served yet hides no other.

use std::{slice, sync::LazyLock};

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::process::Command;

use super::{
    StagedChart,
    endpoint::{HelmEndpoint, Lookups},
    size::excessive_size,
};
use crate::{
    cluster::LiveCluster,
    model::{
        Finding, Object, Resource, Rule, pattern,
        secret::{Placeholders, has_placeholder},
    },
    source::{
        cache::CacheEntry,
        not_rendered,
        renderer::{RenderFailure, staging_failed},
    },
    system::files,
    yaml::Contents,
};

/// These functions take a value apart, and fail on a placeholder.
static PARSER_FAILED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"error calling (?:buildCustomCert|gen\w+Cert\w*|genCAWithKey|decryptAES|mustFromJson|urlParse)",
    )
});

/// How Helm reports a call of `fail` or `required`.
static OWN_FAILURE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"execution error at \((?<template>[^:]+):(?<line>\d+)"));

/// The functions that tell one text from another, or leave that to a helper.
static TEST_OF_A_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(?:eq|ne|lt|le|gt|ge|len|has|hasPrefix|hasSuffix|contains|regex\w+|semverCompare|include|template)\b",
    )
});

/// The last key of the value that a schema complains of.
static SCHEMA_COMPLAINT: LazyLock<Regex> = LazyLock::new(|| pattern(r"at '[^']*/([^/']+)': "));

/// What a release meets when it is rendered.
pub struct Situation<'a> {
    pub cluster: &'a LiveCluster,
    pub namespace: &'a str,
    /// The kinds that the cluster has only by then.
    pub new_kinds: Vec<Resource>,
    pub brought: &'a [Brought<'a>],
    /// The last revision, as far as Helm may see it. An install has none.
    pub last_revision: Option<Value>,
    /// Those that only the real command has.
    pub flags: Vec<&'static str>,
    /// The release's own, and those in the last revision.
    pub placeholders: Placeholders,
}

/// An object that is deployed before the release is rendered.
#[derive(Clone, Copy)]
pub struct Brought<'a> {
    pub object: &'a Value,
    /// The one that it gets, if its kind has any.
    pub namespace: Option<&'a str>,
}

/// What Helm would deploy.
pub struct DryRun {
    /// The manifest in the order in which Helm sends it, and then the hooks of all events.
    pub contents: Contents,
    /// That of the revision, if Helm could not store it.
    pub excessive_size: Option<usize>,
    /// Those of the situation, and those that `lookup` has handed out.
    pub placeholders: Placeholders,
}

/// What is needed of Helm's output. The rest has the chart's files and values, and is never cached.
#[derive(Deserialize, Serialize)]
struct RenderedRevision {
    text: String,
    excessive_size: Option<usize>,
}

/// What `--output=json` prints, which is also what Helm stores.
#[derive(Deserialize)]
struct PrintedRelease {
    #[serde(default)]
    manifest: String,
    hooks: Option<Vec<PrintedHook>>,
}

#[derive(Deserialize)]
struct PrintedHook {
    path: String,
    manifest: String,
}

impl Situation<'_> {
    /// Those are the cluster's, and may be secret.
    fn has_earlier_values(&self) -> bool {
        self.last_revision.as_ref().is_some_and(|revision| {
            let mut values = revision
                .entries("config")
                .chain(revision.entries("chart.values"));
            values.next().is_some()
        })
    }
}

impl StagedChart<'_> {
    pub async fn upgrade(&self, situation: Situation<'_>) -> Result<DryRun, Box<Finding>> {
        let endpoint = HelmEndpoint::open(&situation, self.context.lookup_scope).await;
        let endpoint = endpoint.map_err(staging_failed)?;
        let command = self.upgrade_command(&situation)?;

        let mut entry = None;
        if !situation.has_earlier_values() {
            entry = self.cache_entry(&command, &[&endpoint.description()]).await;
        }
        if let Some(revision) = entry.as_ref().and_then(CacheEntry::read) {
            return Ok(self.dry_run_of(&revision, endpoint.into_lookups()));
        }

        let (revision, lookups) = self.run_against(endpoint, command).await?;
        let has_looked_up = lookups.were_made;
        let dry_run = self.dry_run_of(&revision, lookups);
        if let Some(entry) = entry
            && !has_looked_up
        {
            entry.keep(&revision, &dry_run.contents);
        }
        Ok(dry_run)
    }

    async fn run_against(
        &self,
        endpoint: HelmEndpoint<'_>,
        command: Command,
    ) -> Result<(RenderedRevision, Lookups), Box<Finding>> {
        self.stage_json("kubeconfig", &kubeconfig_for(&endpoint.url))?;
        let output = tokio::select! {
            output = self.run(command, slice::from_ref(&endpoint.url)) => output,
            error = endpoint.serve() => return Err(staging_failed(error)),
        };

        // Whatever the template has made of a refusal, that is not what the deploy will render.
        let lookups = endpoint.into_lookups();
        if let Some(refusal) = lookups.refusal {
            return Err(self.release.placed(refusal).into());
        }

        let output = output.map_err(|failure| self.failure_of_upgrade(failure, &lookups))?;
        let printed: PrintedRelease = serde_json::from_str(&output.text)
            .map_err(|_| not_rendered("helm has printed no release".into()))?;
        let revision = RenderedRevision {
            text: printed.into_text(),
            excessive_size: excessive_size(&output.text),
        };
        Ok((revision, lookups))
    }

    fn dry_run_of(&self, revision: &RenderedRevision, lookups: Lookups) -> DryRun {
        DryRun {
            contents: self
                .release
                .objects_in(revision.text.clone(), self.context.declared_at),
            excessive_size: revision.excessive_size,
            placeholders: lookups.placeholders,
        }
    }

    fn upgrade_command(&self, situation: &Situation<'_>) -> Result<Command, Box<Finding>> {
        self.stage_json("history", &json!(situation.last_revision.as_slice()))?;

        let mut command = self.command("upgrade");
        command
            .env("KUBECONFIG", "kubeconfig")
            .env("HELM_DRIVER", "memory")
            .env("HELM_MEMORY_DRIVER_DATA", "history")
            // The endpoint is quicker than a cache on disk, and needs no sparing.
            .env("KUBECACHEDIR", "/dev/null")
            .env("HELM_BURST_LIMIT", "100000")
            .env("HELM_QPS", "100000")
            .args([
                "--install",
                "--dry-run=server",
                "--skip-crds",
                "--output=json",
            ])
            .arg(format!("--namespace={}", situation.namespace))
            .args(&situation.flags);
        self.add_release(&mut command, &self.path);
        Ok(command)
    }

    fn stage_json(&self, name: &str, contents: &Value) -> Result<(), Box<Finding>> {
        let path = self.scratch.path().join(name);
        let written = files::replace(&path, contents.to_string().as_bytes(), files::PRIVATE);
        written.map_err(staging_failed)
    }

    /// It is an error only if the template has seen all that it will see in the deploy.
    fn failure_of_upgrade(&self, failure: RenderFailure, lookups: &Lookups) -> Finding {
        let RenderFailure::Refused(printed) = failure else {
            return self.finding_of(failure);
        };
        let message = without_preamble(&printed);

        let placeholders = &lookups.placeholders;
        let may_be_misled = !placeholders.is_empty() && self.fails_by_a_test_of_values(&message);
        let doubt = if may_be_misled || blames_a_placeholder(&message, placeholders) {
            Some("a placeholder stood for a secret value; the real one may do")
        } else if self.release.lacks_values {
            Some("some of its values could not be had; with those it may render")
        } else if lookups.has_missed_in_a_sandbox {
            Some("`lookup` has missed an object in the sandbox; the real cluster may have it")
        } else {
            None
        };

        let finding = self.finding_of(RenderFailure::Refused(message));
        match doubt {
            Some(doubt) => in_doubt(finding, doubt),
            None => finding,
        }
    }

    /// Whether a template has called `fail`, and may have looked into a value before. To `required`,
    /// a placeholder is as good as the value.
    fn fails_by_a_test_of_values(&self, message: &str) -> bool {
        let Some(failure) = OWN_FAILURE.captures(message) else {
            return false;
        };
        let Some(template) = self.release.chart.template(&failure["template"]) else {
            return true;
        };

        let number = failure["line"].parse::<usize>().unwrap_or_default();
        let line = template.text.lines().nth(number.saturating_sub(1));
        !line.unwrap_or_default().contains("required ") && TEST_OF_A_VALUE.is_match(&template.text)
    }
}

/// For an error of Helm's that the real deploy need not meet.
pub fn in_doubt(finding: Finding, doubt: &str) -> Finding {
    if !finding.rejects() {
        return finding;
    }
    let message = format!("not checked, since {}", finding.message);
    Finding {
        place: finding.place,
        ..Finding::unchecked(Rule::NotRendered, message).hint(doubt)
    }
}

fn kubeconfig_for(url: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "kubevet",
        "contexts": [{"name": "kubevet", "context": {"cluster": "kubevet"}}],
        "clusters": [{"name": "kubevet", "cluster": {"server": url}}],
    })
}

/// Helm logs some errors before it prints them.
fn without_preamble(printed: &str) -> String {
    let message = printed
        .split_once("\nError: ")
        .map_or(printed, |(_, error)| error);
    message.trim_start_matches("UPGRADE FAILED: ").into()
}

fn blames_a_placeholder(message: &str, placeholders: &Placeholders) -> bool {
    let mut complaints = SCHEMA_COMPLAINT.captures_iter(message);
    has_placeholder(message)
        || complaints.any(|complaint| placeholders.hides_key(&complaint[1]))
        || (!placeholders.is_empty() && PARSER_FAILED.is_match(message))
}

impl PrintedRelease {
    /// As `helm template` would print it.
    fn into_text(self) -> String {
        let mut text = self.manifest;
        for PrintedHook { path, manifest } in self.hooks.into_iter().flatten() {
            text += &format!("\n---\n# Source: {path}\n{manifest}\n");
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::quoted("execution error: kubevetplaceholder000000 is too short", true)]
    #[case::schema_of_a_hidden_value("- at '/db/mode': value must be one of 'a', 'b'", true)]
    #[case::parser("error calling buildCustomCert: unable to decode certificate", true)]
    #[case::schema_of_another_value("- at '/web/replicas': got string, want integer", false)]
    #[case::unrelated("nil pointer evaluating interface {}.enabled", false)]
    fn placeholder_is_blamed_only_for_what_it_can_cause(#[case] error: &str, #[case] blamed: bool) {
        let mut placeholders = Placeholders::default();
        placeholders.hide_all("Secret values", &mut json!({"db": {"mode": "a"}}));

        assert_eq!(blames_a_placeholder(error, &placeholders), blamed);
    }

    #[test]
    fn log_lines_are_no_part_of_an_error() {
        let printed = "level=ERROR msg=\"no such kind\"\nError: UPGRADE FAILED: no such kind";

        assert_eq!(without_preamble(printed), "no such kind");
    }
}
