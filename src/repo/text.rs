//! Reads a file or a stream as text, within the limit on size.

use std::{
    io::{self, Read},
    sync::Arc,
};

use crate::{
    model::{Finding, Rule, SourceFile},
    yaml::{self, MAX_FILE_BYTES, NotText},
};

/// Fills in the text of `file`. A reader that could not be opened is reported like one that fails.
pub fn read_source(
    reader: io::Result<impl Read>,
    file: SourceFile,
) -> Result<Arc<SourceFile>, Box<Finding>> {
    let bytes = match reader.and_then(read_past_limit) {
        Ok(bytes) => bytes,
        Err(error) => return Err(unreadable(&file, &error).into()),
    };
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(too_large(&file).into());
    }

    match yaml::decode(bytes) {
        Ok(text) => Ok(Arc::new(SourceFile { text, ..file })),
        Err(NotText { line }) => Err(not_text(&file, line).into()),
    }
}

/// One byte more than the limit is enough to tell that a file is over it.
fn read_past_limit(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn unreadable(file: &SourceFile, error: &io::Error) -> Finding {
    let message = format!("cannot read {}: {error}", file.name);
    Finding::no_verdict(Rule::PathUnreadable, message)
        .hint("check the path and its permissions")
        .at(file.place(1))
}

fn too_large(file: &SourceFile) -> Finding {
    let message = format!("the file is larger than {} MiB", MAX_FILE_BYTES >> 20);
    Finding::error(Rule::InputLimit, message)
        .hint("split it up, or --exclude it")
        .at(file.place(1))
}

fn not_text(file: &SourceFile, line: usize) -> Finding {
    Finding::error(Rule::ParseError, "this is not UTF-8 or UTF-16 text")
        .hint("save the file as UTF-8, or --exclude it")
        .at(file.place(line))
}
