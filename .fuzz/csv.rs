#![no_main]

use millrace::connector::Format;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| millrace_fuzz::check(bytes, Format::Csv(Box::default())));
