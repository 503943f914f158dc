//! Walks a helmfile and those that it includes, in the order in which they are deployed.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use serde_json::Value;

use super::{
    Helmfile, HelmfileOutcome,
    answers::Answers,
    doubt::{Uncertainty, choice_among},
    files::Files,
    load::{Notes, StateLoader, refused},
    nested::{Nested, is_selected},
    program::{Halt, Program},
    release::{HelmfileRelease, ReleaseMaker},
    state::State,
    text::record_what_is_named,
    withheld::WithheldPart,
};
use crate::{
    model::{Finding, Origin, Rule},
    source::{RenderContext, not_rendered, renderer},
    yaml::write_verbatim,
};

const DEFAULT_ENVIRONMENT: &str = "default";

/// These end a cycle, and helmfiles that multiply.
const MAX_DEPTH: usize = 12;
const MAX_STATE_FILES: usize = 1000;

pub(super) async fn evaluate(
    helmfile: &Helmfile<'_>,
    context: &RenderContext<'_>,
) -> HelmfileOutcome {
    let files = Files::new(helmfile.tree);
    let mut walk = Walk {
        helmfile,
        context,
        files: &files,
        visited: 0,
        scanned: BTreeSet::new(),
        environments: BTreeSet::new(),
        stages: Vec::new(),
        findings: Vec::new(),
    };
    walk.visit_path(helmfile.path, &Nested::default(), 0).await;

    if let Some(remark) = walk.remark() {
        walk.report(remark, helmfile.path);
    }
    HelmfileOutcome {
        stages: walk.stages,
        findings: walk.findings,
        files: files.into_source(None),
    }
}

struct Walk<'a> {
    helmfile: &'a Helmfile<'a>,
    context: &'a RenderContext<'a>,
    files: &'a Files<'a>,
    visited: usize,
    scanned: BTreeSet<PathBuf>,
    /// Those that any file so far defines.
    environments: BTreeSet<String>,
    stages: Vec<Vec<HelmfileRelease>>,
    findings: Vec<Finding>,
}

/// What one state file comes to.
struct Visited {
    releases: Vec<HelmfileRelease>,
    nested: Vec<Nested>,
    tolerates_missing_files: bool,
}

impl Walk<'_> {
    /// `entry` is the one of `helmfiles` that leads to the file or folder.
    async fn visit_path(&mut self, path: &Path, entry: &Nested, depth: usize) {
        let files = match self.state_files_at(path) {
            Ok(files) => files,
            Err(finding) => return self.report(*finding, path),
        };
        for file in files {
            record_what_is_named(&file, self.files, &mut self.scanned);
            self.visited += 1;
            if depth > MAX_DEPTH || self.visited > MAX_STATE_FILES {
                let why = format!(
                    "helmfiles are nested more than {MAX_DEPTH} deep, or are more than {MAX_STATE_FILES}"
                );
                let finding = not_rendered(why).hint("see that none includes itself");
                return self.report(finding.at(entry.place.clone()), &file);
            }

            match self.visit_file(&file, entry).await {
                Ok(visited) => Box::pin(self.follow(visited, entry, depth)).await,
                Err(Halt::UndefinedEnvironment) => {}
                Err(Halt::Failed(finding)) => self.report(*finding, &file),
            }
        }
    }

    fn state_files_at(&self, path: &Path) -> Result<Vec<PathBuf>, Box<Finding>> {
        if !self.files.tree.is_dir(&self.files.record(path)?) {
            return Ok(vec![path.into()]);
        }
        let mut files = self.files.matching(path, "*.y*ml")?;
        files.extend(self.files.matching(path, "*.y*ml.gotmpl")?);
        files.sort();
        files.dedup();
        Ok(files)
    }

    /// What a helmfile includes is deployed before its own releases.
    async fn follow(&mut self, visited: Visited, parent: &Nested, depth: usize) {
        for mut entry in visited.nested {
            entry.selectors = entry.selectors.or_else(|| parent.selectors.clone());
            let paths = match self.files.matching(&entry.folder, &entry.path) {
                Ok(paths) if paths.is_empty() && !visited.tolerates_missing_files => {
                    Err(refused(&format!("no helmfile matches `{}`", entry.path)).into())
                }
                paths => paths,
            };
            match paths {
                Ok(paths) => {
                    for path in paths {
                        self.visit_path(&path, &entry, depth + 1).await;
                    }
                }
                Err(finding) => self.findings.push(finding.at(entry.place)),
            }
        }
        self.stages.push(visited.releases);
    }

    async fn visit_file(&mut self, path: &Path, entry: &Nested) -> Result<Visited, Halt> {
        let folder = path.parent().unwrap_or(path);
        let environment = self.helmfile.environment.unwrap_or(DEFAULT_ENVIRONMENT);
        let answers = Answers::new(self.files, self.helmfile.variables);
        let mut loader = StateLoader {
            program: Program::find(self.context, environment, answers).await?,
            files: self.files,
            variables: self.helmfile.variables,
            folder,
            notes: Notes::default(),
        };
        let context = self.context;
        let visiting = self.releases_of(&mut loader, path, entry);
        let visited = renderer::in_time(context, "helmfile", visiting).await?;

        self.environments.append(&mut loader.notes.environments);
        visited.map_err(|halt| match halt {
            Halt::Failed(finding) => self.doubt(&loader.notes).weigh(*finding).into(),
            Halt::UndefinedEnvironment => halt,
        })
    }

    async fn releases_of(
        &mut self,
        loader: &mut StateLoader<'_>,
        path: &Path,
        entry: &Nested,
    ) -> Result<Visited, Halt> {
        let origin = Origin::whole(self.files.read(path)?);
        let state = build(loader, path, entry, &origin).await?;
        self.environments.append(&mut loader.notes.environments);

        let selectors = entry.selectors.as_deref().unwrap_or_default();
        let mut specs: Vec<_> = state.releases.iter().collect();
        specs.retain(|spec| spec.is_enabled(&state.values) && is_selected(selectors, &spec.labels));
        let values = loader.values_of(&specs, &state, &origin).await;

        let maker = ReleaseMaker {
            state: &state,
            notes: &loader.notes,
            files: self.files,
            folder: loader.folder,
            environment: loader.program.environment,
            doubt: self.doubt(&loader.notes),
        };
        let releases = specs.into_iter().zip(values);
        Ok(Visited {
            releases: releases
                .map(|(spec, values)| maker.release(spec, values))
                .collect(),
            nested: loader.notes.nested.clone(),
            tolerates_missing_files: state.tolerates_missing_files(None),
        })
    }

    fn doubt<'n>(&'n self, notes: &'n Notes) -> Uncertainty<'n> {
        match &notes.withheld {
            _ if self.lacks_an_environment() => Uncertainty::NoEnvironment(&self.environments),
            Some(withheld) => Uncertainty::Placeholder(withheld),
            None => Uncertainty::None,
        }
    }

    fn lacks_an_environment(&self) -> bool {
        self.helmfile.environment.is_none()
            && !self.environments.is_empty()
            && !self.environments.contains(DEFAULT_ENVIRONMENT)
    }

    /// What is to be said of the environment, once all files are visited.
    fn remark(&self) -> Option<Finding> {
        let finding = match self.helmfile.environment {
            Some(name) if self.stages.is_empty() && self.findings.is_empty() => {
                not_rendered(format!("it does not define the environment `{name}`"))
            }
            None if self.lacks_an_environment() && !self.stages.is_empty() => {
                Finding::note(Rule::Assumed, "it was checked in the default environment")
            }
            _ => return None,
        };
        Some(finding.hint(choice_among(&self.environments)))
    }

    fn report(&mut self, mut finding: Finding, file: &Path) {
        finding
            .place
            .get_or_insert_with(|| self.files.tree.place(file));
        if !self.findings.contains(&finding) {
            self.findings.push(finding);
        }
    }
}

/// Has helmfile put the state together, and check its `needs`.
async fn build(
    loader: &mut StateLoader<'_>,
    path: &Path,
    entry: &Nested,
    origin: &Origin,
) -> Result<State, Halt> {
    let mut overrides = Vec::new();
    let given = entry.values.as_deref().unwrap_or_default();
    for values in loader.stage_values(given, &entry.folder)? {
        overrides.push(match values {
            Value::String(path) => path.into(),
            inline => {
                let text = write_verbatim(&inline);
                loader.note_placeholders(&text);
                loader.program.stage("yaml", &text, origin)?
            }
        });
    }
    let layers = loader.load(path, overrides).await?;

    let printed = loader.program.build(&layers, origin).await?;
    let state = State::deserialize(printed)
        .map_err(|_| not_rendered("this version of helmfile prints an unknown format".into()))?;

    // A secret is only ever passed on, whereas such a value may decide which releases there are.
    let values = state.values.to_string();
    if let Some(withheld) =
        WithheldPart::all_in(&values).find(|found| *found != WithheldPart::Secret)
    {
        return Err(withheld.finding().into());
    }
    if state.releases.iter().any(|spec| !spec.needs.is_empty()) {
        loader.program.run("show-dag", &layers, origin).await?;
    }
    Ok(state)
}
