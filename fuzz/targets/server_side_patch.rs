#![no_main]

use kubevet_fuzz::property_tests::patch;

libfuzzer_sys::fuzz_target!(|input: &[u8]| patch::check_server_side(input));
