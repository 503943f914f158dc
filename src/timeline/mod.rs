//! The steps of a deploy, and their order.

pub mod change;
pub mod deletions;
pub mod order;
