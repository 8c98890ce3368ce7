//! Lets instances work side by side: hosts are visited on a snapshot, outside the write lock.
//!
//! Under the lock such a draft holds if no other instance has written its hosts, or changed the fate
//! of a run that has open spans on them. Its postings are sums, so they are added to the rows as
//! they are by then. A draft that does not hold is dropped, and the hosts are visited under the lock.

use anyhow::Result;

use super::reminders::first_reminder;
use super::runs::{first_deadline, waiting_hosts_of};
use super::spreads::waiting_spreads;
use super::sums::holding;
use super::transaction::{Commit, Left, PROBE_KEY};
use super::visits::Visits;
use super::{Horizon, QueuedWork};
use crate::ledger::keys::{Grain, KeyPart, RunNumber, RunTimesPlace, key};
use crate::ledger::parcel::SealedParcel;
use crate::ledger::rows::Meta;
use crate::ledger::sharing::TERMS_KEY;
use crate::ledger::store::{Changes, HostsAhead, Locked, Question, Store, Table};
use crate::model::engine::{
    Head, HostId, HostResource, HostWork, Hosts, JobId, Map, RunId, from_row,
};

pub struct Draft {
    visits: Visits,
    /// Those that it looked at, each with its number if it had one.
    runs: Map<RunId, Option<RunNumber>>,
    /// Those whose fate it changed.
    changed_runs: Vec<RunNumber>,
    /// The rows of its known hosts are checked and written before the lock is taken.
    is_ahead: bool,
}

/// Sending hosts ahead takes two more round trips.
const LEAST_HOSTS_AHEAD: usize = if cfg!(test) { 1 } else { 64 };

fn version_of(head: Option<Vec<u8>>) -> Result<u64> {
    Ok(head.map(|row| from_row::<Head>(&row)).transpose()?.map_or(0, |head| head.version))
}

impl Draft {
    pub fn is_wide(&self) -> bool {
        self.visits.versions.len() >= LEAST_HOSTS_AHEAD
    }

    /// Takes the lock after writing the rows of the hosts that were known. None if one of those has
    /// changed since.
    pub fn lock_after_hosts<'a>(
        &mut self,
        store: &'a dyn Store,
        parcels: &[SealedParcel],
    ) -> Result<Option<(Locked<'a>, Vec<Question>)>> {
        self.is_ahead = true;
        let known = self.visits.versions.iter().filter(|(_, version)| **version > 0);
        let (keys, versions): (_, Vec<u64>) = known.map(|(host, it)| (key![*host], *it)).unzip();
        let are_as_expected = &|heads: Vec<_>| {
            Ok(heads.into_iter().map(version_of).collect::<Result<Vec<_>>>()? == versions)
        };
        let changes = self.take_rows_of_known_hosts().into_sorted();
        let questions = questions(parcels, &[], Some(self));
        let locked =
            store.write_after(&HostsAhead { keys, are_as_expected, changes }, &questions)?;
        Ok(locked.map(|locked| (locked, questions)))
    }

    /// With their parts of the runs that have a number already.
    fn take_rows_of_known_hosts(&mut self) -> Changes {
        let Visits { changes, run_times, versions, .. } = &mut self.visits;
        run_times.retain_mut(|(run, host, segment, row)| {
            let Some(number) = self.runs[run].filter(|_| versions[host] > 0) else { return true };
            let key = key![number, RunTimesPlace::Segment(*host, *segment)];
            changes.set(Table::RunTimes, key, row.take());
            false
        });
        std::mem::take(changes)
    }

    /// The hosts whose versions are compared under the lock.
    fn unchecked_hosts(&self) -> impl Iterator<Item = (HostId, u64)> {
        let all = self.visits.versions.iter().map(|(host, version)| (*host, *version));
        all.filter(|(_, version)| !self.is_ahead || *version == 0)
    }

    /// Its hosts are ahead of the store, so they must leave the cache.
    pub fn discard(self, hosts: &Hosts) {
        self.visits.versions.keys().for_each(|host| drop(hosts.evict(*host)));
    }

    fn rows_of_runs<K: KeyPart>(
        &self,
        table: Table,
        keys: impl Iterator<Item = (RunId, K)>,
    ) -> Question {
        Question::get(table, keys.filter_map(|(run, key)| Some(((*self.runs.get(&run)?)?, key))))
    }
}

/// When drafts keep failing, more and more commits go without one.
#[derive(Default)]
pub struct Backoff {
    conflicts_in_a_row: u32,
    commits_to_skip: u32,
}

impl Backoff {
    const MOST_DOUBLINGS: u32 = 4;

    pub fn wants_draft(&mut self) -> bool {
        let wants = self.commits_to_skip == 0;
        self.commits_to_skip = self.commits_to_skip.saturating_sub(1);
        wants
    }

    pub fn note(&mut self, draft_held: bool) {
        self.commits_to_skip = if draft_held { 0 } else { (1 << self.conflicts_in_a_row) - 1 };
        self.conflicts_in_a_row =
            if draft_held { 0 } else { Backoff::MOST_DOUBLINGS.min(self.conflicts_in_a_row + 1) };
    }
}

/// What a commit will read, as far as that is known beforehand. Leaving a row out costs only time.
pub fn questions(
    parcels: &[SealedParcel],
    queued: &[(HostId, QueuedWork)],
    draft: Option<&Draft>,
) -> Vec<Question> {
    let batches = || parcels.iter().map(|parcel| &parcel.batch);
    let hosts = batches().flat_map(|batch| &batch.hosts).map(|host| host.id);
    let mut hosts: Vec<HostId> = hosts.chain(queued.iter().map(|(host, _)| *host)).collect();
    let mut runs: Vec<RunId> = batches().flat_map(|batch| &batch.runs).map(|run| run.id).collect();
    let charges = || batches().flat_map(|batch| &batch.charges).map(|(charge, ..)| charge);
    let mut jobs: Vec<JobId> = charges().map(|charge| charge.job).collect();
    let mut questions = vec![
        Question::Get(Table::Meta, [Meta::KEY, TERMS_KEY, PROBE_KEY].map(Vec::from).into()),
        Question::Scan(Table::Deadlines, first_deadline()),
        Question::Scan(Table::Reminders, first_reminder()),
    ];
    if let Some(draft @ Draft { visits: Visits { postings, .. }, .. }) = draft {
        hosts = draft.unchecked_hosts().map(|(host, _)| host).collect();
        runs.extend(draft.runs.keys());
        jobs.extend(postings.jobs.keys().map(|(job, _)| job));
        let notes = batches().flat_map(|batch| &batch.notes).map(|(run, note)| (*run, note.key()));
        let own_days = batches().flat_map(|batch| batch.run_days.keys());
        let resources = batches().flat_map(|batch| &batch.resources).map(HostResource::key);
        let sums = || {
            let each = itertools::iproduct!(postings.jobs.keys(), Grain::ALL);
            each.map(|((job, block), grain)| (holding(grain, *block), *job))
        };
        let observed =
            itertools::iproduct!(batches().flat_map(|batch| &batch.observed), Grain::ALL);
        let observed = observed.map(|(block, grain)| holding(grain, *block));
        questions.extend([
            Question::Scan(Table::Spreads, waiting_spreads()),
            draft.rows_of_runs(Table::RunNotes, notes),
            Question::get(Table::Charges, charges().map(|charge| charge.key())),
            Question::get(Table::HostResources, resources),
            draft.rows_of_runs(Table::Stages, postings.stages.keys().copied()),
            draft.rows_of_runs(Table::RunDays, postings.days.keys().chain(own_days).copied()),
            Question::get(Table::Buckets, sums().map(|(bucket, _)| bucket).chain(observed)),
            Question::get(Table::JobSums, sums()),
        ]);
        questions.extend(draft.changed_runs.iter().map(|run| waiting_hosts_of(*run)));
    }
    jobs.extend(runs.iter().map(|run| run.job));
    questions.extend([
        Question::get(Table::Hosts, hosts),
        Question::get(Table::Runs, runs),
        Question::get(Table::Jobs, jobs),
    ]);
    questions.retain(|question| !matches!(question, Question::Get(_, keys) if keys.is_empty()));
    questions
}

impl Commit<'_> {
    pub(super) fn draft(
        mut self,
        parcels: &mut [SealedParcel],
        queued: &[(HostId, QueuedWork)],
        horizon: Horizon,
    ) -> Result<Draft> {
        let (visits, _) = self.admit_and_visit(parcels, queued, horizon)?;
        let changed_runs = self.runs_with_another_fate().into_iter().map(|(_, run)| run).collect();
        self.open_runs(visits.runs())?;
        let runs = self.runs.iter().map(|(id, run)| (*id, run.stored_number())).collect();
        Ok(Draft { visits, runs, changed_runs, is_ahead: false })
    }

    /// None if it does not hold. Its hosts have then left the cache, and this commit is spoilt.
    pub(super) fn apply_draft(
        &mut self,
        draft: Draft,
        parcels: &mut [SealedParcel],
        horizon: Horizon,
    ) -> Result<Option<Left>> {
        let (hosts, expected): (Vec<_>, Vec<_>) = draft.unchecked_hosts().unzip();
        let heads = self.read.rows::<Head>(Table::Hosts, hosts)?;
        let versions = heads.iter().map(|head| head.as_ref().map_or(0, |head| head.version));
        let hosts_are_unchanged = versions.eq(expected);

        self.open_named(parcels)?;
        self.open_runs(draft.runs.keys().copied())?;
        // A run that was forgotten meanwhile has lost the number under which its parts were sent.
        let has_lost_number = |(run, number): (&RunId, &Option<RunNumber>)| {
            number.is_some() && self.runs[run].stored_number() != *number
        };
        let parts_are_in_place = !(draft.is_ahead && draft.runs.iter().any(has_lost_number));
        let outlook = self.merge_runs(parcels, horizon)?;
        let Visits { fates, versions, .. } = &draft.visits;
        let mut overtaken = fates
            .iter()
            .filter(|(run, applied)| outlook.fates.get(run).is_some_and(|fate| fate != applied));
        let holds = hosts_are_unchanged
            && parts_are_in_place
            && overtaken.all(|(run, _)| self.put_off(*run));
        // Other instances may have added open spans, on their own hosts, to a run that ends here.
        let others = outlook.waiting_hosts.iter();
        let others: Map<HostId, HostWork<'_>> = others
            .filter(|(host, run)| !versions.contains_key(host) && !self.put_off(*run))
            .map(|(host, _)| (*host, HostWork::default()))
            .collect();
        if !holds || (draft.is_ahead && !others.is_empty()) {
            draft.discard(self.hosts);
            return Ok(None);
        }
        let mut visits = draft.visits;
        self.refresh_hosts(others.keys().copied().collect())?;
        visits.absorb(self.visit(others, &outlook.fates, horizon)?);
        self.fold(visits, outlook.more_are_due, parcels).map(Some)
    }
}
