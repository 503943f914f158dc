#![no_main]

use kubevet_fuzz::property_tests::quantity;

libfuzzer_sys::fuzz_target!(|input: &[u8]| quantity::check(input));
