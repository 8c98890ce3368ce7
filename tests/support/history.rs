//! Jobs with a history, whose costs can be worked out by hand.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

pub const MINUTE: i64 = 60_000;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;
pub const GB: u64 = 1_000_000_000;

/// The start of the present minute, in Unix milliseconds.
pub fn this_minute() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64 / MINUTE * MINUTE
}

pub fn rfc3339(ms: i64) -> String {
    jiff::Timestamp::from_millisecond(ms).unwrap().to_string()
}

pub fn json_lines(events: &[Value]) -> String {
    events.iter().map(|event| format!("{event}\n")).collect()
}

/// One task that has a host to itself at 1.00 a minute, and writes 1 GB.
#[derive(Clone)]
pub struct SimpleRun {
    pub namespace: &'static str,
    pub job: String,
    pub run: String,
    pub version: &'static str,
    pub end: i64,
    pub minutes: i64,
    pub input_bytes: u64,
}

impl SimpleRun {
    /// A run of `ads/clicks` that costs 2.00 and reads 10 GB.
    pub fn new(run: impl ToString, end: i64) -> SimpleRun {
        let (job, run) = ("clicks".to_owned(), run.to_string());
        SimpleRun {
            namespace: "ads",
            job,
            run,
            version: "v1",
            end,
            minutes: 2,
            input_bytes: 10 * GB,
        }
    }

    /// The 14 runs `day-1` to `day-14`, of which the last ended a day before `end`.
    pub fn two_weeks_before(end: i64) -> Vec<SimpleRun> {
        (1..=14).map(|day| SimpleRun::new(format!("day-{day}"), end - (15 - day) * DAY)).collect()
    }

    /// The run `bad` of the version `v2`, which costs 12.00 and reads 400 GB.
    pub fn bad(end: i64) -> SimpleRun {
        SimpleRun {
            version: "v2",
            minutes: 12,
            input_bytes: 400 * GB,
            ..SimpleRun::new("bad", end)
        }
    }

    pub fn lines(&self) -> String {
        let start = self.end - self.minutes * MINUTE;
        let host = format!("{}-{}", self.job, self.run);
        let mut events = [
            json!({"type": "host_info", "ts": start, "host": host, "hourly_rate": 60, "cpus": 4}),
            json!({"type": "run_start", "ts": start, "version": self.version}),
            json!({"type": "task_start", "ts": start, "host": host, "task": "t", "stage": "scan",
                   "cpus": 4}),
            json!({"type": "task_stop", "ts": self.end, "host": host, "task": "t",
                   "status": "succeeded", "input_bytes": self.input_bytes, "output_bytes": GB}),
            json!({"type": "run_end", "ts": self.end, "status": "succeeded"}),
        ];
        for event in &mut events[1..] {
            event["namespace"] = self.namespace.into();
            event["job"] = self.job.as_str().into();
            event["run"] = self.run.as_str().into();
        }
        json_lines(&events)
    }
}

/// Two steady weeks of `ads/clicks`, and then its bad run, which ends at `end`.
pub fn regression(end: i64) -> String {
    let runs = SimpleRun::two_weeks_before(end).into_iter().chain([SimpleRun::bad(end)]);
    runs.map(|run| run.lines()).collect()
}
