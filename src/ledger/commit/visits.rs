//! The engine's part of a commit: each host is visited on its own, on all cores.

use anyhow::Result;
use parking_lot::Mutex;
use rayon::prelude::*;

use super::Horizon;
use super::transaction::Commit;
use crate::ledger::host_rows::{StoredHostRows, loose_segments_of, place_of};
use crate::ledger::store::{Changes, Question, Table};
use crate::model::engine::{
    Context, Fate, Head, HostChanges, HostId, HostWork, Map, Postings, RunId, RunTimes, SegmentId,
    Set,
};
use crate::model::units::Time;

/// Shared out among the hosts of a commit, so that one event that dirties a month is drained in
/// steps.
const BLOCKS_PER_COMMIT: usize = 16_384;
const LEAST_BLOCKS_PER_HOST: usize = 8;

/// What came of visiting some hosts, and what that rested on.
#[derive(Default)]
pub struct Visits {
    /// The rows of the hosts that were known, and of the new ones.
    pub changes: Changes,
    pub changes_of_new: Changes,
    pub postings: Postings,
    pub run_times: Vec<(RunId, HostId, SegmentId, Option<Vec<u8>>)>,
    pub archived: Map<RunId, RunTimes>,
    /// Each with the cutoff, if it has facts to drop.
    pub unfinished: Vec<(HostId, Option<Time>)>,
    pub new_hosts: u64,
    pub unbilled_hosts: i64,
    /// Each host's version before its visit.
    pub versions: Map<HostId, u64>,
    /// The fates by which spans without a stop were left ended, or running.
    pub fates: Set<(RunId, Fate)>,
}

impl Visits {
    /// Those whose rows it changes.
    pub fn runs(&self) -> impl Iterator<Item = RunId> {
        let with_times = self.run_times.iter().map(|(run, ..)| run).chain(self.archived.keys());
        with_times.chain(self.postings.runs.keys()).copied()
    }

    pub fn absorb(&mut self, other: Visits) {
        self.changes.append(other.changes);
        self.changes_of_new.append(other.changes_of_new);
        self.postings.absorb(other.postings);
        for (run, run_times) in other.archived {
            self.archived.entry(run).or_default().merge(run_times);
        }
        self.run_times.extend(other.run_times);
        self.unfinished.extend(other.unfinished);
        self.new_hosts += other.new_hosts;
        self.unbilled_hosts += other.unbilled_hosts;
        self.versions.extend(other.versions);
        self.fates.extend(other.fates);
    }
}

impl Commit<'_> {
    /// On a shared store: drops the cached hosts that another instance has changed since, and asks
    /// at once for all that loading the others will read.
    pub(super) fn refresh_hosts(&self, hosts: Vec<HostId>) -> Result<()> {
        if !self.ledger.is_shared() {
            return Ok(());
        }
        self.read.ask(&[Question::get(Table::Hosts, hosts.iter().copied())])?;
        let heads = self.read.rows::<Head>(Table::Hosts, hosts.iter().copied())?;
        let mut cold = Set::default();
        for (host, head) in hosts.into_iter().zip(heads) {
            if self.hosts.version(host) != Some(head.as_ref().map_or(0, |head| head.version)) {
                self.hosts.evict(host);
                cold.extend(head.map(|_| host));
            }
        }
        let loose =
            cold.iter().map(|host| Question::Scan(Table::LooseSpans, loose_segments_of(*host)));
        let histories = Question::get(Table::HostHistories, cold.iter().copied());
        self.read.ask(&loose.chain([histories]).collect::<Vec<_>>()).map(drop)
    }

    pub(super) fn visit(
        &self,
        works: Map<HostId, HostWork<'_>>,
        fates: &Map<RunId, Fate>,
        horizon: Horizon,
    ) -> Result<Visits> {
        let (host_rows, hosts) = (StoredHostRows(self.read), self.hosts);
        let tariffs = self.ledger.tariffs(self.read, self.meta.tariffs)?;
        let context = Context {
            host_rows: &host_rows,
            fates,
            tariffs: &tariffs,
            bills_use: tariffs.iter().any(|tariff| tariff.bills_use()),
            tariff: self.ledger.0.tariff,
            max_silence_ms: self.ledger.options().accounting.max_silence_ms,
            horizon: self.meta.horizon,
            clock: self.clock,
            commit: self.meta.version,
            blocks_per_host: (BLOCKS_PER_COMMIT / works.len().max(1)).max(LEAST_BLOCKS_PER_HOST),
            defers_later_blocks: matches!(horizon, Horizon::LatestEvent),
        };
        let threads = rayon::current_num_threads().min(works.len().div_ceil(16));
        let queue = Mutex::new(works.into_iter());
        let work = |_| -> Result<Visits> {
            let (mut updated, mut visits) = (HostChanges::default(), Visits::default());
            while let Some((id, work)) = { queue.lock().next() } {
                let mut host = hosts.take(id, context.max_silence_ms, &host_rows)?;
                visits.versions.insert(id, host.head.version);
                if host.is_new() && work.events.is_empty() {
                    continue;
                }
                let is_new = host.is_new();
                visits.new_hosts += u64::from(is_new);
                host.update(&work, &context, &mut updated)?;
                let has_more =
                    |cutoff: &Time| host.head.oldest_write.is_some_and(|at| at < *cutoff);
                let expire_before = work.expire_before.filter(has_more);
                if host.head.has_dirty_blocks() || expire_before.is_some() {
                    visits.unfinished.push((id, expire_before));
                }
                visits.fates.extend(host.applied_fates());
                hosts.put_back(host, context.commit);
                let changes = if is_new { &mut visits.changes_of_new } else { &mut visits.changes };
                for change in updated.changes.drain(..) {
                    let (table, key) = place_of(change.host, change.row);
                    changes.set(table, key, change.value);
                }
            }
            let HostChanges { postings, run_times, archived, unbilled_hosts, .. } = updated;
            Ok(Visits { postings, run_times, archived, unbilled_hosts, ..visits })
        };
        let done: Vec<_> =
            (0..threads).into_par_iter().with_max_len(1).map(work).collect::<Result<_>>()?;
        let mut all = Visits::default();
        done.into_iter().for_each(|visits| all.absorb(visits));
        Ok(all)
    }
}
