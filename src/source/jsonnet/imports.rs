//! The files that a program imports. An import is always a literal, so they are known before it runs.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::bytes::Regex;

use super::{
    Arguments,
    evaluate::{COPY, ImportTable},
};
use crate::{repo::Tree, system::files};

/// It also finds one in a comment, which at worst makes a file an input that is none.
static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"\bimport(?<raw>str|bin)?(?:[\s(]|/\*[^*]*\*/|(?://|#).*)*@?(?:"(?<double>[^"\n]*)"|'(?<single>[^'\n]*)')"#)
        .expect("a valid pattern")
});

/// Every path in here lies in the repository.
#[derive(Default)]
pub struct Imports {
    /// With those that do not exist, since one that comes would be read.
    pub looked_for: BTreeSet<PathBuf>,
    pub contents: BTreeMap<PathBuf, Vec<u8>>,
    pub resolved: ImportTable,
}

impl Imports {
    pub fn of(tree: &Tree, file: &Path, arguments: &Arguments) -> Self {
        let mut imports = Self::default();
        imports.read(tree, file);

        // Each is a file, or an empty path for a variable, with its code.
        let mut open = vec![(
            file.to_owned(),
            imports.contents.get(file).cloned().unwrap_or_default(),
        )];
        for variable in arguments.external.iter().chain(&arguments.top_level) {
            if variable.code {
                open.push((PathBuf::new(), variable.value.clone().into()));
            }
        }

        let mut scanned = BTreeSet::from([file.to_owned()]);
        while let Some((importer, code)) = open.pop() {
            for import in IMPORT.captures_iter(&code) {
                let literal = import.name("double").or(import.name("single"));
                let literal = String::from_utf8_lossy(literal.map_or(&[], |text| text.as_bytes()));
                if let Some(found) =
                    imports.resolve(tree, &importer, &literal, &arguments.libraries)
                    && import.name("raw").is_none()
                    && scanned.insert(found.clone())
                {
                    let code = imports.contents[&found].clone();
                    open.push((found, code));
                }
            }
        }
        imports
    }

    pub fn stage(&self, scratch: &Path) -> io::Result<()> {
        for (path, bytes) in &self.contents {
            files::write(&scratch.join(COPY).join(path), bytes)?;
        }
        Ok(())
    }

    /// A path that leads out of the repository is not found.
    fn resolve(
        &mut self,
        tree: &Tree,
        importer: &Path,
        literal: &str,
        libraries: &[PathBuf],
    ) -> Option<PathBuf> {
        let folders = importer.parent().into_iter();
        for folder in folders.chain(libraries.iter().rev().map(PathBuf::as_path)) {
            if let Ok(candidate) = tree.resolve(folder, literal)
                && self.read(tree, &candidate.real)
            {
                let of_importer = self.resolved.entry(importer.into()).or_default();
                of_importer.insert(literal.into(), candidate.real.clone());
                return Some(candidate.real);
            }
        }
        None
    }

    /// Returns whether the file is there.
    fn read(&mut self, tree: &Tree, path: &Path) -> bool {
        if !tree.is_dir(path)
            && self.looked_for.insert(path.into())
            && let Ok(bytes) = tree.read_bytes(path)
        {
            self.contents.insert(path.into(), bytes);
        }
        self.contents.contains_key(path)
    }
}
