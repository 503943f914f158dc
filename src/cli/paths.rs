//! The paths that the user gives. Unlike those of the change, they may lead anywhere.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};

use crate::{
    model::{Finding, SourceFile},
    repo::read_source,
    system::files,
};

pub fn canonical(path: &Path) -> Result<PathBuf> {
    path.canonicalize()
        .with_context(|| format!("cannot read {}", path.display()))
}

pub fn read_given_file(path: &Path) -> Result<Arc<SourceFile>, Box<Finding>> {
    let file = SourceFile {
        name: path.display().to_string(),
        ..SourceFile::default()
    };
    read_source(files::open(path), file)
}
