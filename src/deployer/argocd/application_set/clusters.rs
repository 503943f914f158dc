//! The clusters generator: a row for each cluster that the selector picks.

use serde_json::{Value, json};

use super::{
    generators::{Generated, Generators, ParameterRow},
    spec::ClustersGenerator,
};
use crate::{
    deployer::{argocd::cluster::KnownCluster, go_template::normalize},
    k8s::selector::selects,
    model::{Effect, Finding, Object, Rule},
};

impl Generators<'_> {
    pub(super) fn clusters(&self, generator: &ClustersGenerator) -> Generated {
        let selector = &generator.selector;
        let has_selector = selector.entries("matchLabels").next().is_some()
            || !selector.list("matchExpressions").is_empty();

        // The local cluster has no labels until it has a Secret, and any selector drops it.
        let mut clusters = self.installation.clusters.clone();
        if !has_selector && !clusters.iter().any(KnownCluster::is_local) {
            clusters.push(KnownCluster::local());
        }

        let mut rows = Vec::new();
        for cluster in &clusters {
            let parameters = parameters_of(cluster);
            if selects(selector, &parameters) {
                let row = self.row(parameters, generator.values.as_ref());
                rows.push(match row {
                    Ok(row) => ParameterRow {
                        is_partial: !cluster.has_secret,
                        ..row
                    },
                    Err(error) if cluster.has_secret => return Err(error),
                    Err(error) => return Err(error.in_partial_row()),
                });
            }
        }

        if rows.is_empty() {
            self.lacks_clusters.set(true);
        }
        if generator.is_flat_list {
            return Ok(vec![as_one(rows)]);
        }
        Ok(rows)
    }
}

/// Among known clusters, a selector that picks none is usual: it is how an add-on is turned off.
pub fn none_selected(known: &[KnownCluster]) -> Finding {
    let effect = if known.is_empty() {
        Effect::Warning
    } else {
        Effect::Note
    };
    let message = "the clusters generator selects no cluster that kubevet knows, so what it generates for others was not checked";
    Finding::new(effect, Rule::PartlyChecked, message)
        .hint("describe each cluster, with its labels, under `clusters` in .kubevet.yaml")
}

/// Where only one of the name and the server is known, it stands for the other too.
fn parameters_of(cluster: &KnownCluster) -> Value {
    let KnownCluster { name, server, .. } = cluster;
    let shown_name = if name.is_empty() { server } else { name };
    let mut parameters = json!({
        "name": shown_name,
        "nameNormalized": normalize(shown_name),
        "server": if server.is_empty() { name } else { server },
        "project": cluster.project,
    });

    for (key, entries) in [
        ("labels", &cluster.labels),
        ("annotations", &cluster.annotations),
    ] {
        if !entries.is_empty() {
            parameters.set(&["metadata", key], json!(entries));
        }
    }
    parameters
}

fn as_one(rows: Vec<ParameterRow>) -> ParameterRow {
    let is_partial = rows.iter().any(|row| row.is_partial);
    let clusters: Vec<_> = rows.into_iter().map(|row| row.parameters).collect();
    ParameterRow {
        parameters: json!({"clusters": clusters}),
        files: Vec::new(),
        is_partial,
    }
}
