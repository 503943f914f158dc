//! Runs a renderer: a few at a time, confined, with a time limit, and with no token and no
//! kubeconfig in its environment.

use std::{
    env, io,
    path::{Path, PathBuf},
    process::Output,
    sync::{Arc, LazyLock},
};

use regex::{Captures, Regex};
use tempfile::TempDir;
use tokio::{
    process::Command,
    sync::{Semaphore, SemaphorePermit},
};

use super::{
    RenderContext,
    confinement::{
        self, Allowance, Ending,
        output::{self, Printed},
    },
    not_rendered,
};
use crate::{
    model::{Finding, Rule, SourceFile, pattern},
    repo::read_source,
    system::program,
};

/// One more than there are cores, so that none idles while a renderer waits for the disk or a host.
static SLOTS: LazyLock<Semaphore> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(2, usize::from);
    Semaphore::new(cores + 1)
});

/// All that a renderer needs to find git and helm, and to reach a remote base.
const PASSED_ON: [&str; 9] = [
    "PATH",
    "HTTPS_PROXY",
    "https_proxy",
    "HTTP_PROXY",
    "http_proxy",
    "NO_PROXY",
    "no_proxy",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
];

/// These errors quote a value, which may be a Secret's, from text that never became an object.
static QUOTED_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?<complaint>unknown anchor",
        r"|(?:invalid|unsupported) map key",
        r"|cannot (?:unmarshal|decode) !!\w+",
        r"|invalid utf8 bytes).*",
        r"|line \[.*\] has",
    ))
});

/// The temporary folder in which one source is staged and rendered.
pub struct Scratch {
    path: PathBuf,
    _folder: TempDir,
    /// Held while the source is staged too, so that temporary copies do not pile up.
    _slot: SemaphorePermit<'static>,
}

impl Scratch {
    /// Waits until few enough others are in use.
    pub async fn acquire() -> Result<Self, Box<Finding>> {
        let slot = SLOTS.acquire().await.expect("it is never closed");
        let folder = tempfile::tempdir().map_err(staging_failed)?;
        Ok(Self {
            path: folder.path().canonicalize().map_err(staging_failed)?,
            _folder: folder,
            _slot: slot,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A command that has this folder for its home, and sees none of the user's credentials.
    pub fn sealed_command(&self, renderer: &Path) -> Command {
        let mut command = program::async_command(renderer);
        command.env_clear();
        for name in PASSED_ON {
            if let Some(value) = env::var_os(name) {
                command.env(name, value);
            }
        }

        command
            .env("HOME", &self.path)
            .env("TMPDIR", &self.path)
            .env("KUBECONFIG", "/dev/null")
            .env("GIT_ALLOW_PROTOCOL", "https:http:ssh")
            .env("GIT_TERMINAL_PROMPT", "0")
            .current_dir(&self.path);
        command
    }
}

/// Why a renderer gave no output.
pub enum RenderFailure {
    /// It failed, and printed this.
    Refused(String),
    /// It did not get to say anything, or what it said cannot be read.
    NoAnswer(Box<Finding>),
}

/// What the command prints. `name` is what messages call it.
pub async fn run(
    context: &RenderContext<'_>,
    name: &str,
    command: Command,
    allowance: &Allowance<'_>,
) -> Result<Arc<SourceFile>, RenderFailure> {
    tracing::debug!("running {name}");
    let output = run_to_its_end(context, name, command, allowance)
        .await
        .map_err(RenderFailure::NoAnswer)?;
    if !output.status.success() {
        let printed = String::from_utf8_lossy(&output.stderr);
        return Err(RenderFailure::Refused(error_message(&printed)));
    }

    let file = SourceFile {
        name: format!("the output of {name}"),
        ..SourceFile::default()
    };
    read_source(Ok(output.stdout.as_slice()), file).map_err(RenderFailure::NoAnswer)
}

/// What a renderer has printed at another time.
pub fn as_output(text: String) -> Arc<SourceFile> {
    Arc::new(SourceFile {
        text,
        ..SourceFile::default()
    })
}

/// The error says why the program's own answer is missing, or does not count.
async fn run_to_its_end(
    context: &RenderContext<'_>,
    name: &str,
    command: Command,
    allowance: &Allowance<'_>,
) -> Result<Output, Box<Finding>> {
    let confined = confinement::run(command, allowance, context.allowed_hosts);
    let finding = match in_time(context, name, confined).await? {
        Err(error) => not_rendered(format!("{name} does not start: {error}")),
        Ok(Ending::RefusedHost(host)) => {
            let why = format!("{name} asked for {host}, which --allow-remote does not list");
            not_rendered(why).hint("if you trust that host, add it to --allow-remote")
        }
        Ok(Ending::Finished(Printed::TooMuchOutput)) => {
            Finding::error(Rule::InputLimit, output::too_much_output(name))
                .hint("split it up, or --exclude it")
        }
        Ok(Ending::Finished(printed)) => match printed.answer(name) {
            Ok(output) => return Ok(output),
            Err(why) => not_rendered(why),
        },
    };
    Err(finding.into())
}

/// The result of `work`, unless the run ends or `--render-timeout` passes first.
pub async fn in_time<T>(
    context: &RenderContext<'_>,
    name: &str,
    work: impl Future<Output = T>,
) -> Result<T, Box<Finding>> {
    let timed = tokio::time::timeout(context.timeout, work);
    let why = match context.stop.unless_stopped(timed).await {
        Ok(Ok(result)) => return Ok(result),
        Ok(Err(_elapsed)) => {
            let limit = humantime::format_duration(context.timeout);
            format!("{name} took longer than the --render-timeout of {limit}")
        }
        Err(reason) => reason,
    };
    Err(not_rendered(why).into())
}

/// What a renderer printed, without noise and without the values that it quotes.
pub fn error_message(printed: &str) -> String {
    let masked = QUOTED_VALUE.replace_all(printed, without_value);
    let lines: Vec<_> = masked.lines().filter(|line| !is_noise(line)).collect();
    lines.join("\n").trim_start_matches("Error: ").to_owned()
}

fn without_value(quote: &Captures<'_>) -> String {
    match quote.name("complaint") {
        Some(complaint) => format!("{} ***", complaint.as_str()),
        None => "a line has".into(),
    }
}

fn is_noise(line: &str) -> bool {
    line.trim().is_empty() || line.starts_with("# Warning") || line.starts_with("Use --debug")
}

/// `message` with the paths in the temporary `folder` made relative to it.
pub fn without_folder(message: &str, folder: &Path) -> String {
    message.replace(&format!("{}/", folder.display()), "")
}

/// The words by which a finding says that.
pub fn not_on_path(program: &str) -> String {
    format!("`{program}` is not on PATH")
}

pub fn not_installed(program: &str, site: &str) -> Box<Finding> {
    let message = format!("not checked, since {}", not_on_path(program));
    Finding::unchecked(Rule::NotRendered, message)
        .hint(format!("install it: {site}"))
        .into()
}

pub fn staging_failed(error: io::Error) -> Box<Finding> {
    not_rendered(format!("a temporary copy could not be made: {error}")).into()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("yaml: unknown anchor 'hunter2'", "yaml: unknown anchor ***")]
    #[case("cannot unmarshal !!str `hunter2`", "cannot unmarshal !!str ***")]
    #[case(
        "invalid map key: hunter2\nin a.yaml",
        "invalid map key ***\nin a.yaml"
    )]
    #[case(
        "line [104 117] has invalid utf8 bytes : 104",
        "a line has invalid utf8 bytes ***"
    )]
    fn a_value_that_an_error_quotes_is_masked(#[case] printed: &str, #[case] shown: &str) {
        assert_eq!(error_message(printed), shown);
    }

    #[test]
    fn only_the_error_is_kept_of_what_a_renderer_prints() {
        let printed = "# Warning: 'bases' is deprecated\nError: no\n\nUse --debug to see more\n";
        assert_eq!(error_message(printed), "no");
    }
}
