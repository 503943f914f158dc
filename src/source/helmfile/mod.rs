//! Asks the real helmfile which releases a helmfile has, and with which values. Helm renders them.

mod answers;
mod files;
mod template;
mod withheld;

pub use self::answers::Variables;
