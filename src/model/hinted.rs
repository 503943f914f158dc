//! An error that knows the next step.

/// Keeps the two apart, so that a finding can be made of them. Printed, they are one line.
#[derive(Debug, thiserror::Error)]
#[error("{message}; {hint}")]
pub struct HintedError {
    pub message: String,
    pub hint: String,
}

impl HintedError {
    pub fn new(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            hint: hint.into(),
        }
    }
}
