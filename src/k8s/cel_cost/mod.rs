//! What a CEL rule costs at most, since an evaluation that has started cannot be stopped.
//!
//! The API server estimates by the bounds in the schema, and counts while it evaluates. This
//! estimates by the sizes in the object at hand, so a schema without bounds is no reason to refuse.

mod calls;
mod extent;

use std::num::Saturating;

use kube_cel::cel::{
    IdedExpr, Program,
    common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, MapExpr},
};

pub use self::extent::Extent;
use self::extent::{Amount, ITEM_BYTES, ONE, amount};

/// For all rules on one object. A step is an operation, or some 32 bytes that are read or made.
pub const MAX_STEPS: u64 = 20_000_000;
pub const MAX_RULE_BYTES: usize = 16 << 10;
/// As in the API server.
const MAX_DEPTH: usize = 250;
const MAX_VALUE_BYTES: Amount = Saturating(64 << 20);

/// A rule, parsed once to be estimated on many values. The parser recurses for each operator of a
/// chain such as `1+1+1`, so it needs `stack::isolated`.
pub enum CostedRule {
    Parsed(Program),
    /// The evaluator gives up on it at once.
    Invalid,
    TooLong,
}

impl CostedRule {
    pub fn parse(rule: &str) -> Self {
        if rule.len() > MAX_RULE_BYTES {
            return Self::TooLong;
        }
        Program::compile(rule).map_or(Self::Invalid, Self::Parsed)
    }

    pub fn steps<'a>(&'a self, variables: &[(&'a str, Extent)]) -> u64 {
        let program = match self {
            Self::Parsed(program) => program,
            Self::Invalid => return 0,
            Self::TooLong => return u64::MAX,
        };
        let mut estimate = Estimate {
            variables: variables.to_vec(),
            steps: Saturating(0),
            depth: 0,
        };
        estimate.visit(program.expression());
        estimate.steps.0
    }
}

/// One pass over one expression.
struct Estimate<'a> {
    /// The innermost is last.
    variables: Vec<(&'a str, Extent)>,
    steps: Amount,
    depth: usize,
}

impl<'a> Estimate<'a> {
    /// Adds the expression's steps, and returns the extent of its value.
    fn visit(&mut self, expression: &'a IdedExpr) -> Extent {
        if self.depth > MAX_DEPTH || self.steps.0 > MAX_STEPS {
            return self.give_up();
        }

        self.depth += 1;
        self.steps += 1;
        let extent = match &expression.expr {
            Expr::Ident(name) => self.variable(name),
            Expr::Literal(literal) => of_literal(literal),
            Expr::Select(select) => {
                let field = self.visit(&select.operand).field(&select.field);
                self.made(field)
            }
            Expr::Call(call) => self.call(call),
            Expr::Comprehension(comprehension) => self.comprehension(comprehension),
            Expr::List(list) => {
                let items = Extent::list(list.elements.iter().map(|item| self.visit(item)));
                self.made(items)
            }
            Expr::Map(map) => self.map(map),
            Expr::Struct(_) | Expr::Unspecified => Extent::default(),
        };
        self.depth -= 1;
        extent
    }

    fn give_up(&mut self) -> Extent {
        self.steps = Saturating(u64::MAX);
        Extent::default()
    }

    /// Pays for a new value. The evaluator copies even a field that it selects.
    fn made(&mut self, extent: Extent) -> Extent {
        if extent.bytes > MAX_VALUE_BYTES {
            return self.give_up();
        }
        self.steps += extent.bytes / ITEM_BYTES;
        extent
    }

    fn variable(&self, name: &str) -> Extent {
        match self.variables.iter().rfind(|(known, _)| *known == name) {
            Some((_, extent)) => extent.clone(),
            None => Extent::default(),
        }
    }

    fn call(&mut self, call: &'a CallExpr) -> Extent {
        let mut operands = Vec::new();
        for operand in call.target.as_deref().into_iter().chain(&call.args) {
            operands.push(self.visit(operand));
        }

        self.steps += calls::steps_of(&call.func_name, &operands);
        let literal = call.target.as_deref().and_then(literal_text);
        self.made(calls::result_of(&call.func_name, &operands, literal))
    }

    fn map(&mut self, map: &'a MapExpr) -> Extent {
        let mut parts = Vec::new();
        for entry in &map.entries {
            if let EntryExpr::MapEntry(entry) = &entry.expr {
                parts.push(self.visit(&entry.key));
                parts.push(self.visit(&entry.value));
            }
        }
        self.made(Extent::list(parts))
    }

    /// `all`, `exists`, `map` and their kin. Each round adds as much to the result as the first.
    fn comprehension(&mut self, comprehension: &'a ComprehensionExpr) -> Extent {
        let range = self.visit(&comprehension.iter_range);
        let start = self.visit(&comprehension.accu_init);
        let steps_before = self.steps;
        let outer_variables = self.variables.len();

        self.steps = ONE;
        let item = self.made(range.any_item());
        self.variables.push((&comprehension.iter_var, item));
        if let Some(second) = &comprehension.iter_var2 {
            self.variables.push((second, range.any_part()));
        }
        self.variables.push((&comprehension.accu_var, start));
        self.visit(&comprehension.loop_cond);
        let mut result = self.visit(&comprehension.loop_step);

        result.bytes *= range.count;
        result.count *= range.count;
        result.magnitude *= range.count;
        // Each round copies the result so far.
        let result = self.made(result);
        self.steps = steps_before + self.steps * range.count;

        self.variables.truncate(outer_variables);
        result
    }
}

fn literal_text(expression: &IdedExpr) -> Option<&str> {
    match &expression.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}

fn of_literal(literal: &LiteralValue) -> Extent {
    match literal {
        LiteralValue::String(text) => Extent::text(amount(text.inner().len())),
        LiteralValue::Bytes(bytes) => Extent::text(amount(bytes.inner().len())),
        LiteralValue::Int(number) => Extent::number(Saturating(number.inner().unsigned_abs())),
        LiteralValue::UInt(number) => Extent::number(Saturating(*number.inner())),
        LiteralValue::Boolean(_) | LiteralValue::Double(_) | LiteralValue::Null => {
            Extent::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;
    use crate::system::stack::isolated;

    fn is_affordable(rule: &str) -> bool {
        let listener = json!({"name": "https", "port": 443, "hosts": ["a.example", "b.example"]});
        let value = json!({
            "numbers": Vec::from_iter(0..1000),
            "listeners": vec![listener; 64],
            "text": "x".repeat(2000),
            "replicas": 1_000_000_000,
        });
        let estimate = || CostedRule::parse(rule).steps(&[("self", Extent::of(&value))]);
        isolated(estimate).unwrap() <= MAX_STEPS
    }

    #[rstest]
    #[case("self.numbers.all(a, self.numbers.all(b, self.numbers.all(c, a + b + c >= 0)))")]
    #[case("[self.numbers].all(n, n.all(a, n.all(b, {'k': n}.k.all(c, true))))")]
    #[case("lists.range(self.replicas).size() > 0")]
    #[case("self.text.replace('x', self.text).replace('x', self.text) != ''")]
    #[case("self.text.split('').all(a, self.text.split('').all(b, a.matches(b)))")]
    #[case("self.numbers.map(a, self.numbers.map(b, self.text)).size() > 0")]
    #[case("self.numbers.map(n, '%.60000f'.format([n])).size() > 0")]
    #[case("self.numbers.map(n, ('%.' + '60000f').format([n])).size() > 0")]
    fn a_rule_that_runs_away_is_too_costly(#[case] rule: &str) {
        assert!(!is_affordable(rule));
    }

    #[rstest]
    fn a_chain_of_operators_overflows_no_stack(#[values(8_000, 100_000)] length: usize) {
        assert!(!is_affordable(&format!("1{}", "+1".repeat(length))));
    }

    #[rstest]
    #[case("self.listeners.all(a, self.listeners.exists_one(b, a.name == b.name))")]
    #[case("self.listeners.all(a, self.listeners.all(b, a.hosts.all(h, !(h in b.hosts))))")]
    #[case("self.listeners.filter(a, a.port > 0).all(a, a.hosts.all(h, h.matches('^[a-z.]+$')))")]
    #[case("self.numbers.map(n, n * 2).distinct().size() == self.numbers.size()")]
    #[case("lists.range(self.numbers.size() - 1).all(i, self.numbers[i] >= 0)")]
    #[case("self.text.split('.').all(label, label.size() < 64)")]
    #[case("self.listeners.all(a, 'port %d of %s'.format([a.port, a.name]) != '')")]
    #[case("self.numbers.map(n, 'port %s at %.2f'.format([n, n])).size() > 0")]
    fn the_rules_of_real_crds_are_affordable(#[case] rule: &str) {
        assert!(is_affordable(rule));
    }
}
