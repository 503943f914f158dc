//! Quotes what the engine says of a template, which may be all of a release's values, with their
//! passwords.

use super::Flavor;
use crate::model::secret::{Secrets, credentials_in};

pub const MAX_QUOTED_BYTES: usize = 200;

/// A password with a delimiter in it reads as an action, of which the error quotes a piece.
pub fn quoted(words: &str, template: &str, flavor: &Flavor) -> String {
    let mut secrets = Secrets::default();
    for credential in credentials_in(template) {
        if !credential.starts_with(flavor.delimiters.0) {
            secrets.learn_value(&credential);
        }
    }
    shortened(&secrets.mask_strictly(words))
}

pub fn shortened(text: &str) -> String {
    if text.len() <= MAX_QUOTED_BYTES {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(MAX_QUOTED_BYTES)])
}
