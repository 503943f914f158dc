//! Flux's post-build substitution: `${name}` and the string operations of bash.

use std::collections::BTreeMap;

#[derive(Default)]
pub struct Variables {
    pub values: BTreeMap<String, String>,
    /// A Secret is among the sources. It is never read, so any name may be in it.
    pub has_secret: bool,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Substituted {
    pub text: String,
    pub undefined: Vec<String>,
}

/// The error is the start of an expression that Flux cannot parse.
pub fn substitute(text: &str, variables: &Variables) -> Result<Substituted, String> {
    expand(text, variables, 0)
}

fn expand(text: &str, variables: &Variables, depth: usize) -> Result<Substituted, String> {
    let (mut result, mut rest) = (Substituted::default(), text);
    while let Some((before, after)) = rest.split_once('$') {
        result.text += before;
        let Some(inner) = after.strip_prefix('{') else {
            result.text.push('$');
            rest = after.strip_prefix('$').unwrap_or(after);
            continue;
        };
        let bad = || {
            format!(
                "${{{}",
                inner
                    .chars()
                    .take_while(|c| c.is_alphanumeric() || *c == '_')
                    .take(40)
                    .collect::<String>()
            )
        };
        let end = closing_brace(inner)
            .filter(|_| depth < 16)
            .ok_or_else(bad)?;
        let (counts, body) = inner[..end]
            .strip_prefix('#')
            .map_or((false, &inner[..end]), |body| (true, body));
        let (name, operation) = body.split_at(
            body.find(|c: char| !c.is_alphanumeric() && c != '_')
                .unwrap_or(body.len()),
        );
        let operation = expand(operation, variables, depth + 1)?;
        let default = [":=", ":-", "=", "-"]
            .iter()
            .find_map(|operator| operation.text.strip_prefix(operator));
        let value = match (variables.values.get(name).map(String::as_str), default) {
            _ if name.is_empty() => return Err(bad()),
            (None | Some(""), Some(default)) => {
                result.undefined.extend(operation.undefined.iter().cloned());
                default.to_owned()
            }
            (Some(value), Some(_)) => value.to_owned(),
            (Some(value), None) if counts => value.len().to_string(),
            (Some(value), None) => operate(value, &operation.text).ok_or_else(bad)?,
            (None, None) if variables.has_secret => crate::model::SECRET_PLACEHOLDER.into(),
            (None, None) => {
                result.undefined.push(name.into());
                operate("", &operation.text).ok_or_else(bad)?
            }
        };
        result.text += &value;
        rest = &inner[end + 1..];
    }
    result.text += rest;
    Ok(result)
}

fn closing_brace(text: &str) -> Option<usize> {
    let mut open = 0;
    text.char_indices().find_map(|(at, character)| {
        match character {
            '{' if text[..at].ends_with('$') => open += 1,
            '}' if open == 0 => return Some(at),
            '}' => open -= 1,
            _ => {}
        }
        None
    })
}

fn operate(value: &str, operation: &str) -> Option<String> {
    let operators = [
        "^^", "^", ",,", ",", "##", "#", "%%", "%", "//", "/#", "/%", "/", ":", "",
    ];
    let (operator, operand) = operators
        .iter()
        .find_map(|operator| Some((*operator, operation.strip_prefix(operator)?)))?;
    let (first, tail) = value.split_at(value.chars().next().map_or(0, char::len_utf8));
    let (from, to) = operand.split_once('/').unwrap_or((operand, ""));
    let matches = |part: &str| {
        globset::Glob::new(operand).is_ok_and(|glob| glob.compile_matcher().is_match(part))
    };
    let mut cuts = (0..=value.len()).filter(|at| value.is_char_boundary(*at));
    Some(match operator {
        "" if operand.is_empty() => value.into(),
        "^^" => value.to_uppercase(),
        "^" => first.to_uppercase() + tail,
        ",," => value.to_lowercase(),
        "," => first.to_lowercase() + tail,
        "#" => value[cuts.find(|at| matches(&value[..*at])).unwrap_or(0)..].into(),
        "##" => value[cuts.rfind(|at| matches(&value[..*at])).unwrap_or(0)..].into(),
        "%" => value[..cuts
            .rfind(|at| matches(&value[*at..]))
            .unwrap_or(value.len())]
            .into(),
        "%%" => value[..cuts
            .find(|at| matches(&value[*at..]))
            .unwrap_or(value.len())]
            .into(),
        "//" => value.replace(from, to),
        "/" => value.replacen(from, to, 1),
        "/#" => value
            .strip_prefix(from)
            .map_or_else(|| value.into(), |rest| format!("{to}{rest}")),
        "/%" => value
            .strip_suffix(from)
            .map_or_else(|| value.into(), |rest| format!("{rest}{to}")),
        ":" => {
            let (start, length) = operand
                .split_once(':')
                .map_or((operand, None), |(start, length)| (start, Some(length)));
            let start: isize = start.trim().parse().ok()?;
            let start = if start < 0 {
                value.chars().count().saturating_add_signed(start)
            } else {
                start.unsigned_abs()
            };
            value
                .chars()
                .skip(start)
                .take(length.map_or(Some(usize::MAX), |length| length.parse().ok())?)
                .collect()
        }
        _ => return None,
    })
}
