//! What a chart and its enabled subcharts have in `crds/`.
//!
//! Helm sends those before it renders, so they must be known even where the templates would fail
//! without them. Only Helm knows which subcharts are enabled. So it gets a copy without templates.

use std::{io, path::Path};

use super::{
    StagedChart,
    archive::{self, PackedFile},
};
use crate::{model::Finding, source::renderer::staging_failed, system::files, yaml::Contents};

/// Decides which files of a chart go into the copy.
#[derive(Default)]
struct TemplateSieve {
    has_seen_a_crd: bool,
}

impl StagedChart<'_> {
    pub async fn crds(&self) -> Result<Contents, Box<Finding>> {
        let mut sieve = TemplateSieve::default();
        let kept = sieve.chart(&self.path).map_err(staging_failed)?;
        if !sieve.has_seen_a_crd {
            return Ok(Contents::default());
        }

        let copy = self.scratch.path().join("definitions");
        for file in kept {
            let path = copy.join(file.parts[1..].join("/"));
            files::write(&path, file.contents).map_err(staging_failed)?;
        }
        self.template_of(&copy, &["--include-crds"]).await
    }
}

impl TemplateSieve {
    /// `chart` is a folder or an archive.
    fn chart(&mut self, chart: &Path) -> io::Result<Vec<PackedFile>> {
        if chart.is_file() {
            // What is no archive is Helm's to report.
            return self.sift(archive::unzip(&files::read(chart)?).unwrap_or_default());
        }
        let mut all = Vec::new();
        read_folder(chart, &["chart".into()], &mut all)?;
        self.sift(all)
    }

    fn sift(&mut self, all: Vec<PackedFile>) -> io::Result<Vec<PackedFile>> {
        let mut kept = Vec::new();
        for mut file in all {
            let parts: Vec<_> = file.parts.iter().skip(1).map(String::as_str).collect();
            match within_its_chart(&parts) {
                // The schema may ask for values that the release has from before.
                [] | ["templates", ..] | ["values.schema.json"] => continue,
                ["crds", _, ..] => self.has_seen_a_crd = true,
                ["charts", _] => {
                    if let Ok(subchart) = archive::unzip(&file.contents) {
                        file.contents = archive::pack(&self.sift(subchart)?)?;
                    }
                }
                _ => {}
            }
            kept.push(file);
        }
        Ok(kept)
    }
}

/// The path of a file from the folder of the chart or subchart that it belongs to.
fn within_its_chart<'a>(mut parts: &'a [&'a str]) -> &'a [&'a str] {
    while let ["charts", _subchart, _, ..] = parts {
        parts = &parts[2..];
    }
    parts
}

fn read_folder(folder: &Path, parts: &[String], all: &mut Vec<PackedFile>) -> io::Result<()> {
    for path in files::list(folder)? {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let parts = [parts, &[name.into()]].concat();
        if path.is_dir() {
            read_folder(&path, &parts, all)?;
        } else {
            let contents = files::read(&path)?;
            all.push(PackedFile { parts, contents });
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files_named(names: &[&str]) -> Vec<PackedFile> {
        let file_named = |name: &&str| PackedFile {
            parts: name.split('/').map(Into::into).collect(),
            contents: Vec::new(),
        };
        names.iter().map(file_named).collect()
    }

    fn names_of(files: &[PackedFile]) -> Vec<String> {
        files.iter().map(|file| file.parts.join("/")).collect()
    }

    #[test]
    fn templates_go_at_every_depth_and_crds_are_noticed() {
        let packed = files_named(&["db/Chart.yaml", "db/templates/a.yaml", "db/crds/a.yaml"]);
        let mut chart = files_named(&[
            "shop/charts/db-1.0.0.tgz",
            "shop/charts/templates/Chart.yaml",
            "shop/charts/templates/templates/a.yaml",
        ]);
        chart[0].contents = archive::pack(&packed).unwrap();

        let mut sieve = TemplateSieve::default();
        let kept = sieve.sift(chart).unwrap();

        assert!(sieve.has_seen_a_crd);
        assert_eq!(
            names_of(&kept),
            [
                "shop/charts/db-1.0.0.tgz",
                "shop/charts/templates/Chart.yaml"
            ]
        );
        let subchart = archive::unzip(&kept[0].contents).unwrap();
        assert_eq!(names_of(&subchart), ["db/Chart.yaml", "db/crds/a.yaml"]);
    }

    #[test]
    fn templates_in_a_folder_named_crds_are_no_crds() {
        let mut sieve = TemplateSieve::default();

        sieve
            .sift(files_named(&["shop/templates/crds/a.yaml"]))
            .unwrap();

        assert!(!sieve.has_seen_a_crd);
    }
}
