//! A repository: its files at a revision, git, and its URLs.
//!
//! The change under review is untrusted, so its files are read through [`Tree`] alone, which keeps
//! every path inside the repository.

pub mod git;
mod obstacle;
mod revision;
mod text;
pub mod tree;
pub mod url;

pub use git::Git;
pub use obstacle::Obstacle;
pub use text::read_source;
pub use tree::{Listing, Tree};
