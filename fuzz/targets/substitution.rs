#![no_main]

use kubevet_fuzz::property_tests::substitution;

libfuzzer_sys::fuzz_target!(|input: &[u8]| substitution::check(input));
