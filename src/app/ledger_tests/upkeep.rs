//! Retention, forgetting a run, changing prices, and backups.

use serde_json::json;

use super::*;
use crate::model::engine::ShareBy;

fn forget(books: &mut Books, job: &str, run: &str) -> anyhow::Result<bool> {
    books.writer.forget(
        RunId::of(JobId::of("default", job), run),
        Horizon::LatestEvent,
        books.clock,
    )
}

#[test]
fn a_forgotten_run_leaves_its_neighbours_as_if_it_had_never_run_and_can_come_back() {
    for seed in [1, 2, 4, 5] {
        let events = stream::messy(seed);
        let (own, others): (Vec<Value>, Vec<Value>) =
            events.iter().cloned().partition(|event| event["run"] == "3");
        let mut books = Books::of(&events);
        assert!(forget(&mut books, "job-3", "3").unwrap());
        assert_eq!(
            (books.reports(), books.totals()),
            (Books::of(&others).reports(), Books::of(&others).totals())
        );
        books.assert_conserved("forgotten");
        assert!(!forget(&mut books, "job-3", "3").unwrap());
        books.add(&own);
        books.assert_equals(&Books::of(&events), "imported again");
    }
}

#[test]
fn new_settings_apply_from_then_on_until_history_is_repriced() {
    let folder = tempfile::tempdir().unwrap();
    let open = |share_by| {
        let mut options = Options::default();
        options.tariff.share_by = share_by;
        Books::on(Ledger::open(folder.path(), options).unwrap())
    };
    // Sharing by resources leaves the GPU's part unclaimed: 0.95 of every 0.981611.
    let gpu_host = json!({"type": "host_info", "ts": minute(0), "host": "h", "hourly_rate": 58.89666, "cpus": 1, "gpus": 1});
    let (by_cpu, by_resources) = (money(0.981611), money(0.031611));
    open(ShareBy::Cpu).add(&[&[gpu_host], &task("old", minute(0), minute(1), 1.0)[..]].concat());

    let mut books = open(ShareBy::Resources);
    books.add(
        &[task("late", minute(2), minute(3), 1.0), task("new", minute(20), minute(21), 1.0)]
            .concat(),
    );
    let is_near = |job, expected: Money| (books.cost(job) - expected).0.abs() <= 1;
    assert!(is_near("old", by_cpu) && is_near("late", by_cpu) && is_near("new", by_resources));
    books.writer.reprice(START).unwrap();
    books.settle();
    assert_eq!((books.cost("old"), books.cost("late")), (books.cost("new"), books.cost("new")));
    books.assert_conserved("repriced");
}

pub fn rows_in(books: &Books, table: Table) -> usize {
    books.ledger.store().read().unwrap().scan(table, &store::Scan::all()).unwrap().len()
}

#[test]
fn retention_drops_facts_keeps_figures_and_refuses_what_it_can_no_longer_correct() {
    let events = [stream::messy(2), vec![heartbeat(START.0 + 30 * DAY_MS)]].concat();
    let mut books = Books::of(&events);
    let (reports, totals) = (books.reports(), books.totals());
    books.clock = books.clock + 34 * DAY_MS;
    books.apply_retention();
    assert_eq!(books.add(&events), []);

    books.clock = books.clock + 2 * DAY_MS;
    books.apply_retention();
    for table in [
        Table::ShortSpans,
        Table::LooseSpans,
        Table::Reports,
        Table::WorkerEnds,
        Table::PostedBills,
    ] {
        assert_eq!(rows_in(&books, table), 0, "{table:?}");
    }
    let refused = books.add(&events);
    assert!(
        refused.len() > events.len() / 2
            && refused.iter().all(|reject| reject.reason.contains("retention"))
    );
    assert_eq!((books.reports(), books.totals()), (reports, totals));
    assert!(forget(&mut books, "job-3", "3").unwrap_err().is::<Unforgettable>());

    books.clock = books.clock + 1300 * DAY_MS;
    books.apply_retention();
    let kept = [Table::Meta, Table::Tariffs, Table::Rejects, Table::Buckets];
    for table in Table::ALL.iter().filter(|table| !kept.contains(table)) {
        assert_eq!(rows_in(&books, *table), 0, "{table:?}");
    }
}

#[test]
fn an_hour_that_was_corrected_later_keeps_the_spans_that_reach_into_it() {
    let mut books = Books::of(
        &[&[host("host_info", minute(0))], &task("a", minute(50), minute(70), 1.0)[..]].concat(),
    );
    books.clock = books.clock + 30 * DAY_MS;
    books.add(&task("b", minute(0), minute(1), 1.0));
    books.clock = books.clock + 10 * DAY_MS;
    books.apply_retention();
    assert_eq!(books.add(&task("c", minute(61), minute(62), 1.0)).len(), 2);
    assert_eq!(books.add(&task("d", minute(52), minute(56), 1.0)), []);
    assert_eq!((books.cost("a"), books.cost("d")), (money(0.18), money(0.02)));
}

#[test]
fn the_file_levels_off_over_ninety_days() {
    let folder = tempfile::tempdir().unwrap();
    let mut books = Books::on(
        Ledger::on(Box::new(Sqlite::open(folder.path(), false).unwrap()), Options::default(), None)
            .unwrap(),
    );
    let pod = checked(&about("service", "task_start", minute(0), json!({"task": "pod"})));
    let [start, stop] = task("daily", minute(0), minute(1), 1.0).map(|event| checked(&event));
    let (up, mut rng, mut sizes) =
        (checked(&host("host_up", minute(0))), fastrand::Rng::with_seed(1), Vec::new());
    let life = checked(&about(
        "service",
        "counters",
        minute(0),
        json!({"task": "pod", "cpu_used_seconds": 1}),
    ));
    for day in 0..90 {
        let mut events = vec![pod.clone()];
        for n in 0..2400 {
            let ts = START + day * DAY_MS + n * 36_000;
            let named = |event: &Event<'static>, ts| Event {
                ts,
                run: Some(day.to_string().into()),
                task: Some(n.to_string().into()),
                ..event.clone()
            };
            let counters = [
                event::Counter::InputBytes,
                event::Counter::ShuffleBytes,
                event::Counter::OutputBytes,
            ]
            .into_iter()
            .fold(stop.counters, |counters, counter| counters.with(counter, rng.u64(..1 << 40)));
            events.extend([
                named(&start, ts),
                Event { counters, ..named(&stop, ts + rng.i64(0..30_000)) },
            ]);
            events.extend(
                [&up, &life]
                    .map(|event| Event { ts, ..event.clone() })
                    .into_iter()
                    .filter(|_| n % 100 == 0),
            );
        }
        books.clock = START + (day + 1) * DAY_MS;
        assert_eq!(books.add_checked(&events), [], "day {day}");
        books.apply_retention();
        let file = rusqlite::Connection::open(Sqlite::file_in(folder.path())).unwrap();
        sizes.push(file.query_row("PRAGMA page_count", [], |row| row.get::<_, i64>(0)).unwrap());
    }
    // What still grows is the hourly and daily sums and the runs, which are kept for 25 months.
    let (first_month, last_month) = (sizes[30] - sizes[0], sizes[89] - sizes[59]);
    assert!(last_month * 8 < first_month, "{sizes:?}");
    assert_eq!(books.run("service").summary.running_spans, 1);
    let expected = money(0.6).0 * i128::from(books.ledger.snapshot().unwrap().horizon() - START)
        / i128::from(HOUR_MS);
    assert_eq!(books.totals().host_cost.0, expected);
}

#[test]
fn a_backup_takes_later_events_as_the_original_does() {
    let events = stream::messy(7);
    let (earlier, later) = events.split_at(events.len() / 2);
    let folder = tempfile::tempdir().unwrap();
    let original = Books::of(earlier);
    original.ledger.back_up(folder.path()).unwrap();
    assert!(
        original.ledger.back_up(folder.path()).unwrap_err().to_string().contains("exists already")
    );
    let mut restored = Books::on(Ledger::open(folder.path(), Options::default()).unwrap());
    restored.add(later);
    restored.assert_equals(&Books::of(&events), "restored");
}

#[test]
fn a_start_in_a_frozen_hour_is_refused_although_its_stop_is_known() {
    let mut books = Books::of(&task("a", minute(0), minute(20), 1.0));
    books.clock = books.clock + 40 * DAY_MS;
    books.apply_retention();
    let [start, stop] = task("b", minute(30), minute(150), 1.0);
    assert_eq!(books.add(&[stop]), []);
    assert!(books.add(&[start])[0].reason.contains("retention"));
}

#[test]
fn forgetting_a_run_leaves_other_hosts_alone() {
    let elsewhere =
        json!({"type": "host_up", "ts": minute(0), "host": "other", "hourly_rate": 0.6});
    let mut books = Books::of(&[&[elsewhere], &task("a", minute(0), minute(1), 1.0)[..]].concat());
    let later = [checked(&heartbeat(minute(30)))];
    books.writer.commit(&mut [parcel(&later).seal()], Horizon::LatestEvent, books.clock).unwrap();
    assert!(forget(&mut books, "a", "1").unwrap());
    // A visit would have billed the other host on from its first minute to the horizon.
    assert_eq!(books.totals().host_cost, money(0.01));
}

#[test]
fn resource_ids_are_kept_with_their_first_mention_in_any_order() {
    let named = |id: &str, at| json!({"type": "host_info", "ts": minute(at), "host": "h", "resource_id": id});
    let mut books = Books::of(&[named("i-2", 9), named("i-1", 3)]);
    books.add(&[named("i-1", 1), named("i-2", 12)]);
    let mut found = Vec::new();
    let each = |one: crate::model::engine::HostResource| found.push((one.resource_id, one.since.0));
    books.ledger.snapshot().unwrap().for_each_host_resource(None, each).unwrap();
    found.sort();
    assert_eq!(found, [("i-1".to_owned(), minute(1)), ("i-2".to_owned(), minute(9))]);
}

#[test]
fn records_are_backed_up_and_those_of_bills_count_in_the_digest() {
    let mut books = Books::of(&[]);
    let mut digest_with = |name: &str| {
        let mut parcel = Parcel::new(Source::File, "test");
        parcel.set_record(name, vec![7]);
        books.writer.commit(&mut [parcel.seal()], Horizon::LatestEvent, FAR_AHEAD).unwrap();
        books.ledger.snapshot().unwrap().digest().unwrap()
    };
    let digests = ["a", "b", "bill/whole/1"].map(&mut digest_with);
    assert!(digests[0] == digests[1] && digests[1] != digests[2]);
    let folder = tempfile::tempdir().unwrap();
    books.ledger.back_up(folder.path()).unwrap();
    let copy = Ledger::inspect(folder.path(), Options::default()).unwrap();
    assert_eq!(copy.snapshot().unwrap().record("a").unwrap(), Some(vec![7]));
}

#[test]
fn rows_that_were_filled_bit_by_bit_end_up_as_small_as_those_written_at_once() {
    let events = (0..400).flat_map(|number| {
        task(
            &format!("job-{}", number % 9),
            minute(0) + number * 1000,
            minute(0) + number * 1000 + 500,
            1.0,
        )
        .map(|mut event| {
            event["task"] = json!(format!("task-{number}"));
            event
        })
    });
    let events: Vec<Value> = [host("host_up", minute(0))].into_iter().chain(events).collect();
    let later = [host("host_up", minute(125))];
    let bytes = |books: &Books| {
        let read = books.ledger.store().read().unwrap();
        [Table::ShortSpans, Table::PostedBills]
            .map(|table| read.scan(table, &store::Scan::all().first(1)).unwrap()[0].1.len())
    };
    let (at_once, mut bit_by_bit) = (Books::of(&[&events[..], &later].concat()), Books::of(&[]));
    events.chunks(100).for_each(|some| assert_eq!(bit_by_bit.add(some), []));
    let while_filling = bytes(&bit_by_bit);
    bit_by_bit.add(&later);
    let ([segment, hour], [best_segment, best_hour]) = (bytes(&bit_by_bit), bytes(&at_once));
    // The order of a segment's spans depends on their arrival, and so its size does a little.
    assert!(segment < best_segment * 5 / 4 && while_filling[0] > 2 * segment, "{segment}");
    assert!(hour == best_hour && while_filling[1] > hour, "{hour} after {while_filling:?}");
}
