//! One Jsonnet file. kubevet evaluates it in a process of its own, which has the limits of a
//! renderer and is given nothing but the files that the program imports.

pub(super) mod evaluate;
mod imports;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use futures_util::{FutureExt, future::LocalBoxFuture};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::{
    evaluate::{Evaluated, Evaluation, Fault},
    imports::Imports,
};
use super::{
    Callback, Input, RenderContext, Rendered, Source,
    confinement::Allowance,
    not_rendered,
    renderer::{self, RenderFailure, Scratch, staging_failed},
};
use crate::{
    model::{
        Finding, Origin, Rule, SourceFile,
        secret::{Secrets, credentials_in},
    },
    repo::Tree,
    system::files,
    yaml::{self, Contents, Dialect},
};

/// A file whose value is an object, or an array of them.
pub struct Jsonnet {
    tree: Arc<Tree>,
    file: PathBuf,
    arguments: Arguments,
    imports: Imports,
}

/// What a deployer gives to each of a source's programs.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Arguments {
    pub external: Vec<Variable>,
    pub top_level: Vec<Variable>,
    /// Folders of the repository. An import is looked for beside its file, and then from the last
    /// of these to the first.
    pub libraries: Vec<PathBuf>,
}

/// An external variable, or a top-level argument.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Variable {
    pub name: String,
    pub value: String,
    /// The value is Jsonnet, and no string.
    pub code: bool,
}

impl Source for Jsonnet {
    fn inputs(&self) -> Vec<Input<'_>> {
        let tree = &self.tree;
        let paths = self.imports.looked_for.iter();
        paths.map(|path| Input { tree, path }).collect()
    }

    fn render<'a>(
        &'a self,
        context: &'a RenderContext<'a>,
    ) -> LocalBoxFuture<'a, Result<Rendered, Box<Finding>>> {
        async move {
            let evaluated = self.evaluate(context).await.map_err(|mut finding| {
                finding.place = Some(self.tree.place(&self.file));
                finding
            });
            match evaluated? {
                Ok(value) => Ok(self.manifests_in(value)?.into()),
                Err(fault) => Err(self.finding_for(fault).into()),
            }
        }
        .boxed_local()
    }

    fn conceal(&self, findings: &mut [Finding]) -> Secrets {
        let mut secrets = Secrets::default();
        for bytes in self.imports.contents.values() {
            for credential in credentials_in(&String::from_utf8_lossy(bytes)) {
                secrets.learn_value(&credential);
            }
        }
        for finding in findings {
            finding.message = secrets.mask_strictly(&finding.message);
        }
        // They are a guess, and would garble the findings of others.
        Secrets::default()
    }
}

impl Jsonnet {
    /// `file` and the libraries must have been resolved.
    pub fn new(tree: &Arc<Tree>, file: &Path, arguments: Arguments) -> Self {
        Self {
            imports: Imports::of(tree, file, &arguments),
            tree: tree.clone(),
            file: file.into(),
            arguments,
        }
    }

    async fn evaluate(&self, context: &RenderContext<'_>) -> Result<Evaluated, Box<Finding>> {
        let scratch = Scratch::acquire().await?;
        let evaluation = Evaluation {
            file: self.file.clone(),
            arguments: self.arguments.clone(),
            files: self.imports.resolved.clone(),
        };
        let question = scratch.path().join("evaluation.json");
        let text = serde_json::to_vec(&evaluation).map_err(|error| staging_failed(error.into()))?;
        files::write(&question, text).map_err(staging_failed)?;
        self.imports.stage(scratch.path()).map_err(staging_failed)?;

        let program = Callback::Jsonnet
            .install(&scratch)
            .map_err(staging_failed)?;
        let mut command = scratch.sealed_command(&program);
        command.arg(question);
        let answer = match renderer::run(context, "Jsonnet", command, &Allowance::default()).await {
            Ok(output) => serde_json::from_str(&output.text).map_err(|error| error.to_string()),
            Err(RenderFailure::Refused(why)) => Err(why),
            Err(RenderFailure::NoAnswer(finding)) => return Err(finding),
        };
        answer.map_err(|why| {
            not_rendered(format!("kubevet cannot evaluate this Jsonnet: {why}")).into()
        })
    }

    /// No object can be traced to a line, so all point at the file.
    fn manifests_in(&self, value: Value) -> Result<Contents, Box<Finding>> {
        let objects = match value {
            Value::Array(objects) => objects,
            only => vec![only],
        };
        let file = self.tree.read(&self.file)?;

        let mut contents = Contents::default();
        for object in objects.iter().filter(|object| !object.is_null()) {
            let printed = SourceFile {
                text: object.to_string(),
                ..SourceFile::default()
            };
            contents.extend(yaml::read_manifests(&printed.into(), Dialect::Kubectl));
        }
        for manifest in &mut contents.manifests {
            manifest.origin = Some(Origin {
                bytes: 0..0,
                ..Origin::whole(file.clone())
            });
        }
        for finding in &mut contents.findings {
            finding.place = Some(file.place(1));
        }
        Ok(contents)
    }

    fn finding_for(&self, fault: Fault) -> Finding {
        let (file, line) = fault.at.unwrap_or((self.file.clone(), 1));
        let mut place = self.tree.place(&file);
        place.line = line;
        Finding::error(Rule::RenderError, format!("Jsonnet fails: {}", fault.message))
            .hint("the deployer fails on this too; correct the program, or the variables that it is given")
            .at(place)
    }
}
