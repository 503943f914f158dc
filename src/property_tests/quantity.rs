//! Each line of the input is a quantity.

use crate::k8s::quantity::Quantity;

const THOUSANDTH: f64 = 0.001;
const LARGEST: f64 = i64::MAX as f64;
/// Well above the relative error of a float.
const TOLERANCE: f64 = 1e-12;

const SUFFIXES: [(&str, f64); 8] = [
    ("n", 1e-9),
    ("m", 1e-3),
    ("", 1.0),
    ("k", 1e3),
    ("E", 1e18),
    ("Ki", (1_u64 << 10) as f64),
    ("Gi", (1_u64 << 30) as f64),
    ("Ei", (1_u64 << 60) as f64),
];

pub fn check(input: &[u8]) {
    for text in String::from_utf8_lossy(input).lines() {
        if let Some(quantity) = Quantity::parse(text) {
            its_display_parses_to_the_same_amount(quantity);
            it_agrees_with_floating_point(text, quantity);
        }
    }
}

fn its_display_parses_to_the_same_amount(quantity: Quantity) {
    assert_eq!(Quantity::parse(&quantity.to_string()), Some(quantity));
}

fn it_agrees_with_floating_point(text: &str, quantity: Quantity) {
    let (Some(written), Some(read)) = (as_float(text), as_float(&quantity.to_string())) else {
        return;
    };
    let expected = written.clamp(-LARGEST, LARGEST);
    let allowed = THOUSANDTH + read.abs() * TOLERANCE;
    assert!((read - expected).abs() <= allowed, "{text} is {quantity}");
}

fn as_float(text: &str) -> Option<f64> {
    SUFFIXES.iter().find_map(|(suffix, factor)| {
        let number: f64 = text.strip_suffix(suffix)?.parse().ok()?;
        Some(number * factor)
    })
}
