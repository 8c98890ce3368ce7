//! A real store that fails at random at each step of a commit.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Result, ensure};
use parking_lot::Mutex;

use crate::ledger::keys::Key;
use crate::ledger::store::format::Migration;
use crate::ledger::store::{
    Changes, HostsAhead, Locked, Question, Read, Scan, SortedChanges, Store, Table, Write,
};

pub const INJECTED: &str = "an injected fault";

#[derive(Default)]
pub struct Faults {
    pub rng: Mutex<fastrand::Rng>,
    pub is_on: AtomicBool,
    /// Runs once, just before the next writer takes the lock, as another instance might.
    pub overtaker: Mutex<Option<Box<dyn FnOnce() + Send>>>,
}

impl Faults {
    fn strike(&self, one_in: u32) -> Result<()> {
        ensure!(!self.is_on.load(Relaxed) || self.rng.lock().u32(..one_in) > 0, INJECTED);
        Ok(())
    }
}

pub struct Faulty<T> {
    pub inner: T,
    pub faults: Arc<Faults>,
    /// Lets several writers take turns on one store, as instances on a shared database do.
    pub is_shared: bool,
}

impl Faulty<Arc<dyn Store>> {
    fn let_overtake(&self) -> Result<()> {
        let overtaker = self.faults.overtaker.lock().take();
        overtaker.into_iter().for_each(|overtake| overtake());
        self.faults.strike(30)
    }

    fn wrap<'a>(&self, inner: Box<dyn Write + 'a>) -> Box<dyn Write + 'a> {
        Box::new(Faulty { inner, faults: self.faults.clone(), is_shared: self.is_shared })
    }
}

impl Store for Faulty<Arc<dyn Store>> {
    fn read(&self) -> Result<Box<dyn Read + '_>> {
        self.inner.read()
    }

    fn write(&self) -> Result<Box<dyn Write + '_>> {
        self.let_overtake()?;
        Ok(self.wrap(self.inner.write()?))
    }

    fn write_after(
        &self,
        ahead: &HostsAhead<'_>,
        questions: &[Question],
    ) -> Result<Option<Locked<'_>>> {
        self.let_overtake()?;
        let locked = self.inner.write_after(ahead, questions)?;
        Ok(locked.map(|(write, answers)| (self.wrap(write), answers)))
    }

    fn is_shared(&self) -> bool {
        self.is_shared
    }

    fn journal_path(&self) -> Option<std::path::PathBuf> {
        self.inner.journal_path()
    }

    fn migrate(&self, from: u32, migration: Migration) -> Result<()> {
        self.inner.migrate(from, migration)
    }
}

impl Read for Faulty<Box<dyn Write + '_>> {
    fn get_many(&self, table: Table, keys: &[Key]) -> Result<Vec<Option<Vec<u8>>>> {
        self.faults.strike(400)?;
        self.inner.get_many(table, keys)
    }

    fn scan(&self, table: Table, scan: &Scan) -> Result<Vec<(Key, Vec<u8>)>> {
        self.faults.strike(100)?;
        self.inner.scan(table, scan)
    }
}

impl Write for Faulty<Box<dyn Write + '_>> {
    fn send(&self, changes: &SortedChanges) -> Result<()> {
        self.faults.strike(100)?;
        self.inner.send(changes)
    }

    fn commit(self: Box<Self>, changes: Changes) -> Result<()> {
        self.faults.strike(15)?;
        self.inner.commit(changes)?;
        // The commit took effect, and its caller does not learn of it.
        self.faults.strike(15)
    }
}
