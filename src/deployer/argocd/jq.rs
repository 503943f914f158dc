//! The jq expressions of `ignoreDifferences`, each of which picks fields of an object.

use std::process::ExitCode;

use jaq_core::{
    Compiler, Ctx, Filter, Vars,
    compile::Undefined,
    data::JustLut,
    load::{Arena, File, Loader},
};
use jaq_json::Val;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    model::FieldPath,
    system::{apart, stack},
};

const PROCESS_NAME: &str = "kubevet-as-jq";

/// It bounds how deep the parser nests.
const MAX_BYTES: usize = 4096;

/// What Argo CD's jq may have, and jaq lacks.
const OTHER_BUILTINS: [&str; 20] = [
    "IN",
    "INDEX",
    "JOIN",
    "ascii",
    "builtins",
    "env",
    "fromstream",
    "getpath",
    "halt_error",
    "input",
    "input_filename",
    "input_line_number",
    "inputs",
    "leaf_paths",
    "ltrimstr",
    "modulemeta",
    "splits",
    "tostream",
    "trimstr",
    "truncate_stream",
];

/// An expression, and the objects to run it on.
#[derive(Deserialize, Serialize)]
struct JqQuestion {
    expression: String,
    objects: Vec<Value>,
}

/// Why an expression cannot be run.
enum NotCompiled {
    /// The text ends a sentence on the expression.
    Mistake(String),
    Unsupported,
}

/// Why Argo CD cannot compile the expression.
pub fn mistake_in(expression: &str) -> Option<String> {
    match stack::isolated(|| compile(expression).err())?? {
        NotCompiled::Mistake(mistake) => Some(mistake),
        NotCompiled::Unsupported => None,
    }
}

/// The fields that the expression picks in any of the objects, or `None` if kubevet cannot run it.
/// jq can loop and allocate without end, so it runs in a process of its own.
pub fn fields_of(expression: &str, objects: &[&Value]) -> Option<Vec<FieldPath>> {
    let question = JqQuestion {
        expression: expression.into(),
        objects: objects.iter().copied().cloned().collect(),
    };
    let paths: Option<Vec<Vec<Value>>> = apart::ask(PROCESS_NAME, &question)?;
    paths?.iter().map(|path| field_of(path)).collect()
}

/// Does the work, if this is the process that [`fields_of`] has started.
pub fn run_as_jq() -> Option<ExitCode> {
    if !apart::is_started_as(PROCESS_NAME) {
        return None;
    }
    Some(apart::answer(JqQuestion::answer))
}

impl JqQuestion {
    /// Each path is a list of keys and indices. As in Argo CD, an expression that fails on an
    /// object picks nothing in it.
    fn answer(&self) -> Option<Vec<Value>> {
        let filter = compile(&self.expression).ok()?;

        let mut paths = Vec::new();
        for object in &self.objects {
            let input = jaq_json::read::parse_single(object.to_string().as_bytes()).ok()?;
            let context = Ctx::<JustLut<Val>>::new(&filter.lut, Vars::new([]));
            let found: Result<Vec<_>, _> = filter.id.run((context, input)).collect();
            for path in found.unwrap_or_default() {
                paths.push(serde_json::from_str(&path.to_string()).ok()?);
            }
        }
        Some(paths)
    }
}

fn compile(expression: &str) -> Result<Filter<JustLut<Val>>, NotCompiled> {
    if expression.len() > MAX_BYTES {
        return Err(NotCompiled::Unsupported);
    }
    let code = format!("path({expression})");
    let program = File {
        code: code.as_str(),
        path: (),
    };

    let definitions = jaq_core::defs()
        .chain(jaq_std::defs())
        .chain(jaq_json::defs());
    let arena = Arena::default();
    let modules = Loader::new(definitions).load(&arena, program);
    let modules = modules.map_err(|_| NotCompiled::Mistake("does not parse".into()))?;

    let functions = jaq_core::funs()
        .chain(jaq_std::funs())
        .chain(jaq_json::funs());
    let compiled = Compiler::default().with_funs(functions).compile(modules);
    compiled.map_err(|files| {
        let mut undefined = files.iter().flat_map(|(_, undefined)| undefined);
        match undefined.find(|(name, _)| !OTHER_BUILTINS.contains(name)) {
            Some((name, Undefined::Filter(_))) => {
                NotCompiled::Mistake(format!("calls `{name}`, which jq does not define"))
            }
            _ => NotCompiled::Unsupported,
        }
    })
}

/// `None` for a slice or a negative index.
fn field_of(path: &[Value]) -> Option<FieldPath> {
    let mut field = FieldPath::default();
    for step in path {
        field = match step {
            Value::String(key) => field.key(key),
            index => field.index(index.as_u64()?.try_into().ok()?),
        };
    }
    Some(field)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    #[rstest]
    #[case(".spec.replicas", json!([["spec", "replicas"]]))]
    #[case(".spec.ports[]?.port", json!([["spec", "ports", 0, "port"], ["spec", "ports", 1, "port"]]))]
    #[case(r#".spec.ports[] | select(.name | test("^h")) | .port"#, json!([["spec", "ports", 1, "port"]]))]
    #[case(r#".spec["a/b"], .spec."c-d""#, json!([["spec", "a/b"], ["spec", "c-d"]]))]
    #[case(".spec.absent[].port", json!([]))]
    fn an_expression_picks_fields(#[case] expression: &str, #[case] paths: Value) {
        let ports = json!([{"name": "dns", "port": 53}, {"name": "http", "port": 80}]);
        let question = JqQuestion {
            expression: expression.into(),
            objects: vec![json!({"spec": {"ports": ports}})],
        };

        assert_eq!(json!(question.answer()), paths);
    }

    #[rstest]
    #[case(".spec.ports[", Some("does not parse"))]
    #[case(
        ".metadata.labels.team-name",
        Some("calls `name`, which jq does not define")
    )]
    #[case(r#".spec.ports[] | select(.name | IN("a", "b"))"#, None)]
    #[case(".spec.ports.[].port", None)]
    #[case(".webhooks[]?.clientConfig.caBundle", None)]
    fn only_what_argo_cd_cannot_compile_is_a_mistake(
        #[case] expression: &str,
        #[case] mistake: Option<&str>,
    ) {
        assert_eq!(mistake_in(expression).as_deref(), mistake);
    }
}
