//! Turns an error of Helm's into a finding at the template that it names.

use std::sync::LazyLock;

use regex::Regex;

use super::Chart;
use crate::model::{Finding, Place, Rule, pattern};

/// Such as `web/templates/service.yaml:12`.
static TEMPLATE_AND_LINE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?<template>[\w.-]+/(?:charts|templates)/[\w./-]*\w)(?::(?<line>\d+))?")
});

/// The finding for a run of Helm that failed with `message`.
pub(super) fn explain(message: &str, chart: &Chart) -> Finding {
    let mut finding = Finding::error(Rule::RenderError, format!("helm: {message}"))
        .hint("`helm template --debug` with the same values shows more");
    finding.place = place_named_in(message, chart);
    finding
}

fn place_named_in(message: &str, chart: &Chart) -> Option<Place> {
    let named = TEMPLATE_AND_LINE.captures(message)?;
    let template = chart.template(&named["template"])?;
    let line = named
        .name("line")
        .and_then(|line| line.as_str().parse().ok());
    Some(template.place(line.unwrap_or(1)))
}

#[cfg(test)]
mod tests {
    use std::{path::Path, sync::Arc};

    use rstest::rstest;

    use super::*;
    use crate::{repo::Tree, source::helm::local_chart::LocalChart};

    #[rstest]
    #[case("template: shop/templates/web.yaml:12:3: nil pointer", Some(12))]
    #[case("YAML parse error on shop/templates/web.yaml: bad", Some(1))]
    #[case(
        "template: shop/charts/redis/templates/web.yaml:12:3: nil pointer",
        None
    )]
    fn an_error_points_to_its_template_if_the_repository_has_it(
        #[case] message: &str,
        #[case] line: Option<usize>,
    ) {
        let tree = Arc::new(Tree::of_files(&[("chart/templates/web.yaml", "")]));
        let chart = Chart::Local(LocalChart::of(&tree, Path::new("chart")));

        let place = explain(message, &chart).place;

        assert_eq!(place.map(|place| place.line), line);
    }
}
