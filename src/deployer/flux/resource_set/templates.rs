//! Fills in the templates of a ResourceSet, and reads the objects that come of that.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
};

use gotmpl::{MissingKey, TemplateError, Value as GoValue};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{RECONCILE, ResourceSetSpec, inputs::InputList};
use crate::{
    deployer::go_template::{
        Flavor,
        engine::{Engine, MeteredText, TemplateFailure},
        go_values::to_go,
        limits::{Meter, SetLimit, check_elses, steps_of_text},
        quote::quoted,
    },
    model::{Effect, FieldPath, Finding, Manifest, Object, ObjectKey, Origin, Rule, SourceFile},
    repo::Obstacle,
    source::not_rendered,
    system::stack,
    yaml::{self, Contents, Dialect},
};

/// One entry of `steps`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StepTemplates {
    resources: Vec<Value>,
    resources_template: String,
}

/// The objects of a ResourceSet.
#[derive(Default)]
pub struct Expansion {
    pub manifests: Vec<Manifest>,
    /// The number of each one's step.
    pub steps: HashMap<ObjectKey, usize>,
    /// A template is left at its first error.
    pub findings: Vec<Finding>,
}

/// The text that each input fills in.
struct ResourceTemplate {
    step: usize,
    field: FieldPath,
    text: String,
}

/// The engine, with its meter.
struct Filler {
    engine: Engine,
    meter: Arc<Meter>,
}

impl Expansion {
    /// `origin` is the set's.
    pub fn of(
        spec: &ResourceSetSpec,
        lists: &[InputList],
        origin: Option<&Origin>,
    ) -> Result<Self, Obstacle> {
        // The engine recurses as deep as a template nests.
        let crashed = || Obstacle::Unsupported("kubevet cannot evaluate a template".into());
        stack::isolated(|| Self::on_this_stack(spec, lists, origin)).ok_or_else(crashed)?
    }

    fn on_this_stack(
        spec: &ResourceSetSpec,
        lists: &[InputList],
        origin: Option<&Origin>,
    ) -> Result<Self, Obstacle> {
        let filler = Filler::new();
        let mut expansion = Self::default();

        let mut inputs = Vec::new();
        for input in spec.input_strategy.combine(lists)? {
            if let Err(limit) = filler.meter.charge_set_for(&input) {
                expansion.findings.push(limit.finding());
                return Ok(expansion);
            }
            inputs.push(to_go(&input));
        }
        // A set that asks for no inputs has its objects once.
        if inputs.is_empty() && spec.inputs_from.is_empty() {
            inputs.push(to_go(&json!({})));
        }

        for template in templates_of(spec)? {
            if let Err(finding) = expansion.add_all(&template, &inputs, &filler, origin) {
                expansion.findings.push(finding.field(template.field));
            }
            if filler.meter.is_spent() {
                break;
            }
        }
        Ok(expansion)
    }

    fn add_all(
        &mut self,
        template: &ResourceTemplate,
        inputs: &[GoValue],
        filler: &Filler,
        origin: Option<&Origin>,
    ) -> Result<(), Box<Finding>> {
        let origin = origin.map(|origin| Origin {
            prefix: origin.prefix.join(&template.field.0),
            ..origin.clone()
        });
        for input in inputs {
            let contents = read(filler.fill(&template.text, input)?);
            for finding in contents.findings {
                self.add_remark(template, finding)?;
            }
            for Manifest { object, .. } in contents.manifests {
                filler.meter.charge_set_for(&object).map_err(over_limit)?;
                self.add(Manifest::new(object, origin.clone()), template.step)?;
            }
        }
        Ok(())
    }

    /// The operator fails on what is no object, but in `resourcesTemplate` it passes over one that
    /// only lacks its name or version.
    fn add_remark(
        &mut self,
        template: &ResourceTemplate,
        finding: Finding,
    ) -> Result<(), Box<Finding>> {
        let lacking = finding.field.as_ref().and_then(FieldPath::last_key);
        let is_passed_over = template.field.last_key() == Some("resourcesTemplate")
            && finding.rule == Rule::NotAManifest
            && matches!(lacking, Some("name" | "apiVersion"));

        let mut finding = finding.prefixed("once it is filled in");
        // Its place is in a text that no file has.
        finding.place = None;
        if !is_passed_over {
            return Err(finding.into());
        }
        let warning = finding.with_effect(Effect::Warning);
        self.findings.push(warning.field(template.field.clone()));
        self.findings.dedup();
        Ok(())
    }

    /// Of an object that a step has twice, the first counts.
    fn add(&mut self, manifest: Manifest, step: usize) -> Result<(), Box<Finding>> {
        if manifest.object.annotation(RECONCILE) == Some("disabled") {
            return Ok(());
        }
        match self.steps.entry(ObjectKey::of(&manifest.object)) {
            Entry::Vacant(entry) => {
                entry.insert(step);
                self.manifests.push(manifest);
                Ok(())
            }
            Entry::Occupied(entry) if *entry.get() == step => Ok(()),
            Entry::Occupied(entry) => {
                let message = format!("an earlier step has {} too", entry.key());
                let finding = Finding::error(Rule::DuplicateObject, message);
                Err(finding.hint("keep it in one step").into())
            }
        }
    }
}

fn templates_of(spec: &ResourceSetSpec) -> Result<Vec<ResourceTemplate>, Obstacle> {
    let own = of_step(
        0,
        &FieldPath::of("spec"),
        &spec.resources,
        &spec.resources_template,
    );
    if spec.steps.is_empty() {
        return Ok(own);
    }
    if !own.is_empty() {
        let why = "it has `steps` beside `resources` or `resourcesTemplate`";
        return Err(Obstacle::Broken(why.into()));
    }

    let mut all = Vec::new();
    for (index, step) in spec.steps.iter().enumerate() {
        let field = FieldPath::of("spec.steps").index(index);
        let templates = of_step(index, &field, &step.resources, &step.resources_template);
        if templates.is_empty() {
            let why = format!("`spec.steps[{index}]` has no `resources` or `resourcesTemplate`");
            return Err(Obstacle::Broken(why));
        }
        all.extend(templates);
    }
    Ok(all)
}

/// A resource is a template as a whole, so that `<< inputs.count >>` can give a number.
fn of_step(step: usize, at: &FieldPath, resources: &[Value], text: &str) -> Vec<ResourceTemplate> {
    let mut templates = Vec::new();
    for (index, resource) in resources.iter().enumerate() {
        templates.push(ResourceTemplate {
            step,
            field: at.key("resources").index(index),
            text: yaml::write_as_go_does(resource),
        });
    }
    if !text.is_empty() {
        templates.push(ResourceTemplate {
            step,
            field: at.key("resourcesTemplate"),
            text: text.into(),
        });
    }
    templates
}

impl Filler {
    fn new() -> Self {
        let meter = Arc::default();
        Self {
            engine: Engine::new(&Flavor::FLUX_OPERATOR, MissingKey::Error, &meter),
            meter,
        }
    }

    fn fill(&self, text: &str, input: &GoValue) -> Result<String, Box<Finding>> {
        check_elses(text).map_err(over_limit)?;
        self.meter.start_template();
        let parsing = self.meter.charge_set(steps_of_text(text));
        parsing.map_err(over_limit)?;

        let mut output = MeteredText {
            text: String::new(),
            meter: &self.meter,
        };
        let executed = self.engine.execute(text, input, &mut output);
        if let Some(limit) = self.meter.what_ended_template() {
            return Err(over_limit(limit));
        }
        executed.map_err(|failure| finding_of(failure, text))?;
        Ok(output.text)
    }
}

fn read(text: String) -> Contents {
    let file = Arc::new(SourceFile {
        text,
        ..SourceFile::default()
    });
    yaml::read_manifests(&file, Dialect::Kubectl)
}

fn over_limit(limit: SetLimit) -> Box<Finding> {
    limit.finding().into()
}

fn finding_of(failure: TemplateFailure, template: &str) -> Finding {
    let quoted = |words: &str| quoted(words, template, &Flavor::FLUX_OPERATOR);
    let (why, hint) = match failure {
        TemplateFailure::NotEvaluated(name) => {
            return not_rendered(format!("kubevet cannot evaluate this call of `{name}`"));
        }
        TemplateFailure::UnknownFunction(name) => (
            format!("the Flux Operator has no function `{}`", quoted(&name)),
            "use those of slim-sprig, `slugify` and `toYaml`",
        ),
        TemplateFailure::Error(TemplateError::MissingKey { key }) => (
            format!("an input has no `{}`", quoted(&key)),
            "give it to every input, or read it with `get`",
        ),
        TemplateFailure::Error(error) => (quoted(&error.to_string()), "correct the template"),
    };
    Finding::error(Rule::RenderError, format!("the template fails: {why}")).hint(hint)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn expanded(spec: Value) -> Result<Expansion, Obstacle> {
        let spec = ResourceSetSpec::deserialize(spec).unwrap();
        let key = ObjectKey::new("", "ResourceSet", Some("shop"), "set");
        Expansion::of(&spec, &[InputList::of(&key, spec.inputs.clone())], None)
    }

    fn named(name: &str) -> Value {
        json!({"apiVersion": "v1", "kind": "Thing", "metadata": {"name": name}})
    }

    fn with_value(template: &str) -> Expansion {
        let mut resource = named("a");
        resource["value"] = template.into();
        let input = json!({"n": 2_000_000, "text": "7", "map": {"a": ["b"]}});
        expanded(json!({"inputs": [input], "resources": [resource]})).unwrap()
    }

    fn names(spec: Value) -> Vec<String> {
        let manifests = expanded(spec).unwrap().manifests;
        Vec::from_iter(
            manifests
                .iter()
                .map(|manifest| manifest.object.name().into()),
        )
    }

    #[rstest]
    #[case("<< inputs.n >>", json!(2_000_000))]
    #[case("<< inputs.text >>", json!(7))]
    #[case("<< inputs.text | quote >>", json!("7"))]
    #[case("<< inputs.provider.name >>-{{ .kept }}", json!("set-{{ .kept }}"))]
    #[case("<< inputs.map | toYaml | nindent 2 >>", json!({"a": ["b"]}))]
    #[case("<< inputs.map | toJson >>", json!({"a": ["b"]}))]
    #[case(r#"<< get inputs "absent" | default "x" >>"#, json!("x"))]
    #[case(r#"<< slugify "Fix/R&D's _Big_ Basket_" >>"#, json!("fix-randds-_big_-basket"))]
    #[case("a\n<<- range inputs.map.a >>\n<< . >>\n<<- end >>\n", json!("a\nb\n"))]
    fn a_resource_is_filled_in_as_text(#[case] template: &str, #[case] expected: Value) {
        let expansion = with_value(template);

        assert_eq!(expansion.findings, []);
        assert_eq!(expansion.manifests[0].object["value"], expected);
    }

    #[rstest]
    #[case("<< inputs.absent >>", Rule::RenderError, "has no `absent`")]
    #[case("<< inputs.n", Rule::RenderError, "unclosed action")]
    #[case(
        "<< kebabcase inputs.text >>",
        Rule::RenderError,
        "no function `kebabcase`"
    )]
    #[case("<< env `HOME` >>", Rule::RenderError, "no function `env`")]
    #[case("<< `[` >>", Rule::ParseError, "once it is filled in")]
    #[case("<< randInt 1 9 >>", Rule::NotRendered, "`randInt`")]
    #[case("<< repeat 9999999999 `a` >>", Rule::InputLimit, "MiB")]
    fn a_template_that_fails_is_named(
        #[case] template: &str,
        #[case] rule: Rule,
        #[case] words: &str,
    ) {
        let finding = with_value(template).findings.remove(0);

        assert_eq!(finding.rule, rule);
        assert!(finding.message.contains(words), "{}", finding.message);
        assert_eq!(
            finding.field,
            Some(FieldPath::of("spec.resources").index(0))
        );
    }

    #[test]
    fn each_input_gives_its_objects_but_no_repeated_or_disabled_one() {
        let mut optional = named("<< inputs.name >>-extra");
        optional.set_annotation(RECONCILE, "<< inputs.extra >>");
        let spec = json!({
            "inputs": [{"name": "a", "extra": "enabled"}, {"name": "b", "extra": "disabled"}],
            "resources": [named("shared"), optional],
            "resourcesTemplate": "{apiVersion: v1, kind: Thing, metadata: {name: << inputs.name >>}}",
        });

        assert_eq!(names(spec), ["shared", "a-extra", "a", "b"]);
    }

    #[rstest]
    #[case::none_asked_for(json!([]), 1)]
    #[case::none_provided(json!([{"name": "zones"}]), 0)]
    fn without_inputs_it_matters_why(#[case] inputs_from: Value, #[case] count: usize) {
        let spec = json!({"inputsFrom": inputs_from, "resources": [named("a")]});

        assert_eq!(names(spec).len(), count);
    }

    #[rstest]
    #[case(json!({"resources": [named("")]}), Effect::Rejects)]
    #[case(json!({"resourcesTemplate": named("").to_string()}), Effect::Warning)]
    fn only_a_text_may_have_an_object_without_a_name(#[case] spec: Value, #[case] effect: Effect) {
        assert_eq!(expanded(spec).unwrap().findings[0].effect, effect);
    }

    #[test]
    fn two_steps_cannot_have_one_object() {
        let step = json!({"resources": [named("a")]});

        let expansion = expanded(json!({"steps": [step, step]})).unwrap();

        assert_eq!(expansion.findings[0].rule, Rule::DuplicateObject);
    }

    #[rstest]
    #[case(json!({"steps": [{}]}))]
    #[case(json!({"steps": [{"resources": [named("a")]}], "resources": [named("b")]}))]
    fn steps_must_have_all_resources_and_each_some(#[case] spec: Value) {
        assert!(matches!(expanded(spec), Err(Obstacle::Broken(_))));
    }
}
