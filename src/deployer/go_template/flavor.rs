//! How the templates of one deployer differ from those of another.

use super::functions::{FUNCTIONS, Function, NOT_EVALUATED, flux_operator};

const BUILT_IN: [&str; 19] = [
    "and", "call", "eq", "ge", "gt", "html", "index", "js", "le", "len", "lt", "ne", "not", "or",
    "print", "printf", "println", "slice", "urlquery",
];

/// The delimiters and functions of a deployer's templates.
pub struct Flavor {
    pub(super) delimiters: (&'static str, &'static str),
    /// They take the place of their namesakes.
    pub(super) own_functions: &'static [Function],
    /// With spaces between them.
    absent_functions: &'static str,
    /// The function that gives the parameters, where the dot does not.
    pub(super) parameters_function: Option<&'static str>,
    /// The parameters that are kept in maps of strings.
    pub(super) maps_of_texts: &'static [&'static [&'static str]],
}

impl Flavor {
    pub const ARGO_CD: Self = Self {
        delimiters: ("{{", "}}"),
        own_functions: &[],
        absent_functions: "",
        parameters_function: None,
        maps_of_texts: &[
            &["metadata", "labels"],
            &["metadata", "annotations"],
            &["values"],
        ],
    };

    /// It has slim-sprig in place of Sprig, and of that only what always gives the same result.
    pub const FLUX_OPERATOR: Self = Self {
        delimiters: ("<<", ">>"),
        own_functions: flux_operator::FUNCTIONS,
        absent_functions: "abbrev abbrevboth camelcase initials kebabcase normalize nospace \
            shuffle snakecase swapcase untitle wrap wrapWith add1f addf divf mulf subf \
            deepCopy mustDeepCopy merge mustMerge mergeOverwrite mustMergeOverwrite \
            fromYaml fromYamlArray semver semverCompare sha512sum \
            date dateInZone date_in_zone dateModify date_modify htmlDate htmlDateInZone now \
            randAlpha randAlphaNum randAscii randBytes randNumeric uuidv4",
        parameters_function: Some("inputs"),
        maps_of_texts: &[],
    };

    pub(super) fn has_function(&self, name: &str) -> bool {
        let is_shared = FUNCTIONS.contains_key(name) || NOT_EVALUATED.contains(&name);
        let mut absent = self.absent_functions.split(' ');
        let mut own = self.own_functions.iter().flat_map(Function::names);

        BUILT_IN.contains(&name)
            || (is_shared && !absent.any(|absent| absent == name))
            || own.any(|own| own == name)
            || self.parameters_function == Some(name)
    }
}
