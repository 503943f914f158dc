//! Answers what a template asks of the files and variables around it.
//!
//! The answers so far are a helper beside the template. For any other argument, that helper fails
//! with the question, and helmfile is run again once kubevet has added the answer.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::LazyLock,
};

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::Regex;

use super::{
    files::Files,
    template::{failure, quote, rewrite},
    withheld::WithheldPart,
};
use crate::{model::pattern, repo::Listing};

/// What starts the names of the templates that answer.
const PREFIX: &str = "kubevet";

/// For the answers to one state file. One file can be asked for under any number of paths.
const MAX_BYTES: usize = 16 << 20;

/// The environment variables of a helmfile. All others are unset.
#[derive(Clone, Debug, Default)]
pub struct AllowedVariables {
    pub given: BTreeMap<String, String>,
    /// These are set, but may be credentials.
    pub withheld: BTreeSet<String>,
}

impl AllowedVariables {
    pub(super) fn optional(&self, name: &str) -> Result<&str, WithheldPart> {
        match self.given.get(name) {
            Some(value) => Ok(value),
            None if self.withheld.contains(name) => Err(WithheldPart::Variable(name.into())),
            None => Ok(""),
        }
    }

    /// The deploy has it, or would not work at all.
    pub(super) fn required(&self, name: &str) -> Result<&str, WithheldPart> {
        match self.optional(name)? {
            "" => Err(WithheldPart::Variable(name.into())),
            value => Ok(value),
        }
    }
}

/// A function of helmfile's that kubevet stands in for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum TemplateQuestion {
    Env,
    RequiredEnv,
    ReadFile,
    IsFile,
    IsDir,
    /// The answer is the rewritten template.
    Tpl,
}

impl TemplateQuestion {
    const ALL: [Self; 6] = [
        Self::Env,
        Self::RequiredEnv,
        Self::ReadFile,
        Self::IsFile,
        Self::IsDir,
        Self::Tpl,
    ];

    pub fn asked_by(function: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|one| one.function() == function)
    }

    /// What takes the place of the function's name.
    pub fn call(self) -> String {
        format!("include {}", self.template_name())
    }

    pub fn is_boolean(self) -> bool {
        matches!(self, Self::IsFile | Self::IsDir)
    }

    /// Whether Go may read a quoted text as the name of a template that answers.
    pub fn may_be_named(quoted: &str) -> bool {
        quoted.contains(PREFIX) || quoted.contains(['\\', '\r'])
    }

    fn function(self) -> &'static str {
        match self {
            Self::Env => "env",
            Self::RequiredEnv => "requiredEnv",
            Self::ReadFile => "readFile",
            Self::IsFile => "isFile",
            Self::IsDir => "isDir",
            Self::Tpl => "tpl",
        }
    }

    fn template_name(self) -> String {
        quote(&format!("{PREFIX}.{}", self.function()))
    }
}

/// For each question with its argument, the command that answers it.
type KnownAnswers = BTreeMap<(TemplateQuestion, String), String>;

/// The answers for one state file, by the folder from which the paths of a template start.
pub(super) struct Answers<'a> {
    files: &'a Files<'a>,
    variables: &'a AllowedVariables,
    known: BTreeMap<PathBuf, KnownAnswers>,
    bytes: usize,
}

impl<'a> Answers<'a> {
    pub fn new(files: &'a Files<'a>, variables: &'a AllowedVariables) -> Self {
        Self {
            files,
            variables,
            known: BTreeMap::new(),
            bytes: 0,
        }
    }

    /// Rewrites a template, and answers its calls with a quoted argument, to spare a run for each.
    pub fn prepare(&mut self, template: &str, folder: &Path) -> String {
        static CALL: LazyLock<Regex> =
            LazyLock::new(|| pattern(r#"\b(env|requiredEnv|readFile|isFile|isDir) +"([^"\\]*)""#));

        for (_, [function, argument]) in CALL.captures_iter(template).map(|call| call.extract()) {
            if let Some(question) = TemplateQuestion::asked_by(function) {
                self.learn(question, argument, folder);
            }
        }
        rewrite(template, self.variables)
    }

    /// The `_*.tpl` files, whose definitions every template of the folder can use, rewritten.
    pub fn helpers_in(&mut self, folder: &Path) -> Vec<String> {
        let files = self.files;
        let mut paths = files.tree.list(folder, Listing::TopLevel);
        paths.retain(|path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            name.starts_with('_') && name.ends_with(".tpl")
        });
        let helpers = paths.iter().filter_map(|path| files.read(path).ok());
        helpers
            .map(|file| self.prepare(&file.text, folder))
            .collect()
    }

    /// The helper that gives the answers so far.
    pub fn as_helper(&self, folder: &Path) -> String {
        let known = self.known.get(folder);
        let folder = BASE64_STANDARD.encode(folder.to_string_lossy().as_bytes());

        let mut helper = String::new();
        for question in TemplateQuestion::ALL {
            helper += &format!(
                "{{{{ define {} }}}}{{{{ if false }}}}",
                question.template_name()
            );
            for ((asked, argument), answer) in known.into_iter().flatten() {
                if *asked == question {
                    helper += &format!(
                        "{{{{ else if eq . {} }}}}{{{{ {answer} }}}}",
                        quote(argument)
                    );
                }
            }
            let asking = quote(&format!("{PREFIX} asks {}:{folder}:", question.function()));
            helper += &format!("{{{{ else }}}}{{{{ fail (print {asking} (b64enc .)) }}}}");
            helper += "{{ end }}{{ end }}";
        }
        helper
    }

    /// Answers the question with which helmfile has failed, and returns the folder that it is for.
    pub fn answer_in(&mut self, error: &str) -> Option<PathBuf> {
        static ASKING: LazyLock<Regex> = LazyLock::new(|| {
            pattern(&format!(
                r"error calling fail: {PREFIX} asks (\w+):([\w+/=]*):([\w+/=]*)"
            ))
        });
        let decoded = |text| String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok();

        let (_, [function, folder, argument]) = ASKING.captures(error)?.extract();
        let folder = PathBuf::from(decoded(folder)?);
        // A template can fail with such a text itself.
        let folder = self.files.tree.resolve(Path::new(""), folder).ok()?.named;
        let is_new = self.learn(
            TemplateQuestion::asked_by(function)?,
            &decoded(argument)?,
            &folder,
        );
        is_new.then_some(folder)
    }

    /// Returns whether the answer is new.
    fn learn(&mut self, question: TemplateQuestion, argument: &str, folder: &Path) -> bool {
        let key = (question, argument.to_owned());
        if self
            .known
            .get(folder)
            .is_some_and(|known| known.contains_key(&key))
        {
            return false;
        }
        let answer = match self.answer(question, argument, folder) {
            Ok(Some(text)) => quote(&text),
            Ok(None) => failure(&format!("readFile: {argument} does not exist")),
            Err(withheld) => failure(&withheld.placeholder()),
        };
        self.bytes += answer.len();
        self.known
            .entry(folder.into())
            .or_default()
            .insert(key, answer);
        true
    }

    /// `None` if a file is to be read that does not exist.
    fn answer(
        &mut self,
        question: TemplateQuestion,
        argument: &str,
        folder: &Path,
    ) -> Result<Option<String>, WithheldPart> {
        let files = self.files;
        let refused = |_| {
            WithheldPart::found_in(argument)
                .unwrap_or(WithheldPart::Function(question.function().into()))
        };
        let path = || files.resolve(folder, argument).map_err(refused);

        Ok(Some(match question {
            TemplateQuestion::Env => self.variables.optional(argument)?.into(),
            TemplateQuestion::RequiredEnv => self.variables.required(argument)?.into(),
            TemplateQuestion::ReadFile if self.bytes > MAX_BYTES => {
                return Err(WithheldPart::Function(question.function().into()));
            }
            TemplateQuestion::ReadFile if !files.tree.exists(&path()?) => return Ok(None),
            TemplateQuestion::ReadFile => files.read(&path()?).map_err(refused)?.text.clone(),
            TemplateQuestion::IsFile => files.tree.is_file(&path()?).to_string(),
            TemplateQuestion::IsDir => files.tree.is_dir(&path()?).to_string(),
            TemplateQuestion::Tpl => self.prepare(argument, folder),
        }))
    }
}
