#![no_main]

use kubevet_fuzz::property_tests::yaml;

libfuzzer_sys::fuzz_target!(|input: &[u8]| yaml::check(input));
