//! The readers of Nextflow's traces and weblog.

#![no_main]

use jobtab_fuzz::adapters::nextflow::trace::Trace;
use jobtab_fuzz::adapters::nextflow::weblog::{Memory, Message};
use jobtab_fuzz::adapters::run::Hints;
use jobtab_fuzz::{NOW, assert_survives_sending};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let hints = Hints::default();
    if let Ok(trace) = Trace::read(bytes, &hints, false) {
        let _ = trace.events(&hints, true, NOW, |event, _| {
            assert_survives_sending(&event);
            Ok(())
        });
    }
    let mut memory = Memory::default();
    for message in bytes.split(|byte| *byte == b'\n').flat_map(Message::parse) {
        memory.events(&message, &hints).iter().for_each(assert_survives_sending);
    }
});
