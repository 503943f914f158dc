//! Asks the real helmfile which releases a helmfile has, and with which values. Helm renders them.

mod answers;
mod chart;
mod document;
mod environment;
mod explain;
mod files;
mod flags;
mod load;
mod nested;
mod parts;
mod program;
mod state;
mod template;
mod values;
mod withheld;

pub use self::answers::Variables;
