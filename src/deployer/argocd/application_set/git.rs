//! The git generator: a row for each folder, or for each entry of each file, that a pattern
//! matches.

use std::{path::Path, slice};

use globset::GlobSet;
use serde_json::{Value, json};

use super::{
    generators::{Generated, Generators},
    parameters::flatten,
    spec::{GitGenerator, PathPattern},
};
use crate::{
    deployer::{
        argocd::patterns::{self, Syntax},
        go_template::{limits::SetLimit, normalize},
    },
    model::merge,
    repo::{Obstacle, Tree},
    yaml,
};

/// Matching a path is cheap beside making a value.
const FILES_PER_STEP: usize = 16;

impl Generators<'_> {
    pub(super) fn git(&self, generator: &GitGenerator) -> Generated {
        let revision = &generator.revision;
        let tree = self.context.tree_at(&generator.repo_url, revision)?;
        let paths = tree.committable_paths();

        if !generator.directories.is_empty() {
            let folders = self.candidates(&paths.folders, &generator.directories)?;
            return self.rows_of_folders(generator, &tree, folders);
        }
        if generator.files.is_empty() {
            let why = "a git generator needs `directories` or `files`";
            return Err(Obstacle::Broken(why.into()).into());
        }

        let wanted = PathFilter::new(&generator.files, Syntax::Pathspec);
        let mut rows = Vec::new();
        for file in self.candidates(&paths.files, &generator.files)? {
            if wanted.takes(file) {
                rows.extend(self.rows_of_file(generator, &tree, file)?);
            }
        }
        Ok(rows)
    }

    /// Those of the sorted `paths` that start as one of the patterns does.
    fn candidates<'p>(
        &self,
        paths: &'p [String],
        patterns: &[PathPattern],
    ) -> Result<Vec<&'p str>, SetLimit> {
        let mut found = Vec::new();
        for pattern in patterns.iter().filter(|pattern| !pattern.exclude) {
            let start = literal_start(&pattern.path);
            let from_there = paths[paths.partition_point(|path| path.as_str() < start)..].iter();

            let before = found.len();
            found.extend(
                from_there
                    .map(String::as_str)
                    .take_while(|path| path.starts_with(start)),
            );
            self.templates
                .meter
                .charge_set((found.len() - before) / FILES_PER_STEP)?;
        }
        found.sort();
        found.dedup();
        Ok(found)
    }

    fn rows_of_folders(
        &self,
        generator: &GitGenerator,
        tree: &Tree,
        folders: Vec<&str>,
    ) -> Generated {
        let wanted = PathFilter::new(&generator.directories, Syntax::GoPath);
        let mut rows = Vec::new();
        for folder in folders {
            if wanted.takes(folder) && !is_hidden(folder) {
                let parameters = self.path_parameters(generator, folder, None);
                rows.push(self.row(parameters, generator.values.as_ref())?);
            } else if wanted.leaves_out(folder) {
                self.left_out
                    .borrow_mut()
                    .insert(tree.repository_path(Path::new(folder)));
            }
        }
        Ok(rows)
    }

    /// A file holds one map of parameters, or a list of them.
    fn rows_of_file(&self, generator: &GitGenerator, tree: &Tree, path: &str) -> Generated {
        let file = tree.read_reference(Path::new(""), path);
        let content = yaml::read_value(&file.map_err(Obstacle::from)?.text)
            .map_err(|why| Obstacle::Broken(format!("{path}: {why}")))?;
        let entries = match &content {
            Value::Array(entries) => entries,
            only => slice::from_ref(only),
        };

        let (folder, name) = path.rsplit_once('/').unwrap_or((".", path));
        let of_path = self.path_parameters(generator, folder, Some(name));
        let mut rows = Vec::new();
        for entry in entries {
            let mut parameters = self.templates.shape(entry.clone())?;
            merge(&mut parameters, &of_path);
            let mut row = self.row(parameters, generator.values.as_ref())?;
            row.files.push(tree.repository_path(Path::new(path)));
            rows.push(row);
        }
        Ok(rows)
    }

    fn path_parameters(&self, generator: &GitGenerator, folder: &str, file: Option<&str>) -> Value {
        let segments: Vec<_> = folder.split('/').collect();
        let basename = segments.last().unwrap_or(&folder);
        let mut path = json!({"basename": basename, "basenameNormalized": normalize(basename)});
        if let Some(file) = file {
            path["filename"] = file.into();
            path["filenameNormalized"] = normalize(file).into();
        }

        let mut parameters = json!({"path": path});
        if self.templates.is_go() {
            parameters["path"]["path"] = folder.into();
            parameters["path"]["segments"] = segments.into();
        } else {
            parameters = flatten(&parameters);
            parameters["path"] = folder.into();
            for (index, segment) in segments.into_iter().enumerate() {
                parameters[format!("path[{index}]")] = segment.into();
            }
        }

        match &generator.path_param_prefix {
            Some(prefix) => json!({prefix: parameters}),
            None => parameters,
        }
    }
}

fn literal_start(pattern: &str) -> &str {
    let mut parts = pattern
        .trim_start_matches("./")
        .split(['*', '?', '[', '\\']);
    parts.next().unwrap_or_default().trim_end_matches('/')
}

fn is_hidden(folder: &str) -> bool {
    folder.split('/').any(|name| name.starts_with('.'))
}

#[derive(Default)]
struct PathFilter {
    included: Vec<GlobSet>,
    excluded: Vec<GlobSet>,
}

impl PathFilter {
    fn new(entries: &[PathPattern], syntax: Syntax) -> Self {
        let mut filter = Self::default();
        for pattern in entries {
            let glob = patterns::compile(&pattern.path, syntax);
            if pattern.exclude {
                filter.excluded.push(glob);
            } else {
                filter.included.push(glob);
            }
        }
        filter
    }

    fn leaves_out(&self, path: &str) -> bool {
        self.included.iter().any(|glob| glob.is_match(path)) && !self.takes(path)
    }

    fn takes(&self, path: &str) -> bool {
        self.included.iter().any(|glob| glob.is_match(path))
            && !self.excluded.iter().any(|glob| glob.is_match(path))
    }
}
