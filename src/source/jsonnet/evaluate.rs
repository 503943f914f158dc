//! Evaluates a program with jrsonnet. This runs in a process of its own.

use std::{
    any::Any,
    collections::BTreeMap,
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Context;
use jrsonnet_evaluator::{
    Error, IStr, ImportResolver, State, apply_tla,
    error::ErrorKind,
    function::TlaArg,
    gc::GcHashMap,
    manifest::JsonFormat,
    parser::{self, ParserSettings, Source, SourceFile, SourcePath},
    stack::limit_stack_depth,
    trace::PathResolver,
};
use jrsonnet_gcmodule::Trace;
use jrsonnet_stdlib::ContextInitializer;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Arguments, Variable};
use crate::system::{files, stack};

/// The folder, in the current one, that has the program's files.
pub const COPY: &str = "repository";

/// Argo CD allows 500 calls, and jrsonnet counts several frames for each.
const MAX_FRAMES: usize = 5000;

/// For each file, the file that each of its imports means.
pub type ImportTable = BTreeMap<PathBuf, BTreeMap<String, PathBuf>>;

/// What the process is asked.
#[derive(Deserialize, Serialize)]
pub struct Evaluation {
    pub file: PathBuf,
    pub arguments: Arguments,
    pub files: ImportTable,
}

/// What it answers.
pub type Evaluated = Result<Value, Fault>;

/// Why a program has no value.
#[derive(Deserialize, Serialize)]
pub struct Fault {
    pub message: String,
    /// A file and a line.
    pub at: Option<(PathBuf, usize)>,
}

/// The one argument is the file that has the [`Evaluation`].
pub fn run_jsonnet(arguments: &[OsString]) -> anyhow::Result<ExitCode> {
    let question = files::read(arguments.first().context("no evaluation is given")?)?;
    let evaluation: Evaluation = serde_json::from_slice(&question)?;

    let evaluated = stack::isolated(|| evaluation.json().map_err(|error| fault_of(&error)));
    let evaluated: Evaluated = match evaluated.context("the evaluator has crashed")? {
        Ok(json) => Ok(serde_json::from_str(&json)?),
        Err(fault) => Err(fault),
    };
    serde_json::to_writer(io::BufWriter::new(io::stdout().lock()), &evaluated)?;
    Ok(ExitCode::SUCCESS)
}

impl Evaluation {
    fn json(&self) -> Result<String, Error> {
        let _depth = limit_stack_depth(MAX_FRAMES);

        let library = ContextInitializer::new(PathResolver::FileName);
        for Variable { name, value, code } in &self.arguments.external {
            if *code {
                library.add_ext_code(name, value.as_str())?;
            } else {
                library.add_ext_str(name.as_str().into(), value.as_str().into());
            }
        }
        let mut top_level = GcHashMap::<IStr, _>::new();
        for variable in &self.arguments.top_level {
            top_level.insert(variable.name.as_str().into(), argument_of(variable)?);
        }

        let mut builder = State::builder();
        builder
            .import_resolver(KnownImports(self.files.clone()))
            .context_initializer(library);
        let state = builder.build();

        let value = state.import_resolved(source_path(&self.file))?;
        apply_tla(state, &top_level, value)?.manifest(JsonFormat::minify())
    }
}

fn argument_of(variable: &Variable) -> Result<TlaArg, Error> {
    let value = variable.value.as_str();
    if !variable.code {
        return Ok(TlaArg::String(value.into()));
    }

    let source = Source::new_virtual(variable.name.as_str().into(), value.into());
    match parser::parse(
        value,
        &ParserSettings {
            source: source.clone(),
        },
    ) {
        Ok(code) => Ok(TlaArg::Code(code)),
        Err(error) => Err(ErrorKind::ImportSyntaxError {
            path: source,
            error: error.into(),
        }
        .into()),
    }
}

/// It knows no other files than those of the table.
#[derive(Trace)]
struct KnownImports(#[trace(skip)] ImportTable);

impl ImportResolver for KnownImports {
    fn resolve_from(&self, importer: &SourcePath, literal: &str) -> Result<SourcePath, Error> {
        let of_importer = self.0.get(importer.path().unwrap_or(Path::new("")));
        match of_importer.and_then(|imports| imports.get(literal)) {
            Some(file) => Ok(source_path(file)),
            None => Err(failure(format!(
                "the import `{literal}` is no file in the repository"
            ))),
        }
    }

    fn load_file_contents(&self, resolved: &SourcePath) -> Result<Vec<u8>, Error> {
        let path = Path::new(COPY).join(resolved.path().unwrap_or(Path::new("")));
        files::read(path).map_err(|error| failure(format!("cannot read {resolved}: {error}")))
    }

    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }
}

fn source_path(file: &Path) -> SourcePath {
    SourcePath::new(SourceFile::new(file.into()))
}

fn failure(message: String) -> Error {
    ErrorKind::RuntimeError(message.into()).into()
}

fn fault_of(error: &Error) -> Fault {
    // The parser's own message lists every token that could have come.
    if let ErrorKind::ImportSyntaxError { path, error } = error.error() {
        return Fault {
            message: format!("syntax error in column {}", error.location.column),
            at: path
                .source_path()
                .path()
                .map(|file| (file.into(), error.location.line)),
        };
    }

    let mut spans = error
        .trace()
        .0
        .iter()
        .filter_map(|frame| frame.location.as_ref());
    let at = spans.find_map(|parser::Span(source, start, _)| {
        let [location] = source.map_source_locations(&[*start]);
        Some((source.source_path().path()?.into(), location.line))
    });
    Fault {
        message: error.error().to_string(),
        at,
    }
}
