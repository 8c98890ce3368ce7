//! Commits that an import holds back in memory, so that many reach the store as one.
//!
//! A run's rows are keyed by a hash, so a commit of a few thousand small runs rewrites pages all
//! over the store. Ten such commits together rewrite hardly more. Another thread stores them while
//! the next are made.

use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::{Context, Result, anyhow};

use crate::ledger::Ledger;
use crate::ledger::store::{Changes, Overlay, Read, SortedChanges, Table};

/// As much again may be on its way to the store.
const MOST_BYTES: usize = if cfg!(test) { 30_000 } else { 18 << 20 };
/// Beyond this, most rows are hosts' segments, which gain nothing from waiting.
const MOST_BYTES_PER_RUN: usize = 8 << 10;

struct Storing {
    changes: Arc<SortedChanges>,
    commits: usize,
    thread: JoinHandle<Result<()>>,
}

#[derive(Default)]
pub struct Held {
    changes: SortedChanges,
    commits: usize,
    storing: Option<Storing>,
}

impl Held {
    /// How many of the latest are not known to be durable.
    pub fn commits(&self) -> usize {
        self.commits + self.storing.as_ref().map_or(0, |storing| storing.commits)
    }

    /// The ledger with all that is held.
    pub fn read<'a>(&'a self, ledger: &'a Ledger) -> Result<Box<dyn Read + 'a>> {
        let storing = self.storing.iter().map(|storing| &*storing.changes);
        let cover = |read, changes| -> Box<dyn Read> { Box::new(Overlay(read, changes)) };
        Ok(storing.chain([&self.changes]).fold(ledger.read()?, cover))
    }

    pub fn add(&mut self, ledger: &Ledger, changes: Changes) -> Result<()> {
        self.changes.add(changes.into_sorted());
        self.commits += 1;
        let most_bytes = MOST_BYTES.min(self.changes.count(Table::Runs) * MOST_BYTES_PER_RUN);
        if self.changes.weight_bytes() >= most_bytes {
            self.start_storing(ledger)?;
        }
        Ok(())
    }

    /// Blocks until all is durable.
    pub fn store(&mut self, ledger: &Ledger) -> Result<()> {
        if self.commits > 0 {
            self.start_storing(ledger)?;
        }
        self.wait()
    }

    fn start_storing(&mut self, ledger: &Ledger) -> Result<()> {
        self.wait()?;
        let changes = Arc::new(std::mem::take(&mut self.changes));
        let (ledger, sent) = (ledger.clone(), changes.clone());
        let store = move || {
            let write = ledger.0.store.write()?;
            write.send(&sent)?;
            write.commit(Changes::default())?;
            ledger.0.store.empty_log()
        };
        let thread = std::thread::Builder::new().name("store".to_owned()).spawn(store);
        let thread = thread.context("cannot start the thread that stores an import")?;
        self.storing =
            Some(Storing { changes, commits: std::mem::take(&mut self.commits), thread });
        Ok(())
    }

    fn wait(&mut self) -> Result<()> {
        let Some(storing) = self.storing.take() else { return Ok(()) };
        storing.thread.join().map_err(|_| anyhow!("the thread that stores an import failed"))?
    }
}

/// The store has one writer at a time, so that thread must not outlive this.
impl Drop for Held {
    fn drop(&mut self) {
        _ = self.wait();
    }
}
