//! Takes one commit to the store: its draft, the lock, and writing or holding its changes.

use std::sync::Arc;

use anyhow::Result;

use super::draft::{self, Draft};
use super::journaled::Journaled;
use super::transaction::{Commit, Left};
use super::{Horizon, QueuedWork, Writer};
use crate::ledger::journal::Journal;
use crate::ledger::parcel::SealedParcel;
use crate::ledger::rows::Meta;
use crate::ledger::store::{Overlay, Prefetched, Read, count_conflict};
use crate::model::engine::HostId;
use crate::model::units::Time;

impl Writer {
    /// On a shared ledger, visits the hosts before the lock is taken.
    fn draft(
        &mut self,
        parcels: &mut [SealedParcel],
        queued: &[(HostId, QueuedWork)],
        horizon: Horizon,
        clock: Time,
    ) -> Result<Option<Draft>> {
        let has_hosts =
            !queued.is_empty() || parcels.iter().any(|parcel| !parcel.batch.hosts.is_empty());
        if !(self.is_shared() && has_hosts && self.backoff.wants_draft()) {
            return Ok(None);
        }
        let (read, questions) =
            (self.ledger.0.store.read()?, draft::questions(parcels, queued, None));
        let answers = read.ask(&questions)?;
        let read = Prefetched::new(&*read, questions, answers);
        self.ledger.check_terms(&read)?;
        let commit = Commit::begin(&self.ledger, &read, &self.hosts, clock)?;
        commit.draft(parcels, queued, horizon).map(Some)
    }

    /// `also` adds to the commit, under the lock. Gives the ledger's first row as it was left.
    pub(super) fn write(
        &mut self,
        parcels: &mut [SealedParcel],
        queued: &[(HostId, QueuedWork)],
        horizon: Horizon,
        clock: Time,
        also: &mut dyn FnMut(&mut Commit<'_>, &mut Left) -> Result<()>,
    ) -> Result<(Meta, Left)> {
        if self.may_hold {
            return self.hold(parcels, queued, horizon, clock, also);
        }
        self.held.store(&self.ledger)?;
        let mut draft = self.draft(parcels, queued, horizon, clock)?;
        // Only in a backlog can other hosts wait, and retention changes hosts under the lock.
        let may_go_ahead = horizon == Horizon::CatchingUp && !self.is_applying_retention();
        if let Some(draft) = draft.take_if(|draft| may_go_ahead && draft.is_wide()) {
            let done = self.write_hosts_first(draft, parcels, horizon, clock, also)?;
            self.backoff.note(done.is_some());
            match done {
                Some(done) => return Ok(done),
                None => count_conflict(),
            }
        }
        let ledger = &self.ledger;
        let questions =
            ledger.is_shared().then(|| draft::questions(parcels, queued, draft.as_ref()));
        let questions = questions.unwrap_or_default();
        let (write, answers) = ledger.0.store.write_asking(&questions)?;
        let prefetched = Prefetched::new(&*write, questions, answers);
        let version = Meta::read(&prefetched)?.version;
        let journaled = ledger.0.journaled.lock().clone().filter(|it| it.after == version);
        let mut journaled = journaled.unwrap_or_else(|| Journaled::none_after(version));
        let overlay = Overlay(&*write, &*journaled.changes);
        let read: &dyn Read = if ledger.is_shared() { &prefetched } else { &overlay };
        if ledger.is_shared() {
            ledger.check_terms(read)?;
        }
        let begin = || Commit::begin(ledger, read, &self.hosts, clock);
        let (mut commit, mut drafted) = (begin()?, None);
        if let Some(draft) = draft {
            drafted = commit.apply_draft(draft, parcels, horizon)?;
            self.backoff.note(drafted.is_some());
            if drafted.is_none() {
                count_conflict();
                commit = begin()?;
            }
        }
        let mut left = drafted.map_or_else(|| commit.apply(parcels, queued, horizon), Ok)?;
        also(&mut commit, &mut left)?;
        commit.probe(self.needs_probe)?;
        let (meta, changes) = commit.finish();
        drop(prefetched);
        let may_journal = self.may_journal
            && journaled.is_worth_adding(&changes, parcels)
            && parcels.iter().all(|parcel| parcel.refusals.count == 0);
        if let Some(journal) = self.journal.as_mut().filter(|_| may_journal) {
            journal.append((meta.id, version), clock, parcels)?;
            Arc::make_mut(&mut journaled.changes).add(changes.into_sorted());
            *ledger.0.journaled.lock() = Some(journaled);
            return Ok((meta, left));
        }
        if !(changes.is_empty() && journaled.changes.is_empty()) {
            write.send(&journaled.changes)?;
            write.commit(changes)?;
        }
        *ledger.0.journaled.lock() = None;
        self.journal.iter_mut().for_each(Journal::clear);
        Ok((meta, left))
    }

    /// Holds the lock only for the rows that hosts have in common. None if the draft does not hold.
    fn write_hosts_first(
        &self,
        mut draft: Draft,
        parcels: &mut [SealedParcel],
        horizon: Horizon,
        clock: Time,
        also: &mut dyn FnMut(&mut Commit<'_>, &mut Left) -> Result<()>,
    ) -> Result<Option<(Meta, Left)>> {
        let locked = draft.lock_after_hosts(&*self.ledger.0.store, parcels)?;
        let Some(((write, answers), questions)) = locked else {
            draft.discard(&self.hosts);
            return Ok(None);
        };
        let read = Prefetched::new(&*write, questions, answers);
        self.ledger.check_terms(&read)?;
        let mut commit = Commit::begin(&self.ledger, &read, &self.hosts, clock)?;
        let Some(mut left) = commit.apply_draft(draft, parcels, horizon)? else { return Ok(None) };
        also(&mut commit, &mut left)?;
        commit.probe(self.needs_probe)?;
        // The hosts' rows count as a change, so the ledger's version must move on.
        commit.meta.write(&mut commit.changes);
        let (meta, changes) = commit.finish();
        drop(read);
        write.commit(changes)?;
        Ok(Some((meta, left)))
    }

    /// An embedded ledger has no other writer, so this needs no lock.
    fn hold(
        &mut self,
        parcels: &mut [SealedParcel],
        queued: &[(HostId, QueuedWork)],
        horizon: Horizon,
        clock: Time,
        also: &mut dyn FnMut(&mut Commit<'_>, &mut Left) -> Result<()>,
    ) -> Result<(Meta, Left)> {
        let read = self.held.read(&self.ledger)?;
        let mut commit = Commit::begin(&self.ledger, &*read, &self.hosts, clock)?;
        commit.is_watched = false;
        let mut left = commit.apply(parcels, queued, horizon)?;
        also(&mut commit, &mut left)?;
        let (meta, changes) = commit.finish();
        drop(read);
        self.held.add(&self.ledger, changes)?;
        Ok((meta, left))
    }
}
