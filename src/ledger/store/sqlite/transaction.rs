//! Reading and writing rows in one transaction.

use std::iter::repeat_n;
use std::path::Path;

use anyhow::{Context, Result};
use itertools::Itertools;
use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension};

use super::explain;
use crate::ledger::keys::Key;
use crate::ledger::store::checksum::{seal, unseal};
use crate::ledger::store::sql::{self, Cell};
use crate::ledger::store::{
    Changes, Read, Rows, Scan, SortedChanges, Table, Upgrade, Write, unsealed,
};

const IDLE_READERS: usize = 4;
const ROWS_PER_STATEMENT: usize = 32;

pub struct Transaction<'a> {
    pub connection: Mutex<Option<Connection>>,
    pub pool: &'a Mutex<Vec<Connection>>,
    pub path: &'a Path,
}

impl Transaction<'_> {
    /// A connection that has failed is closed, so that the next starts afresh.
    pub fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let mut connection = self.connection.lock();
        let result = work(connection.as_ref().context("the transaction has already failed")?);
        connection.take_if(|_| result.is_err());
        result.map_err(|error| explain(error, self.path))
    }
}

impl Read for Transaction<'_> {
    fn get_many(&self, table: Table, keys: &[Key]) -> Result<Vec<Option<Vec<u8>>>> {
        let sql = format!("SELECT value FROM {} WHERE key = ?", table.name());
        let rows: Vec<Option<Vec<u8>>> = self.with(|connection| {
            let mut select = connection.prepare_cached(&sql)?;
            keys.iter().map(|key| select.query_row([key], |row| row.get(0)).optional()).collect()
        })?;
        let checked =
            keys.iter().zip(rows).map(|(key, row)| row.map(|row| unseal(table, key, row)));
        Ok(checked.map(Option::transpose).collect::<Result<_, _>>()?)
    }

    fn scan(&self, table: Table, scan: &Scan) -> Result<Rows> {
        unsealed(table, self.scan_as_stored(table, scan)?)
    }
}

impl Upgrade for Transaction<'_> {
    fn scan_as_stored(&self, table: Table, scan: &Scan) -> Result<Rows> {
        let (table, order) = (table.name(), if scan.backwards { "DESC" } else { "ASC" });
        let sql = format!(
            "SELECT key, value FROM {table} WHERE key >= ? AND key < ? ORDER BY key {order}"
        );
        self.with(|connection| {
            let mut select = connection.prepare_cached(&sql)?;
            let rows =
                select.query_map([&scan.from, &scan.to], |row| Ok((row.get(0)?, row.get(1)?)))?;
            rows.take(scan.most as usize).collect()
        })
    }
}

/// One statement for all of `rows`, so that SQLite keeps its place in the table.
fn put_rows(
    connection: &Connection,
    table: Table,
    rows: &[(&[u8], &[u8])],
) -> rusqlite::Result<()> {
    let width = 2 + sql::columns(table).len();
    let row = format!("({})", repeat_n("?", width).format(", "));
    let mut put = connection.prepare_cached(&format!(
        "REPLACE INTO {} VALUES {}",
        table.name(),
        repeat_n(row, rows.len().min(ROWS_PER_STATEMENT)).format(", ")
    ))?;
    for rows in rows.chunks(ROWS_PER_STATEMENT) {
        for (&(key, value), first) in rows.iter().zip((1usize..).step_by(width)) {
            bind_row(&mut put, first, table, key, value)?;
        }
        put.raw_execute()?;
    }
    Ok(())
}

fn bind_row(
    put: &mut rusqlite::Statement<'_>,
    first: usize,
    table: Table,
    key: &[u8],
    value: &[u8],
) -> rusqlite::Result<()> {
    let cells = sql::cells(table, key, value);
    let cells = cells.map_err(|damage| rusqlite::Error::ToSqlConversionFailure(damage.into()))?;
    put.raw_bind_parameter(first, key)?;
    put.raw_bind_parameter(first + 1, seal(table, key, value))?;
    cells.iter().zip(first + 2..).try_for_each(|(cell, place)| match cell {
        Cell::Null => put.raw_bind_parameter(place, rusqlite::types::Null),
        Cell::Number(number) => put.raw_bind_parameter(place, number),
        Cell::Text(text) => put.raw_bind_parameter(place, text),
    })
}

impl Write for Transaction<'_> {
    fn send(&self, changes: &SortedChanges) -> Result<()> {
        for (table, rows) in changes.tables() {
            self.with(|connection| {
                let mut delete = connection
                    .prepare_cached(&format!("DELETE FROM {} WHERE key = ?", table.name()))?;
                let mut kept = Vec::new();
                for (key, value) in rows.iter() {
                    match value {
                        Some(value) => kept.push((key, value)),
                        None => drop(delete.execute([key])?),
                    }
                }
                let (many, rest) = kept.split_at(kept.len() - kept.len() % ROWS_PER_STATEMENT);
                let parts = [many].into_iter().filter(|many| !many.is_empty());
                parts.chain(rest.chunks(1)).try_for_each(|rows| put_rows(connection, table, rows))
            })?;
        }
        Ok(())
    }

    fn commit(self: Box<Self>, changes: Changes) -> Result<()> {
        self.send(&changes.into_sorted())?;
        self.with(|connection| connection.execute_batch("COMMIT"))
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        let Some(connection) = self.connection.get_mut().take() else { return };
        let is_clean = connection.is_autocommit() || connection.execute_batch("ROLLBACK").is_ok();
        let mut pool = self.pool.lock();
        if is_clean && pool.len() < IDLE_READERS {
            pool.push(connection);
        }
    }
}
