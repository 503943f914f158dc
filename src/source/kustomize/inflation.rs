//! Stands between Kustomize and Helm. Only here is it certain which chart Helm is about to read,
//! whether it came with the change or was pulled a moment ago.

use std::{
    env,
    ffi::OsString,
    io::{self, Write},
    path::{Component, Path},
    process::{ExitCode, Output},
    sync::LazyLock,
};

use anyhow::{Context, Result, anyhow};
use regex::Regex;
use tokio::process::Command;

use crate::{
    model::pattern,
    source::{
        callback::Callback,
        confinement::{memory, output},
        helm::values_schema,
        renderer::{Scratch, error_message},
    },
    system::{files, program},
};

const ALLOWED_HOSTS_VARIABLE: &str = "KUBEVET_ALLOW_REMOTE";

const WITHHELD_FUNCTIONS: [&str; 3] = ["env", "expandenv", "getHostByName"];

/// In the scratch folder. Kustomize's own error would not tell this from an error of Helm's.
const OBSTACLE_FILE: &str = "not-inflated";

/// In the scratch folder too, and empty.
const STARTED_FILE: &str = "inflation-started";
/// In the scratch folder too, with one option in each line.
const OPTIONS_FILE: &str = "template-options";

/// What Kustomize adds to every error of Helm's: temporary paths, and a wrong guess at the cause.
static HELM_COMMAND: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\s*: unable to run: '.* installed\?\)(: exit status \d+)?"));

/// Lets the build inflate charts, through [`run_helm`].
/// `template_options` are added to each `helm template`.
pub fn enable(
    build: &mut Command,
    scratch: &Scratch,
    allowed_hosts: &[String],
    template_options: &[String],
) -> io::Result<()> {
    files::write(
        &scratch.path().join(OPTIONS_FILE),
        template_options.join("\n"),
    )?;
    build
        .args(["--enable-helm", "--helm-command"])
        .arg(Callback::Helm.install(scratch)?)
        .env(ALLOWED_HOSTS_VARIABLE, allowed_hosts.join(","));
    Ok(())
}

/// Why the build in `scratch` could not inflate a chart, if the chart is not to blame.
pub fn obstacle(scratch: &Scratch) -> Option<String> {
    files::read_text(scratch.path().join(OBSTACLE_FILE)).ok()
}

/// Whether the build in `scratch` has called Helm.
pub fn has_happened(scratch: &Scratch) -> bool {
    scratch.path().join(STARTED_FILE).exists()
}

/// Kustomize's `message` without the command line, if it is an error of Helm's.
pub fn helms_error(message: &str) -> Option<String> {
    if !HELM_COMMAND.is_match(message) {
        return None;
    }
    Some(HELM_COMMAND.replace_all(message, "").into_owned())
}

/// Does what Kustomize asks of helm. This runs in a process of its own, which Kustomize starts.
pub async fn run_helm(arguments: &[OsString]) -> Result<ExitCode> {
    let scratch = env::home_dir().context("there is no home")?;
    files::write(&scratch.join(STARTED_FILE), "")?;
    let output = match vet_and_run(arguments, &scratch).await {
        Ok(output) => output,
        Err(why) => {
            files::write(&scratch.join(OBSTACLE_FILE), &why)?;
            return Err(anyhow!(why));
        }
    };

    io::stdout().write_all(&output.stdout)?;
    io::stdout().flush()?;
    io::stderr().write_all(&output.stderr)?;
    if output.status.success() {
        return Ok(ExitCode::SUCCESS);
    }
    Ok(ExitCode::FAILURE)
}

async fn vet_and_run(arguments: &[OsString], scratch: &Path) -> Result<Output, String> {
    let helm = program::find("helm").ok_or("`helm` is not on PATH")?;
    let is_command = |name: &str| arguments.first().is_some_and(|first| first == name);
    let (is_template, is_pull) = (is_command("template"), is_command("pull"));

    if arguments.iter().any(reaches_out_of_name_template) {
        return Err("its `nameTemplate` reads the environment or looks up a host".into());
    }

    // Kustomize gives each file and folder by its whole path, in an order that its versions vary.
    let paths = arguments.iter().map(Path::new);
    for path in paths.filter(|path| path.is_absolute()) {
        if !is_inside(path, scratch) {
            let path = path.display();
            return Err(format!(
                "Helm would be given `{path}`, outside the repository"
            ));
        }
        if is_template {
            values_schema::confine(path, scratch, &allowed_hosts()).await?;
        }
    }

    let mut arguments = arguments.to_vec();
    if is_template {
        let options =
            files::read_text(scratch.join(OPTIONS_FILE)).map_err(|error| error.to_string())?;
        arguments.extend(options.lines().map(OsString::from));
    }

    let output = run_within_limits(&helm, &arguments).await?;
    if output.status.success() {
        return Ok(output);
    }
    let message = error_message(&String::from_utf8_lossy(&output.stderr));
    if is_template {
        return match values_schema::refused_link(&message, scratch) {
            Some(why) => Err(why),
            None => Ok(output),
        };
    }
    if is_pull {
        return Err(format!("a chart cannot be fetched: {message}"));
    }
    Err(format!("helm does not tell its version: {message}"))
}

/// A template for the release's name has the functions that Helm withholds from a chart's.
fn reaches_out_of_name_template(argument: &OsString) -> bool {
    let argument = argument.to_string_lossy();
    let Some((_, actions)) = argument.split_once("{{") else {
        return false;
    };
    let mut words = actions.split(|character: char| !character.is_ascii_alphabetic());
    words.any(|word| WITHHELD_FUNCTIONS.contains(&word))
}

/// The symlinks of a staged copy all stay inside it.
fn is_inside(path: &Path, scratch: &Path) -> bool {
    path.starts_with(scratch) && !path.components().any(|part| part == Component::ParentDir)
}

fn allowed_hosts() -> Vec<String> {
    let hosts = env::var(ALLOWED_HOSTS_VARIABLE).unwrap_or_default();
    hosts.split_terminator(',').map(String::from).collect()
}

/// Kustomize would keep all that Helm prints in memory.
async fn run_within_limits(helm: &Path, arguments: &[OsString]) -> Result<Output, String> {
    let not_started = |error: io::Error| format!("helm does not start: {error}");

    let mut command = program::async_command(helm);
    output::capture(command.args(arguments));
    let child = command.spawn().map_err(not_started)?;
    memory::limit(&child);

    // It is in Kustomize's process group, and what it leaves behind ends with that.
    let printed = output::collect(child, async {}).await;
    printed.map_err(not_started)?.answer("helm")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_of_helms_loses_kustomizes_guess() {
        let message = "no greeting\n: unable to run: '/tmp/a/helm template' with env=[A=b] \
                       (is '/tmp/a/helm' installed?): exit status 1";

        assert_eq!(helms_error(message).as_deref(), Some("no greeting"));
        assert_eq!(helms_error("no greeting"), None);
    }
}
