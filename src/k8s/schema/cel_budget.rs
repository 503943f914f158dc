//! Which of a CRD's CEL rules would cost too much on one object.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{
    k8s::cel_cost::{CostedRule, Extent, MAX_STEPS},
    model::{FieldPath, Object},
};

/// On one object. A rule for the items of a list counts once for each.
pub const MAX_USES: usize = 100_000;

const RULES: &str = "x-kubernetes-validations";
const BRANCHES: [&str; 3] = ["allOf", "oneOf", "anyOf"];

/// A rule, and one value that it is evaluated on.
pub struct RuleUse<'a> {
    /// Its entry in the schema.
    entry: &'a Value,
    pub field: FieldPath,
    value: &'a Value,
    live: Option<&'a Value>,
}

/// A rule with all its uses.
struct RuleBill<'a> {
    first_use: &'a RuleUse<'a>,
    /// The rule, and the expression of its message.
    expressions: [CostedRule; 2],
    steps: u64,
}

/// Where the evaluator will find rules. It is `None` if those are too many even to estimate.
pub fn uses<'a>(
    schema: &'a Value,
    object: &'a Value,
    live: Option<&'a Value>,
) -> Option<Vec<RuleUse<'a>>> {
    let mut uses = Vec::new();
    collect(schema, object, live, &FieldPath::default(), &mut uses);
    if uses.len() > MAX_USES {
        return None;
    }
    Some(uses)
}

fn collect<'a>(
    schema: &'a Value,
    value: &'a Value,
    live: Option<&'a Value>,
    field: &FieldPath,
    uses: &mut Vec<RuleUse<'a>>,
) {
    if !schema.is_object() || uses.len() > MAX_USES {
        return;
    }
    for entry in schema.list(RULES) {
        uses.push(RuleUse {
            entry,
            field: field.clone(),
            value,
            live,
        });
    }

    for (key, child) in value.entries("") {
        let described = schema["properties"].get(key);
        let schema = described.unwrap_or(&schema["additionalProperties"]);
        let live = live.and_then(|live| live.get(key));
        collect(schema, child, live, &field.key(key), uses);
    }
    for (index, item) in value.list("").iter().enumerate() {
        let live = live.and_then(|live| live.get(index));
        collect(&schema["items"], item, live, &field.index(index), uses);
    }
    for keyword in BRANCHES {
        for branch in schema.list(keyword) {
            collect(branch, value, live, field, uses);
        }
    }
}

/// The first use of each rule that the budget does not reach. The cheapest are paid for first.
pub fn too_costly<'a>(uses: &'a [RuleUse<'a>]) -> Vec<&'a RuleUse<'a>> {
    let mut bills = BTreeMap::new();
    for used in uses {
        let texts = texts_of(used.entry);
        let bill = bills.entry(texts).or_insert_with(|| RuleBill {
            first_use: used,
            expressions: texts.map(CostedRule::parse),
            steps: 0,
        });
        bill.add(used);
    }
    let mut bills: Vec<_> = bills.into_values().collect();
    bills.sort_by_key(|bill| bill.steps);

    let mut spent: u64 = 0;
    let mut costly = Vec::new();
    for bill in bills {
        spent = spent.saturating_add(bill.steps);
        if spent > MAX_STEPS {
            costly.push(bill.first_use);
        }
    }
    costly
}

impl RuleBill<'_> {
    fn add(&mut self, used: &RuleUse<'_>) {
        if self.steps > MAX_STEPS {
            return;
        }
        let variables = [
            ("self", Extent::of(used.value)),
            ("oldSelf", used.live.map(Extent::of).unwrap_or_default()),
        ];

        // The evaluator parses the rule anew for each value, and may copy its message.
        let parsing: usize = texts_of(used.entry).iter().map(|text| text.len()).sum();
        self.steps += (parsing + used.entry.text("message").len()) as u64;
        for expression in &self.expressions {
            self.steps = self.steps.saturating_add(expression.steps(&variables));
        }
    }
}

impl RuleUse<'_> {
    pub fn rule(&self) -> &str {
        self.entry.text("rule")
    }
}

fn texts_of(entry: &Value) -> [&str; 2] {
    [entry.text("rule"), entry.text("messageExpression")]
}

/// Takes those rules out of the schema, wherever they stand.
pub fn remove(costly: &[&RuleUse<'_>], schema: &mut Value) {
    if let Some(Value::Array(entries)) = schema.get_mut(RULES) {
        entries.retain(|entry| {
            let mut rules = costly.iter();
            rules.all(|used| texts_of(used.entry) != texts_of(entry))
        });
    }
    match schema {
        Value::Object(map) => {
            for child in map.values_mut() {
                remove(costly, child);
            }
        }
        Value::Array(items) => {
            for item in items {
                remove(costly, item);
            }
        }
        _ => {}
    }
}
