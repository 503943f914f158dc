//! What each of CEL's functions and operators gives and costs, at most.

use std::{num::Saturating, rc::Rc};

use kube_cel::cel::common::ast::operators as op;

use super::extent::{Amount, Extent, ITEM_BYTES, ONE};

const STEPS_TO_COMPILE_A_PATTERN: Amount = Saturating(200);
/// By how much escaping or encoding can lengthen a text.
const ESCAPING: Amount = Saturating(3);
/// What `%.65535f` prints.
const LONGEST_NUMBER: Amount = Saturating(1 << 16);

/// `operands` start with the receiver, if there is one. `literal` is that, if it is a literal text.
pub fn result_of(function: &str, operands: &[Extent], literal: Option<&str>) -> Extent {
    let nothing = Extent::default();
    let operand = |index: usize| operands.get(index).unwrap_or(&nothing);
    let first = operand(0);
    let second = operand(1);

    match function {
        op::LOGICAL_AND | op::LOGICAL_OR | op::LOGICAL_NOT | op::NOT_STRICTLY_FALSE => nothing,
        op::EQUALS | op::NOT_EQUALS | op::IN => nothing,
        op::LESS | op::LESS_EQUALS | op::GREATER | op::GREATER_EQUALS => nothing,
        "contains" | "startsWith" | "endsWith" | "matches" | "hasValue" => nothing,

        op::CONDITIONAL | op::DIVIDE | op::MODULO | op::NEGATE => any_of(operands),
        "orValue" | "or" | "value" | "dyn" | "slice" | "sort" | "distinct" => any_of(operands),
        op::INDEX | op::OPT_INDEX | op::OPT_SELECT => first.any_part(),
        op::ADD | op::SUBSTRACT => Extent {
            bytes: first.bytes + second.bytes,
            count: first.count + second.count,
            magnitude: first.magnitude + second.magnitude,
            ..any_of(operands)
        },
        op::MULTIPLY => Extent::number(first.magnitude * second.magnitude),
        "size" if first.count.0 > 0 => Extent::number(first.count),
        "size" => Extent::number(first.bytes),

        "range" => repeated(Extent::number(second.magnitude), second.magnitude),
        "split" | "findAll" => Extent {
            bytes: (first.bytes + ONE) * (ITEM_BYTES + ONE),
            ..repeated(first.clone(), first.bytes + ONE)
        },
        "replace" => Extent::text(first.bytes + (first.bytes + ONE) * operand(2).bytes),
        "join" => Extent::text(first.bytes + first.count * second.bytes),
        "format" => {
            let digits = match literal {
                Some(format) => precisions_in(format),
                None => second.count.min(first.bytes) * LONGEST_NUMBER,
            };
            Extent::text(first.bytes + second.bytes * ESCAPING + digits)
        }
        "flatten" => Extent::opaque(first.bytes),
        "getQuery" => Extent::opaque(first.bytes * ITEM_BYTES),
        _ => of_any_other(operands),
    }
}

/// Besides those of its operands and of making its result.
pub fn steps_of(function: &str, operands: &[Extent]) -> Amount {
    let read: Amount = operands
        .iter()
        .map(|operand| operand.bytes / ITEM_BYTES)
        .sum();
    let most_items = operands.iter().map(|operand| operand.count).max();

    match function {
        // These do not read all of their operands.
        op::CONDITIONAL | op::INDEX => ONE,
        "matches" | "find" | "findAll" => STEPS_TO_COMPILE_A_PATTERN + read,
        // Each item is compared with each.
        "distinct" | "contains" | "equivalent" | "intersects" => {
            ONE + read * (ONE + most_items.unwrap_or_default())
        }
        _ => ONE + read,
    }
}

/// The digits that verbs such as `%.3f` ask for, in sum.
fn precisions_in(format: &str) -> Amount {
    let mut sum = Saturating(0);
    for verb in format.split("%.").skip(1) {
        let rest = verb.trim_start_matches(|character: char| character.is_ascii_digit());
        let precision = &verb[..verb.len() - rest.len()];
        sum += precision.parse().map_or(LONGEST_NUMBER, Saturating);
    }
    sum
}

fn any_of(operands: &[Extent]) -> Extent {
    let mut extent = Extent::default();
    for operand in operands {
        extent.widen(operand);
    }
    extent
}

fn repeated(item: Extent, count: Amount) -> Extent {
    Extent {
        bytes: count * (item.bytes + ITEM_BYTES),
        count,
        item: Some(Rc::new(item)),
        ..Extent::default()
    }
}

/// It gives an operand, an item of one, a short text made of one, or any number.
fn of_any_other(operands: &[Extent]) -> Extent {
    let mut extent = any_of(operands);
    extent.widen(&extent.any_item());
    extent.bytes = extent.bytes * ESCAPING + ITEM_BYTES;
    extent.magnitude = Saturating(u64::MAX);
    extent
}
