//! Turns an Argo CD Application into a job, by looking at its sources as Argo CD's repo server does.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::Value;

use super::{application, application_set::Repository};
use crate::model::ClusterRef;
use crate::model::plain;
use crate::repo::Obstacle;
use crate::{
    deployer::clusters,
    discover::{
        Loader,
        job::{Job, Recipe},
        known::Known,
    },
    model::{FieldPath, Finding, Object, ObjectKey, Origin},
    repo::tree::Tree,
    source::{
        helm::{Helm, Values, remote_chart::RemoteChart},
        kustomize::{self, Flags, Kustomize, kustomization},
    },
    yaml,
};

/// `home` is the cluster that the Application itself is deployed to.
pub async fn declare(
    loader: &Loader<'_>,
    known: &Known,
    app: &Value,
    origin: Option<&Origin>,
    home: &ClusterRef,
) -> Job {
    let settings_in = |namespace| {
        known.find(
            loader,
            home,
            ObjectKey::new("", "ConfigMap", Some(namespace), "argocd-cm"),
        )
    };
    let settings = match settings_in(app.namespace().unwrap_or("argocd")).await {
        Some(settings) => settings,
        None => settings_in("argocd").await.unwrap_or_default(),
    };
    let control_plane = settings.namespace().or(app.namespace()).or(Some("argocd"));
    let project = ObjectKey::new(
        "argoproj.io",
        "AppProject",
        control_plane,
        app.optional_text("spec.project").unwrap_or("default"),
    );
    let mut job = Job {
        unit: application::unit(
            app,
            origin,
            &settings,
            known.find(loader, home, project).await,
        ),
        ..Job::default()
    };
    job.unit
        .field_manager
        .clone_from(&loader.options.bare.field_manager);
    let destination = app.at("spec.destination");
    job.unit.id.cluster = clusters::for_destination(
        &loader.options.clusters,
        destination.text("server"),
        destination.text("name"),
        home,
    );
    let sync_options: Vec<_> = app
        .texts("spec.syncPolicy.syncOptions")
        .map(String::from)
        .collect();
    for finding in crate::deployer::argocd::option_findings(&sync_options) {
        job.report(finding.field(FieldPath::of("spec.syncPolicy.syncOptions")));
    }
    for source in application::sources(app) {
        if let Err(obstacle) = (Source {
            loader,
            app,
            settings: &settings,
            spec: source.clone(),
        })
        .add_to(&mut job)
        {
            job.obstructed(obstacle);
        }
    }
    job
}

struct Source<'a> {
    loader: &'a Loader<'a>,
    app: &'a Value,
    settings: &'a Value,
    spec: Value,
}

impl Source<'_> {
    fn tree(&self, source: &Value) -> Result<Arc<Tree>, Obstacle> {
        self.loader.tree.for_source(
            source.text("repoURL"),
            &plain(&source["targetRevision"]),
            &self.loader.options.repo_urls,
        )
    }

    fn expand(&self, text: &str) -> String {
        let revision = if text.contains("REVISION") {
            self.tree(&self.spec)
                .ok()
                .and_then(|tree| tree.head().map(String::from))
        } else {
            None
        };
        application::expand(
            text,
            self.app,
            &self.spec,
            &revision.unwrap_or_else(|| plain(&self.spec["targetRevision"])),
        )
    }

    fn release(&self) -> &str {
        self.spec
            .optional_text("helm.releaseName")
            .unwrap_or(self.app.name())
    }

    /// A file that a pattern matched until it was deleted is no input any more, but its folder is.
    fn folders_of_patterns(&self) -> Vec<PathBuf> {
        let patterns = self
            .spec
            .texts("helm.valueFiles")
            .filter_map(|entry| entry.split_once(['*', '?', '[']));
        let folder = |(fixed, _): (&str, &str)| {
            let fixed = fixed.rsplit_once('/').map_or("", |(folder, _)| folder);
            let from_root = fixed
                .starts_with(['$', '/'])
                .then(|| fixed.split_once('/').map_or("", |(_, rest)| rest).into());
            Some(
                self.loader
                    .tree
                    .resolve(
                        Path::new(""),
                        from_root.unwrap_or_else(|| Path::new(self.spec.text("path")).join(fixed)),
                    )
                    .ok()?
                    .real,
            )
        };
        patterns.filter_map(folder).collect()
    }

    fn add_to(mut self, job: &mut Job) -> Result<(), Obstacle> {
        job.settings.extend(self.folders_of_patterns());
        if let Some(name) = self.spec.optional_text("chart") {
            let url = self.spec.text("repoURL");
            let repository = if url.contains("://") {
                url.into()
            } else {
                format!("oci://{url}")
            };
            let chart = RemoteChart {
                repository,
                name: name.into(),
                version: plain(&self.spec["targetRevision"]),
            };
            job.recipes
                .push(self.with_values(Helm::remote(chart, self.release()), None)?);
            return Ok(());
        }
        if self.spec["ref"].is_string() && self.spec.optional_text("path").is_none() {
            return Ok(());
        }
        let tree = self.tree(&self.spec)?;
        let folder = tree.resolve(Path::new(""), self.spec.text("path"))?.real;
        job.folders
            .extend((!tree.is_pinned).then(|| folder.clone()));
        for name in [
            ".argocd-source.yaml".into(),
            format!(".argocd-source-{}.yaml", self.app.name()),
        ] {
            let file = tree.resolve(&folder, name)?.real;
            if tree.is_file(&file) {
                application::override_source(
                    &mut self.spec,
                    &yaml::read_value(&tree.read(&file)?.text).map_err(Obstacle::Broken)?,
                );
            }
            job.settings.push(file);
        }
        // One of these coming or going changes the source's type, or whether there is a source at all.
        let markers = kustomization::FILE_NAMES
            .iter()
            .chain(&["Chart.yaml"])
            .map(|name| folder.join(name));
        job.settings.extend(
            markers
                .chain([folder.clone()])
                .filter(|path| !tree.root.join(path).exists()),
        );
        let by_files = || match (
            kustomize::file_in(&tree, &folder),
            tree.is_file(&folder.join("Chart.yaml")),
        ) {
            (Some(_), _) => "kustomize",
            (None, true) => "helm",
            (None, false) => "directory",
        };
        match application::explicit_type(&self.spec)?.unwrap_or_else(by_files) {
            "plugin" => {
                return Err(Obstacle::Unsupported(format!(
                    "it is rendered by the plugin `{}`",
                    self.spec.text("plugin.name")
                )));
            }
            _ if !tree.is_dir(&folder) => {
                return Err(Obstacle::Broken(format!(
                    "the path `{}` does not exist",
                    self.spec.text("path")
                )));
            }
            "helm" => job.recipes.push(self.with_values(
                Helm::local(&tree, &folder, self.release()),
                Some((&tree, &folder)),
            )?),
            "kustomize" => job.recipes.push(self.kustomization(&tree, &folder)?),
            _ => self.directory(&tree, &folder, job)?,
        }
        Ok(())
    }

    fn directory(&self, tree: &Arc<Tree>, folder: &Path, job: &mut Job) -> Result<(), Obstacle> {
        let options = &self.spec["directory"];
        let files = tree.walk(folder, |walk| {
            _ = walk.max_depth((!options.is_true("recurse")).then_some(1))
        });
        let is_read = |file: &&PathBuf| {
            application::reads_file(
                options,
                &file.strip_prefix(folder).unwrap_or(file).to_string_lossy(),
            )
        };
        for file in files.iter().filter(is_read) {
            match file
                .extension()
                .is_some_and(|extension| extension == "jsonnet")
            {
                true => job.obstructed(Obstacle::Unsupported(format!(
                    "{} is Jsonnet",
                    tree.shown(file)
                ))),
                false => job.recipes.push(Recipe::Directory(
                    tree.clone(),
                    tree.resolve(Path::new(""), file)?.real,
                )),
            }
        }
        Ok(())
    }

    fn kustomization(&self, tree: &Arc<Tree>, folder: &Path) -> Result<Recipe, Obstacle> {
        let (mut file, mut options) = (
            kustomize::read(tree, folder)?,
            self.spec["kustomize"].clone(),
        );
        if options.is_true("ignoreMissingComponents") {
            let present: Vec<_> = options
                .texts("components")
                .filter(|it| {
                    tree.resolve(folder, it)
                        .is_ok_and(|it| tree.is_dir(&it.real))
                })
                .collect();
            options.set(&["components"], Value::from(present));
        }
        application::edit_kustomization(&mut file, &options, |text| self.expand(text))?;
        let given = |flag: &str| {
            self.settings["data"]["kustomize.buildOptions"]
                .text("")
                .contains(flag)
        };
        let flags = match self.settings {
            Value::Null => Flags::BARE,
            _ => Flags {
                reads_above_root: given("LoadRestrictionsNone"),
                inflates_charts: given("--enable-helm"),
                may_have_plugins: true,
            },
        };
        Ok(Recipe::Kustomize(
            Kustomize::new(tree, folder, file, flags).into(),
        ))
    }

    fn with_values(
        &self,
        mut helm: Helm,
        chart: Option<(&Arc<Tree>, &Path)>,
    ) -> Result<Recipe, Obstacle> {
        let options = &self.spec["helm"];
        for entry in options.texts("valueFiles") {
            let files = self.files(entry, chart, options.is_true("ignoreMissingValueFiles"))?;
            helm.values.extend(files);
        }
        let inline = options
            .get("valuesObject")
            .filter(|it| it.is_object())
            .map(Value::to_string);
        helm.values.extend(
            inline
                .or_else(|| options.optional_text("values").map(Into::into))
                .map(Values::Text),
        );
        for parameter in options.list("parameters") {
            let flag = if parameter.is_true("forceString") {
                "--set-string"
            } else {
                "--set"
            };
            helm.flags.push(format!(
                "{flag}={}",
                application::set_argument(
                    parameter.text("name"),
                    &self.expand(&plain(&parameter["value"]))
                )
            ));
        }
        for parameter in options.list("fileParameters") {
            // `a=/etc/passwd,b` would be two assignments to Helm.
            let name = Some(parameter.text("name"))
                .filter(|name| !name.contains([',', '=']))
                .ok_or(Obstacle::Broken(
                    "the name of a file parameter holds `,` or `=`".into(),
                ))?;
            helm.files.extend(
                self.files(parameter.text("path"), chart, false)?
                    .into_iter()
                    .map(|file| (name.into(), file)),
            );
        }
        helm.namespace = options.optional_text("namespace").map(Into::into);
        helm.includes_crds = !options.is_true("skipCrds");
        helm.flags.extend(
            options
                .optional_text("kubeVersion")
                .map(|version| format!("--kube-version={version}")),
        );
        helm.flags.extend(
            options
                .texts("apiVersions")
                .map(|version| format!("--api-versions={version}")),
        );
        let switches = [
            ("skipSchemaValidation", "--skip-schema-validation"),
            ("skipTests", "--skip-tests"),
        ];
        helm.flags.extend(
            switches
                .iter()
                .filter(|(key, _)| options.is_true(key))
                .map(|(_, flag)| (*flag).into()),
        );
        Ok(Recipe::Helm(helm.into()))
    }

    /// `$name/…` is in the source with that `ref`, `/…` is from the repository's root, and the rest is in the chart.
    fn files(
        &self,
        entry: &str,
        chart: Option<(&Arc<Tree>, &Path)>,
        optional: bool,
    ) -> Result<Vec<Values>, Obstacle> {
        let (first, rest) = entry.split_once('/').unwrap_or((entry, ""));
        let referenced = application::sources(self.app).into_iter().find(|it| {
            first
                .strip_prefix('$')
                .is_some_and(|name| it.text("ref") == name)
        });
        let (tree, folder, path) = match (referenced, chart) {
            _ if entry.contains("://") => {
                return Err(Obstacle::Unsupported(format!(
                    "the values at {entry} are fetched by Argo CD"
                )));
            }
            (Some(source), _) => (self.tree(source)?, Path::new(""), rest),
            (None, Some((tree, _))) if first.is_empty() => (tree.clone(), Path::new(""), rest),
            (None, Some((tree, folder))) => (tree.clone(), folder, entry),
            (None, None) if entry == "values.yaml" => return Ok(Vec::new()),
            (None, None) => {
                return Ok(vec![Values::InChart {
                    name: self.expand(entry),
                    optional,
                }]);
            }
        };
        let path = tree.resolve(folder, self.expand(path))?;
        let mut files = vec![path.real];
        if entry.contains(['*', '?', '[']) {
            let glob = globset::GlobBuilder::new(&path.named.to_string_lossy())
                .literal_separator(true)
                .build()
                .map_err(|error| Obstacle::Broken(error.to_string()))?;
            let (glob, all) = (glob.compile_matcher(), tree.walk(Path::new(""), |_| {}));
            files = all
                .iter()
                .filter(|file| glob.is_match(file))
                .map(|file| Ok(tree.resolve(Path::new(""), file)?.real))
                .collect::<Result<_, Box<Finding>>>()?;
        }
        Ok(files
            .into_iter()
            .map(|file| Values::File {
                tree: tree.clone(),
                path: file,
                optional,
            })
            .collect())
    }
}

impl Repository for Loader<'_> {
    fn files(&self, generator: &Value) -> Result<Vec<String>, Obstacle> {
        let tree = self.tree.for_source(
            generator.text("repoURL"),
            generator.text("revision"),
            &self.options.repo_urls,
        )?;
        Ok(tree
            .walk_committable(Path::new(""), |_| {})
            .iter()
            .map(|file| file.display().to_string())
            .collect())
    }

    fn read(&self, generator: &Value, path: &str) -> Result<String, Obstacle> {
        let tree = self.tree.for_source(
            generator.text("repoURL"),
            generator.text("revision"),
            &self.options.repo_urls,
        )?;
        Ok(tree.read_reference(Path::new(""), path)?.text.clone())
    }
}
