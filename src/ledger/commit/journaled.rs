//! Commits whose events are in the journal, and whose rows are not yet in the store.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::transaction::Commit;
use super::{Horizon, Writer};
use crate::ledger::journal::Journal;
use crate::ledger::rows::Meta;
use crate::ledger::store::{Changes, Overlay, Read, SortedChanges};
use crate::ledger::{Ledger, SealedParcel};

/// How long those who read the file itself may have to wait for them.
const LONGEST: Duration = Duration::from_millis(1500);
const MOST_BYTES: usize = 48 << 20;
/// About as many as fill the pages that the least commit writes.
const FEW_EVENTS: usize = 256;

#[derive(Clone)]
pub struct Journaled {
    /// The store's version. With any other, it has these changes.
    pub(super) after: u64,
    pub(super) changes: Arc<SortedChanges>,
    pub(super) since: Instant,
}

impl Journaled {
    pub(super) fn none_after(version: u64) -> Journaled {
        Journaled { after: version, changes: Arc::default(), since: Instant::now() }
    }

    /// Many events that change few rows are better stored than written twice.
    pub(super) fn is_worth_adding(&self, changes: &Changes, parcels: &[SealedParcel]) -> bool {
        let events: usize = parcels.iter().map(|parcel| parcel.batch.events).sum();
        events <= FEW_EVENTS.max(changes.len())
            && self.since.elapsed() < LONGEST
            && self.changes.weight_bytes() < MOST_BYTES
    }
}

impl Ledger {
    /// The store, with what it still lacks.
    pub(in crate::ledger) fn read(&self) -> Result<Box<dyn Read + '_>> {
        // In this order, or they could be stored and dropped in between.
        let journaled = self.0.journaled.lock().clone();
        let read = self.0.store.read()?;
        Ok(match journaled {
            Some(it) if it.after == Meta::read(&*read)?.version => {
                Box::new(Overlay(read, it.changes))
            }
            _ => read,
        })
    }

    /// Stores what a crash has left in the journal.
    pub fn recover(&self) -> Result<()> {
        let Some(path) = self.0.store.journal_path() else { return Ok(()) };
        let meta = Meta::read(&*self.0.store.read()?)?;
        if let Some((parcel, clock)) = Journal::missing_from(&path, &meta)? {
            Writer::new(self.clone()).commit(&mut [parcel], Horizon::Clock, clock)?;
        }
        _ = std::fs::remove_file(path);
        Ok(())
    }

    /// For a process that may not write: bills the journal's events in memory.
    pub(in crate::ledger) fn read_journal(&self) -> Result<()> {
        let Some(path) = self.0.store.journal_path() else { return Ok(()) };
        let read = self.0.store.read()?;
        let meta = Meta::read(&*read)?;
        let Some((parcel, clock)) = Journal::missing_from(&path, &meta)? else { return Ok(()) };
        let hosts = crate::model::engine::Hosts::new(0);
        let mut commit = Commit::begin(self, &*read, &hosts, clock)?;
        let left = commit.apply(&mut [parcel], &[], Horizon::Clock)?;
        commit.meta.has_unposted_work |= left.needs_another_commit;
        let changes = Arc::new(commit.finish().1.into_sorted());
        *self.0.journaled.lock() =
            Some(Journaled { changes, ..Journaled::none_after(meta.version) });
        Ok(())
    }
}

impl Writer {
    /// Like `commit`, for a post of which more are coming. It is as durable, and this process
    /// sees it at once. The store gets it with a later commit, as `has_journaled` asks.
    pub fn commit_or_journal(
        &mut self,
        parcels: &mut [SealedParcel],
        horizon: Horizon,
        clock: crate::model::units::Time,
    ) -> Result<()> {
        // The journal holds only events, and the clock that was their horizon.
        self.may_journal = horizon == Horizon::Clock
            && parcels.iter().all(|parcel| parcel.named.is_empty())
            && !(self.needs_probe || self.is_applying_retention() || self.is_correcting());
        let done = self.commit(parcels, horizon, clock);
        self.may_journal = false;
        done
    }

    /// The journal would not bring such work back.
    fn is_correcting(&self) -> bool {
        self.queued.values().any(|work| work.reprice_since.is_some() || work.forget.is_some())
    }

    pub fn has_journaled(&self) -> bool {
        self.ledger.0.journaled.lock().is_some()
    }
}
