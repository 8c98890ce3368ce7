//! The source files that read untrusted bytes, without the daemon's slow-building dependencies.

#[path = "../../src/event/mod.rs"]
pub mod event;
#[path = "../../src/units.rs"]
pub mod units;

#[path = "../../src/adapters"]
pub mod adapters {
    pub mod files {
        pub mod content;
        mod java_blocks;
        mod utf16;
    }
    pub mod lines;
    pub mod nextflow;
    pub mod run;
    pub mod spark;

    /// Stands in for the wording of an error, whose module would bring in everything else.
    fn unquoted(error: &serde_json::Error) -> String {
        error.to_string()
    }
}

/// 2030-01-01T00:00:00Z, so that a finding does not depend on the day.
pub const NOW: units::Time = units::Time(1_893_456_000_000);

/// An event that passes its check must also be accepted as JSON, which is what it becomes on its
/// way through Kafka or HTTP.
pub fn assert_survives_sending(event: &event::Event<'_>) {
    if event.check(NOW).is_err() {
        return;
    }
    let json = serde_json::to_string(event).unwrap();
    let mut found = Vec::new();
    event::decode(json.as_bytes(), NOW, |_, again| {
        found.push(again.map(|again| (again.kind, again.ts)).map_err(|refusal| refusal.reason));
    });
    assert_eq!(found, [Ok((event.kind, event.ts))], "{json}");
}
