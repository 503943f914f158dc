//! Resource quantities such as `500m` and `1.5Gi`, exact to a thousandth as in quota.

use std::{fmt, iter::Sum, ops};

use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value;

/// An amount of a resource, in thousandths. Arithmetic saturates, as the numbers come from the
/// change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity(i128);

const THOUSANDTHS: i128 = 1000;
/// The server caps quantities at 2^63 too.
const LARGEST: i128 = i64::MAX as i128 * THOUSANDTHS;
/// As many as fit an `i128`.
const MAX_DIGITS: usize = 38;
/// As many as still fit when multiplied by the largest binary suffix.
const MAX_BINARY_DIGITS: usize = 20;

/// Each with its factor, the largest first.
const BINARY_SUFFIXES: [(&str, i128); 6] = [
    ("Ei", 1 << 60),
    ("Pi", 1 << 50),
    ("Ti", 1 << 40),
    ("Gi", 1 << 30),
    ("Mi", 1 << 20),
    ("Ki", 1 << 10),
];

impl Quantity {
    pub const ZERO: Self = Self(0);

    pub fn whole(number: i64) -> Self {
        Self(i128::from(number) * THOUSANDTHS)
    }

    pub fn of(value: &Value) -> Option<Self> {
        match value {
            Value::String(text) => Self::parse(text),
            Value::Number(number) => Self::parse(&number.to_string()),
            _ => None,
        }
    }

    /// Reads a sign, a number and a suffix. What is finer than a thousandth is rounded up.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let sign = if text.starts_with('-') { -1 } else { 1 };
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);

        let suffix = unsigned.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let number = unsigned.strip_suffix(suffix)?;

        let max_digits = if suffix.ends_with('i') {
            MAX_BINARY_DIGITS
        } else {
            MAX_DIGITS
        };
        let amount = Decimal::parse(number, max_digits)?.scaled_by(suffix)?;
        Some(Self(sign * amount.thousandths().min(LARGEST)))
    }

    pub fn times(self, factor: i64) -> Self {
        Self(self.0.saturating_mul(factor.into()))
    }
}

/// The number `digits` × 10^`exponent`.
struct Decimal {
    digits: i128,
    exponent: i32,
}

impl Decimal {
    /// Reads `12`, `1.5` or `.5`.
    fn parse(number: &str, max_digits: usize) -> Option<Self> {
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let all_digits = format!("{whole}{fraction}");
        if all_digits.is_empty() || fraction.contains('.') {
            return None;
        }

        // The server takes any number of digits. Those that do not fit round the rest up.
        let significant = all_digits.trim_start_matches('0');
        let (kept, dropped) = significant.split_at(significant.len().min(max_digits));
        let mut digits = if kept.is_empty() {
            0
        } else {
            kept.parse().ok()?
        };
        if dropped.contains(|digit| digit != '0') {
            digits += 1;
        }

        let exponent = i32::try_from(dropped.len()).ok()? - i32::try_from(fraction.len()).ok()?;
        Some(Self { digits, exponent })
    }

    fn scaled_by(mut self, suffix: &str) -> Option<Self> {
        match BINARY_SUFFIXES.iter().find(|(name, _)| *name == suffix) {
            Some((_, factor)) => self.digits = self.digits.saturating_mul(*factor),
            None => self.exponent = self.exponent.saturating_add(power_of_ten(suffix)?),
        }
        Some(self)
    }

    fn thousandths(&self) -> i128 {
        let exponent = self.exponent.saturating_add(THOUSANDTHS.ilog10() as i32);
        let scale = 10_i128.saturating_pow(exponent.unsigned_abs());
        if exponent >= 0 {
            return self.digits.saturating_mul(scale);
        }

        let rounded_down = self.digits / scale;
        if self.digits % scale == 0 {
            rounded_down
        } else {
            rounded_down + 1
        }
    }
}

/// What a decimal suffix, or an exponent such as `e3`, stands for.
fn power_of_ten(suffix: &str) -> Option<i32> {
    match suffix {
        "n" => Some(-9),
        "u" => Some(-6),
        "m" => Some(-3),
        "" => Some(0),
        "k" => Some(3),
        "M" => Some(6),
        "G" => Some(9),
        "T" => Some(12),
        "P" => Some(15),
        "E" => Some(18),
        _ => suffix.strip_prefix(['e', 'E'])?.parse().ok(),
    }
}

impl ops::Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl ops::Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, ops::Add::add)
    }
}

/// Unlike k8s-openapi's, this takes a number too, as the server does.
impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(input)?;
        Self::of(&value).ok_or_else(|| D::Error::custom("expected a quantity"))
    }
}

/// In the largest binary unit that divides it, or in thousandths if it is not whole.
impl fmt::Display for Quantity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 % THOUSANDTHS != 0 {
            return write!(out, "{}m", self.0);
        }

        let whole = self.0 / THOUSANDTHS;
        for (suffix, factor) in BINARY_SUFFIXES {
            if whole != 0 && whole % factor == 0 {
                return write!(out, "{}{suffix}", whole / factor);
            }
        }
        write!(out, "{whole}")
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::zero("0", "0")]
    #[case::fraction("0.5", "500m")]
    #[case::negative("-.5", "-500m")]
    #[case::binary("1.5Gi", "1536Mi")]
    #[case::decimal("2k", "2000")]
    #[case::exponent("1e3", "1000")]
    #[case::rounded_up("1n", "1m")]
    #[case::many_digits("1.0000000000000000000000000000000000000000001", "1001m")]
    #[case::large_and_exact("9223372036854775806848m", "9223372036854775806848m")]
    #[case::capped("1e2147483647", "9223372036854775807")]
    fn every_notation_is_read(#[case] text: &str, #[case] shown: &str) {
        assert_eq!(Quantity::parse(text).unwrap().to_string(), shown);
    }

    #[rstest]
    fn what_the_server_refuses_is_no_quantity(
        #[values("", "1GB", "1gi", "1 Gi", "one", "1.2.3")] text: &str,
    ) {
        assert_eq!(Quantity::parse(text), None);
    }
}
