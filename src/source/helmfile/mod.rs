//! Asks the real helmfile which releases a helmfile has, and with which values. Helm renders them.

mod answers;
mod document;
mod environment;
mod explain;
mod files;
mod load;
mod nested;
mod parts;
mod program;
mod template;
mod withheld;

pub use self::answers::Variables;
