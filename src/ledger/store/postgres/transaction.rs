//! One transaction, in as few round trips as its caller allows.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Result, ensure};
use itertools::{Either, Itertools};
use tokio_postgres::SimpleQueryMessage;
use tokio_postgres::types::ToSql;

use super::connection::{Connection, Failure, Request};
use super::stats::{self, Phase, Stopwatch};
use super::{Postgres, schema};
use crate::ledger::keys::Key;
use crate::ledger::store::checksum::seal;
use crate::ledger::store::sql::{self, Cell, Kind};
use crate::ledger::store::{
    Changes, Question, Read, Rows, Scan, SortedChanges, Table, Upgrade, Write, unsealed,
};

const IDLE_CONNECTIONS: usize = 4;
/// Keeps each message small, so that the server works on one while the next is sent.
const ROWS_PER_STATEMENT: usize = 2000;

const COUNT_COMMIT: &str = "INSERT INTO jobtab_writers VALUES ($1, $2, now())
    ON CONFLICT (writer) DO UPDATE SET commits = excluded.commits, written = now()";

pub struct Transaction<'a> {
    store: &'a Postgres,
    /// Only `drop` takes it.
    connection: Option<Connection>,
    failed: AtomicBool,
    committed: bool,
    /// Only writers are timed and counted.
    pub stopwatch: Option<Stopwatch>,
    pub commits_before: Option<i64>,
}

fn get_request(table: Table, keys: &[Key]) -> Request {
    let sql = format!("SELECT key, value FROM jobtab_{} WHERE key = ANY($1)", table.name());
    (sql, vec![Box::new(keys.to_vec())])
}

fn scan_request(table: Table, scan: &Scan) -> Request {
    let (table, order) = (table.name(), if scan.backwards { "DESC" } else { "ASC" });
    let sql = format!(
        "SELECT key, value FROM jobtab_{table} WHERE key >= $1 AND key < $2 ORDER BY key {order} LIMIT $3"
    );
    let Scan { from, to, most, .. } = scan.clone();
    (sql, vec![Box::new(from), Box::new(to), Box::new(i64::from(most))])
}

fn requests_for(questions: &[Question]) -> Vec<Request> {
    let requests = questions.iter().map(|question| match question {
        Question::Get(table, keys) => get_request(*table, keys),
        Question::Scan(table, scan) => scan_request(*table, scan),
    });
    requests.collect()
}

pub fn checked(questions: &[Question], answers: Vec<Rows>) -> Result<Vec<Rows>> {
    questions.iter().zip(answers).map(|(question, rows)| unsealed(question.table(), rows)).collect()
}

fn in_order(table: Table, keys: &[Key], rows: Rows) -> Result<Vec<Option<Vec<u8>>>> {
    let found: HashMap<_, _> = unsealed(table, rows)?.into_iter().collect();
    Ok(keys.iter().map(|key| found.get(key).cloned()).collect())
}

fn put_request(table: Table, rows: Vec<(&[u8], &[u8])>) -> Result<Request> {
    let cells: Vec<_> = rows.iter().map(|(key, row)| sql::cells(table, key, row)).try_collect()?;
    let (values, keys): (Vec<_>, Vec<_>) =
        rows.into_iter().map(|(key, row)| (seal(table, key, row), key.to_vec())).unzip();
    let mut arrays: Vec<Box<dyn ToSql + Sync>> = vec![Box::new(keys), Box::new(values)];
    for (place, (_, kind)) in sql::columns(table).into_iter().enumerate() {
        let column = cells.iter().map(|row| &row[place]);
        arrays.push(match kind {
            Kind::Number => Box::new(column.map(Cell::number).collect_vec()),
            Kind::Text => Box::new(column.map(Cell::text).collect_vec()),
        });
    }
    Ok((schema::upsert(table), arrays))
}

fn write_requests(changes: &SortedChanges) -> Result<Vec<Request>> {
    let mut requests = Vec::new();
    for (table, rows) in changes.tables() {
        for rows in &rows.iter().chunks(ROWS_PER_STATEMENT) {
            let (kept, gone): (Vec<_>, Vec<_>) = rows.partition_map(|(key, value)| match value {
                Some(value) => Either::Left((key, value)),
                None => Either::Right(key.to_vec()),
            });
            stats::count_rows(kept.len() + gone.len());
            if !kept.is_empty() {
                requests.push(put_request(table, kept)?);
            }
            if !gone.is_empty() {
                let sql = format!("DELETE FROM jobtab_{} WHERE key = ANY($1)", table.name());
                requests.push((sql, vec![Box::new(gone)]));
            }
        }
    }
    Ok(requests)
}

impl<'a> Transaction<'a> {
    /// The caller's first statement begins it.
    pub fn on(store: &'a Postgres) -> Result<Transaction<'a>> {
        let idle =
            std::iter::from_fn(|| store.idle.lock().pop()).find(|idle| !idle.client.is_closed());
        let connection = idle.map_or_else(|| Connection::open(&store.address), Ok);
        let connection = Some(connection.map_err(|failure| store.explain(failure))?);
        let (failed, committed, stopwatch, commits_before) = Default::default();
        Ok(Transaction { store, connection, failed, committed, stopwatch, commits_before })
    }

    pub fn with<T>(&self, work: impl FnOnce(&Connection) -> Result<T, Failure>) -> Result<T> {
        work(self.connection.as_ref().expect("it is there until the drop")).map_err(|failure| {
            self.failed.store(true, Relaxed);
            // Whatever broke this connection has probably broken the others.
            self.store.idle.lock().clear();
            self.store.explain(failure)
        })
    }

    /// Runs `statements`, and gives the last row of their answers and then the rows asked for.
    pub fn open<const COUNT: usize>(
        &self,
        statements: &str,
        questions: &[Question],
        on_opened: &mut dyn FnMut(),
    ) -> Result<([i64; COUNT], Vec<Rows>)> {
        let (answers, rows) = self.run(statements, &requests_for(questions), on_opened)?;
        let last = answers.iter().rev().find_map(|answer| match answer {
            SimpleQueryMessage::Row(row) => Some(row),
            _ => None,
        });
        let numbers = (0..COUNT).map_while(|place| last?.get(place)?.parse().ok());
        Ok((numbers.collect_array().context("the ledger is damaged: its format is missing")?, rows))
    }

    /// Runs `statements`, and then locks and gives each host's own row. All take them in order of
    /// key, so that no two wait for each other.
    pub fn lock_hosts(&self, statements: &str, keys: &[Key]) -> Result<Vec<Option<Vec<u8>>>> {
        let (sql, parameters) = get_request(Table::Hosts, keys);
        let request = (format!("{sql} ORDER BY key FOR UPDATE"), parameters);
        in_order(Table::Hosts, keys, self.run(statements, &[request], &mut || {})?.1.remove(0))
    }

    fn run(
        &self,
        opening: &str,
        requests: &[Request],
        on_opened: &mut dyn FnMut(),
    ) -> Result<(Vec<SimpleQueryMessage>, Vec<Rows>)> {
        let (opened, answers) =
            self.with(|connection| connection.pipeline(opening, requests, on_opened))?;
        let pairs = |rows: Vec<tokio_postgres::Row>| {
            rows.iter().map(|row| (row.get(0), row.get(1))).collect()
        };
        Ok((opened, answers.into_iter().map(pairs).collect()))
    }

    fn select(&self, requests: &[Request]) -> Result<Vec<Rows>> {
        Ok(self.run("", requests, &mut || {})?.1)
    }

    /// The commit goes with the rows. If one of them fails, the server takes it for a rollback.
    pub fn finish(&mut self, changes: Changes) -> Result<()> {
        ensure!(!self.failed.load(Relaxed), "the transaction has already failed");
        let mut requests = write_requests(&changes.into_sorted())?;
        let commits = self.commits_before.map(|commits| commits + 1);
        if let Some(commits) = commits {
            requests
                .push((COUNT_COMMIT.into(), vec![Box::new(self.store.writer), Box::new(commits)]));
        }
        requests.push(("COMMIT".into(), Vec::new()));
        self.select(&requests)?;
        self.committed = true;
        self.store.confirmed_commits.fetch_max(commits.unwrap_or(0), Relaxed);
        Ok(())
    }
}

impl Read for Transaction<'_> {
    fn get_many(&self, table: Table, keys: &[Key]) -> Result<Vec<Option<Vec<u8>>>> {
        in_order(table, keys, self.select(&[get_request(table, keys)])?.remove(0))
    }

    fn scan(&self, table: Table, scan: &Scan) -> Result<Rows> {
        unsealed(table, self.scan_as_stored(table, scan)?)
    }

    fn ask(&self, questions: &[Question]) -> Result<Vec<Rows>> {
        checked(questions, self.select(&requests_for(questions))?)
    }
}

impl Upgrade for Transaction<'_> {
    fn scan_as_stored(&self, table: Table, scan: &Scan) -> Result<Rows> {
        Ok(self.select(&[scan_request(table, scan)])?.remove(0))
    }
}

impl Write for Transaction<'_> {
    fn send(&self, changes: &SortedChanges) -> Result<()> {
        if changes.is_empty() { Ok(()) } else { self.select(&write_requests(changes)?).map(drop) }
    }

    fn commit(mut self: Box<Self>, changes: Changes) -> Result<()> {
        self.stopwatch.iter_mut().for_each(|stopwatch| stopwatch.switch(Phase::Writing));
        self.finish(changes)
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        let Some(connection) = self.connection.take().filter(|_| !*self.failed.get_mut()) else {
            return;
        };
        if !self.committed {
            connection.roll_back();
        }
        let mut idle = self.store.idle.lock();
        if idle.len() < IDLE_CONNECTIONS {
            idle.push(connection);
        }
    }
}
