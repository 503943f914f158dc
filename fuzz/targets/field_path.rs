#![no_main]

use kubevet_fuzz::property_tests::field_path;

libfuzzer_sys::fuzz_target!(|input: &[u8]| field_path::check(input));
