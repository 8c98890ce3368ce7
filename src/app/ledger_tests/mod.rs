//! The engine and the ledger together, on a real store and in virtual time.

mod accounting;
mod faulty;
mod formats;
mod instances;
mod journal;
mod limits;
mod model;
mod simulation;
mod stream;
mod upkeep;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::analysis::runs::list::{RunFilter, Totals};
use crate::analysis::runs::report::RunReport;
use crate::ledger::store::{Read, Sqlite, Store, Table};
use crate::ledger::*;
use crate::model::engine::{JobId, RunId};
use crate::model::event::{self, Event};
use crate::model::units::{DAY_MS, HOUR_MS, MINUTE_MS, Money, Time};

/// 2026-03-31T22:00:00Z, so that streams cross a day and a month.
const START: Time = Time(1_774_994_400_000);
const FAR_AHEAD: Time = Time(START.0 + 2000 * DAY_MS);

fn minute(minutes: i64) -> i64 {
    START.0 + minutes * MINUTE_MS
}

fn checked(event: &Value) -> Event<'static> {
    let mut found = Vec::new();
    event::decode(event.to_string().as_bytes(), FAR_AHEAD, |_, decoded| {
        found.push(
            decoded
                .unwrap_or_else(|refusal| panic!("{event}: {}", refusal.reason))
                .clone()
                .into_owned(),
        );
    });
    found.pop().unwrap()
}

fn parcel<'a>(events: impl IntoIterator<Item = &'a Event<'static>>) -> Parcel {
    let mut parcel = Parcel::new(Source::File, "test");
    for (event, line) in events.into_iter().zip(1..) {
        parcel.push(event, line);
    }
    parcel
}

/// SQLite in a folder of its own, or a new schema in the database of JOBTAB_TEST_DATABASE_URL.
fn empty_store() -> (Box<dyn Store>, Option<tempfile::TempDir>) {
    if let Ok(url) = std::env::var("JOBTAB_TEST_DATABASE_URL") {
        return (Box::new(store::Postgres::in_a_new_schema(&url)), None);
    }
    let folder = tempfile::tempdir().unwrap();
    (Box::new(Sqlite::open(folder.path(), false).unwrap()), Some(folder))
}

/// A ledger with its writer and a clock.
struct Books {
    ledger: Ledger,
    writer: Writer,
    clock: Time,
}

impl Books {
    fn on(ledger: Ledger) -> Books {
        Books { writer: Writer::new(ledger.clone()), ledger, clock: FAR_AHEAD }
    }

    fn with(options: Options) -> Books {
        let (store, folder) = empty_store();
        Books::on(Ledger::on(store, options, folder).unwrap())
    }

    fn of(events: &[Value]) -> Books {
        let mut books = Books::with(Options::default());
        assert_eq!(books.add(events), []);
        books
    }

    /// Imports the events as one file. Gives what the ledger refused.
    fn add(&mut self, events: &[Value]) -> Vec<Reject> {
        self.add_checked(&events.iter().map(checked).collect::<Vec<_>>())
    }

    fn add_checked(&mut self, events: &[Event<'static>]) -> Vec<Reject> {
        let mut parcels = [parcel(events).seal()];
        self.writer.commit(&mut parcels, Horizon::LatestEvent, self.clock).unwrap();
        self.settle();
        std::mem::take(&mut parcels[0].refusals.kept)
    }

    fn settle(&mut self) {
        self.writer.advance_all().unwrap();
        self.writer.finish_queued_work(Horizon::LatestEvent, self.clock).unwrap();
    }

    fn apply_retention(&mut self) {
        self.writer.start_retention();
        self.settle();
    }

    fn find(&self, job: &str, run: &str) -> Option<RunReport> {
        let id = RunId::of(JobId::of("default", job), run);
        RunReport::read(&self.ledger.snapshot().unwrap(), id, &Default::default()).unwrap()
    }

    /// Run "1" of `job`.
    fn run(&self, job: &str) -> RunReport {
        self.find(job, "1").unwrap()
    }

    fn cost(&self, job: &str) -> Money {
        self.run(job).summary.cost
    }

    fn reports(&self) -> Vec<RunReport> {
        let snapshot = self.ledger.snapshot().unwrap();
        let runs = RunFilter::default().find(&snapshot, None, usize::MAX).unwrap().into_iter();
        runs.map(|(_, id)| RunReport::read(&snapshot, id, &Default::default()).unwrap().unwrap())
            .collect()
    }

    fn totals(&self) -> Totals {
        Totals::read(&self.ledger.snapshot().unwrap())
    }

    fn figures(&self) -> BTreeMap<(Table, Vec<u8>), Vec<u8>> {
        let mut figures = BTreeMap::new();
        let each = |table, key: &[u8], row| drop(figures.insert((table, key.to_vec()), row));
        self.ledger.snapshot().unwrap().for_each_figure(each).unwrap();
        figures
    }

    #[track_caller]
    fn assert_equals(&self, other: &Books, context: &str) {
        for (mine, theirs) in self.reports().iter().zip(&other.reports()) {
            assert_eq!(mine, theirs, "{context}");
        }
        let (mine, theirs) = (self.figures(), other.figures());
        for key in mine.keys().chain(theirs.keys()) {
            assert_eq!(mine.get(key), theirs.get(key), "{context}: {key:?}");
        }
    }

    /// The second law, at every level at which money is split or summed.
    #[track_caller]
    fn assert_conserved(&self, context: &str) {
        let (totals, reports) = (self.totals(), self.reports());
        let cost: Money = reports.iter().map(|run| run.summary.cost).sum();
        let reserved: Money = reports.iter().map(|run| run.summary.reserved_cost).sum();
        assert_eq!(cost + totals.unclaimed_cost, totals.host_cost, "{context}");
        assert_eq!(reserved + totals.idle_cost, totals.host_cost, "{context}");
        for RunReport { summary, stages, .. } in &reports {
            let in_stages: Money = stages.iter().map(|stage| stage.cost).sum();
            assert_eq!(in_stages + summary.idle_worker_cost, summary.cost, "{context}");
            assert!(summary.idle_worker_cost >= Money::ZERO, "{context}");
        }
        let snapshot = self.ledger.snapshot().unwrap();
        for grain in Grain::ALL {
            let (mut cost, mut reserved) = (Money::ZERO, Money::ZERO);
            for (start, _) in snapshot.buckets(grain, Time(0), FAR_AHEAD).unwrap() {
                let add = |_, sums: crate::model::engine::JobSums| {
                    assert!(
                        sums.reserved_cost.iter().all(|part| *part >= Money::ZERO),
                        "{context}"
                    );
                    cost += sums.cost;
                    reserved += sums.reserved_cost.into_iter().sum();
                };
                snapshot.for_each_job_sum(grain, start, add).unwrap();
            }
            assert_eq!(
                (cost, reserved),
                (totals.host_cost, totals.host_cost),
                "{context}: {grain:?}"
            );
        }
    }
}

/// An event about run "1" of `job` on the host "h".
fn about(job: &str, kind: &str, ts: i64, fields: Value) -> Value {
    let mut event =
        serde_json::json!({"type": kind, "ts": ts, "job": job, "run": "1", "host": "h"});
    event.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    event
}

/// The start and the stop of the task "t".
fn task(job: &str, from: i64, to: i64, cpus: f64) -> [Value; 2] {
    [
        about(job, "task_start", from, serde_json::json!({"task": "t", "cpus": cpus})),
        about(job, "task_stop", to, serde_json::json!({"task": "t", "status": "succeeded"})),
    ]
}

/// The host "h", with 4 CPUs, at 0.01 a minute.
fn host(kind: &str, ts: i64) -> Value {
    serde_json::json!({"type": kind, "ts": ts, "host": "h", "hourly_rate": 0.6, "cpus": 4})
}

fn heartbeat(ts: i64) -> Value {
    serde_json::json!({"type": "heartbeat", "ts": ts})
}

fn money(units: f64) -> Money {
    Money::from_units(units)
}
