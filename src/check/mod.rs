//! What no dry run shows. One file per check.

pub mod addresses;
pub mod duplicates;
pub mod quota;
pub mod references;
pub mod size;
