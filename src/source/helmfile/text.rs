//! What the text of a helmfile gives away, whether or not it is a template, and even if it fails.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

use regex::Regex;

use super::files::Files;
use crate::model::{Origin, SourceFile, pattern};

/// The line that names a release, or else that of `releases`. `skipped` counts its namesakes before
/// it, and `files` has the state file first.
pub(super) fn origin_of(name: &str, skipped: usize, files: &[Arc<SourceFile>]) -> Origin {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(?:^|[\s{,])name: +["']?(?<name>[\w.-]+)"#));

    let entries = || {
        let after_the_key = |file| lines_of(file).skip_while(|line| !starts_releases(line));
        files.iter().flat_map(after_the_key)
    };
    let names_it = |line: &Origin| {
        let found = NAME.captures(line.text());
        found.is_some_and(|found| &found["name"] == name)
    };

    let line = entries().filter(names_it).nth(skipped);
    let line = line.or_else(|| entries().next());
    line.unwrap_or_else(|| Origin::whole(files.first().cloned().unwrap_or_default()))
}

fn starts_releases(line: &Origin) -> bool {
    line.text().starts_with("releases:")
}

fn lines_of(file: &Arc<SourceFile>) -> impl Iterator<Item = Origin> {
    let mut start = 0;
    file.text
        .split_inclusive('\n')
        .zip(1..)
        .map(move |(line, number)| {
            start += line.len();
            Origin {
                bytes: start - line.len()..start,
                first_line: number,
                ..Origin::whole(file.clone())
            }
        })
}

/// Whether a text has the keys of a helmfile, and not those of a manifest.
pub fn is_like_a_helmfile(text: &str) -> bool {
    static OWN_KEY: LazyLock<Regex> = LazyLock::new(|| pattern("(?m)^(releases|helmfiles):"));
    static TYPE_KEY: LazyLock<Regex> = LazyLock::new(|| pattern("(?m)^(apiVersion|kind):"));
    OWN_KEY.is_match(text) && !TYPE_KEY.is_match(text)
}

/// Records the charts and helmfiles that a state file names, and so on down. Even one that only
/// another environment uses, or that a failure hides, cannot be checked without its values.
pub(super) fn record_what_is_named(start: &Path, files: &Files<'_>, seen: &mut BTreeSet<PathBuf>) {
    let unrecorded = Files::new(files.tree);
    let mut open = vec![start.to_owned()];
    while let Some(path) = open.pop() {
        let Ok(real) = unrecorded.record(&path) else {
            continue;
        };
        if !seen.insert(real.clone()) {
            continue;
        }

        if files.tree.is_file(&real.join("Chart.yaml")) {
            files.record_folder(&real);
        } else if let Ok(file) = files.tree.read(&real)
            && is_like_a_helmfile(&file.text)
        {
            _ = files.record(&path);
            let folder = path.parent().unwrap_or(&path);
            for pattern in BTreeSet::from_iter(paths_named_in(&file.text)) {
                open.extend(unrecorded.matching(folder, &pattern).unwrap_or_default());
            }
        }
    }
}

/// Patterns, in which `*` stands for what a template fills in.
fn paths_named_in(text: &str) -> Vec<String> {
    static ACTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"\{\{.*?\}\}+`?\}*"));
    static PATH: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r#"(?m)(?:\b(?:chart|path): +|^ *- +)["']?(?<path>[\w.][\w./*-]*)["']? *(?:[,}#]|$)"#,
        )
    });

    let text = ACTION.replace_all(text, "*");
    let found = PATH.captures_iter(&text);
    found.map(|found| found["path"].to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    const HELMFILE: &str = "\
repositories:
  - name: web
releases:
  - name: web-cache
    chart: ./charts/{{ .Release.Name }}
  - {name: web, chart: ../web}
  - chart: stable/web # pinned
    name: 'web'
helmfiles:
  - apps/*/helmfile.yaml
  - path: {{ .Values.more }}
";

    #[rstest]
    #[case("web", 0, 6)]
    #[case("web", 1, 8)]
    #[case("generated", 0, 3)]
    fn a_release_is_placed_at_its_name(
        #[case] name: &str,
        #[case] skipped: usize,
        #[case] line: usize,
    ) {
        let file = Arc::new(SourceFile {
            text: HELMFILE.into(),
            ..SourceFile::default()
        });
        assert_eq!(origin_of(name, skipped, &[file]).first_line, line);
    }

    #[test]
    fn what_a_template_fills_in_may_be_anything_but_a_whole_path() {
        assert_eq!(
            paths_named_in(HELMFILE),
            ["./charts/*", "../web", "stable/web", "apps/*/helmfile.yaml"]
        );
    }
}
