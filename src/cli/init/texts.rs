//! The files that `init` writes.

use serde_json::json;

use super::layout::Layout;
use crate::model::{HOME, RELEASE};

pub fn configuration(layout: &Layout) -> String {
    let mut text = format!(
        "# yaml-language-server: $schema=https://raw.githubusercontent.com/{HOME}/{RELEASE}/kubevet.schema.json\n\
         version: 1\n\n\
         # A failure that the merge base has too is shown, and blocks no request.\n\
         on-existing: warn\n"
    );

    if !layout.roots.is_empty() {
        text += &format!(
            "\n# Where the first declarations are. kubevet follows them from there, and checks only what they deploy.\n\
             paths: {}\n\
             declared-only: true\n",
            json!(layout.roots)
        );
    }
    if !layout.repo_urls.is_empty() {
        text += "\n# The sources name these, which are no remotes of this clone, and whose paths are mostly here.\n";
        text += &format!("repo-urls: {}\n", json!(layout.repo_urls));
    }
    text + &clusters(layout) + &plugins(layout)
}

/// A key with nothing below it counts as absent, so entries can be commented out.
fn clusters(layout: &Layout) -> String {
    if layout.clusters.is_empty() {
        return String::new();
    }

    let mut text = String::from(
        "\n# The kubeconfig context of each destination. One without a context stays unchecked.\nclusters:\n",
    );
    for cluster in &layout.clusters {
        let value = match cluster.key {
            "paths" => json!([cluster.value]),
            _ => json!(cluster.value),
        };
        text += &match &cluster.context {
            Some(context) => format!(
                "  - {{{}: {value}, context: {}}}\n",
                cluster.key,
                json!(context)
            ),
            None => format!("  # - {{{}: {value}, context: CONTEXT}}\n", cluster.key),
        };
    }
    text
}

fn plugins(layout: &Layout) -> String {
    if layout.plugins.is_empty() {
        return String::new();
    }

    let mut text = String::from(
        "\n# The renderer that each of Argo CD's plugins seems to wrap. Remove one that does more; its sources are then unchecked.\nplugins:\n",
    );
    for (name, renderer) in &layout.plugins {
        text += &match renderer {
            Some(renderer) => format!("  {}: {renderer}\n", json!(name)),
            None => format!(
                "  # {}: kustomize, helm, helmfile or directory\n",
                json!(name)
            ),
        };
    }
    text
}

pub fn github_workflow() -> String {
    format!(
        "\
name: kubevet

on: [pull_request, merge_group]

permissions:
  contents: read
  pull-requests: write

jobs:
  kubevet:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: {HOME}@{RELEASE}
        with:
          kubeconfig: ${{{{ secrets.KUBECONFIG }}}}
          # Forks and Dependabot get no secret, and so a throwaway API server.
          sandbox: ${{{{ secrets.KUBECONFIG == '' }}}}
          changed-since: auto
          comment: true
          diff: true
"
    )
}

/// `stage` is for a pipeline that lacks the usual one.
pub fn gitlab_job(stage: Option<&str>) -> String {
    let stage = stage
        .map(|name| format!("  stage: {}\n", json!(name)))
        .unwrap_or_default();
    format!(
        "\
include:
  - remote: https://raw.githubusercontent.com/{HOME}/{RELEASE}/gitlab/kubevet.gitlab-ci.yml

# KUBEVET_IMAGE is a variable of the project. With GitLab's agent, set KUBEVET_CONTEXT too.
kubevet:
{stage}  variables:
    KUBEVET_DIFF: \"true\"
  before_script:
    # A pipeline without a cluster, as that of a fork, gets a throwaway API server.
    - '[ -n \"${{KUBECONFIG:-}}\" ] || export KUBEVET_SANDBOX=true'
"
    )
}
