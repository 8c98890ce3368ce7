//! A ledger of each format that was ever written still opens whole, and others are refused.

use anyhow::Result;

use std::path::PathBuf;

use super::store::format::{self, FORMAT, Migration, upgrade};
use super::store::{Changes, Upgrade};
use super::*;

/// The formats that a release has written. Until then a format may change, and has no fixture.
const RELEASED: std::ops::RangeInclusive<u32> = 1..=2;

/// Each released format has a folder: the `events` that were imported, the `ledger` that they made, and the
/// run `reports` and `totals` of the day.
fn fixture(format: u32, name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/fixtures/ledgers", &format!("format-{format}"), name]
        .iter()
        .collect()
}

fn unpacked(format: u32, name: &str) -> Vec<u8> {
    zstd::decode_all(std::fs::File::open(fixture(format, name)).unwrap()).unwrap()
}

fn open(format: u32) -> (Books, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(Sqlite::file_in(folder.path()), unpacked(format, "ledger.sqlite.zst")).unwrap();
    (Books::on(Ledger::open(folder.path(), Options::default()).unwrap()), folder)
}

/// The file of a ledger in today's format.
fn current_ledger() -> Vec<u8> {
    let copy = tempfile::tempdir().unwrap();
    open(1).0.ledger.back_up(copy.path()).unwrap();
    std::fs::read(Sqlite::file_in(copy.path())).unwrap()
}

#[track_caller]
fn assert_has_all_of(found: &Value, then: &Value) {
    match (found, then) {
        (Value::Object(found), Value::Object(then)) => {
            then.iter().for_each(|(name, then)| assert_has_all_of(&found[name], then))
        }
        (Value::Array(found), Value::Array(then)) => {
            itertools::zip_eq(found, then).for_each(|(found, then)| assert_has_all_of(found, then))
        }
        _ => assert_eq!(found, then),
    }
}

#[test]
fn every_format_opens_whole_and_takes_more_events() {
    for format in RELEASED {
        let (mut books, _folder) = open(format);
        let then: Value = serde_json::from_slice(&unpacked(format, "figures.json.zst")).unwrap();
        assert_has_all_of(
            &serde_json::json!({"runs": books.reports(), "totals": books.totals()}),
            &then,
        );
        let snapshot = books.ledger.snapshot().unwrap();
        assert_eq!(snapshot.positions("").unwrap(), [("fixture".to_owned(), vec![7])]);
        assert_eq!(snapshot.rejects(None, 9).unwrap()[0].1.reject.bytes, b"{");
        drop(snapshot);

        let events: Vec<Value> =
            serde_json::from_slice(&unpacked(format, "events.json.zst")).unwrap();
        let more = [events, stream::messy(2)].concat();
        assert_eq!(books.add(&more), []);
        books.assert_equals(&Books::of(&more), &format!("format {format}"));
    }
}

#[test]
#[ignore = "writes the fixture of a new format"]
fn write_the_fixture_of_the_current_format() {
    let mut events = stream::messy(3);
    // Names of its own, so that the streams that the test adds have no rivals in it.
    for (event, name) in itertools::iproduct!(0..events.len(), ["run", "id"]) {
        if let Some(Value::String(name)) = events[event].get_mut(name) {
            name.insert_str(0, "stored-");
        }
    }
    let run = |kind, fields| about("notes", kind, minute(3), fields);
    events.extend([
        run("run_start", serde_json::json!({"version": "v1", "continuous": true})),
        serde_json::json!({"type": "host_info", "ts": minute(3), "host": "named", "resource_id": "i-1"}),
        run("caveat", serde_json::json!({"text": "a caveat"})),
        run("dataset_read", serde_json::json!({"id": "1", "dataset": "orders", "input_bytes": 5})),
        run("charge", serde_json::json!({"id": "named", "namespace": "default", "kind": "network", "amount": 2})),
    ]);
    let mut books = Books::of(&events);
    let mut extras = Parcel::new(Source::Kafka, "fixture");
    extras.set_position("fixture", vec![7]);
    extras.set_record("fixture", vec![8]);
    extras.refuse(Reject {
        place: "fixture:1".into(),
        line: 1,
        reason: "not JSON".into(),
        bytes: b"{".into(),
    });
    books.writer.commit(&mut [extras.seal()], Horizon::LatestEvent, books.clock).unwrap();
    for table in
        Table::ALL.iter().filter(|table| ![Table::Spreads, Table::Reminders].contains(table))
    {
        assert!(upkeep::rows_in(&books, *table) > 0, "{table:?} is empty");
    }

    let copy = tempfile::tempdir().unwrap();
    books.ledger.back_up(copy.path()).unwrap();
    std::fs::create_dir_all(fixture(FORMAT, "")).unwrap();
    let figures = serde_json::json!({"runs": books.reports(), "totals": books.totals()});
    for (name, bytes) in [
        ("ledger.sqlite.zst", std::fs::read(Sqlite::file_in(copy.path())).unwrap()),
        ("events.json.zst", serde_json::to_vec(&events).unwrap()),
        ("figures.json.zst", serde_json::to_vec(&figures).unwrap()),
    ] {
        let file =
            std::fs::File::create_new(fixture(FORMAT, name)).expect("fixtures are never replaced");
        zstd::stream::copy_encode(bytes.as_slice(), file, 19).unwrap();
    }
}

#[test]
fn a_newer_or_damaged_ledger_is_refused_untouched() {
    let whole = current_ledger();
    let changed = |at: std::ops::Range<usize>, byte: u8| {
        let mut bytes = whole.clone();
        bytes[at].fill(byte);
        bytes
    };
    for (bytes, cause) in [
        (changed(63..64, 99), "has format 99"),
        (changed(68..72, 1), "not a jobtab ledger"),
        (changed(0..16, b'x'), "damaged"),
        (changed(whole.len() / 2..whole.len() / 2 + 20_000, 0xff), "damaged"),
        (whole[..whole.len() / 2].to_vec(), "damaged"),
        (Vec::new(), "the file is empty"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(Sqlite::file_in(folder.path()), &bytes).unwrap();
        let error = Ledger::open(folder.path(), Options::default()).err().unwrap();
        assert!(format!("{error:#}").contains(cause), "{error:#}");
        assert!(std::fs::read(Sqlite::file_in(folder.path())).unwrap() == bytes);
    }
}

/// The migrations of a later jobtab. Those that exist today have nothing left to do.
fn with_later(later: &[Migration]) -> Vec<Migration> {
    [format::MIGRATIONS, later].concat()
}

fn tally(read: &dyn Read) -> Vec<u8> {
    read.get(Table::Meta, b"tally").unwrap().unwrap_or_default()
}

fn add_to_the_tally(read: &dyn Upgrade) -> Result<()> {
    let mut changes = Changes::default();
    changes.put(Table::Meta, b"tally".to_vec(), [tally(read), b"|".to_vec()].concat());
    read.send(&changes.into_sorted())
}

/// Fails with what it finds.
fn report_the_tally(read: &dyn Upgrade) -> Result<()> {
    let found = tally(read).len();
    add_to_the_tally(read)?;
    anyhow::bail!("the tally is {found}")
}

#[test]
fn a_migration_runs_once_and_one_that_fails_leaves_no_trace() {
    let (store, _folder) = empty_store();
    let failure = |later| format!("{:#}", upgrade(&*store, &with_later(later)).unwrap_err());
    let stays_at = |format, tally| {
        format!("cannot upgrade the ledger, which stays at format {format}: the tally is {tally}")
    };
    let (broken, mended): (&[Migration], &[Migration]) =
        (&[report_the_tally], &[add_to_the_tally, report_the_tally]);
    assert_eq!([failure(broken), failure(broken)], [stays_at(FORMAT, 0), stays_at(FORMAT, 0)]);

    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| upgrade(&*store, &with_later(&mended[..1])).unwrap());
        }
    });
    assert_eq!(failure(mended), stays_at(FORMAT + 1, 1));
    if store.is_shared() {
        let refusal = store.write().err().unwrap().to_string();
        assert!(refusal.contains("use a newer jobtab"), "{refusal}");
    }
}

#[test]
fn an_older_ledger_is_read_and_backed_up_without_being_changed() {
    let (folder, bytes) = (tempfile::tempdir().unwrap(), unpacked(1, "ledger.sqlite.zst"));
    std::fs::write(Sqlite::file_in(folder.path()), &bytes).unwrap();
    let older = Ledger::inspect(folder.path(), Options::default()).unwrap();
    let (copy, restored) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    older.back_up(copy.path()).unwrap();
    Ledger::receive_backup(restored.path(), &mut bytes.as_slice()).unwrap();
    for folder in [&copy, &restored] {
        let books = Books::on(Ledger::open(folder.path(), Options::default()).unwrap());
        books.assert_equals(&open(1).0, "a copy");
    }
    assert!(std::fs::read(Sqlite::file_in(folder.path())).unwrap() == bytes);
}

#[test]
fn no_flipped_bit_changes_a_figure_unnoticed() {
    let (whole, figures, mut rng) =
        (current_ledger(), open(1).0.figures(), fastrand::Rng::with_seed(1));
    // Much of a small file is free space, in which a flip means nothing.
    let used: Vec<usize> = (0..whole.len()).filter(|at| whole[*at] != 0).collect();
    let mut noticed = 0;
    for _ in 0..60 {
        let (folder, mut bytes) = (tempfile::tempdir().unwrap(), whole.clone());
        let at = used[rng.usize(..used.len())];
        bytes[at] ^= 1 << rng.u32(..8);
        std::fs::write(Sqlite::file_in(folder.path()), &bytes).unwrap();
        match Ledger::open(folder.path(), Options::default()) {
            Ok(ledger) => assert!(Books::on(ledger).figures() == figures, "byte {at}"),
            Err(_) => noticed += 1,
        }
    }
    assert!(noticed >= 30, "{noticed}");
}

#[test]
fn a_row_that_is_damaged_while_the_ledger_is_open_is_an_error_and_no_answer() {
    let (books, folder) = open(1);
    let file = rusqlite::Connection::open(Sqlite::file_in(folder.path())).unwrap();
    file.execute_batch("UPDATE jobs SET value = (SELECT max(value) FROM jobs)").unwrap();
    let error = books.ledger.snapshot().unwrap().jobs().unwrap_err().to_string();
    assert!(error.contains("damaged: a row of the table jobs"), "{error}");

    books.ledger.store().watch_for_damage(std::time::Duration::ZERO).unwrap();
    let is_refused = |_| {
        std::thread::sleep(std::time::Duration::from_millis(20));
        books.ledger.snapshot().is_err()
    };
    assert!((0..3000).any(is_refused), "the check in the background stops all reading");
}
