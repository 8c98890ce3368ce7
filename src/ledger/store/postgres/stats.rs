//! How busy the write lock is, which is what limits a shared ledger.

use std::sync::LazyLock;
use std::time::Instant;

use prometheus::{CounterVec, IntCounter, register_counter_vec, register_int_counter};

const UNIQUE: &str = "metric names are valid and unique";

static SECONDS: LazyLock<CounterVec> = LazyLock::new(|| {
    let help = "Time spent waiting for the shared ledger's write lock, and holding it.";
    register_counter_vec!("jobtab_database_lock_seconds_total", help, &["phase"]).expect(UNIQUE)
});

static ROWS: LazyLock<IntCounter> = LazyLock::new(|| {
    let help = "Rows written to the shared ledger, or deleted from it.";
    register_int_counter!("jobtab_database_rows_total", help).expect(UNIQUE)
});

static CONFLICTS: LazyLock<IntCounter> = LazyLock::new(|| {
    let help = "Commits whose hosts had to be visited again, under the lock.";
    register_int_counter!("jobtab_database_conflicts_total", help).expect(UNIQUE)
});

#[derive(Clone, Copy)]
pub enum Phase {
    Waiting,
    /// Reading the sums, adding up, and visiting hosts after a conflict.
    Working,
    Writing,
}

/// Books the time to its phase when that changes, and when it is dropped.
pub struct Stopwatch {
    phase: Phase,
    since: Instant,
}

impl Stopwatch {
    pub fn start(phase: Phase) -> Stopwatch {
        Stopwatch { phase, since: Instant::now() }
    }

    pub fn switch(&mut self, phase: Phase) {
        *self = Stopwatch::start(phase);
    }
}

impl Drop for Stopwatch {
    fn drop(&mut self) {
        let label = match self.phase {
            Phase::Waiting => "waiting",
            Phase::Working => "working",
            Phase::Writing => "writing",
        };
        SECONDS.with_label_values(&[label]).inc_by(self.since.elapsed().as_secs_f64());
    }
}

pub fn count_rows(rows: usize) {
    LazyLock::force(&CONFLICTS);
    ROWS.inc_by(rows as u64);
}

pub fn count_conflict() {
    CONFLICTS.inc();
}
