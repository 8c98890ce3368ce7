//! The rows of runs and jobs in a commit: their facts, their fates and their lists.

use anyhow::Result;
use itertools::Itertools;
use serde::de::DeserializeOwned;

use super::Horizon;
use super::transaction::Commit;
use crate::ledger::keys::{self, KeyPart, RunNumber, RunTimesPlace, key};
use crate::ledger::parcel::SealedParcel;
use crate::ledger::rows::{JobRow, RunRow};
use crate::ledger::store::{Question, Read, Scan, Table};
use crate::model::engine::{Day, Fate, HostId, JobId, Map, RunFacts, RunId, RunTimes, Sum};
use crate::model::units::Time;

const DEADLINES_PER_COMMIT: usize = 2000;
const CHANGED_RUNS_PER_JOB: usize = 32;

/// What a commit's events and its horizon mean for the spans that have no stop.
pub struct Outlook {
    /// Of each run that is open.
    pub fates: Map<RunId, Fate>,
    /// Those with such spans of a run whose fate has changed, each with that run.
    pub waiting_hosts: Vec<(HostId, RunId)>,
    /// More deadlines have come than one commit takes.
    pub more_are_due: bool,
}

/// Unlike the deadlines that are due, this can be asked for before the horizon is known.
pub fn first_deadline() -> Scan {
    Scan::all().first(1)
}

pub fn waiting_hosts_of(run: RunNumber) -> Question {
    Question::Scan(Table::RunTimes, Scan::under(key![run, RunTimesPlace::LOOSE]))
}

/// A row that a commit has read, and may change.
pub struct Open<T> {
    pub before: Option<Box<T>>,
    pub row: Box<T>,
}

impl<T: Default + PartialEq> Open<T> {
    fn is_changed(&self) -> bool {
        self.before.as_ref().map_or_else(|| *self.row != T::default(), |before| *before != self.row)
    }
}

fn open<K: KeyPart + Copy + Ord + std::hash::Hash, T: DeserializeOwned + Default + Clone>(
    read: &dyn Read,
    table: Table,
    open: &mut Map<K, Open<T>>,
    wanted: impl Iterator<Item = K>,
) -> Result<()> {
    let mut wanted: Vec<K> = wanted.filter(|key| !open.contains_key(key)).collect();
    wanted.sort_unstable();
    wanted.dedup();
    let rows = read.rows::<Box<T>>(table, wanted.iter().copied())?;
    let opened =
        rows.into_iter().map(|before| Open { row: before.clone().unwrap_or_default(), before });
    open.extend(wanted.into_iter().zip(opened));
    Ok(())
}

impl Open<RunRow> {
    /// None if no row under it is stored.
    pub fn stored_number(&self) -> Option<RunNumber> {
        self.before.as_ref()?.number
    }
}

impl JobRow {
    pub(super) fn name(&mut self, namespace: &str, job: &str) {
        if self.namespace.is_empty() {
            (self.namespace, self.job) = (namespace.to_owned(), job.to_owned());
        }
    }

    fn note_change(&mut self, run: RunId, version: u64, is_watched: bool) {
        self.version = version;
        if !is_watched {
            return (self.changed_runs, self.forgotten_through) = (Vec::new(), version);
        }
        self.changed_runs.retain(|(_, known)| *known != run.run);
        self.changed_runs.push((version, run.run));
        if self.changed_runs.len() > CHANGED_RUNS_PER_JOB {
            self.forgotten_through = self.changed_runs.remove(0).0;
        }
    }
}

impl Commit<'_> {
    pub(super) fn open_runs(&mut self, runs: impl Iterator<Item = RunId>) -> Result<()> {
        open(self.read, Table::Runs, &mut self.runs, runs)
    }

    pub(super) fn open_jobs(&mut self, jobs: impl Iterator<Item = JobId>) -> Result<()> {
        open(self.read, Table::Jobs, &mut self.jobs, jobs)
    }

    /// Rows under opened runs. Those of a run that is new are not looked for.
    pub(super) fn rows_of_runs<K: KeyPart, T: DeserializeOwned>(
        &self,
        table: Table,
        keys: impl Iterator<Item = (RunId, K)>,
    ) -> Result<Vec<Option<T>>> {
        let numbered = keys.map(|(run, key)| self.runs[&run].stored_number().map(|it| (it, key)));
        self.read.rows_where_given(table, numbered)
    }

    /// For writing a row under an opened run.
    pub(super) fn number(&mut self, run: RunId) -> RunNumber {
        let row = &mut self.runs.get_mut(&run).expect("runs are opened first").row;
        *row.number.get_or_insert_with(|| self.meta.last_run.advance())
    }

    /// Panics unless it has been opened.
    pub(super) fn run(&mut self, run: RunId) -> &mut RunRow {
        &mut self.runs.get_mut(&run).expect("runs are opened first").row
    }

    pub(super) fn job(&mut self, job: JobId) -> &mut JobRow {
        &mut self.jobs.get_mut(&job).expect("jobs are opened first").row
    }

    /// Opens the runs and jobs that the events name. Gives the jobs, in order of arrival.
    pub(super) fn open_named(&mut self, parcels: &[SealedParcel]) -> Result<Vec<JobId>> {
        self.open_runs(parcels.iter().flat_map(|parcel| &parcel.batch.runs).map(|run| run.id))?;
        let named = parcels.iter().flat_map(|parcel| {
            let charged = parcel.batch.charges.iter().map(|(charge, ..)| charge.job);
            parcel.batch.runs.iter().map(|run| run.id.job).chain(charged)
        });
        let named: Vec<JobId> = named.unique().collect();
        self.open_jobs(named.iter().copied())?;
        Ok(named)
    }

    /// Moves the horizon, merges what the events say about whole runs, and works out their fates.
    pub(super) fn merge_runs(
        &mut self,
        parcels: &[SealedParcel],
        horizon: Horizon,
    ) -> Result<Outlook> {
        let latest =
            parcels.iter().filter_map(|parcel| parcel.batch.latest).max().unwrap_or_default();
        self.meta.horizon = self.meta.horizon.max(match horizon {
            Horizon::LatestEvent => latest,
            Horizon::CatchingUp => latest.min(self.clock),
            Horizon::Clock => self.clock,
        });
        for run in parcels.iter().flat_map(|parcel| &parcel.batch.runs) {
            let row = self.run(run.id);
            if row.run.is_empty() {
                row.run = run.name.run.to_string();
            }
            row.facts.merge(&run.facts);
            let job = self.job(run.id.job);
            job.name(&run.name.namespace, &run.name.job);
            job.latest = job.latest.max(run.facts.heard.map(|(_, last)| last));
        }
        self.open_reminded_runs(horizon)?;
        let more_are_due = self.open_due_runs()? || self.reminders.more_are_due;
        let fates = self.apply_fates();
        Ok(Outlook { fates, waiting_hosts: self.waiting_hosts()?, more_are_due })
    }

    /// Opens the runs whose deadline may have come. True if there are more.
    fn open_due_runs(&mut self) -> Result<bool> {
        let first = self.read.scan_rows::<Time, ()>(Table::Deadlines, &first_deadline())?;
        if first.first().is_none_or(|(deadline, ())| *deadline > self.meta.horizon) {
            return Ok(false);
        }
        let due =
            Scan::between(Vec::new(), key![self.meta.horizon + 1]).first(DEADLINES_PER_COMMIT);
        let due = self.read.scan_rows::<(Time, RunId), ()>(Table::Deadlines, &due)?;
        self.open_runs(due.iter().map(|((_, run), ())| *run))?;
        for ((deadline, run), ()) in &due {
            self.changes.delete(Table::Deadlines, key![*deadline, *run]);
            self.run(*run).deadline = None;
        }
        Ok(due.len() == DEADLINES_PER_COMMIT)
    }

    /// Gives the fate of each open run.
    fn apply_fates(&mut self) -> Map<RunId, Fate> {
        let max_silence_ms = self.ledger.options().accounting.max_silence_ms;
        let mut fates = Map::default();
        for (&run, Open { row, .. }) in &mut self.runs {
            row.fate = row.facts.fate(self.meta.horizon, max_silence_ms);
            fates.insert(run, row.fate);
            // An entry is not moved with each event. It is made anew if it comes too early.
            let deadline = row.facts.deadline(max_silence_ms).filter(|_| row.fate == Fate::Live);
            match (row.deadline, deadline) {
                (None, Some(new)) => self.changes.put(Table::Deadlines, key![new, run], Vec::new()),
                (Some(old), None) => self.changes.delete(Table::Deadlines, key![old, run]),
                _ => {}
            }
            row.deadline = deadline.and(row.deadline).or(deadline);
        }
        fates
    }

    /// Of those that were stored before: the fate that their hosts applied may no longer hold.
    pub(super) fn runs_with_another_fate(&self) -> Vec<(RunId, RunNumber)> {
        let has_another = |(id, run): &(&RunId, &Open<RunRow>)| {
            run.before.as_ref().is_some_and(|before| before.fate != run.row.fate)
                || self.reminders.due.contains(id)
        };
        let runs = self.runs.iter().filter(has_another);
        runs.filter_map(|(id, run)| Some((*id, run.stored_number()?))).collect()
    }

    fn waiting_hosts(&self) -> Result<Vec<(HostId, RunId)>> {
        let runs = self.runs_with_another_fate();
        let questions = runs.iter().map(|(_, number)| waiting_hosts_of(*number)).collect_vec();
        let mut hosts = Vec::new();
        for ((run, _), rows) in runs.into_iter().zip(self.read.ask(&questions)?) {
            for (key, run_times) in rows {
                if let (_, RunTimesPlace::Segment(host, _)) = keys::parse::<(RunNumber, _)>(&key)?
                    && crate::model::engine::from_row::<RunTimes>(&run_times)?.waiting
                {
                    hosts.push((host, run));
                }
            }
        }
        Ok(hosts)
    }

    /// Whether the run merely goes on, so that those who watch for samples need not look at it.
    fn goes_on(&self, row: &RunRow) -> bool {
        let run_silence_ms = self.ledger.options().accounting.run_silence_ms;
        !row.facts.continuous && row.is_running(self.meta.horizon, run_silence_ms)
    }

    /// Writes the runs and jobs that changed. `touched` are jobs whose sums did.
    pub(super) fn write_runs(&mut self, touched: impl Iterator<Item = JobId>) -> Result<()> {
        let today = Day::of(self.clock).start();
        let mut runs = std::mem::take(&mut self.runs);
        runs.retain(|_, run| run.is_changed());
        let mut touched: Vec<JobId> = touched.collect();
        self.open_jobs(touched.iter().copied().chain(runs.keys().map(|run| run.job)))?;
        for (id, Open { before, mut row }) in runs {
            let started = |row: &RunRow| row.facts.heard.map(|(first, _)| first);
            let (was_listed, is_listed) = (before.as_deref().and_then(started), started(&row));
            if was_listed != is_listed {
                for list in keys::run_lists(&self.jobs[&id.job].row.namespace, id.job) {
                    for (at, value) in [(was_listed, None), (is_listed, Some(Vec::new()))] {
                        at.into_iter().for_each(|at| {
                            self.changes.set(Table::RunLists, key![list, at, id], value.clone())
                        });
                    }
                }
            }
            if !(before.is_some_and(|before| self.goes_on(&before)) && self.goes_on(&row)) {
                let (version, is_watched) = (self.meta.version, self.is_watched);
                self.job(id.job).note_change(id, version, is_watched);
            }
            row.written = today;
            let is_empty = row.facts == RunFacts::default()
                && row.sums.is_zero()
                && row.stages == 0
                && row.notes == [0; crate::model::engine::Note::KINDS];
            touched.extend((!is_empty).then_some(id.job));
            self.changes.set_row(Table::Runs, key![id], (!is_empty).then_some(&row));
        }

        if let Some(idle) = self.jobs.get_mut(&JobId::idle()) {
            idle.row.name(JobId::IDLE_NAMESPACE, "");
        }
        touched.into_iter().for_each(|job| self.job(job).written = today);
        for (id, job) in std::mem::take(&mut self.jobs) {
            if job.is_changed() {
                self.meta.jobs += u64::from(job.before.is_none() && id != JobId::idle());
                self.changes.put_row(Table::Jobs, key![id], &job.row);
            }
        }
        Ok(())
    }
}
