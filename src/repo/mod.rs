//! A repository: its files at a revision, git, and its URLs.
//!
//! The change under review is untrusted, so its files are read through [`Tree`] alone, which keeps
//! every path inside the repository.

mod branches;
mod change;
mod git;
pub mod glob;
mod obstacle;
mod revision;
mod sources;
mod text;
mod tree;
pub mod url;
pub mod versions;

pub use branches::Heading;
pub use change::{Change, Focus};
pub use git::{Git, LOCAL_VARIABLES};
pub use obstacle::Obstacle;
pub use sources::{GitSources, SourceRules};
pub use text::read_source;
pub use tree::{Listing, PathKind, Sieve, Tree, View};
