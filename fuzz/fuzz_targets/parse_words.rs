#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| convict::parsers::words(bytes));
