//! Several instances on one store.

use std::sync::Arc;

use serde_json::json;

use super::faulty::{Faults, Faulty};
use super::*;

fn instances(store: &Arc<dyn Store>, faults: &Arc<Faults>) -> [Books; 2] {
    [(); 2].map(|()| {
        let store = Faulty { inner: store.clone(), faults: faults.clone(), is_shared: true };
        Books::on(Ledger::on(Box::new(store), Options::default(), None).unwrap())
    })
}

/// Sweeps at this many seconds after the start, and gives the cost of the job "a".
fn sweep(books: &mut Books, sweep: Sweep, seconds: i64) -> Money {
    let clock = START + seconds * 1000;
    books.writer.sweep(sweep, clock).unwrap();
    books.writer.finish_queued_work(Horizon::Clock, clock).unwrap();
    books.cost("a")
}

#[test]
fn a_quiet_host_is_billed_by_its_last_writer_or_else_adopted() {
    let (store, _folder) = empty_store();
    let [mut first, mut second] = instances(&store.into(), &Arc::default());
    let events =
        [host("host_info", minute(0)), about("a", "task_start", minute(0), json!({"task": "t"}))];
    let mut parcels = [parcel(&events.each_ref().map(checked)).seal()];
    first.writer.commit(&mut parcels, Horizon::Clock, START).unwrap();

    // The host costs 0.01 for each minute that has begun.
    assert_eq!(sweep(&mut first, Sweep::Full, 30), money(0.01));
    assert_eq!(sweep(&mut second, Sweep::Full, 61), money(0.01));
    assert_eq!(sweep(&mut first, Sweep::Full, 61), money(0.02));
    assert_eq!(sweep(&mut second, Sweep::Orphans, 65), money(0.02));

    // The first one misses its turn, so the host changes hands.
    assert_eq!(sweep(&mut second, Sweep::Full, 121), money(0.02));
    assert_eq!(sweep(&mut second, Sweep::Orphans, 125), money(0.03));
    assert_eq!(sweep(&mut first, Sweep::Full, 181), money(0.03));
    assert_eq!(sweep(&mut second, Sweep::Full, 181), money(0.04));
}

/// Two instances that know the host "h", at 0.01 a minute, and `before`. The second will commit
/// `overtaking` just before the first next takes the lock. Gives the first.
fn about_to_be_overtaken(
    before: &[Value],
    overtaking: &[Value],
) -> (Books, Option<tempfile::TempDir>) {
    let ((store, folder), faults) = (empty_store(), Arc::<Faults>::default());
    let [mut first, mut second] = instances(&store.into(), &faults);
    first.add(&[&[host("host_info", minute(0))], before].concat());
    let overtaking = overtaking.to_vec();
    *faults.overtaker.lock() = Some(Box::new(move || {
        second.clock = second.clock + 40 * DAY_MS;
        assert_eq!(second.add(&overtaking), []);
    }));
    (first, folder)
}

#[test]
fn commits_side_by_side_give_what_they_would_in_turn() {
    let [start, stop] = task("a", minute(0), minute(5), 1.0);
    let end = about("a", "run_end", minute(7), json!({"status": "succeeded"}));
    let elsewhere = json!({"type": "host_info", "ts": minute(0), "host": "other", "cpus": 1});
    for (overtaken, overtaking, cost) in [
        (vec![start.clone()], stop, 0.05),
        (vec![start.clone()], end.clone(), 0.07),
        (vec![end, elsewhere], start, 0.07),
    ] {
        let (mut books, _folder) = about_to_be_overtaken(&[], &[overtaking]);
        books.add(&overtaken);
        assert_eq!((books.cost("a"), books.run("a").summary.running_spans), (money(cost), 0));
        books.assert_conserved("overtaken");
    }
}

#[test]
fn forgetting_a_run_refunds_a_neighbour_that_another_instance_adds_meanwhile() {
    let [own, neighbour] = ["a", "b"].map(|job| task(job, minute(0), minute(10), 1.0));
    let (mut books, _folder) = about_to_be_overtaken(&own, &neighbour);
    let run = RunId::of(JobId::of("default", "a"), "1");
    assert!(books.writer.forget(run, Horizon::LatestEvent, books.clock).unwrap());
    assert_eq!((books.find("a", "1"), books.cost("b")), (None, money(0.10)));
}

#[test]
fn a_backlog_adds_to_a_run_that_another_instance_forgets_meanwhile() {
    let ((store, _folder), faults) = (empty_store(), Arc::<Faults>::default());
    let [mut first, mut second] = instances(&store.into(), &faults);
    let other = json!({"type": "host_info", "ts": minute(0), "host": "other", "hourly_rate": 0.6});
    let [start, stop] = task("a", minute(0), minute(10), 1.0);
    first.add(&[other, start, stop]);
    let run = RunId::of(JobId::of("default", "a"), "1");
    let forget = move |books: &mut Books| {
        assert!(books.writer.forget(run, Horizon::LatestEvent, books.clock).unwrap());
    };
    *faults.overtaker.lock() = Some(Box::new(move || forget(&mut second)));

    let mut added = task("a", minute(0), minute(5), 1.0);
    added.iter_mut().for_each(|event| event["host"] = json!("other"));
    let parcels = &mut [parcel(&added.each_ref().map(checked)).seal()];
    first.writer.commit(parcels, Horizon::CatchingUp, FAR_AHEAD).unwrap();
    assert_eq!(first.cost("a"), money(0.05));
    // This finds the run's hosts through its parts.
    forget(&mut first);
    assert_eq!(first.find("a", "1"), None);
}

#[test]
fn retention_keeps_an_hour_that_another_instance_corrects_meanwhile() {
    let [own, neighbour, late] = [("a", 1.0), ("b", 1.0), ("c", 2.0)]
        .map(|(job, cpus)| task(job, minute(0), minute(8), cpus));
    let (mut books, _folder) = about_to_be_overtaken(&own, &neighbour);
    books.clock = books.clock + 40 * DAY_MS;
    books.apply_retention();
    assert_eq!(books.add(&late), []);
    assert_eq!(books.cost("a"), money(0.02));
}

#[test]
fn in_a_backlog_a_runs_end_reaches_other_hosts_later_and_billing_is_behind_until_then() {
    let an_hour_on = heartbeat(minute(67));
    for (horizon, later) in
        [(Horizon::CatchingUp, an_hour_on), (Horizon::Clock, heartbeat(minute(8)))]
    {
        let (store, _folder) = empty_store();
        let [mut first, mut second] = instances(&store.into(), &Arc::default());
        let commit = |books: &mut Books, horizon, events: &[Value]| {
            let events: Vec<_> = events.iter().map(checked).collect();
            books
                .writer
                .commit(&mut [parcel(&events).seal()], horizon, START + 2 * HOUR_MS)
                .unwrap();
            (books.run("a").summary.running_spans, books.writer.billing_is_behind())
        };
        let [start, _] = task("a", minute(0), minute(5), 1.0);
        let end = about("a", "run_end", minute(7), json!({"status": "succeeded"}));
        let backlog = Horizon::CatchingUp;
        assert_eq!(commit(&mut first, backlog, &[host("host_info", minute(0)), start]), (1, false));
        assert_eq!(commit(&mut second, backlog, &[end]), (1, true));
        assert_eq!(commit(&mut first, backlog, &[heartbeat(minute(66))]), (1, true));
        assert_eq!(commit(&mut first, horizon, &[later]), (0, false));
        assert_eq!(first.cost("a"), money(0.07));
    }
}

#[test]
fn instances_that_race_for_the_same_hosts_lose_nothing() {
    // Only PostgreSQL makes a second writer wait for as long as it takes.
    let ((store, _folder), events) = (empty_store(), stream::messy(7));
    let threads = if store.is_shared() { 2 } else { 1 };
    let (mut all, checked) =
        (instances(&store.into(), &Arc::default()), events.iter().map(checked));
    let halves: [Vec<_>; 2] = [0, 1].map(|half| checked.clone().skip(half).step_by(2).collect());
    let mut turns: Vec<_> = all.iter_mut().zip(&halves).collect();
    std::thread::scope(|scope| {
        for some in turns.chunks_mut(2 / threads) {
            scope.spawn(|| {
                for (books, half) in some {
                    for events in half.chunks(15) {
                        let parcels = &mut [parcel(events).seal()];
                        books.writer.commit(parcels, Horizon::CatchingUp, FAR_AHEAD).unwrap();
                    }
                }
            });
        }
    });
    all[0].settle();
    all[0].assert_equals(&Books::of(&events), "a race");
}
