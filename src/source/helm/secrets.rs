//! Gathers what may be secret about a release: its templates, its values and its flags.

use super::{Chart, Helm, SetFile, Values, local_chart::LocalChart};
use crate::{
    source::chart_secrets::{ChartSecrets, ChartTemplate},
    yaml,
};

impl Helm {
    pub(super) fn secrets(&self) -> ChartSecrets {
        let mut secrets = ChartSecrets::default();
        match &self.chart {
            Chart::Local(chart) => add_chart(chart, &mut secrets),
            Chart::Remote(_) => secrets.add_unseen_templates(),
        }

        // What a remote chart itself ships is public.
        for text in self.values.iter().filter_map(Values::text) {
            add_values(&text, &mut secrets);
        }
        for SetFile { name, contents } in &self.files {
            secrets.add_assignment(name, &contents.text().unwrap_or_default());
        }
        for flag in &self.flags {
            if let Some((name, argument)) = flag.split_once('=')
                && name.starts_with("--set")
            {
                add_set(argument, &mut secrets);
            }
        }
        secrets
    }
}

fn add_chart(chart: &LocalChart, secrets: &mut ChartSecrets) {
    if !chart.to_fetch.is_empty() {
        secrets.add_unseen_templates();
    }

    let mut templates = Vec::new();
    let mut values_files = Vec::new();
    for (in_chart, real) in &chart.files {
        let name = in_chart.file_name().unwrap_or_default();
        let name = name.to_string_lossy();
        let is_template = in_chart.iter().any(|folder| folder == "templates");

        if name.ends_with(".tgz") {
            secrets.add_unseen_templates();
        } else if name == "values.yaml" {
            values_files.extend(chart.tree.read(real));
        } else if is_template && let Ok(template) = chart.tree.read(real) {
            templates.push(ChartTemplate {
                in_chart: in_chart.clone(),
                file: template,
            });
        }
    }

    secrets.set_templates(&templates);
    for file in values_files {
        add_values(&file.text, secrets);
    }
}

fn add_values(text: &str, secrets: &mut ChartSecrets) {
    match yaml::read_value(text) {
        Ok(values) => secrets.add_values(&values),
        Err(_) => secrets.add_broken_values(text),
    }
}

/// A piece without a `=` is an item of a list, or the rest of a value that has a comma.
fn add_set(argument: &str, secrets: &mut ChartSecrets) {
    let mut path = "";
    for piece in argument.split(',') {
        let mut value = piece;
        if let Some(assignment) = piece.split_once('=') {
            (path, value) = assignment;
        }
        let value = value.trim_matches(['{', '}']).replace('\\', "");
        secrets.add_assignment(path, &value);
    }
}
