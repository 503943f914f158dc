//! What a helmfile asks for and does not get. A placeholder stands in for it, and names it wherever
//! it turns up: in a release, in its values, or in an error.

use std::sync::LazyLock;

use regex::Regex;

use crate::{
    model::{Finding, pattern},
    source::not_rendered,
};

/// Something that kubevet keeps from a helmfile.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum WithheldPart {
    /// A value that is encrypted, or kept in a secret store.
    Secret,
    /// An environment variable.
    Variable(String),
    /// The result of a template function.
    Function(String),
}

impl WithheldPart {
    pub fn placeholder(&self) -> String {
        match self {
            Self::Secret => "kubevet-withheld-secret".into(),
            Self::Variable(name) => format!("kubevet-withheld-variable-{name}"),
            Self::Function(name) => format!("kubevet-withheld-function-{name}"),
        }
    }

    /// The first placeholder in `text`, or reference to a secret store.
    pub fn found_in(text: &str) -> Option<Self> {
        Self::all_in(text).next()
    }

    pub fn all_in(text: &str) -> impl Iterator<Item = Self> {
        static TRACE: LazyLock<Regex> = LazyLock::new(|| {
            pattern(concat!(
                r"kubevet-withheld-variable-(?<variable>\w+)",
                r"|kubevet-withheld-function-(?<function>\w+)",
                r"|kubevet-withheld-secret",
                // The same in base64.
                r"|a3ViZXZldC13aXRoaGVsZC1zZWNyZXQ",
                r"|ref\+\w+://",
            ))
        });

        let all = TRACE.captures_iter(text);
        all.map(
            |found| match (found.name("variable"), found.name("function")) {
                (Some(name), _) => Self::Variable(name.as_str().into()),
                (_, Some(name)) => Self::Function(name.as_str().into()),
                (None, None) => Self::Secret,
            },
        )
    }

    pub fn finding(&self) -> Finding {
        match self {
            Self::Secret => not_rendered(
                "it takes a value from `secrets` or a `ref+` reference, which kubevet never opens"
                    .into(),
            ),
            Self::Variable(name) => not_rendered(format!(
                "it reads the environment variable {name}"
            ))
            .hint(format!(
                "if the author of a change may see it, set it and pass --helmfile-variable {name}"
            )),
            Self::Function(name) => {
                not_rendered(format!("a template calls `{name}`{}", limit_on(name)))
            }
        }
    }
}

fn limit_on(function: &str) -> &'static str {
    match function {
        "readFile" => " for what is too large, or no text file of the repository",
        "isFile" | "isDir" => " for what is outside the repository",
        _ => ", which never runs",
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(WithheldPart::Secret)]
    #[case(WithheldPart::Variable("IMAGE_TAG".into()))]
    #[case(WithheldPart::Function("exec".into()))]
    fn a_placeholder_tells_what_it_stands_for(#[case] withheld: WithheldPart) {
        let text = format!("image: web:{}-slim", withheld.placeholder());
        assert_eq!(WithheldPart::found_in(&text), Some(withheld));
    }

    #[test]
    fn a_secret_shows_in_base64_too() {
        let text = BASE64_STANDARD.encode(WithheldPart::Secret.placeholder());
        assert_eq!(WithheldPart::found_in(&text), Some(WithheldPart::Secret));
    }

    #[rstest]
    #[case("password: ref+vault://shop/db#password", Some(WithheldPart::Secret))]
    #[case("pattern: ref+[a-z]", None)]
    fn a_reference_has_a_scheme(#[case] text: &str, #[case] found: Option<WithheldPart>) {
        assert_eq!(WithheldPart::found_in(text), found);
    }
}
