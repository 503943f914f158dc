//! An ApplicationSet's two kinds of template: plain `{{key}}`, and Go's.

use std::{
    cell::OnceCell,
    sync::{Arc, LazyLock},
};

use gotmpl::{MissingKey, TemplateError, Value as GoValue};
use regex::Regex;
use serde_json::{Map, Value};

use super::{generators::GeneratorError, parameters::flatten, spec::ApplicationSetSpec};
use crate::{
    deployer::go_template::{
        Flavor,
        engine::{Engine, MeteredText, TemplateFailure},
        go_values::{decoded, to_go},
        limits::{Meter, SetLimit, check_elses},
        quote::{quoted, shortened},
    },
    model::pattern,
    repo::Obstacle,
    system::stack,
};

/// How the templates of one ApplicationSet are filled in.
pub struct Templates {
    /// Absent for plain templates.
    go_engine: Option<Engine>,
    pub meter: Arc<Meter>,
}

/// The parameters of one row, converted for Go's templates when the first of them asks.
struct Filling<'a> {
    parameters: &'a Value,
    for_go: OnceCell<GoValue>,
}

impl Templates {
    pub fn of(spec: &ApplicationSetSpec) -> Self {
        let mut options = spec.go_template_options.iter();
        let missing_key = if options.any(|option| option == "missingkey=error") {
            MissingKey::Error
        } else {
            MissingKey::default()
        };

        let meter = Arc::default();
        let go_engine = if spec.go_template {
            Some(Engine::new(&Flavor::ARGO_CD, missing_key, &meter))
        } else {
            None
        };
        Self { go_engine, meter }
    }

    pub fn is_go(&self) -> bool {
        self.go_engine.is_some()
    }

    /// Parameters in the form that these templates take.
    pub fn shape(&self, parameters: Value) -> Result<Value, SetLimit> {
        self.meter.charge_set_for(&parameters)?;
        if self.is_go() {
            return Ok(parameters);
        }
        Ok(flatten(&parameters))
    }

    /// Every string of `value` is a template of its own, keys included.
    pub fn render_all(&self, value: &Value, parameters: &Value) -> Result<Value, GeneratorError> {
        self.meter.charge_set_for(value)?;
        self.with_stack(|| self.fill_value("", value, &Filling::of(parameters)))
    }

    pub fn render(&self, text: &str, parameters: &Value) -> Result<String, GeneratorError> {
        self.meter.charge_set_for(&text.into())?;
        self.with_stack(|| self.fill_text("", text, &Filling::of(parameters)))
    }

    /// Go's engine recurses as deep as a template nests.
    fn with_stack<T: Send>(
        &self,
        fill: impl FnOnce() -> Result<T, GeneratorError> + Send,
    ) -> Result<T, GeneratorError> {
        if !self.is_go() {
            return fill();
        }
        let crashed = || Obstacle::Unsupported("kubevet cannot evaluate a template".into());
        stack::isolated(fill).ok_or_else(crashed)?
    }

    /// `field` is the nearest key above `value`, by which an error tells the template.
    fn fill_value(
        &self,
        field: &str,
        value: &Value,
        filling: &Filling<'_>,
    ) -> Result<Value, GeneratorError> {
        match value {
            Value::String(text) => self.fill_text(field, text, filling).map(Value::from),
            Value::Array(items) => items
                .iter()
                .map(|item| self.fill_value(field, item, filling))
                .collect(),
            Value::Object(map) => {
                let mut rendered = Map::new();
                for (key, child) in map {
                    let filled_key = self.fill_text(field, key, filling)?;
                    rendered.insert(filled_key, self.fill_value(key, child, filling)?);
                }
                Ok(rendered.into())
            }
            scalar => Ok(scalar.clone()),
        }
    }

    fn fill_text(
        &self,
        field: &str,
        text: &str,
        filling: &Filling<'_>,
    ) -> Result<String, GeneratorError> {
        if !text.contains("{{") {
            return Ok(text.into());
        }

        self.meter.start_template();
        let mut output = MeteredText {
            text: String::new(),
            meter: &self.meter,
        };
        let Some(go_engine) = &self.go_engine else {
            replace_keys(text, filling.parameters, &mut output)?;
            return Ok(output.text);
        };

        check_elses(text)?;
        let parameters = filling
            .for_go
            .get_or_init(|| to_go(&decoded(filling.parameters)));
        let executed = go_engine.execute(text, parameters, &mut output);
        if let Some(limit) = self.meter.what_ended_template() {
            return Err(limit.into());
        }
        executed.map_err(|failure| error_of(field, text, failure))?;
        Ok(output.text)
    }
}

impl<'a> Filling<'a> {
    fn of(parameters: &'a Value) -> Self {
        Self {
            parameters,
            for_go: OnceCell::new(),
        }
    }
}

/// A key that is no parameter stays as it is written.
fn replace_keys(
    text: &str,
    parameters: &Value,
    output: &mut MeteredText<'_>,
) -> Result<(), SetLimit> {
    static KEY: LazyLock<Regex> = LazyLock::new(|| pattern(r"\{\{(?<key>.*?)\}\}"));

    let mut copied_to = 0;
    for found in KEY.captures_iter(text) {
        if let Some(value) = parameters[found["key"].trim()].as_str() {
            let place = found.get_match();
            output.push(&text[copied_to..place.start()])?;
            output.push(value)?;
            copied_to = place.end();
        }
    }
    output.push(&text[copied_to..])
}

/// It never quotes the template, which may be all of a release's values, with their passwords.
fn error_of(field: &str, text: &str, failure: TemplateFailure) -> GeneratorError {
    let template = match field {
        "" => "a template".into(),
        _ => format!("the template in `{}`", shortened(field)),
    };
    let quoted = |words: &str| quoted(words, text, &Flavor::ARGO_CD);
    // These make values with methods, which this engine's have not.
    let may_call_a_method = ["semver ", "toDate "]
        .iter()
        .any(|call| text.contains(call));

    let obstacle = match failure {
        TemplateFailure::Error(TemplateError::MissingKey { key }) if !may_call_a_method => {
            let why = format!("{template} has no parameter `{}`", shortened(&key));
            return GeneratorError::MissingParameter(why);
        }
        TemplateFailure::Error(error) if may_call_a_method => {
            let cause = quoted(&error.to_string());
            Obstacle::Unsupported(format!("kubevet cannot evaluate {template}: {cause}"))
        }
        TemplateFailure::Error(error) => {
            Obstacle::Broken(format!("{template} fails: {}", quoted(&error.to_string())))
        }
        TemplateFailure::UnknownFunction(name) => Obstacle::Broken(format!(
            "{template} calls the function `{}`, which is not defined in Argo CD",
            quoted(&name)
        )),
        TemplateFailure::NotEvaluated(name) => Obstacle::Unsupported(format!(
            "kubevet cannot evaluate this call of `{name}` in {template}"
        )),
    };
    obstacle.into()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde::Deserialize;
    use serde_json::json;

    use super::*;
    use crate::deployer::go_template::quote::MAX_QUOTED_BYTES;

    /// `$x` is a text of a million bytes.
    const LONG: &str = r#"{{$x := indent 1000 ""}}{{$x = replace " " $x $x}}"#;

    fn go_templates() -> Templates {
        let spec = json!({"generators": [], "template": {}, "goTemplate": true});
        Templates::of(&ApplicationSetSpec::deserialize(spec).unwrap())
    }

    fn limit_passed(templates: &Templates, text: &str, parameters: &Value) -> Option<SetLimit> {
        match templates.render(text, parameters) {
            Err(GeneratorError::OverLimit(limit)) => Some(limit),
            _ => None,
        }
    }

    #[rstest]
    #[case::print("{{range 40}}{{$x = print $x $x}}{{end}}", SetLimit::ValueSize)]
    #[case::list("{{range 40}}{{$x = list $x $x}}{{end}}", SetLimit::ValueSize)]
    #[case::escape(
        r"{{$x = `\`}}{{range 40}}{{$x = toJson $x}}{{end}}",
        SetLimit::ValueSize
    )]
    #[case::replace(r#"{{replace " " $x $x}}"#, SetLimit::ValueSize)]
    #[case::join(r#"{{join $x (splitList "" (trunc 9999 $x))}}"#, SetLimit::ValueSize)]
    #[case::indent(r#"{{indent 1000 (replace " " "\n" $x)}}"#, SetLimit::ValueSize)]
    #[case::index(
        r#"{{printf (replace " " "%[1]s" (trunc 9999 $x)) $x}}"#,
        SetLimit::ValueSize
    )]
    #[case::width(
        r#"{{printf "%60000s" (splitList "" (trunc 99999 $x))}}"#,
        SetLimit::ValueSize
    )]
    #[case::repeat("{{repeat 9999999999 `a`}}", SetLimit::ValueSize)]
    #[case::until("{{until 9999999999}}", SetLimit::ValueSize)]
    #[case::seq(
        "{{seq -9223372036854775807 9223372036854775807}}",
        SetLimit::ValueSize
    )]
    #[case::pattern("{{mustRegexReplaceAll `` $x $x}}", SetLimit::ValueSize)]
    #[case::wrap("{{wrapWith 1 $x (replace ` ` `a` $x)}}", SetLimit::ValueSize)]
    #[case::output("{{range 9}}{{$x}}{{end}}", SetLimit::ValueSize)]
    #[case::nesting("{{$x = 1}}{{range 9999}}{{$x = list $x}}{{end}}", SetLimit::Nesting)]
    #[case::copies(
        "{{range 9999}}{{$_ := trunc -999999 $x}}{{end}}",
        SetLimit::StepsOfTemplate
    )]
    #[case::idle_loop(
        "{{range 9999}}{{range 9999}}{{end}}{{end}}",
        SetLimit::StepsOfTemplate
    )]
    #[case::recursion(
        r#"{{define "a"}}{{with .}}{{$rest := slice . 1}}{{template "a" $rest}}
           {{- template "a" $rest}}{{end}}{{end}}{{template "a" list $x 1 1 1 1 1 1 1 1 1 1 1 1 1
           1 1 1 1 1 1 1 1 1 1 1 1 $x}}"#,
        SetLimit::StepsOfTemplate
    )]
    fn a_template_that_runs_away_meets_a_limit(#[case] text: &str, #[case] limit: SetLimit) {
        let passed = limit_passed(&go_templates(), &format!("{LONG}{text}"), &json!({}));

        assert_eq!(passed, Some(limit));
    }

    #[test]
    fn a_plain_template_cannot_multiply_a_parameter() {
        let templates = Templates {
            go_engine: None,
            meter: Arc::default(),
        };
        let parameters = json!({"a": "x".repeat(1 << 20)});
        let passed = limit_passed(&templates, &"{{a}}".repeat(9999), &parameters);

        assert_eq!(passed, Some(SetLimit::ValueSize));
    }

    #[rstest]
    #[case(r#"{{printf "%s-%03d-%[1]s" .name 7}}"#, "web-007-web")]
    #[case("{{.name | print 1 2 | urlquery}}", "1+2web")]
    #[case("{{range slice .ports 998}}{{.}};{{end}}", "998;999;")]
    #[case(
        "{{range .ports}}{{$_ := printf `%v` . | quote}}{{end}}{{len .ports}}",
        "1000"
    )]
    #[case(r#"{{define "a"}}<{{.}}>{{end}}{{template "a" .name}}"#, "<web>")]
    #[case("{{/* nothing */}}", "")]
    fn the_meter_changes_no_result(#[case] text: &str, #[case] expected: &str) {
        let parameters = json!({"name": "web", "ports": Vec::from_iter(0..1000)});
        let rendered = go_templates().render(text, &parameters).ok();

        assert_eq!(rendered.as_deref(), Some(expected));
    }

    #[rstest]
    #[case(1000, None)]
    #[case(20_000, Some(SetLimit::Elses))]
    fn a_chain_of_branches_overflows_no_stack(
        #[values("if", "with")] keyword: &str,
        #[case] length: usize,
        #[case] limit: Option<SetLimit>,
    ) {
        let chain = format!("{{{{else {keyword} 0}}}}").repeat(length);
        let text = format!("{{{{{keyword} 0}}}}{chain}{{{{end}}}}");

        assert_eq!(limit_passed(&go_templates(), &text, &json!({})), limit);
    }

    #[rstest]
    #[case::blocks("", "{{if 1}}")]
    #[case::definitions("", r#"{{block "a" 1}}"#)]
    #[case::parentheses("{{", "(")]
    #[case::fields("{{(.)", ".a")]
    #[case::pipes("{{1", "|not")]
    fn no_other_nesting_overflows_the_stack(#[case] start: &str, #[case] repeated: &str) {
        let text = format!("{start}{}}}}}", repeated.repeat(200_000));

        _ = go_templates().render(&text, &json!({}));
    }

    #[test]
    fn a_chain_of_many_branches_is_evaluated() {
        let chain = "{{else if 0}}".repeat(50);
        let text = ["{{if 0}}", &chain, "{{else}}web{{end}}"].concat();
        let rendered = go_templates().render(&text, &json!({})).ok();

        assert_eq!(rendered.as_deref(), Some("web"));
    }

    fn error_in_values(values: &str) -> String {
        let spec = json!({
            "generators": [], "template": {},
            "goTemplate": true, "goTemplateOptions": ["missingkey=error"],
        });
        let templates = Templates::of(&ApplicationSetSpec::deserialize(spec).unwrap());
        match templates.render_all(&json!({"helm": {"values": values}}), &json!({})) {
            Err(
                GeneratorError::Obstacle(Obstacle::Broken(why))
                | GeneratorError::MissingParameter(why),
            ) => why,
            _ => panic!("no obstacle"),
        }
    }

    #[rstest]
    #[case("pin: walnut\nhost: {{ .hots }}", "has no parameter `hots`")]
    #[case("pin: walnut\nhost: {{ 1", "2:11: unclosed action")]
    #[case("pin: walnut\ntoken: '{{ 1 | rot13 }}'", "rot13")]
    #[case("password: a{{walnut}}", "***")]
    #[case("pin: a{{Zq7walnut2Xk}}", "***")]
    fn an_error_gives_the_field_and_the_cause_without_the_template(
        #[case] values: &str,
        #[case] cause: &str,
    ) {
        let error = error_in_values(values);

        assert!(
            error.contains("`values`") && error.contains(cause),
            "{error}"
        );
        assert!(!error.contains("walnut"), "{error}");
    }

    #[rstest]
    fn an_error_is_short(#[values("{{.", "{{")] start: &str) {
        let error = error_in_values(&[start, &"a".repeat(100_000), "}}"].concat());

        assert!(error.len() < 2 * MAX_QUOTED_BYTES, "{error}");
    }
}
