//! The one place where files are opened: the cache, snapshots, temporary copies, and files named on
//! the command line.
//!
//! Nothing here confines a path. One that comes from the change goes through `repo::Tree`, which
//! does.

#![allow(
    clippy::disallowed_methods,
    reason = "everything else reaches files through this module"
)]

use std::{
    env,
    fs::{self, File, Permissions},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use sha2::{Digest, Sha256};

/// The mode of a file that only its owner may read.
pub const PRIVATE: u32 = 0o600;

pub fn open(path: impl AsRef<Path>) -> io::Result<File> {
    File::open(path)
}

/// An empty file, for a program to write to.
pub fn create(path: &Path) -> io::Result<File> {
    File::create(path)
}

pub fn read(path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
    fs::read(path)
}

pub fn read_text(path: impl AsRef<Path>) -> io::Result<String> {
    fs::read_to_string(path)
}

/// The paths of what is directly in `folder`, in order.
pub fn list(folder: impl AsRef<Path>) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        paths.push(entry?.path());
    }
    paths.sort();
    Ok(paths)
}

/// Writes a file that nobody else is reading, and makes its folder if need be.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> io::Result<()> {
    make_folder_of(path)?;
    fs::write(path, contents)
}

/// Adds to the end of a file, and makes the file if need be.
pub fn append(path: impl AsRef<Path>, text: &str) -> io::Result<()> {
    let mut file = File::options().create(true).append(true).open(path)?;
    file.write_all(text.as_bytes())
}

pub fn temporary_folder_in(parent: &Path) -> io::Result<tempfile::TempDir> {
    fs::create_dir_all(parent)?;
    tempfile::tempdir_in(parent)
}

/// Marks a file as changed just now.
pub fn touch(path: &Path) -> io::Result<()> {
    File::open(path)?.set_modified(SystemTime::now())
}

pub fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
}

/// Copies the contents and not the mode, so that no copy is executable.
pub fn copy(from: &Path, to: &Path) -> io::Result<()> {
    write(to, read(from)?)
}

/// Makes a symlink at `link`, and its folder if need be.
pub fn symlink(link: &Path, target: &Path) -> io::Result<()> {
    make_folder_of(link)?;
    std::os::unix::fs::symlink(target, link)
}

/// Writes a file so that a reader sees the old contents or the new, never a part. A symlink at
/// `path` is replaced, and not followed.
pub fn replace(path: &Path, contents: &[u8], mode: u32) -> io::Result<()> {
    // A device or pipe, such as /dev/null, must stay what it is.
    if path.exists() && !path.is_file() && !path.is_symlink() {
        return fs::write(path, contents);
    }

    let folder = make_folder_of(path)?;
    let mut file = tempfile::Builder::new()
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(folder)?;
    file.write_all(contents)?;
    file.persist(path)?;
    Ok(())
}

fn make_folder_of(path: &Path) -> io::Result<&Path> {
    let folder = match path.parent() {
        Some(folder) if !folder.as_os_str().is_empty() => folder,
        _ => Path::new("."),
    };
    fs::create_dir_all(folder)?;
    Ok(folder)
}

/// A text that may leave the process. Only the mask's own type is one.
pub trait Printable {
    fn text(&self) -> &str;
}

/// Writes to standard output. A closed pipe, as with `| head`, is the reader's choice and no error.
pub fn print(printable: &impl Printable) -> io::Result<()> {
    let text = printable.text();
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// Writes to standard error.
pub fn print_error(printable: &impl Printable) -> io::Result<()> {
    io::stderr().write_all(printable.text().as_bytes())
}

/// Where kubevet keeps what it has downloaded or rendered. A user without a home has no cache.
pub fn cache_dir() -> Option<PathBuf> {
    if let Some(own) = path_in_variable("KUBEVET_CACHE_DIR") {
        return Some(own);
    }
    let shared = match path_in_variable("XDG_CACHE_HOME") {
        Some(shared) => shared,
        None => env::home_dir()?.join(".cache"),
    };
    Some(shared.join("kubevet"))
}

fn path_in_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

/// The digest in hexadecimal, which is safe as a file's name.
pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

/// 64 hexadecimal digits that nobody can guess.
pub fn random_token() -> io::Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(io::Error::other)?;
    Ok(sha256(bytes))
}
