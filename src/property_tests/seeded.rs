//! Holds the properties to a sample that is the same in every run.

use std::{fs, iter, ops::Range, panic, path::Path};

use fastrand::Rng;
use rstest::rstest;

use super::{field_path, patch, quantity, substitution, wording, yaml};

const MAX_EDITS: usize = 4;
const MAX_EDIT_BYTES: usize = 8;
/// Enough for three objects.
const CHOICES: usize = 400;
/// More than a stack holds, and than a fuzzer's short inputs reach.
const LEVELS: usize = 20_000;

#[rstest]
#[case::yaml("yaml", yaml::check, 40)]
#[case::substitution("substitution", substitution::check, 40)]
#[case::quantity("quantity", quantity::check, 500)]
#[case::field_path("field_path", field_path::check, 200)]
#[case::wording("wording", wording::check, 100)]
fn properties_hold_for_the_seeds_and_for_slips_in_them(
    #[case] target: &str,
    #[case] check: fn(&[u8]),
    #[case] variants: usize,
) {
    for seed in seeds_of(target) {
        let mut random = Rng::with_seed(0);
        assert_holds(check, &seed);
        for _ in 0..variants {
            assert_holds(check, &edited(&seed, &mut random));
        }
    }
}

#[rstest]
#[case::client_side(patch::check_client_side)]
#[case::server_side(patch::check_server_side)]
fn applying_gives_the_manifests_fields_and_keeps_those_of_others(#[case] check: fn(&[u8])) {
    let mut random = Rng::with_seed(0);
    for _ in 0..300 {
        let input: Vec<_> = iter::repeat_with(|| random.u8(..)).take(CHOICES).collect();
        assert_holds(check, &input);
    }
}

#[rstest]
#[case::block_lists(yaml::check, "- ", "")]
#[case::flow_lists(yaml::check, "[", "]")]
#[case::json(yaml::check, "{\"a\":", "}")]
#[case::defaults(substitution::check, "\n${b:=", "}")]
fn deep_nesting_does_not_overflow_the_stack(
    #[case] check: fn(&[u8]),
    #[case] open: &str,
    #[case] close: &str,
) {
    let input = format!("{}1{}", open.repeat(LEVELS), close.repeat(LEVELS));

    check(input.as_bytes());
}

fn assert_holds(check: fn(&[u8]), input: &[u8]) {
    let outcome = panic::catch_unwind(|| check(input));
    assert!(
        outcome.is_ok(),
        "the input is b\"{}\"",
        input.escape_ascii()
    );
}

#[expect(clippy::disallowed_methods, reason = "the seeds are the project's own")]
fn seeds_of(target: &str) -> Vec<Vec<u8>> {
    let seeds = Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/seeds");
    let entries = fs::read_dir(seeds.join(target)).unwrap();
    let files = entries.map(|entry| entry.unwrap().path());
    files.map(|file| fs::read(file).unwrap()).collect()
}

/// The seed, with a few short stretches replaced by others of it.
fn edited(seed: &[u8], random: &mut Rng) -> Vec<u8> {
    let mut input = seed.to_vec();
    for _ in 0..random.usize(1..=MAX_EDITS) {
        let replacement = &seed[stretch_of(seed, random)];
        input.splice(stretch_of(&input, random), replacement.iter().copied());
    }
    input
}

fn stretch_of(bytes: &[u8], random: &mut Rng) -> Range<usize> {
    let start = random.usize(..=bytes.len());
    start..bytes.len().min(start + random.usize(..=MAX_EDIT_BYTES))
}
