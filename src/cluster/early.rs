//! The answers to dry runs that were sent ahead of the check. Each stands in once for the very same
//! request, so the check gets no answer that it would not have got itself.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use sha2::{Digest, Sha256};

use super::{Reply, Response, call::Call};

/// Those of one connection.
#[derive(Default)]
pub struct EarlyAnswers(Mutex<EarlyState>);

#[derive(Default)]
struct EarlyState {
    is_collecting: bool,
    /// By the digest of the request.
    accepted: HashMap<[u8; 32], EarlyAnswer>,
}

struct EarlyAnswer {
    /// As text, which takes a fraction of the memory.
    object: String,
    warnings: Vec<String>,
}

impl EarlyAnswers {
    /// Keeps the answers that come while `asking` is under way.
    pub async fn collect<T>(&self, asking: impl Future<Output = T>) -> T {
        self.state().is_collecting = true;
        let result = asking.await;
        self.state().is_collecting = false;
        result
    }

    /// A refusal may be of the moment, and is asked about again.
    pub fn note(&self, call: &Call, response: &Response) {
        let mut state = self.state();
        if state.is_collecting
            && let Some(object) = response.object()
        {
            let answer = EarlyAnswer {
                object: object.to_string(),
                warnings: response.warnings.clone(),
            };
            state.accepted.insert(digest_of(call), answer);
        }
    }

    pub fn take(&self, call: &Call) -> Option<Response> {
        let mut state = self.state();
        if state.is_collecting || state.accepted.is_empty() {
            return None;
        }
        let answer = state.accepted.remove(&digest_of(call))?;
        Some(Response {
            reply: Reply::Object(serde_json::from_str(&answer.object).ok()?),
            warnings: answer.warnings,
        })
    }

    fn state(&self) -> MutexGuard<'_, EarlyState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn digest_of(call: &Call) -> [u8; 32] {
    let head = format!("{} {} {}\n", call.method, call.path, call.content_type);
    Sha256::new_with_prefix(head)
        .chain_update(&call.body)
        .finalize()
        .into()
}
