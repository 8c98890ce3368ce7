//! Posts that are durable in the journal before their rows are stored.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;

use super::faulty::{Faults, Faulty, INJECTED};
use super::*;

const NOW: Time = Time(START.0 + 5 * HOUR_MS);

fn open(folder: &Path, faults: &Arc<Faults>) -> Books {
    let inner: Arc<dyn Store> = Arc::new(Sqlite::open(folder, false).unwrap());
    let store = Faulty { inner, faults: faults.clone(), is_shared: false };
    let ledger = Ledger::on(Box::new(store), Options::default(), None).unwrap();
    Books { clock: NOW, ..Books::on(ledger) }
}

fn post(books: &mut Books, events: &[Event<'static>]) -> anyhow::Result<()> {
    books.writer.commit_or_journal(&mut [parcel(events).seal()], Horizon::Clock, NOW)
}

fn post_task(books: &mut Books, job: &str) {
    let events = [&[host("host_info", minute(0))], &task(job, minute(0), minute(10), 1.0)[..]];
    post(books, &events.concat().iter().map(checked).collect::<Vec<_>>()).unwrap();
}

#[test]
fn no_acknowledged_post_is_lost_to_faults_and_crashes() {
    for seed in 0..6 {
        let events: Vec<_> =
            stream::messy(seed).iter().map(checked).filter(|it| it.ts < NOW).collect();
        let (folder, mut rng) = (tempfile::tempdir().unwrap(), Rng::with_seed(seed));
        let faults = Arc::new(Faults { rng: rng.fork().into(), ..Faults::default() });
        let (mut books, mut recoveries) = (open(folder.path(), &faults), 0);
        for some in simulation::deliver(&mut rng, &events).chunks(12) {
            faults.is_on.store(true, Relaxed);
            while let Err(error) = post(&mut books, some) {
                assert_eq!(error.to_string(), INJECTED, "seed {seed}");
            }
            faults.is_on.store(false, Relaxed);
            if rng.u32(..10) == 0 {
                recoveries += usize::from(books.writer.has_journaled());
                drop(books);
                books = open(folder.path(), &faults);
            }
        }
        let mut plain = Books { clock: NOW, ..Books::with(Options::default()) };
        plain.writer.commit(&mut [parcel(&events).seal()], Horizon::Clock, NOW).unwrap();
        [&mut books, &mut plain].into_iter().for_each(Books::settle);
        books.assert_equals(&plain, &format!("seed {seed}"));
        assert!(recoveries > 0, "seed {seed}");
    }
}

#[test]
fn readers_and_backups_have_the_posts_that_the_store_lacks() {
    let folder = tempfile::tempdir().unwrap();
    let mut books = open(folder.path(), &Arc::default());
    ["a", "b"].into_iter().for_each(|job| post_task(&mut books, job));
    assert_eq!(upkeep::rows_in(&books, Table::Runs), 0);

    let (beside, copy) =
        (Ledger::inspect(folder.path(), Options::default()), folder.path().join("copy"));
    books.ledger.back_up(&copy).unwrap();
    let beside = Books::on(beside.unwrap());
    for reader in [&books, &beside, &open(&copy, &Arc::default())] {
        assert_eq!((reader.cost("a"), reader.cost("b")), (money(0.05), money(0.05)));
    }

    // Once the store has moved on, what a reader took from the journal no longer counts.
    books.add(&task("c", minute(0), minute(10), 2.0));
    assert_eq!((beside.cost("a"), beside.cost("c")), (money(0.025), money(0.05)));
    assert_eq!(upkeep::rows_in(&books, Table::Runs), 3);
}

#[test]
fn a_line_that_was_cut_off_is_dropped_and_a_changed_one_is_refused() {
    let journal_after_a_crash = |change: fn(&mut Vec<u8>)| {
        let folder = tempfile::tempdir().unwrap();
        let mut books = open(folder.path(), &Arc::default());
        ["a", "b"].into_iter().for_each(|job| post_task(&mut books, job));
        drop(books);
        let path = folder.path().join("ledger.sqlite-events");
        let mut lines = std::fs::read(&path).unwrap();
        change(&mut lines);
        std::fs::write(path, lines).unwrap();
        Ledger::open(folder.path(), Options::default()).map(|ledger| Books::on(ledger).cost("a"))
    };
    assert_eq!(journal_after_a_crash(|_| {}).unwrap(), money(0.05));
    assert_eq!(journal_after_a_crash(|lines| lines.truncate(lines.len() - 9)).unwrap(), money(0.1));
    let refusal = journal_after_a_crash(|lines| lines[90] ^= 1).unwrap_err().to_string();
    assert!(refusal.contains("ledger.sqlite-events:1: the latest posts are damaged"), "{refusal}");
}
