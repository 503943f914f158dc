//! A dry run never reaches etcd, and so never meets its limit on size.

use super::{Check, CheckContext, Findings};
use crate::model::{Finding, Rule};

/// Finds objects that are too large to store.
pub struct StoredSize;

impl Check for StoredSize {
    fn run(&self, context: &CheckContext<'_>, findings: &mut Findings) {
        let limit = context.options.max_object_bytes;
        for (step, review) in context.admitted() {
            let size = review.impact.stored_size;
            if size > limit {
                let message = format!(
                    "the object is too large for etcd: about {size} bytes, and the limit is {limit}"
                );
                let hint = "split it up, or pass your etcd's limit with --max-object-bytes";
                findings.add(step, Finding::error(Rule::TooLarge, message).hint(hint));
            }
        }
    }
}
