//! Why one run cost more than another.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::history::{GB, MINUTE, json_lines};
use crate::support::jobtab;

const START: i64 = 1_772_445_600_000;

/// Checks that the causes add up, and gives the answer.
fn compare_files(baseline: &Path, run: &Path) -> Value {
    let done = jobtab().args(["compare", "--json"]).args([baseline, run]).output().unwrap();
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    let answer: Value = serde_json::from_slice(&done.stdout).unwrap();
    let number = |value: &Value| value.as_f64().unwrap();
    let causes = answer["causes"].as_array().unwrap();
    let sum: f64 = causes.iter().map(|cause| number(&cause["cost_change"])).sum();
    let change = number(&answer["run"]["cost"]) - number(&answer["baseline"]["cost"]);
    assert!((number(&answer["cost_change"]) - change).abs() < 1e-10, "{answer}");
    assert!((sum - change).abs() < 1e-10, "{answer}");
    answer
}

#[test]
fn the_first_cause_is_the_true_one_on_real_spark() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/compare");
    let log = |name| folder.join(format!("{name}.jsonl.gz"));
    for (baseline, run, cause) in [
        ("one-day", "dropped-date-filter", "over_read"),
        ("all-days", "read-once-per-shop", "repeated_read"),
        ("even-key", "skewed-key", "straggler_tail"),
        ("all-days", "needless-wide-step", "shuffle"),
    ] {
        let answer = compare_files(&log(baseline), &log(run));
        assert_eq!(answer["causes"][0]["cause"], cause, "{run}: {}", answer["causes"]);
        assert!(answer["causes"][0]["cost_change"].as_f64().unwrap() > 0.0);
        assert!(answer["causes"][0]["stage"].is_string(), "{run}: {}", answer["causes"]);
    }
}

/// A worker of four cores, with a task on each, on a host that it fills at 1.00 a minute.
#[derive(Clone)]
struct Run {
    version: &'static str,
    hourly_rate: f64,
    host_cpus: u32,
    task_minutes: [i64; 4],
    /// How long each task ran before a first attempt failed.
    failed_minutes: i64,
    input: u64,
    shuffle: u64,
    output: u64,
    files: u64,
    reads: u64,
}

/// Costs 10.00.
const BASELINE: Run = Run {
    version: "v1",
    hourly_rate: 60.0,
    host_cpus: 4,
    task_minutes: [10; 4],
    failed_minutes: 0,
    input: 100 * GB,
    shuffle: 0,
    output: GB,
    files: 4,
    reads: 1,
};
const CHANGED: Run = Run { version: "v2", ..BASELINE };
/// Costs 40.00.
const LONGER: Run = Run { task_minutes: [40; 4], ..CHANGED };

impl Run {
    fn events(&self) -> String {
        let second_try = START + self.failed_minutes * MINUTE;
        let end = second_try + self.task_minutes.iter().max().unwrap() * MINUTE;
        let mut events = vec![
            json!({"type": "run_start", "ts": START, "version": self.version}),
            json!({"type": "worker_start", "ts": START, "host": "h", "worker": "w", "cpus": 4}),
            json!({"type": "worker_stop", "ts": end, "host": "h", "worker": "w"}),
            json!({"type": "run_end", "ts": end, "status": "succeeded", "input_bytes": self.input,
                   "shuffle_bytes": self.shuffle, "output_bytes": self.output,
                   "output_files": self.files}),
        ];
        for (task, minutes) in self.task_minutes.iter().enumerate() {
            let attempts = [
                (START, second_try, "failed"),
                (second_try, second_try + minutes * MINUTE, "succeeded"),
            ];
            for (attempt, (from, to, status)) in (1..).zip(attempts).filter(|(_, a)| a.0 < a.1) {
                events.push(json!({"type": "task_start", "ts": from, "host": "h", "worker": "w",
                                   "task": task, "attempt": attempt, "stage": "scan"}));
                events.push(json!({"type": "task_stop", "ts": to, "host": "h", "task": task,
                                   "attempt": attempt, "status": status}));
            }
        }
        events.extend((0..self.reads).map(|read| {
            json!({"type": "dataset_read", "ts": START, "id": read, "dataset": "s3://lake/clicks"})
        }));
        for event in &mut events {
            (event["job"], event["run"]) = ("job".into(), "run".into());
        }
        events.push(json!({"type": "host_info", "ts": START, "host": "h", "cpus": self.host_cpus,
                           "hourly_rate": self.hourly_rate}));
        json_lines(&events)
    }
}

/// Each cause with its part of the change, in cents.
fn causes(baseline: &Run, run: &Run) -> Vec<(String, i64)> {
    let folder = tempfile::tempdir().unwrap();
    let files = [("baseline", baseline), ("run", run)].map(|(name, run)| {
        std::fs::write(folder.path().join(name), run.events()).unwrap();
        folder.path().join(name)
    });
    let answer = compare_files(&files[0], &files[1]);
    let cause = |cause: &Value| {
        assert!(cause["evidence"].is_string() && cause["check"].is_string(), "{cause}");
        let cents = (cause["cost_change"].as_f64().unwrap() * 100.0).round() as i64;
        (cause["cause"].as_str().unwrap().to_owned(), cents)
    };
    answer["causes"].as_array().unwrap().iter().map(cause).collect()
}

#[track_caller]
fn assert_causes(baseline: &Run, run: &Run, expected: &[(&str, i64)]) {
    let expected: Vec<_> =
        expected.iter().map(|(cause, cents)| (cause.to_string(), *cents)).collect();
    assert_eq!(causes(baseline, run), expected);
}

#[test]
fn each_fault_alone_gets_the_whole_change() {
    let more_input = Run { input: 400 * GB, ..LONGER };
    for (run, cause) in [
        (more_input.clone(), "over_read"),
        (Run { output: 4 * GB, files: 16, ..more_input.clone() }, "input_growth"),
        (Run { version: "v1", ..more_input.clone() }, "input_growth"),
        (Run { reads: 4, ..more_input }, "repeated_read"),
        (Run { task_minutes: [10, 10, 10, 40], ..CHANGED }, "straggler_tail"),
        (Run { shuffle: 20 * GB, ..LONGER }, "shuffle"),
        (Run { failed_minutes: 30, ..CHANGED }, "retries"),
        (Run { hourly_rate: 240.0, ..CHANGED }, "price"),
        (Run { hourly_rate: 240.0, host_cpus: 16, ..CHANGED }, "underpacked_hosts"),
        (Run { files: 20_000, ..LONGER }, "small_files"),
        (LONGER, "slower"),
    ] {
        assert_causes(&BASELINE, &run, &[(cause, 3000)]);
    }
}

#[test]
fn several_faults_are_told_apart_and_come_largest_first() {
    // At the old price: 20.00 more for three times the input, and 5.00 of retries. The doubled
    // price then adds all of the 35.00 again.
    let run = Run {
        input: 300 * GB,
        task_minutes: [30; 4],
        failed_minutes: 5,
        hourly_rate: 120.0,
        ..CHANGED
    };
    assert_causes(&BASELINE, &run, &[("price", 3500), ("over_read", 2000), ("retries", 500)]);
}

#[test]
fn a_little_more_input_does_not_explain_a_much_slower_run() {
    // A fifth of the run's input is new, so it claims a fifth of its 40.00.
    let run = Run { input: 125 * GB, version: "v1", ..LONGER };
    assert_causes(&BASELINE, &run, &[("slower", 2200), ("input_growth", 800)]);
}

#[test]
fn a_fix_shows_as_a_saving_and_an_unchanged_run_has_no_cause() {
    assert_causes(&Run { input: 400 * GB, ..LONGER }, &BASELINE, &[("over_read", -3000)]);
    assert_causes(&BASELINE, &BASELINE, &[]);
}

#[test]
fn an_over_read_that_cost_nothing_is_still_named() {
    assert_causes(&BASELINE, &Run { input: 400 * GB, ..CHANGED }, &[("over_read", 0)]);
}

#[test]
fn hosts_that_were_free_show_as_price() {
    assert_causes(&Run { hourly_rate: 0.0, ..BASELINE }, &BASELINE, &[("price", 1000)]);
    assert_causes(&BASELINE, &Run { hourly_rate: 0.0, ..BASELINE }, &[("price", -1000)]);
}
