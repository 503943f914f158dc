//! The functions that deployers add to Go templates: Sprig's, and their own. Tests hold them to
//! the real Sprig.

mod arguments;
mod choices;
mod dates;
mod encodings;
pub mod flux_operator;
mod lists;
mod maps;
mod names;
mod numbers;
mod paths;
mod patterns;
mod text;

use std::{collections::HashMap, sync::LazyLock};

use serde_json::Value;

pub use self::{arguments::Arguments, names::normalize, numbers::length_of_sequence};

/// Their results are random, depend on the time, or are keys and passwords, which no report may show.
pub const NOT_EVALUATED: [&str; 23] = [
    "ago",
    "now",
    "shuffle",
    "uuidv4",
    "randAlpha",
    "randAlphaNum",
    "randAscii",
    "randBytes",
    "randInt",
    "randNumeric",
    "bcrypt",
    "htpasswd",
    "derivePassword",
    "encryptAES",
    "decryptAES",
    "buildCustomCert",
    "genCA",
    "genCAWithKey",
    "genPrivateKey",
    "genSelfSignedCert",
    "genSelfSignedCertWithKey",
    "genSignedCert",
    "genSignedCertWithKey",
];

/// By each of their names.
pub static FUNCTIONS: LazyLock<HashMap<&str, &Function>> = LazyLock::new(|| {
    let families = [
        choices::FUNCTIONS,
        dates::FUNCTIONS,
        encodings::FUNCTIONS,
        lists::FUNCTIONS,
        maps::FUNCTIONS,
        names::FUNCTIONS,
        numbers::FUNCTIONS,
        paths::FUNCTIONS,
        patterns::FUNCTIONS,
        text::FUNCTIONS,
    ];

    let mut by_name = HashMap::new();
    for function in families.into_iter().flatten() {
        for name in function.names() {
            by_name.insert(name, function);
        }
    }
    by_name
});

/// One function of a template. In a pipeline the value comes last, as in `trimPrefix "v" .version`.
pub struct Function {
    /// With spaces between them.
    names: &'static str,
    /// A letter for each argument, as [`Arguments::check`] takes them.
    signature: &'static str,
    body: fn(&Arguments) -> Outcome,
}

pub type Outcome = Result<Value, CallFailure>;

/// Why a call gives no value.
pub enum CallFailure {
    /// It fails in the deployer too.
    Refused(String),
    NotEvaluated,
}

impl Function {
    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.names.split(' ')
    }

    /// The first of them.
    pub fn name(&self) -> &'static str {
        self.names().next().unwrap_or_default()
    }

    pub fn call(&self, given: &Arguments) -> Outcome {
        given.check(self.signature)?;
        (self.body)(given)
    }
}

const fn function(
    names: &'static str,
    signature: &'static str,
    body: fn(&Arguments) -> Outcome,
) -> Function {
    Function {
        names,
        signature,
        body,
    }
}

fn ok(value: impl Into<Value>) -> Outcome {
    Ok(value.into())
}

fn refused<T>(why: impl Into<String>) -> Result<T, CallFailure> {
    Err(CallFailure::Refused(why.into()))
}
