//! Makes commits: events and waiting work go through the engine, and all results into the store.

mod admit;
mod draft;
mod forget;
mod held;
mod journaled;
mod notes;
mod rejects;
mod reminders;
mod resources;
mod retention;
mod runs;
mod spreads;
mod sums;
mod sweep;
mod transaction;
mod visits;
mod write;

use std::collections::VecDeque;

use anyhow::Result;

use self::draft::Backoff;
pub use self::forget::Unforgettable;
use self::held::Held;
pub(super) use self::journaled::Journaled;
pub use self::sweep::Sweep;
use self::transaction::Commit;
use super::journal::Journal;
use super::parcel::SealedParcel;
use super::store::{Read, Scan, Table};
use super::{Ledger, Snapshot};
use crate::model::engine::{Head, HostId, HostWork, Hosts, Map, RunId, SegmentId};
use crate::model::units::Time;

/// Bounds the time and memory that waiting work adds to one commit.
const QUEUED_HOSTS_PER_COMMIT: usize = 2500;

/// How far a commit moves the horizon, which never goes back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Horizon {
    /// For files: to the latest `ts`.
    LatestEvent,
    /// For a daemon that is behind: to the latest `ts`, but not past the clock.
    CatchingUp,
    Clock,
}

/// Work that a host is waiting for, beside its events.
#[derive(Clone, Default)]
pub struct QueuedWork {
    advance: bool,
    reprice_since: Option<Time>,
    expire_before: Option<Time>,
    forget: Option<(RunId, Vec<SegmentId>)>,
}

impl QueuedWork {
    fn into_host_work<'a>(self) -> HostWork<'a> {
        let QueuedWork { advance, reprice_since, expire_before, forget } = self;
        HostWork { events: Vec::new(), advance, reprice_since, expire_before, forget }
    }
}

/// A ledger has one of these in each process.
pub struct Writer {
    ledger: Ledger,
    hosts: Hosts,
    /// Only `advance` and dirty blocks are found again after a crash. The rest is asked for anew.
    queued: Map<HostId, QueuedWork>,
    queue_order: VecDeque<HostId>,
    needs_another_commit: bool,
    retention: Option<retention::Pass>,
    needs_probe: bool,
    backoff: Backoff,
    held: Held,
    /// Whether the commit under way may leave its changes in `held`.
    may_hold: bool,
    journal: Option<Journal>,
    /// Whether it may leave them to the journal.
    may_journal: bool,
    billing_is_behind: bool,
}

impl Writer {
    pub fn new(ledger: Ledger) -> Writer {
        Writer {
            hosts: Hosts::new(ledger.options().limits.cache_bytes as usize),
            journal: ledger.0.store.journal_path().filter(|_| !ledger.is_shared()).map(Journal::at),
            may_journal: false,
            ledger,
            queued: Map::default(),
            queue_order: VecDeque::new(),
            needs_another_commit: false,
            retention: None,
            needs_probe: false,
            backoff: Backoff::default(),
            held: Held::default(),
            may_hold: false,
            billing_is_behind: false,
        }
    }

    pub fn cache_bytes(&self) -> usize {
        self.hosts.weight_bytes()
    }

    /// As the last commit left the ledger.
    pub fn billing_is_behind(&self) -> bool {
        self.billing_is_behind
    }

    /// Whether a commit without events has something to do.
    pub fn has_queued_work(&self) -> bool {
        !self.queued.is_empty() || self.needs_another_commit || self.retention.is_some()
    }

    fn queued_work(&mut self, host: HostId) -> &mut QueuedWork {
        self.queued.entry(host).or_insert_with(|| {
            self.queue_order.push_back(host);
            QueuedWork::default()
        })
    }

    /// Has the next commits bill every running span and every host that is up to the horizon.
    pub fn advance_all(&mut self) -> Result<()> {
        let hosts = self.held.read(&self.ledger)?.scan(Table::UnsettledHosts, &Scan::all())?;
        for (key, _) in hosts {
            self.queued_work(super::keys::parse(&key)?).advance = true;
        }
        // The horizon is stored by a commit, even if no host is waiting for it.
        self.needs_another_commit = true;
        Ok(())
    }

    /// Has the next commits settle all retained time from `since` on with today's prices.
    pub fn reprice(&mut self, since: Time) -> Result<()> {
        let ledger = self.ledger.clone();
        for_each_host(&*ledger.read()?, &mut |id, head| {
            if head.settled_through > since || head.hours().any(|hour| hour.end() > since) {
                let queued_work = &mut self.queued_work(id).reprice_since;
                *queued_work = Some(queued_work.map_or(since, |earlier| earlier.min(since)));
            }
            Ok(())
        })
    }

    /// Takes back the mark that made a run a backfill, so that it counts for alerts again.
    pub fn include(&mut self, run: RunId, horizon: Horizon, clock: Time) -> Result<()> {
        self.transact(horizon, clock, &mut [], &mut |commit| {
            commit.open_runs([run].into_iter())?;
            commit.run(run).facts.backfill = false;
            commit.write_runs(std::iter::empty())
        })
    }

    /// Commits until no queued work is left.
    pub fn finish_queued_work(&mut self, horizon: Horizon, clock: Time) -> Result<()> {
        while self.has_queued_work() {
            self.commit(&mut [], horizon, clock)?;
        }
        Ok(())
    }

    /// Makes `parcels` durable, with a share of the waiting work. Events that the ledger refuses
    /// move to their parcel's refusals. After an error the call may be made again.
    pub fn commit(
        &mut self,
        parcels: &mut [SealedParcel],
        horizon: Horizon,
        clock: Time,
    ) -> Result<()> {
        self.transact(horizon, clock, parcels, &mut |_| Ok(()))?;
        self.join_same_work(parcels, horizon, clock)
    }

    /// Like `commit`, for input of which more is coming. Its changes are held
    /// back: nobody else sees them, and they are not durable, while `held_commits` counts them. The next
    /// `commit` sees to that. An error loses all that was held.
    pub fn commit_or_hold(
        &mut self,
        parcels: &mut [SealedParcel],
        horizon: Horizon,
        clock: Time,
    ) -> Result<()> {
        self.may_hold = !self.is_shared();
        let done = self.commit(parcels, horizon, clock);
        self.may_hold = false;
        done
    }

    /// How many of the latest commits are not durable yet.
    pub fn held_commits(&self) -> usize {
        self.held.commits()
    }

    /// The ledger with the commits that are held.
    pub(super) fn snapshot(&self) -> Result<Snapshot<'_>> {
        Snapshot::new(&self.ledger, self.held.read(&self.ledger)?)
    }

    fn transact(
        &mut self,
        horizon: Horizon,
        clock: Time,
        parcels: &mut [SealedParcel],
        also: &mut dyn FnMut(&mut Commit<'_>) -> Result<()>,
    ) -> Result<()> {
        let due = self.queue_order.iter().take(QUEUED_HOSTS_PER_COMMIT);
        let queued: Vec<(HostId, QueuedWork)> =
            due.map(|host| (*host, self.queued[host].clone())).collect();
        let taken = queued.len();
        let mut later = self.queue_order.iter().skip(taken);
        let is_repricing = later.any(|host| self.queued[host].reprice_since.is_some());
        let mut retention = self.retention.clone();
        let done = self.write(parcels, &queued, horizon, clock, &mut |commit, left| {
            commit.meta.has_unposted_work =
                left.needs_another_commit || left.has_reminders || is_repricing;
            // Retention reads rows as they were, so it waits for a commit that changes none.
            if retention.is_some() && commit.changes.is_empty() {
                retention::step(&mut retention, commit, left)?;
            }
            also(commit)
        });
        self.needs_probe = done.is_err();
        if done.is_err() {
            self.held = Held::default();
        }
        // Whether or not a failed commit took effect, the cache may now differ from the store.
        let (meta, left) = done.inspect_err(|_| self.hosts.clear())?;
        self.hosts.make_room(meta.version);
        (self.retention, self.billing_is_behind) = (retention, meta.billing_is_behind());
        self.needs_another_commit = left.needs_another_commit;
        for host in self.queue_order.drain(..taken) {
            self.queued.remove(&host);
        }
        for (host, expire_before) in left.hosts {
            let queued_work = self.queued_work(host);
            queued_work.expire_before = queued_work.expire_before.or(expire_before);
        }
        Ok(())
    }
}

pub(super) fn for_each_host(
    read: &dyn Read,
    each: &mut dyn FnMut(HostId, Head) -> Result<()>,
) -> Result<()> {
    read.for_each_chunk(Table::Hosts, Scan::all(), &mut |rows| {
        rows.iter().try_for_each(|(key, row)| {
            each(super::keys::parse(key)?, crate::model::engine::from_row(row)?)
        })
    })
}
