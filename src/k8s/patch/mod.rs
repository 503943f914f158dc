//! The two ways to apply a manifest: the patch that kubectl works out on the client's side, and
//! the merge that the server does on its own.

mod client_side;
pub mod lost_entries;
mod server_side;
#[cfg(test)]
mod tests;

pub use self::{
    client_side::{MissingMergeKey, three_way},
    server_side::apply_merge,
};
