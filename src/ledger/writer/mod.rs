//! Makes commits: events and waiting work go through the engine, and all results into the store.

mod admit;
mod commit;
mod forget;
mod retention;
mod runs;
mod spreads;
mod sums;
mod sweep;

use std::collections::VecDeque;

use anyhow::Result;

use self::commit::Commit;
pub use self::forget::Unforgettable;
pub use self::sweep::Sweep;
use super::Ledger;
use super::parcel::SealedParcel;
use super::store::{Read, Scan, Table};
use crate::engine::{Errand, Head, HostId, Hosts, Map, PageId, RunId};
use crate::units::Time;

/// Bounds the time and memory that waiting work adds to one commit.
const CHORES_PER_COMMIT: usize = 2500;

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
struct Chore {
    advance: bool,
    reprice_since: Option<Time>,
    expire_before: Option<Time>,
    forget: Option<(RunId, Vec<PageId>)>,
}

impl Chore {
    fn into_errand<'a>(self) -> Errand<'a> {
        let Chore { advance, reprice_since, expire_before, forget } = self;
        Errand { events: Vec::new(), advance, reprice_since, expire_before, forget }
    }
}

/// A ledger has one of these in each process.
pub struct Writer {
    ledger: Ledger,
    hosts: Hosts,
    /// Only `advance` and dirty blocks are found again after a crash. The rest is asked for anew.
    chores: Map<HostId, Chore>,
    chore_order: VecDeque<HostId>,
    needs_another_commit: bool,
    retention: Option<retention::Pass>,
    needs_probe: bool,
}

impl Writer {
    pub fn new(ledger: Ledger) -> Writer {
        Writer {
            hosts: Hosts::new(ledger.options().limits.cache_bytes as usize),
            ledger,
            chores: Map::default(),
            chore_order: VecDeque::new(),
            needs_another_commit: false,
            retention: None,
            needs_probe: false,
        }
    }

    pub fn cache_bytes(&self) -> usize {
        self.hosts.weight_bytes()
    }

    /// Whether a commit without events has something to do.
    pub fn has_chores(&self) -> bool {
        !self.chores.is_empty() || self.needs_another_commit || self.retention.is_some()
    }

    fn chore(&mut self, host: HostId) -> &mut Chore {
        self.chores.entry(host).or_insert_with(|| {
            self.chore_order.push_back(host);
            Chore::default()
        })
    }

    /// Has the next commits bill every running span and every host that is up to the horizon.
    pub fn advance_all(&mut self) -> Result<()> {
        let ledger = self.ledger.clone();
        let hosts = ledger.0.store.read()?.scan(Table::UnsettledHosts, &Scan::all())?;
        for (key, _) in hosts {
            self.chore(super::keys::parse(&key)?).advance = true;
        }
        // The horizon is stored by a commit, even if no host is waiting for it.
        self.needs_another_commit = true;
        Ok(())
    }

    /// Has the next commits settle all retained time from `since` on with today's prices.
    pub fn reprice(&mut self, since: Time) -> Result<()> {
        let ledger = self.ledger.clone();
        for_each_host(&*ledger.0.store.read()?, &mut |id, head| {
            if head.settled_through > since || head.hours().any(|hour| hour.end() > since) {
                let chore = &mut self.chore(id).reprice_since;
                *chore = Some(chore.map_or(since, |earlier| earlier.min(since)));
            }
            Ok(())
        })
    }

    /// Commits until no chore is left.
    pub fn finish_chores(&mut self, horizon: Horizon, clock: Time) -> Result<()> {
        while self.has_chores() {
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
        self.transact(horizon, clock, parcels, &mut |_| Ok(()))
    }

    fn transact(
        &mut self,
        horizon: Horizon,
        clock: Time,
        parcels: &mut [SealedParcel],
        also: &mut dyn FnMut(&mut Commit<'_>) -> Result<()>,
    ) -> Result<()> {
        let ledger = self.ledger.clone();
        let due = self.chore_order.iter().take(CHORES_PER_COMMIT);
        let chores: Vec<(HostId, Chore)> =
            due.map(|host| (*host, self.chores[host].clone())).collect();
        let taken = chores.len();
        let mut retention = self.retention.clone();
        let done = ledger.begin_write().and_then(|write| {
            let mut commit = Commit::begin(&ledger, &*write, &self.hosts, clock)?;
            let mut left = commit.apply(parcels, chores, horizon)?;
            // Retention reads rows as they were, so it waits for a commit that changes none.
            if retention.is_some() && commit.changes.is_empty() {
                retention::step(&mut retention, &mut commit, &mut left)?;
            }
            also(&mut commit)?;
            commit.probe(self.needs_probe)?;
            let (version, changes) = commit.finish();
            if !changes.is_empty() {
                write.commit(changes)?;
            }
            Ok((version, left))
        });
        self.needs_probe = done.is_err();
        // Whether or not a failed commit took effect, the cache may now differ from the store.
        let (version, left) = done.inspect_err(|_| self.hosts.clear())?;
        self.hosts.make_room(version);
        self.retention = retention;
        self.needs_another_commit = left.needs_another_commit;
        for host in self.chore_order.drain(..taken) {
            self.chores.remove(&host);
        }
        for (host, expire_before) in left.hosts {
            let chore = self.chore(host);
            chore.expire_before = chore.expire_before.or(expire_before);
        }
        Ok(())
    }
}

pub(super) fn for_each_host(
    read: &dyn Read,
    each: &mut dyn FnMut(HostId, Head) -> Result<()>,
) -> Result<()> {
    read.for_each_page(Table::Hosts, Scan::all(), &mut |rows| {
        rows.iter().try_for_each(|(key, row)| {
            each(super::keys::parse(key)?, crate::engine::from_row(row)?)
        })
    })
}
