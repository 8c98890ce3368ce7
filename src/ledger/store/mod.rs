//! The small interface to a database: ordered tables of keys and values, and one writer at a time.

mod changes;
mod checksum;
pub mod format;
mod overlay;
mod postgres;
mod prefetched;
mod sql;
mod sqlite;
mod table;

use anyhow::Result;
use serde::de::DeserializeOwned;

pub use self::changes::{Changes, SortedChanges};
use self::format::Migration;
pub use self::overlay::Overlay;
pub use self::postgres::{DatabaseError, Postgres, count_conflict};
pub use self::prefetched::{Prefetched, Question};
pub use self::sqlite::Sqlite;
pub use self::table::Table;
use super::keys::{self, Key, KeyPart};
use crate::model::engine::from_row;

pub type Rows = Vec<(Key, Vec<u8>)>;

/// A write, with the answers to some questions as of taking the lock.
pub type Locked<'a> = (Box<dyn Write + 'a>, Vec<Rows>);

pub struct HostsAhead<'a> {
    pub keys: Vec<Key>,
    /// Takes the row of each key.
    pub are_as_expected: &'a dyn Fn(Vec<Option<Vec<u8>>>) -> Result<bool>,
    pub changes: SortedChanges,
}

pub trait Store: Send + Sync {
    /// A view that later commits do not change.
    fn read(&self) -> Result<Box<dyn Read + '_>>;

    /// Waits for the one write lock, and holds it until the result is committed or dropped.
    fn write(&self) -> Result<Box<dyn Write + '_>>;

    /// Like `write`, with the answers to `questions` as of taking the lock.
    fn write_asking(&self, questions: &[Question]) -> Result<Locked<'_>> {
        let write = self.write()?;
        let answers = write.ask(questions)?;
        Ok((write, answers))
    }

    /// Like `write_asking`, with some hosts' rows sent ahead, side by side with others who do so.
    /// None if the hosts' own rows are not as expected. The write must change no other known host.
    fn write_after(
        &self,
        ahead: &HostsAhead<'_>,
        questions: &[Question],
    ) -> Result<Option<Locked<'_>>> {
        let write = self.write()?;
        if !(ahead.are_as_expected)(write.get_many(Table::Hosts, &ahead.keys)?)? {
            return Ok(None);
        }
        write.send(&ahead.changes)?;
        let answers = write.ask(questions)?;
        Ok(Some((write, answers)))
    }

    /// Whether other processes write too, so that a cached host may be stale.
    fn is_shared(&self) -> bool;

    /// Where events may be made durable ahead of their rows, if there is such a place.
    fn journal_path(&self) -> Option<std::path::PathBuf> {
        None
    }

    /// Has all of it checked in the background, `after` a while and then daily, if it can be. Once
    /// that finds damage, every read and write fails.
    fn watch_for_damage(&self, _after: std::time::Duration) -> Result<()> {
        Ok(())
    }

    /// Keeps its log short, where a reader that is never away for long would let it grow.
    fn empty_log(&self) -> Result<()> {
        Ok(())
    }

    /// If the store has format `from`, takes it to the next, in one commit under the write lock.
    fn migrate(&self, from: u32, migration: Migration) -> Result<()>;
}

pub trait Read: Send + Sync {
    fn get_many(&self, table: Table, keys: &[Key]) -> Result<Vec<Option<Vec<u8>>>>;
    fn scan(&self, table: Table, scan: &Scan) -> Result<Rows>;

    /// The rows that answer each question. A distant store takes one round trip for all.
    fn ask(&self, questions: &[Question]) -> Result<Vec<Rows>> {
        let answer = |question: &Question| match question {
            Question::Scan(table, scan) => self.scan(*table, scan),
            Question::Get(table, keys) => {
                let rows = keys.iter().zip(self.get_many(*table, keys)?);
                Ok(rows.filter_map(|(key, row)| Some((key.clone(), row?))).collect())
            }
        };
        questions.iter().map(answer).collect()
    }

    fn get(&self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.get_many(table, &[key.to_vec()])?.pop().flatten())
    }
}

pub trait Write: Read {
    /// Later reads of this write see them, and others once it is committed.
    fn send(&self, changes: &SortedChanges) -> Result<()>;

    /// All or nothing, and durable when it returns.
    fn commit(self: Box<Self>, changes: Changes) -> Result<()>;
}

/// A write that changes the format, and may be larger than memory.
pub trait Upgrade: Write {
    /// With no checksum looked for or taken off.
    fn scan_as_stored(&self, table: Table, scan: &Scan) -> Result<Rows>;
}

/// Reads the rows of `keys` that are not `known` to be there or missing.
fn fill_in(
    read: &(impl Read + ?Sized),
    table: Table,
    keys: &[Key],
    known: Vec<Option<Option<Vec<u8>>>>,
) -> Result<Vec<Option<Vec<u8>>>> {
    let unknown = keys.iter().zip(&known).filter(|(_, row)| row.is_none());
    let unknown: Vec<Key> = unknown.map(|(key, _)| key.clone()).collect();
    let read = if unknown.is_empty() { Vec::new() } else { read.get_many(table, &unknown)? };
    let mut read = read.into_iter();
    Ok(known.into_iter().map(|row| row.or_else(|| read.next()).flatten()).collect())
}

fn unsealed(table: Table, mut rows: Rows) -> Result<Rows> {
    for (key, row) in &mut rows {
        *row = checksum::unseal(table, key, std::mem::take(row))?;
    }
    Ok(rows)
}

/// The keys from `from` up to, but without, `to`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Scan {
    pub from: Key,
    pub to: Key,
    pub backwards: bool,
    pub most: u32,
}

impl Scan {
    pub fn between(from: Key, to: Key) -> Scan {
        Scan { from, to, backwards: false, most: u32::MAX }
    }

    /// The keys that start with `prefix`.
    pub fn under(prefix: Key) -> Scan {
        // No part of a key starts with this many high bytes: text never has one.
        let to = [prefix.as_slice(), &[u8::MAX; 48]].concat();
        Scan::between(prefix, to)
    }

    pub fn all() -> Scan {
        Scan::under(Key::new())
    }

    pub fn first(self, most: usize) -> Scan {
        Scan { most: most.try_into().unwrap_or(u32::MAX), ..self }
    }

    pub fn last(self, most: usize) -> Scan {
        Scan { backwards: true, ..self.first(most) }
    }

    /// Goes on forwards from just after `key`.
    pub fn after(self, key: &[u8]) -> Scan {
        Scan { from: [key, &[0]].concat(), ..self }
    }
}

impl dyn Read + '_ {
    pub fn row<T: DeserializeOwned>(&self, table: Table, key: &[u8]) -> Result<Option<T>> {
        Ok(self.get(table, key)?.map(|row| from_row(&row)).transpose()?)
    }

    pub fn rows<T: DeserializeOwned>(
        &self,
        table: Table,
        keys: impl IntoIterator<Item = impl KeyPart>,
    ) -> Result<Vec<Option<T>>> {
        let keys: Vec<Key> = keys.into_iter().map(|part| keys::key![part]).collect();
        let rows = if keys.is_empty() { Vec::new() } else { self.get_many(table, &keys)? };
        Ok(rows
            .into_iter()
            .map(|row| row.map(|row| from_row(&row)).transpose())
            .collect::<Result<_, _>>()?)
    }

    /// Like `rows`, with None for each key that is None.
    pub fn rows_where_given<T: DeserializeOwned>(
        &self,
        table: Table,
        keys: impl Iterator<Item = Option<impl KeyPart>>,
    ) -> Result<Vec<Option<T>>> {
        let mut are_given = Vec::new();
        let given = keys.inspect(|key| are_given.push(key.is_some())).flatten();
        let mut found = self.rows(table, given)?.into_iter();
        Ok(are_given.into_iter().map(|is_given| is_given.then(|| found.next()?)?).collect())
    }

    pub fn scan_rows<K: KeyPart, T: DeserializeOwned>(
        &self,
        table: Table,
        scan: &Scan,
    ) -> Result<Vec<(K, T)>> {
        let rows = self.scan(table, scan)?.into_iter();
        rows.map(|(key, row)| Ok((keys::parse(&key)?, from_row(&row)?))).collect()
    }

    /// Goes through any number of rows, a few at a time.
    pub fn for_each_chunk(
        &self,
        table: Table,
        scan: Scan,
        each: &mut dyn FnMut(Rows) -> Result<()>,
    ) -> Result<()> {
        let mut scan = scan.first(table.rows_per_chunk());
        loop {
            let rows = self.scan(table, &scan)?;
            let last = rows.get(table.rows_per_chunk() - 1).map(|(key, _)| key.clone());
            each(rows)?;
            match last {
                Some(last) => scan = scan.after(&last),
                None => return Ok(()),
            }
        }
    }
}

/// Reads every row, and so checks it.
pub fn check_rows(read: &dyn Read) -> Result<()> {
    Table::ALL
        .iter()
        .try_for_each(|table| read.for_each_chunk(*table, Scan::all(), &mut |_| Ok(())))
}

/// Copies every table into an empty store.
pub fn copy(from: &dyn Read, to: &dyn Store) -> Result<()> {
    // The first row goes last, so that half a copy is never taken for a ledger.
    for &table in Table::ALL.iter().rev() {
        from.for_each_chunk(table, Scan::all(), &mut |rows| {
            to.write()?.commit(Changes::of(table, rows))
        })?;
    }
    Ok(())
}
