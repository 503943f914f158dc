//! The steps of a deploy, and their order.

pub mod alterations;
pub mod change;
pub mod deletions;
pub mod limits;
pub mod needs;
pub mod order;
