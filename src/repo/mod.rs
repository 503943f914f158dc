//! A repository: its files at a revision, git, and its URLs.

pub mod git;
mod obstacle;
pub mod tree;
pub mod url;

pub use obstacle::Obstacle;
