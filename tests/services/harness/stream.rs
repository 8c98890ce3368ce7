//! A seeded, messy stream of events, and the undisturbed daemon that faults are held against.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::{Daemon, wait_until};

const MINUTE_MS: i64 = 60_000;
const HOSTS: usize = 40;

/// The start of the minute that lies this many minutes back, in Unix milliseconds.
pub fn minutes_ago(minutes: i64) -> i64 {
    (Timestamp::now().as_millisecond() / MINUTE_MS - minutes) * MINUTE_MS
}

/// Some 25 events for each of `runs` runs, which share hosts and span several of them.
///
/// There are workers, retries, charges, lost stops and ends, repeats, and late arrivals. All lie
/// three days back, so that no figure moves with the clock.
pub fn messy(seed: u64, runs: usize) -> Vec<Value> {
    let mut random = fastrand::Rng::with_seed(seed);
    let epoch = minutes_ago(3 * 24 * 60);
    let mut events = Vec::new();
    for host in 0..HOSTS {
        let (host, rate) = (format!("h{host}"), 0.1 + random.f64());
        events.push(json!({"type": "host_up", "ts": epoch, "host": host, "hourly_rate": rate,
            "cpus": 16, "memory_bytes": 64u64 << 30}));
        let down = epoch + random.i64(100..200) * MINUTE_MS;
        events.push(json!({"type": "host_down", "ts": down, "host": host}));
    }
    for run in 0..runs {
        let start = epoch + random.i64(0..120 * MINUTE_MS);
        let mut of_run = messy_run(&mut random, start);
        for event in &mut of_run {
            event["namespace"] = format!("team{}", run % 3).into();
            event["job"] = format!("job{}", run % 21).into();
            event["run"] = format!("run{run}").into();
        }
        events.extend(of_run);
        events.push(json!({"type": "charge", "ts": start, "id": format!("disk{run}"),
            "kind": "volume", "amount": random.f64(), "until": start + 25 * MINUTE_MS}));
    }
    let repeats = random.choose_multiple(events.iter().cloned(), events.len() / 10);
    events.extend(repeats);
    events.sort_by_cached_key(|event| {
        let delay = if random.u8(..20) == 0 { 90 * MINUTE_MS } else { MINUTE_MS };
        event["ts"].as_i64().unwrap() + random.i64(0..delay)
    });
    events
}

fn messy_run(random: &mut fastrand::Rng, start: i64) -> Vec<Value> {
    let mut events = vec![json!({"type": "run_start", "ts": start})];
    let end = start + 15 * MINUTE_MS;
    for group in 0..3 {
        let host = format!("h{}", random.usize(..HOSTS));
        let worker = random.bool().then(|| format!("w{group}"));
        if worker.is_some() {
            events.push(json!({"type": "worker_start", "ts": start, "host": host,
                "worker": worker, "cpus": 4}));
            events.push(json!({"type": "worker_stop", "ts": end, "host": host, "worker": worker}));
        }
        for task in 0..3 {
            let task = format!("t{group}.{task}");
            let attempts = if random.u8(..6) == 0 { 2 } else { 1 };
            let mut ts = start + random.i64(0..4 * MINUTE_MS);
            for attempt in 1..=attempts {
                events.push(json!({"type": "task_start", "ts": ts, "host": host, "task": task,
                    "attempt": attempt, "worker": worker, "stage": format!("stage{group}"),
                    "cpus": random.u8(1..4), "memory_bytes": 1u64 << 30}));
                ts += random.i64(1..5 * MINUTE_MS);
                let status = if attempt < attempts { "failed" } else { "succeeded" };
                if random.u8(..15) > 0 {
                    events.push(json!({"type": "task_stop", "ts": ts, "host": host, "task": task,
                        "attempt": attempt, "status": status, "cpu_used_seconds": random.u8(..),
                        "input_bytes": random.u32(..), "output_bytes": random.u32(..)}));
                }
            }
        }
    }
    if random.u8(..8) > 0 {
        let status = if random.u8(..8) == 0 { "failed" } else { "succeeded" };
        events.push(json!({"type": "run_end", "ts": end, "status": status}));
    }
    events
}

/// A run of the job `nightly`: one task that has a host of 6.00 an hour to itself.
pub fn nightly_run(start: i64, minutes: i64, input_bytes: u64) -> Vec<Value> {
    let (run, end) = (start.to_string(), start + minutes * MINUTE_MS);
    vec![
        json!({"type": "host_info", "ts": start, "host": "etl", "hourly_rate": 6, "cpus": 4}),
        json!({"type": "task_start", "ts": start, "job": "nightly", "run": run, "host": "etl",
            "task": "t", "cpus": 4}),
        json!({"type": "task_stop", "ts": end, "job": "nightly", "run": run, "host": "etl",
            "task": "t", "status": "succeeded", "input_bytes": input_bytes,
            "output_bytes": 100_000_000}),
        json!({"type": "run_end", "ts": end, "job": "nightly", "run": run, "status": "succeeded"}),
    ]
}

/// Fourteen days of runs of 10 minutes that read 1 GB, then one, which started three hours ago, of
/// 30 minutes that reads 40 GB.
pub fn two_weeks_and_a_bad_run() -> Vec<Value> {
    let last = minutes_ago(180);
    let normal = |days: i64| nightly_run(last - days * 24 * 60 * MINUTE_MS, 10, 1_000_000_000);
    (1..=14).rev().flat_map(normal).chain(nightly_run(last, 30, 40_000_000_000)).collect()
}

pub fn json_lines(events: &[Value]) -> String {
    events.iter().map(|event| format!("{event}\n")).collect()
}

/// Waits until the daemon's ledger equals, to the last unit, that of one that got `events` in peace.
#[track_caller]
pub fn assert_undisturbed(daemon: &Daemon, events: &[Value]) {
    let undisturbed = Daemon::start("", &[]);
    let empty = digest(&undisturbed);
    for chunk in events.chunks(10_000) {
        undisturbed.post_events(&json_lines(chunk));
    }
    wait_until("the ledger to equal an undisturbed one", || {
        let expected = digest(&undisturbed);
        assert_ne!(expected, empty);
        digest(daemon) == expected
    });
}

fn digest(daemon: &Daemon) -> Value {
    daemon.get_json("/api/v1/digest")
}
