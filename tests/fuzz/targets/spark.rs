//! The reader of Spark event logs.

#![no_main]

use jobtab_fuzz::adapters::run::Hints;
use jobtab_fuzz::adapters::spark::{Found, Reader, Settings};
use jobtab_fuzz::{NOW, assert_survives_sending};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (hints, rules) = (Hints::default(), Settings::default());
    let (mut reader, mut found) = (Reader::default(), Found::default());
    for line in bytes.split(|byte| *byte == b'\n') {
        let _ = reader.read_line(line, &hints, &rules, &mut found);
    }
    found.events.iter().chain(&reader.stops_at(NOW)).for_each(assert_survives_sending);
});
