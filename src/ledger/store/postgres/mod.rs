//! The shared store: tables in PostgreSQL, and a table lock that writers take in turn.

mod address;
mod connection;
mod schema;
mod stats;
#[cfg(test)]
mod tests;
mod transaction;

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use anyhow::{Result, ensure};
use parking_lot::Mutex;

use self::address::Address;
use self::connection::{Connection, Failure};
use self::schema::schema;
pub use self::stats::count_conflict;
use self::stats::{Phase, Stopwatch};
use self::transaction::{Transaction, checked};
use super::{Changes, HostsAhead, Locked, Question, Read, Rows, Scan, Store, Table, Write};
use crate::ledger::store::format::{self, FORMAT, MIGRATIONS, Migration};

const SCHEMA_LOCK: i64 = i64::from_be_bytes(*b"\0\0jobtab");

const BEGIN_READ: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";

/// Each statement after a lock sees all that earlier writers committed. A writer that freezes is
/// cut off, or it would stop all others.
const BEGIN_WRITE: &str = "
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SELECT set_config('idle_in_transaction_session_timeout', '15s', true)
        WHERE current_setting('idle_in_transaction_session_timeout') = '0'";

/// A writer locks all hosts, or shares this lock and locks the rows of some. Either comes before
/// the ledger's lock, so that its holder never waits.
const LOCK_ALL_HOSTS: &str = "SELECT pg_advisory_xact_lock('jobtab_format'::regclass::oid::bigint)";
const LOCK_SOME_HOSTS: &str =
    "SELECT pg_advisory_xact_lock_shared('jobtab_format'::regclass::oid::bigint)";
const LOCK_LEDGER: &str = "LOCK TABLE jobtab_format IN EXCLUSIVE MODE";

const FORGET_OLD_WRITERS: &str =
    "DELETE FROM jobtab_writers WHERE written < now() - interval '90 days'";

#[derive(Debug, thiserror::Error)]
#[error("PostgreSQL at {address}: {failure}")]
pub struct DatabaseError {
    address: String,
    failure: Failure,
}

impl DatabaseError {
    /// Whether waiting may help.
    pub fn is_outage(&self) -> bool {
        self.failure.is_outage()
    }
}

pub struct Postgres {
    address: Address,
    idle: Mutex<Vec<Connection>>,
    /// This process's row in `jobtab_writers`, which counts its commits.
    writer: i64,
    confirmed_commits: AtomicI64,
}

impl Postgres {
    /// Makes the tables if there are none.
    pub fn open(url: &str) -> Result<Postgres> {
        Postgres::connect(url, true)
    }

    pub fn open_existing(url: &str) -> Result<Postgres> {
        Postgres::connect(url, false)
    }

    fn connect(url: &str, may_create: bool) -> Result<Postgres> {
        let store = Postgres {
            address: Address::parse(url)?,
            idle: Mutex::default(),
            writer: fastrand::i64(..),
            confirmed_commits: AtomicI64::new(0),
        };
        // Of several instances that start together, one makes the tables.
        let lock = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({SCHEMA_LOCK})"
        );
        let mut creation = Transaction::on(&store)?;
        let has_tables = "SELECT count(to_regclass('jobtab_format'))";
        if creation.open(&format!("{lock}; {has_tables}"), &[], &mut || {})?.0 == [0] {
            ensure!(may_create, "there is no ledger in {}; check the URL", store.address);
            creation.with(|connection| connection.run(&schema(FORMAT)))?;
        }
        store.begin_known(&creation, FORGET_OLD_WRITERS, &[], &mut || {})?;
        creation.finish(Changes::default())?;
        drop(creation);
        format::upgrade(&store, MIGRATIONS)?;
        Ok(store)
    }

    /// Finds what is wrong with a URL and the files that it names, without connecting.
    pub fn check_url(url: &str) -> Result<()> {
        Address::parse(url).map(drop)
    }

    /// Copies a ledger into this empty store, whole or not at all.
    pub fn fill(&self, from: &dyn Read) -> Result<()> {
        let (mut write, _) = self.begin_write(&[])?;
        ensure!(
            write.scan(Table::Meta, &Scan::all().first(1))?.is_empty(),
            "{} already holds a ledger; name an empty database",
            self.address
        );
        for &table in Table::ALL {
            from.for_each_chunk(table, Scan::all(), &mut |rows| {
                write.send(&Changes::of(table, rows).into_sorted())
            })?;
        }
        write.finish(Changes::default())
    }

    fn explain(&self, failure: Failure) -> anyhow::Error {
        DatabaseError { address: self.address.to_string(), failure }.into()
    }

    /// Runs `statements`. Gives this process's commits as the ledger has them, and the answers, all
    /// in one round trip. A newer instance may move the format on at any time, so each looks.
    fn begin_known(
        &self,
        transaction: &Transaction<'_>,
        statements: &str,
        questions: &[Question],
        on_begun: &mut dyn FnMut(),
    ) -> Result<(i64, Vec<Rows>)> {
        let statements = format!(
            "{statements}; SELECT (SELECT max(format) FROM jobtab_format),
                (SELECT coalesce(max(commits), 0) FROM jobtab_writers WHERE writer = {})",
            self.writer
        );
        let ([format, commits], answers) = transaction.open(&statements, questions, on_begun)?;
        format::check_known(format, &format_args!("the ledger in {}", self.address))?;
        Ok((commits, checked(questions, answers)?))
    }

    fn begin_write(&self, questions: &[Question]) -> Result<(Transaction<'_>, Vec<Rows>)> {
        let statements = format!("{BEGIN_WRITE}; {LOCK_ALL_HOSTS}; {LOCK_LEDGER}");
        self.lock(Transaction::on(self)?, &statements, questions)
    }

    fn lock<'a>(
        &self,
        mut write: Transaction<'a>,
        statements: &str,
        questions: &[Question],
    ) -> Result<(Transaction<'a>, Vec<Rows>)> {
        let mut stopwatch = Stopwatch::start(Phase::Waiting);
        let on_locked = &mut || stopwatch.switch(Phase::Working);
        let (commits, answers) = self.begin_known(&write, statements, questions, on_locked)?;
        write.stopwatch = Some(stopwatch);
        // A fail-over or a restore can take back commits. Going on from the sources' present
        // positions would then pass over their events.
        ensure!(
            commits >= self.confirmed_commits.load(Relaxed),
            "{} has lost commits that it had confirmed; restart this instance, so that it reads \
             Kafka again from where the ledger now ends, and post again what came over HTTP",
            self.address
        );
        write.commits_before = Some(commits);
        Ok((write, answers))
    }
}

impl Store for Postgres {
    fn read(&self) -> Result<Box<dyn Read + '_>> {
        let read = Transaction::on(self)?;
        self.begin_known(&read, BEGIN_READ, &[], &mut || {})?;
        Ok(Box::new(read))
    }

    fn write(&self) -> Result<Box<dyn Write + '_>> {
        Ok(self.write_asking(&[])?.0)
    }

    fn write_asking(&self, questions: &[Question]) -> Result<Locked<'_>> {
        let (write, answers) = self.begin_write(questions)?;
        Ok((Box::new(write), answers))
    }

    fn write_after(
        &self,
        ahead: &HostsAhead<'_>,
        questions: &[Question],
    ) -> Result<Option<Locked<'_>>> {
        let write = Transaction::on(self)?;
        let heads = write.lock_hosts(&format!("{BEGIN_WRITE}; {LOCK_SOME_HOSTS}"), &ahead.keys)?;
        if !(ahead.are_as_expected)(heads)? {
            return Ok(None);
        }
        write.send(&ahead.changes)?;
        let (write, answers) = self.lock(write, LOCK_LEDGER, questions)?;
        Ok(Some((Box::new(write), answers)))
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn migrate(&self, from: u32, migration: Migration) -> Result<()> {
        let mut write = Transaction::on(self)?;
        let format = "SELECT max(format) FROM jobtab_format";
        let statements = format!("{BEGIN_WRITE}; {LOCK_ALL_HOSTS}; {LOCK_LEDGER}; {format}");
        if write.open(&statements, &[], &mut || {})?.0 != [i64::from(from)] {
            return Ok(());
        }
        format::announce(from, &self.address);
        write.with(|connection| connection.run(&schema(from + 1)))?;
        migration(&write)?;
        write.finish(Changes::default())
    }
}
