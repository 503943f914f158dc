//! Runs the real helmfile, on files that kubevet has written under names of its own.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use super::{
    answers::Answers,
    explain::{Staged, explain},
    template::quote,
};
use crate::{
    model::{Finding, Origin, SourceFile},
    repo::url::NO_HOST,
    source::{
        RenderContext,
        confinement::Allowance,
        not_rendered,
        renderer::{self, RenderFailure, Scratch, not_installed, staging_failed},
    },
    system::{files, program},
    yaml::{self, Dialect, write_verbatim},
};

const INSTALL_PAGE: &str = "https://helmfile.readthedocs.io/en/latest/#installation";
const HELM_INSTALL_PAGE: &str = "https://helm.sh/docs/intro/install/";

/// Why helmfile has nothing to say of a file.
pub(super) enum Halt {
    /// It passes over a file that does not define the environment.
    UndefinedEnvironment,
    Failed(Box<Finding>),
}

impl From<Box<Finding>> for Halt {
    fn from(finding: Box<Finding>) -> Self {
        Self::Failed(finding)
    }
}

impl From<Finding> for Halt {
    fn from(finding: Finding) -> Self {
        Self::Failed(finding.into())
    }
}

/// A helmfile that is safe to load: it has no template, and names only staged files.
#[derive(Clone, Default)]
pub(super) struct Layers {
    /// Where the paths start that the fields of its releases ask about.
    pub folder: PathBuf,
    /// The values that the including helmfile gives it.
    pub overrides: Vec<PathBuf>,
    pub parts: Vec<Part>,
}

/// The documents between two `---` lines of a template. It sees the values of the parts before it.
pub(super) type Part = Vec<Map<String, Value>>;

/// A template as its author wrote it.
pub(super) struct Template {
    pub origin: Origin,
    /// Where its paths start, and its helpers are.
    pub folder: PathBuf,
    /// The expression that gives its data, in terms of a helmfile's own.
    pub data: String,
}

/// helmfile, set to one environment, and the folder that has all it may read.
pub(super) struct Program<'a> {
    context: &'a RenderContext<'a>,
    pub environment: &'a str,
    helmfile: PathBuf,
    helm: PathBuf,
    scratch: Scratch,
    staged: Vec<Staged>,
    answers: Answers<'a>,
    /// The helpers that hold answers, each with the folder that those are for.
    answer_files: Vec<(PathBuf, PathBuf)>,
}

impl<'a> Program<'a> {
    pub async fn find(
        context: &'a RenderContext<'a>,
        environment: &'a str,
        answers: Answers<'a>,
    ) -> Result<Self, Box<Finding>> {
        let find = |name, page| program::find(name).ok_or_else(|| not_installed(name, page));
        Ok(Self {
            context,
            environment,
            helmfile: find("helmfile", INSTALL_PAGE)?,
            helm: find("helm", HELM_INSTALL_PAGE)?,
            scratch: Scratch::acquire().await?,
            staged: Vec::new(),
            answers,
            answer_files: Vec::new(),
        })
    }

    /// A path in a folder of its own, where nothing is yet. helmfile goes by its `extension`.
    pub fn reserve(&mut self, extension: &str, shown: &str, origin: Option<&Origin>) -> PathBuf {
        let number = self.staged.len();
        let name = format!("{number}/staged-{number}.{extension}");
        let path = self.scratch.path().join(name);
        self.staged.push(Staged {
            path: path.clone(),
            shown: shown.into(),
            origin: origin.cloned(),
        });
        path
    }

    /// Writes what stands for `origin`, and is no template.
    pub fn stage(
        &mut self,
        extension: &str,
        text: &str,
        origin: &Origin,
    ) -> Result<PathBuf, Box<Finding>> {
        let path = self.reserve(extension, &origin.file.name, Some(origin));
        files::write(&path, text).map_err(staging_failed)?;
        Ok(path)
    }

    /// Writes a template of values, for helmfile to render when it needs them.
    pub fn stage_template(
        &mut self,
        origin: &Origin,
        folder: &Path,
    ) -> Result<PathBuf, Box<Finding>> {
        let text = self.answers.prepare(origin.text(), folder);
        let path = self.stage("gotmpl", &text, origin)?;
        self.stage_helpers(&path, folder).map_err(staging_failed)?;
        Ok(path)
    }

    fn stage_helpers(&mut self, beside: &Path, folder: &Path) -> io::Result<()> {
        for (index, helper) in self.answers.helpers_in(folder).iter().enumerate() {
            files::write(&beside.with_file_name(format!("_{index:06}.tpl")), helper)?;
        }
        let answers = beside.with_file_name("_answers.tpl");
        files::write(&answers, self.answers.as_helper(folder))?;
        self.answer_files.push((answers, folder.into()));
        Ok(())
    }

    fn update_answers(&self, folder: &Path) -> io::Result<()> {
        let helper = self.answers.as_helper(folder);
        for (file, _) in self.answer_files.iter().filter(|(_, own)| own == folder) {
            files::write(file, &helper)?;
        }
        Ok(())
    }

    /// What each template gives, with the values of `layers`. helmfile hands it back in base64, and
    /// so takes nothing in it for a path, a hook or a reference.
    pub async fn render(
        &mut self,
        mut layers: Layers,
        templates: &[&Template],
        origin: &Origin,
    ) -> Result<Vec<String>, Halt> {
        let mut probes = Vec::new();
        for (index, template) in templates.iter().enumerate() {
            let Template {
                origin,
                folder,
                data,
            } = template;
            let text = quote(&self.answers.prepare(origin.text(), folder));
            let probe = format!(
                "{{{{ $text := {text} }}}}{{{{ $data := {data} }}}}\
                 kubevet-{index}: '{{{{ tpl $text $data | b64enc }}}}'"
            );
            let probe = self.stage("gotmpl", &probe, origin)?;
            self.stage_helpers(&probe, folder).map_err(staging_failed)?;
            probes.push(probe);
        }
        // The environment may be defined in the very part that is rendered.
        layers.parts.push(vec![Map::from_iter([
            ("environments".into(), json!({self.environment: {}})),
            ("values".into(), json!(probes)),
        ])]);

        let state = self.build(&layers, origin).await?;
        let rendered = (0..templates.len()).map(|index| {
            let encoded = state["renderedvalues"][format!("kubevet-{index}")].as_str()?;
            String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()
        });
        let rendered: Option<_> = rendered.collect();
        rendered.ok_or_else(|| not_rendered("a template gives no text".into()).into())
    }

    /// The state as helmfile sees it once all is merged, inherited and locked.
    pub async fn build(&mut self, layers: &Layers, origin: &Origin) -> Result<Value, Halt> {
        let printed = self.run("build", layers, origin).await?;
        let mut contents = yaml::read_documents(&printed, Dialect::Helmfile);
        if let Some(finding) = contents.findings.first() {
            let why = format!("{} cannot be read: {}", printed.name, finding.message);
            return Err(not_rendered(why).into());
        }
        let state = contents.manifests.pop().map(|document| document.object);
        state.ok_or(Halt::UndefinedEnvironment)
    }

    pub async fn run(
        &mut self,
        subcommand: &str,
        layers: &Layers,
        origin: &Origin,
    ) -> Result<Arc<SourceFile>, Box<Finding>> {
        let file = self.stage("yaml", &text_of(&layers.parts), origin)?;
        self.stage_helpers(&file, &layers.folder)
            .map_err(staging_failed)?;

        // Only the time limit ends a template that keeps asking.
        loop {
            let message = match self.run_once(subcommand, &file, &layers.overrides).await {
                Ok(printed) => return Ok(printed),
                Err(RenderFailure::NoAnswer(finding)) => return Err(finding),
                Err(RenderFailure::Refused(message)) => message,
            };
            let Some(folder) = self.answers.answer_in(&message) else {
                return Err(explain(&message, &self.staged).into());
            };
            self.update_answers(&folder).map_err(staging_failed)?;
        }
    }

    async fn run_once(
        &self,
        subcommand: &str,
        file: &Path,
        overrides: &[PathBuf],
    ) -> Result<Arc<SourceFile>, RenderFailure> {
        let mut command = self.scratch.sealed_command(&self.helmfile);
        command
            .env("HELMFILE_DISABLE_INSECURE_FEATURES", "true")
            .env("HELMFILE_DISABLE_HOOKS", "true")
            .env("HELMFILE_UPGRADE_NOTICE_DISABLED", "true")
            .args([subcommand, "--allow-no-matching-release", "--no-color"])
            .arg(format!("--environment={}", self.environment))
            .arg(option("--file", file))
            // It asks for Helm's version, and nothing else.
            .arg(option("--helm-binary", &self.helm))
            // It would fetch or convert each release's own chart.
            .arg("--chart=no-chart");
        for file in overrides {
            command.arg(option("--state-values-file", file));
        }

        let offline = RenderContext {
            allowed_hosts: &[NO_HOST.into()],
            ..*self.context
        };
        let allowance = Allowance {
            folder: Some(self.scratch.path()),
            programs: vec![self.helm.clone()],
            ..Allowance::default()
        };
        renderer::run(&offline, "helmfile", command, &allowance).await
    }
}

fn option(name: &str, path: &Path) -> String {
    format!("{name}={}", path.display())
}

/// helmfile wants its top-level keys unquoted and at least one of them, and `bases` and
/// `environments` before `releases`, as the alphabet has them.
pub(super) fn text_of(parts: &[Part]) -> String {
    let line = |(key, value): (&String, &Value)| {
        let value = write_verbatim(value);
        if key.bytes().all(|byte| byte.is_ascii_alphabetic()) {
            return format!("{key}: {value}\n");
        }
        format!("{}: {value}\n", write_verbatim(&json!(key)))
    };
    let document = |keys: &Map<String, Value>| keys.iter().map(line).collect::<String>();
    // With a space after it, the line starts a document and not a part.
    let part = |part: &Part| part.iter().map(document).collect::<Vec<_>>().join("--- \n");

    let mut parts: Vec<_> = parts.iter().map(part).collect();
    parts.retain(|part| !part.is_empty());
    if parts.is_empty() {
        return "releases: []\n".into();
    }
    parts.join("---\n")
}
