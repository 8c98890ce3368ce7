//! Recognises a file's format from the start of its text.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::{nextflow, spark};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Events,
    Spark,
    Trace,
    Weblog,
    Zip,
}

impl Format {
    pub fn of(head: &[u8]) -> Option<Format> {
        if head.starts_with(b"PK\x03\x04") || head.starts_with(b"PK\x05\x06") {
            return Some(Format::Zip);
        }
        let text = text(head);
        if spark::recognise(text) {
            Some(Format::Spark)
        } else if is_events(text) {
            Some(Format::Events)
        } else if nextflow::weblog::recognise(text) {
            Some(Format::Weblog)
        } else {
            nextflow::trace::recognise(text).then_some(Format::Trace)
        }
    }

    /// For a file that the user named. Events are the likeliest meaning of any JSON, and their
    /// decoder says what is wrong with each.
    pub fn assumed(head: &[u8]) -> Result<Format, &'static str> {
        if head.get(257..262) == Some(b"ustar") {
            Err("it is a tar archive; unpack it, and name the folder")
        } else if [&b"BZh"[..], b"\xfd7zXZ", b"\x04\x22\x4d\x18"]
            .iter()
            .any(|it| head.starts_with(it))
        {
            Err("its compression is not read; unpack it, or use gzip or zstd")
        } else if (head.contains(&b'{') || text(head).starts_with(b"[")) && !head.contains(&0) {
            Ok(Format::Events)
        } else {
            Err("it is not jobtab events, a Spark event log, or a Nextflow trace with its header")
        }
    }
}

/// `head` without a byte-order mark and leading space.
pub fn text(head: &[u8]) -> &[u8] {
    head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head).trim_ascii_start()
}

fn is_events(text: &[u8]) -> bool {
    static KEYS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [r#""type"\s*:"#, r#""ts"\s*:"#].map(|key| Regex::new(key).expect("a valid pattern"))
    });
    let is_json = |text: &[u8]| matches!(text.first(), Some(b'{' | b'['));
    // A broken first line is fine. A page of prose with some examples is not.
    let mostly_json = || {
        let lines = text.split(|byte| *byte == b'\n').filter(|line| !line.trim_ascii().is_empty());
        lines.map(|line| if is_json(line) { 1 } else { -1 }).sum::<i64>() > 0
    };
    KEYS.iter().all(|key| key.is_match(text)) && (is_json(text) || mostly_json())
}
