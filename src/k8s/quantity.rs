//! Resource quantities such as `500m` and `1.5Gi`, exact to a thousandth as in quota.

use std::{fmt, ops};

use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity(i128);

const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

impl Quantity {
    pub const ZERO: Self = Self(0);

    pub fn whole(number: i64) -> Self {
        Self(i128::from(number) * 1000)
    }

    pub fn of(value: &Value) -> Option<Self> {
        match value {
            Value::String(text) => Self::parse(text),
            Value::Number(number) => Self::parse(&number.to_string()),
            _ => None,
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let number_length = unsigned
            .find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(number_length);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let mut digits: u128 = format!("{whole}{fraction}").parse().ok()?;
        let mut exponent = 3 - i32::try_from(fraction.len()).ok()?;
        if let Some(power) = BINARY.iter().position(|it| *it == suffix) {
            digits = digits.saturating_mul(1 << (10 * (power + 1)));
        } else if let Some(power) = DECIMAL.iter().position(|it| *it == suffix) {
            exponent += 3 * power as i32 - 9;
        } else {
            exponent = exponent.saturating_add(suffix.strip_prefix(['e', 'E'])?.parse().ok()?);
        }
        let scale = 10u128.saturating_pow(exponent.unsigned_abs());
        let thousandths = if exponent < 0 {
            digits.div_ceil(scale)
        } else {
            digits.saturating_mul(scale)
        };
        // The server caps quantities at 2^63 too.
        let thousandths = thousandths.min(i64::MAX as u128 * 1000) as i128;
        Some(Self(if text.starts_with('-') {
            -thousandths
        } else {
            thousandths
        }))
    }

    pub fn times(self, factor: i64) -> Self {
        Self(self.0.saturating_mul(factor.into()))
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

impl std::iter::Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, ops::Add::add)
    }
}

/// Unlike k8s-openapi's, this takes a number too, as the server does.
impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Self::of(&Value::deserialize(input)?).ok_or_else(|| D::Error::custom("expected a quantity"))
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 % 1000 != 0 {
            return write!(out, "{}m", self.0);
        }
        let whole = self.0 / 1000;
        match (1..=BINARY.len())
            .rev()
            .find(|power| whole != 0 && whole % (1 << (10 * power)) == 0)
        {
            Some(power) => write!(out, "{}{}", whole >> (10 * power), BINARY[power - 1]),
            None => write!(out, "{whole}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_notation_is_read() {
        for (text, shown) in [
            ("0.5", "500m"),
            ("1.5Gi", "1536Mi"),
            ("2k", "2000"),
            ("1e3", "1000"),
            ("1n", "1m"),
        ] {
            assert_eq!(Quantity::parse(text).unwrap().to_string(), shown);
        }
    }

    #[test]
    fn what_the_server_refuses_is_no_quantity() {
        for text in ["", "1GB", "1gi", "1 Gi", "one", "1.2.3"] {
            assert_eq!(Quantity::parse(text), None, "{text}");
        }
    }
}
