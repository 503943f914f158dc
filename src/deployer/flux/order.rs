//! The order in which Flux's apply library sends a set of objects.

use serde_json::Value;

use crate::{
    deployer::{
        Position,
        conduct::{is_definition, rank_by_kind},
    },
    model::Object,
};

// Flux waits for each of these stages before it starts the next.
const DEFINITIONS_STAGE: i64 = 0;
const CLASSES_STAGE: i64 = 1;
const MAIN_STAGE: i64 = 2;

pub fn position(object: &Value, _: usize) -> Position {
    if is_definition(object) || object.kind() == "ClusterRole" {
        Position::in_wave(0, DEFINITIONS_STAGE, 0)
    } else if object.kind().ends_with("Class") {
        Position::in_wave(0, CLASSES_STAGE, 0)
    } else {
        Position::in_wave(0, MAIN_STAGE, rank_by_kind(object))
    }
}
