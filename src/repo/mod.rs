//! A repository: its files at a revision, git, and its URLs.

pub mod git;
pub mod tree;
pub mod url;
