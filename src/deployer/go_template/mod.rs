//! Go's templates with Sprig's functions, for the deployers whose sets generate objects by them.
//! A template comes with the change, so it runs under a meter.

pub mod engine;
mod flavor;
mod functions;
pub mod go_values;
mod growth;
pub mod limits;
pub mod quote;
mod syntax;

pub use self::{flavor::Flavor, functions::normalize};
