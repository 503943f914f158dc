#![no_main]

use kubevet_fuzz::property_tests::wording;

libfuzzer_sys::fuzz_target!(|input: &[u8]| wording::check(input));
