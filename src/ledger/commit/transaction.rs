//! One commit, from its parcels to the rows that it changes.

use anyhow::Result;

use super::reminders::Reminders;
use super::runs::Open;
use super::visits::Visits;
use super::{Horizon, QueuedWork};
use crate::ledger::Ledger;
use crate::ledger::keys::{RunTimesPlace, key};
use crate::ledger::parcel::SealedParcel;
use crate::ledger::rows::{JobRow, Meta, RunRow};
use crate::ledger::store::{Changes, Read, Table};
use crate::model::engine::{Day, HostId, HostWork, Hosts, JobId, Map, RunId, RunTimes};
use crate::model::units::Time;

pub const PROBE_KEY: &[u8] = b"probe";

pub struct Commit<'a> {
    pub ledger: &'a Ledger,
    pub read: &'a dyn Read,
    pub hosts: &'a Hosts,
    pub clock: Time,
    /// With the version that this commit will have.
    pub meta: Meta,
    meta_before: Meta,
    pub changes: Changes,
    pub runs: Map<RunId, Open<RunRow>>,
    pub jobs: Map<JobId, Open<JobRow>>,
    pub reminders: Reminders,
    /// Whether anybody may be following which runs change.
    pub is_watched: bool,
}

/// What later commits still have to do.
pub struct Left {
    /// Each with the cutoff, if it has facts to drop.
    pub hosts: Vec<(HostId, Option<Time>)>,
    /// Deadlines have come, or spreads are waiting.
    pub needs_another_commit: bool,
    /// Some runs' fates are put off until later.
    pub has_reminders: bool,
}

impl<'a> Commit<'a> {
    pub fn begin(
        ledger: &'a Ledger,
        read: &'a dyn Read,
        hosts: &'a Hosts,
        clock: Time,
    ) -> Result<Commit<'a>> {
        let mut meta = Meta::read(read)?;
        meta.version += 1;
        let (changes, runs, jobs, reminders) = Default::default();
        Ok(Commit {
            ledger,
            read,
            hosts,
            clock,
            meta: Meta {
                run_silence_ms: ledger.options().accounting.run_silence_ms,
                ..meta.clone()
            },
            meta_before: meta,
            changes,
            runs,
            jobs,
            reminders,
            is_watched: true,
        })
    }

    pub fn apply(
        &mut self,
        parcels: &mut [SealedParcel],
        queued: &[(HostId, QueuedWork)],
        horizon: Horizon,
    ) -> Result<Left> {
        let (visits, more_are_due) = self.admit_and_visit(parcels, queued, horizon)?;
        self.fold(visits, more_are_due, parcels)
    }

    /// Also says whether more runs' deadlines have come than it could take.
    pub(super) fn admit_and_visit(
        &mut self,
        parcels: &mut [SealedParcel],
        queued: &[(HostId, QueuedWork)],
        horizon: Horizon,
    ) -> Result<(Visits, bool)> {
        let named = parcels.iter().flat_map(|parcel| &parcel.batch.hosts).map(|host| host.id);
        self.refresh_hosts(named.collect())?;
        self.admit(parcels)?;
        let outlook = self.merge_runs(parcels, horizon)?;
        let queued = queued.iter().map(|(host, work)| (*host, work.clone().into_host_work()));
        let mut works: Map<HostId, HostWork<'_>> = queued.collect();
        for events in parcels.iter().flat_map(|parcel| parcel.batch.by_host()) {
            works.entry(events.host.id).or_default().events.push(events);
        }
        for (host, run) in outlook.waiting_hosts {
            if !works.contains_key(&host) && !self.put_off(run) {
                works.insert(host, HostWork::default());
            }
        }
        let without_events = works.iter().filter(|(_, work)| work.events.is_empty());
        self.refresh_hosts(without_events.map(|(host, _)| *host).collect())?;
        Ok((self.visit(works, &outlook.fates, horizon)?, outlook.more_are_due))
    }

    /// Adds the visits, and all that is about no host, to the rows that hosts have in common.
    pub(super) fn fold(
        &mut self,
        visits: Visits,
        more_are_due: bool,
        parcels: &mut [SealedParcel],
    ) -> Result<Left> {
        self.open_runs(visits.runs())?;
        for (run, host, segment, row) in visits.run_times {
            let key = key![self.number(run), RunTimesPlace::Segment(host, segment)];
            self.changes.set(Table::RunTimes, key, row);
        }
        let mut postings = visits.postings;
        self.changes.append(visits.changes);
        self.changes.append(visits.changes_of_new);
        self.meta.hosts += visits.new_hosts;
        self.meta.unbilled_hosts =
            self.meta.unbilled_hosts.saturating_add_signed(visits.unbilled_hosts);
        self.archive(visits.archived)?;
        self.merge_notes(parcels)?;
        self.merge_charges(parcels, &mut postings)?;
        let spreads_are_left = self.post_spreads(&mut postings)?;
        self.post(postings, parcels)?;
        self.merge_resources(parcels)?;
        self.keep_rejects(parcels)?;
        for (table, name, value) in parcels.iter().flat_map(|parcel| &parcel.named) {
            let value = (!value.is_empty()).then(|| value.clone());
            self.changes.set(*table, name.as_bytes().to_vec(), value);
        }
        Ok(Left {
            hosts: visits.unfinished,
            needs_another_commit: more_are_due || spreads_are_left,
            has_reminders: self.reminders.are_left,
        })
    }

    fn archive(&mut self, all_times: Map<RunId, RunTimes>) -> Result<()> {
        let keys = all_times.keys().map(|run| (*run, RunTimesPlace::Archive));
        let stored = self.rows_of_runs::<_, RunTimes>(Table::RunTimes, keys)?;
        for ((run, mut run_times), stored) in all_times.into_iter().zip(stored) {
            run_times.merge(stored.unwrap_or_default());
            run_times.tries.sort_unstable();
            let key = key![self.number(run), RunTimesPlace::Archive];
            self.changes.put_row(Table::RunTimes, key, &run_times);
        }
        Ok(())
    }

    /// After a failure, a commit also writes some ballast, so that its success shows that there is
    /// room again. The next one removes it.
    pub fn probe(&mut self, after_failure: bool) -> Result<()> {
        if after_failure {
            let ballast = std::iter::repeat_with(|| fastrand::u8(..)).take(256 << 10).collect();
            self.changes.put(Table::Meta, PROBE_KEY.to_vec(), ballast);
        } else if self.read.get(Table::Meta, PROBE_KEY)?.is_some() {
            self.changes.delete(Table::Meta, PROBE_KEY.to_vec());
        }
        Ok(())
    }

    /// Its first row, and its changes, which are none if there was nothing to do.
    pub fn finish(mut self) -> (Meta, Changes) {
        if !self.changes.is_empty() || self.meta != self.meta_before {
            let first = self.meta.first_write.get_or_insert(self.clock);
            *first = Day::of(self.clock).start().min(*first);
            self.meta.write(&mut self.changes);
        }
        (self.meta, self.changes)
    }
}
