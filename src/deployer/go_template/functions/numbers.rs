//! Arithmetic and sequences. Sprig takes any value for a number, and zero for one that is none.

use serde_json::Value;

use super::{Arguments, Function, Outcome, function, ok, refused};
use crate::deployer::go_template::go_values::printed;

/// Sprig computes with decimals, which it divides to this many places.
const DECIMAL_PLACES: usize = 16;
/// With more, a float shows its binary rounding, as in 0.1 + 0.2.
const EXACT_DIGITS: usize = 15;

pub const FUNCTIONS: &[Function] = &[
    function("int int64", "a", |given| ok(integer(given.value(0)))),
    function("float64", "a", |given| ok(float(given.value(0)))),
    function("atoi", "s", |given| {
        ok(given.text(0).parse::<i64>().unwrap_or(0))
    }),
    function("toDecimal", "a", from_octal),
    function("add", "a*", |given| of_integers(given, i64::wrapping_add)),
    function("add1", "a", |given| {
        ok(integer(given.value(0)).wrapping_add(1))
    }),
    function("sub", "aa", |given| of_integers(given, i64::wrapping_sub)),
    function("mul", "aa*", |given| of_integers(given, i64::wrapping_mul)),
    function("div", "aa", |given| divided(given, i64::checked_div)),
    function("mod", "aa", |given| divided(given, i64::checked_rem)),
    function("max biggest", "aa*", |given| of_integers(given, i64::max)),
    function("min", "aa*", |given| of_integers(given, i64::min)),
    function("addf", "a*", |given| {
        of_floats(given, |one, other| one + other)
    }),
    function("add1f", "a", |given| {
        as_decimal(float(given.value(0)) + 1.0)
    }),
    function("subf", "aa*", |given| {
        of_floats(given, |one, other| one - other)
    }),
    function("mulf", "aa*", |given| {
        of_floats(given, |one, other| one * other)
    }),
    function("divf", "aa*", quotient),
    function("maxf", "aa*", |given| of_floats(given, f64::max)),
    function("minf", "aa*", |given| of_floats(given, f64::min)),
    function("ceil", "a", |given| ok(float(given.value(0)).ceil())),
    function("floor", "a", |given| ok(float(given.value(0)).floor())),
    function("round", "aif*", round),
    function(
        "until",
        "i",
        |given| ok(Sequence::of_until(given).numbers()),
    ),
    function("untilStep", "iii", |given| {
        ok(Sequence::of_steps(given).numbers())
    }),
    function("seq", "i*", seq),
];

/// From `start` up to `end`, which it does not include.
struct Sequence {
    start: i128,
    end: i128,
    step: i128,
}

pub(super) fn integer(value: &Value) -> i64 {
    match value {
        Value::String(text) => {
            let whole = text.strip_suffix(".0").unwrap_or(text);
            let (digits, radix) = match (whole.strip_prefix("0x"), whole.strip_prefix('0')) {
                (Some(digits), _) => (digits, 16),
                (None, Some(digits)) => (digits, 8),
                (None, None) => (whole, 10),
            };
            i64::from_str_radix(digits, radix).unwrap_or(0)
        }
        other => other.as_i64().unwrap_or(float(other) as i64),
    }
}

fn float(value: &Value) -> f64 {
    match value {
        Value::String(text) => text.parse().unwrap_or(0.0),
        Value::Bool(flag) => f64::from(*flag),
        other => other.as_f64().unwrap_or(0.0),
    }
}

fn from_octal(given: &Arguments) -> Outcome {
    ok(i64::from_str_radix(&printed(given.value(0)), 8).unwrap_or(0))
}

fn of_integers(given: &Arguments, combine: fn(i64, i64) -> i64) -> Outcome {
    ok(given.0.iter().map(integer).reduce(combine).unwrap_or(0))
}

fn divided(given: &Arguments, divide: fn(i64, i64) -> Option<i64>) -> Outcome {
    match divide(integer(given.value(0)), integer(given.value(1))) {
        Some(result) => ok(result),
        None => refused("integer divide by zero"),
    }
}

fn of_floats(given: &Arguments, combine: fn(f64, f64) -> f64) -> Outcome {
    as_decimal(given.0.iter().map(float).reduce(combine).unwrap_or(0.0))
}

fn as_decimal(number: f64) -> Outcome {
    let places = EXACT_DIGITS - 1;
    ok(format!("{number:.places$e}").parse().unwrap_or(number))
}

fn quotient(given: &Arguments) -> Outcome {
    let mut result = float(given.value(0));
    for divisor in given.from(1) {
        result /= float(divisor);
    }
    if !result.is_finite() {
        return refused("decimal division by 0");
    }
    ok(format!("{result:.DECIMAL_PLACES$}")
        .parse()
        .unwrap_or(result))
}

/// `round NUMBER PLACES [THRESHOLD]`
fn round(given: &Arguments) -> Outcome {
    let scale = 10_f64.powf(given.integer(1) as f64);
    let scaled = float(given.value(0)) * scale;
    if scaled.fract() >= given.value(2).as_f64().unwrap_or(0.5) {
        return ok(scaled.ceil() / scale);
    }
    ok(scaled.floor() / scale)
}

fn seq(given: &Arguments) -> Outcome {
    let numbers = Sequence::of_seq(given).numbers();
    let numbers: Vec<_> = numbers.iter().map(i64::to_string).collect();
    ok(numbers.join(" "))
}

/// How many numbers a call would make. Zero for any other function.
pub fn length_of_sequence(function: &str, given: &Arguments) -> usize {
    match function {
        "until" => Sequence::of_until(given).length(),
        "untilStep" => Sequence::of_steps(given).length(),
        "seq" => Sequence::of_seq(given).length(),
        _ => 0,
    }
}

impl Sequence {
    fn of_until(given: &Arguments) -> Self {
        let end = i128::from(given.integer(0));
        Self {
            start: 0,
            end,
            step: end.signum(),
        }
    }

    /// `untilStep START END STEP`
    fn of_steps(given: &Arguments) -> Self {
        let [start, end, step] = [0, 1, 2].map(|index| given.integer(index).into());
        Self { start, end, step }
    }

    /// `seq [START [STEP]] LAST`
    fn of_seq(given: &Arguments) -> Self {
        let number = |index| i128::from(given.integer(index));
        let (start, step, last) = match given.0.len() {
            1 => (1, None, number(0)),
            2 => (number(0), None, number(1)),
            3 => (number(0), Some(number(1)), number(2)),
            _ => (0, Some(0), 0),
        };
        let direction = if last < start { -1 } else { 1 };
        Self {
            start,
            end: last + direction,
            step: step.unwrap_or(direction),
        }
    }

    fn length(&self) -> usize {
        let distance = self.end - self.start;
        if self.step == 0 || distance.signum() != self.step.signum() {
            return 0;
        }
        let length = distance.unsigned_abs().div_ceil(self.step.unsigned_abs());
        length.try_into().unwrap_or(usize::MAX)
    }

    fn numbers(&self) -> Vec<i64> {
        let indices = 0..self.length() as i128;
        indices
            .map(|index| (self.start + index * self.step) as i64)
            .collect()
    }
}
