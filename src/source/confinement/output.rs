//! Reads what a renderer prints, and stops as soon as that is too much.

use std::{
    io,
    process::{Output, Stdio},
};

use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::{Child, Command},
};

use super::memory;
use crate::yaml::MAX_FILE_BYTES;

const MAX_ERROR_BYTES: u64 = 4 << 20;

/// The exit codes of a shell or a loader that cannot start the program itself.
const NOT_EXECUTABLE: i32 = 126;
const NOT_FOUND: i32 = 127;
/// That of Go's runtime. A renderer's own errors have 1.
const CRASHED: i32 = 2;

/// What became of a renderer's output.
pub enum Printed {
    All(Output),
    TooMuchOutput,
    TooManyErrors,
}

impl Printed {
    /// The output of the renderer `name`, if it ran and gave its own exit code. Else why not.
    pub fn answer(self, name: &str) -> Result<Output, String> {
        let output = match self {
            Self::All(output) => output,
            Self::TooMuchOutput => return Err(too_much_output(name)),
            Self::TooManyErrors => {
                let limit = MAX_ERROR_BYTES >> 20;
                return Err(format!("{name} printed more than {limit} MiB of errors"));
            }
        };

        match output.status.code() {
            None => Err(format!("{name} ended with {}", output.status)),
            Some(code @ (NOT_EXECUTABLE | NOT_FOUND)) => Err(format!(
                "{name} does not start (exit code {code}); see whether it runs on this machine"
            )),
            Some(CRASHED) if memory::ran_out(&output.stderr) => Err(format!(
                "{name} ran out of memory, of which it may take at most {} GiB",
                memory::MAX_BYTES >> 30
            )),
            Some(_) => Ok(output),
        }
    }
}

pub fn too_much_output(name: &str) -> String {
    format!("{name} printed more than {} MiB", MAX_FILE_BYTES >> 20)
}

/// Prepares a command for [`collect`].
pub fn capture(command: &mut Command) {
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
}

/// Waits for the child. `after_exit` must end whatever else may hold its pipes open.
pub async fn collect(
    mut child: Child,
    after_exit: impl Future<Output = ()>,
) -> io::Result<Printed> {
    let stdout = read_within(child.stdout.take(), MAX_FILE_BYTES, Printed::TooMuchOutput);
    let stderr = read_within(child.stderr.take(), MAX_ERROR_BYTES, Printed::TooManyErrors);
    let status = async {
        let status = child.wait().await.map_err(CutShort::Failed)?;
        after_exit.await;
        Ok(status)
    };

    match tokio::try_join!(stdout, stderr, status) {
        Ok((stdout, stderr, status)) => Ok(Printed::All(Output {
            status,
            stdout,
            stderr,
        })),
        Err(CutShort::OverLimit(printed)) => Ok(printed),
        Err(CutShort::Failed(error)) => Err(error),
    }
}

enum CutShort {
    OverLimit(Printed),
    Failed(io::Error),
}

async fn read_within(
    pipe: Option<impl AsyncRead + Unpin>,
    limit: u64,
    over_limit: Printed,
) -> Result<Vec<u8>, CutShort> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        let read = pipe.take(limit + 1).read_to_end(&mut bytes).await;
        read.map_err(CutShort::Failed)?;
    }

    if bytes.len() as u64 > limit {
        return Err(CutShort::OverLimit(over_limit));
    }
    Ok(bytes)
}
