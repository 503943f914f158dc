//! Runs a renderer: a few at a time, with a time limit, and with no token and no kubeconfig in its environment.

use std::{
    path::Path,
    process::Stdio,
    sync::{Arc, LazyLock},
};

use regex::Regex;
use tokio::{process::Command, sync::Semaphore};

use crate::model::{Finding, Rule, SourceFile};
use crate::source::RenderContext;
use crate::source::not_rendered;

static SLOTS: LazyLock<Semaphore> = LazyLock::new(|| {
    Semaphore::new(std::thread::available_parallelism().map_or(2, usize::from) + 1)
});

/// All that a renderer needs to find git and helm, and to reach a remote base.
const PASSED_ON: [&str; 10] = [
    "PATH",
    "TMPDIR",
    "HTTPS_PROXY",
    "https_proxy",
    "HTTP_PROXY",
    "http_proxy",
    "NO_PROXY",
    "no_proxy",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
];

pub enum Failure {
    /// What the program printed.
    Refused(String),
    /// It did not get to say anything.
    Other(Box<Finding>),
}

/// Held while a source is staged too, so that temporary copies do not pile up.
pub async fn slot() -> tokio::sync::SemaphorePermit<'static> {
    SLOTS
        .acquire()
        .await
        .expect("the semaphore is never closed")
}

pub fn missing(program: &str, site: &str) -> Box<Finding> {
    Finding::unchecked(
        Rule::NotRendered,
        format!("not checked, since `{program}` is not on PATH"),
    )
    .hint(format!("install it: {site}"))
    .into()
}

pub fn sealed(program: &Path, home: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(
        PASSED_ON
            .iter()
            .filter_map(|name| Some((name, std::env::var_os(name)?))),
    );
    command
        .env("HOME", home)
        .env("KUBECONFIG", "/dev/null")
        .current_dir(home);
    command
        .env("GIT_ALLOW_PROTOCOL", "https:http:ssh")
        .env("GIT_TERMINAL_PROMPT", "0");
    command
}

pub async fn run(
    context: &RenderContext<'_>,
    name: &str,
    mut command: Command,
) -> Result<Arc<SourceFile>, Failure> {
    tracing::debug!("running {name}");
    let limit = context.timeout;
    let output = tokio::time::timeout(
        limit,
        command.stdin(Stdio::null()).kill_on_drop(true).output(),
    );
    let why = match context.stop.unless_stopped(output).await {
        Ok(Ok(Ok(output))) if output.status.success() => {
            let file = SourceFile {
                name: format!("the output of {name}"),
                ..SourceFile::default()
            };
            return crate::repo::tree::read_source(Ok(output.stdout.as_slice()), file)
                .map_err(Failure::Other);
        }
        Ok(Ok(Ok(output))) if output.status.code().is_some() => {
            return Err(Failure::Refused(message(&output.stderr)));
        }
        Ok(Ok(Ok(output))) => format!("{name} ended with {}", output.status),
        Ok(Ok(Err(error))) => format!("{name} does not start: {error}"),
        Ok(Err(_)) => format!(
            "{name} took longer than the --render-timeout of {}",
            humantime::format_duration(limit)
        ),
        Err(reason) => reason,
    };
    Err(Failure::Other(not_rendered(why).into()))
}

pub fn staging_failed(error: std::io::Error) -> Box<Finding> {
    not_rendered(format!("a temporary copy could not be made: {error}")).into()
}

fn message(stderr: &[u8]) -> String {
    // These errors quote a value, which may be a Secret's, from text that never became an object.
    static QUOTE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(unknown anchor|(?:invalid|unsupported) map key|cannot (?:unmarshal|decode) !!\w+|invalid utf8 bytes).*|line \[.*\] has")
            .expect("a valid pattern")
    });
    let text = String::from_utf8_lossy(stderr);
    let text = QUOTE.replace_all(&text, |found: &regex::Captures<'_>| {
        found
            .get(1)
            .map_or_else(|| "a line has".into(), |it| format!("{} ***", it.as_str()))
    });
    let is_noise = |line: &&str| {
        line.trim().is_empty() || line.starts_with("# Warning") || line.starts_with("Use --debug")
    };
    text.lines()
        .filter(|line| !is_noise(line))
        .collect::<Vec<_>>()
        .join("\n")
        .trim_start_matches("Error: ")
        .into()
}
