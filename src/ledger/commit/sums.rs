//! Adds a commit's postings to the stored sums.

use anyhow::Result;

use super::runs::Open;
use super::transaction::Commit;
use crate::ledger::keys::{Grain, key};
use crate::ledger::parcel::SealedParcel;
use crate::ledger::rows::{Bucket, DayRow, StageRow};
use crate::ledger::store::Table;
use crate::model::engine::{
    Block, Day, DaySums, JobId, JobSums, Map, Postings, RunId, Set, StageChange, StageId, Sum,
};
use crate::model::event::Counters;

/// What a job gains in the bucket that starts with a block.
type JobChange = ((Block, JobId), Box<JobSums>);

/// The bucket that holds a block.
pub fn holding(grain: Grain, block: Block) -> (Grain, Block) {
    (grain, Block::of(grain.floor(block.start())))
}

impl Commit<'_> {
    pub(super) fn post(&mut self, postings: Postings, parcels: &[SealedParcel]) -> Result<()> {
        let Postings { totals, mut runs, mut stages, days, mut jobs, .. } = postings;
        runs.retain(|_, sums| !sums.is_zero());
        stages.retain(|_, change| !change.is_nothing());
        jobs.retain(|_, sums| !sums.is_zero());
        self.open_runs(runs.keys().copied().chain(stages.keys().map(|(run, _)| *run)))?;

        self.meta.totals.post(&totals, 1);
        for (run, sums) in runs {
            self.meta.running_spans += sums.running_spans;
            self.run(run).sums.post(&sums, 1);
        }
        self.post_stages(stages, parcels)?;
        self.post_days(days, parcels)?;
        self.write_runs(jobs.keys().map(|(job, _)| *job))?;
        self.post_jobs(jobs, parcels)
    }

    fn post_stages(
        &mut self,
        changes: Map<(RunId, StageId), Box<StageChange>>,
        parcels: &[SealedParcel],
    ) -> Result<()> {
        let names: Map<_, _> = parcels.iter().flat_map(|parcel| &parcel.batch.stages).collect();
        let stored =
            self.rows_of_runs::<_, Box<StageRow>>(Table::Stages, changes.keys().copied())?;
        for ((key, change), stored) in changes.into_iter().zip(stored) {
            let was_stored = stored.is_some();
            let mut row = stored.unwrap_or_default();
            if let Some(name) = names.get(&key).filter(|_| !was_stored) {
                row.stage = name.to_string();
            }
            row.post(&change)?;
            let is_kept = !row.sums.is_zero();
            let count = &mut self.run(key.0).stages;
            *count = (*count + u32::from(is_kept)).saturating_sub(was_stored.into());
            let key = key![self.number(key.0), key.1];
            self.changes.set_row(Table::Stages, key, is_kept.then_some(&row));
        }
        Ok(())
    }

    fn post_days(
        &mut self,
        rises: Map<(RunId, Day), Box<DaySums>>,
        parcels: &[SealedParcel],
    ) -> Result<()> {
        self.open_runs(rises.keys().map(|(run, _)| *run))?;
        let mut days: Map<_, (Box<DaySums>, Counters)> = Map::default();
        for (key, sums) in rises {
            if self.runs[&key.0].row.facts.only_day().is_none() && !sums.is_zero() {
                days.insert(key, (sums, Counters::default()));
            }
        }
        // A run that grows beyond one day gets the row of that day.
        for (run, Open { before, row }) in &self.runs {
            if let Some(before) = before
                && let (Some(day), None) = (before.facts.only_day(), row.facts.only_day())
            {
                days.entry((*run, day)).or_default().0.post(&before.sums.rises(), 1);
            }
        }
        for (key, own) in parcels.iter().flat_map(|parcel| &parcel.batch.run_days) {
            days.entry(*key).or_default().1.raise_to(own);
        }
        self.open_runs(days.keys().map(|(run, _)| *run))?;
        let stored = self.rows_of_runs::<_, DayRow>(Table::RunDays, days.keys().copied())?;
        for ((key, (sums, own)), stored) in days.into_iter().zip(stored) {
            let mut row = stored.clone().unwrap_or_default();
            row.sums.post(&sums, 1);
            if !own.is_empty() {
                row.own_counters.get_or_insert_default().raise_to(&own);
            }
            if row != stored.unwrap_or_default() {
                let is_kept = row != DayRow::default();
                let place = key![self.number(key.0), key.1];
                self.changes.set_row(Table::RunDays, place, is_kept.then_some(&row));
                // A late report moves a rise between days, and may leave the run's totals alone.
                let run = self.run(key.0);
                if run.facts.continuous {
                    run.written = crate::model::units::Time::default();
                }
            }
        }
        Ok(())
    }

    fn post_jobs(
        &mut self,
        jobs: Map<(JobId, Block), Box<JobSums>>,
        parcels: &[SealedParcel],
    ) -> Result<()> {
        let blocks = parcels.iter().flat_map(|parcel| &parcel.batch.observed);
        let observed: Set<Block> = blocks.copied().collect();
        let mut changes: Vec<JobChange> =
            jobs.into_iter().map(|((job, block), sums)| ((block, job), sums)).collect();
        for grain in Grain::ALL {
            gather_by(grain, &mut changes);
            let observed = observed.iter().map(|block| holding(grain, *block).1).collect();
            self.post_buckets(grain, &observed, &changes)?;
            changes.iter_mut().for_each(|(_, sums)| sums.minute_costs = Default::default());
        }
        Ok(())
    }

    /// `changes` are in order.
    fn post_buckets(
        &mut self,
        grain: Grain,
        observed: &Set<Block>,
        changes: &[JobChange],
    ) -> Result<()> {
        let by_bucket = changes.chunk_by(|((one, _), _), ((other, _), _)| one == other);
        let mut buckets: Map<Block, &[JobChange]> =
            by_bucket.map(|all| (all[0].0.0, all)).collect();
        observed.iter().for_each(|start| _ = buckets.entry(*start).or_default());
        let keys = buckets.keys().map(|start| (grain, *start));
        let stored = self.read.rows::<Bucket>(Table::Buckets, keys)?;
        let mut to_add = Vec::new();
        for ((start, jobs), stored) in buckets.into_iter().zip(stored) {
            let Bucket { expired, has_events, .. } = stored.unwrap_or_default();
            if expired || (has_events && jobs.is_empty()) {
                continue;
            }
            let has_events = has_events || observed.contains(&start);
            let bucket =
                Bucket { version: self.meta.version, has_events, expired, written: self.clock };
            self.changes.put_row(Table::Buckets, key![grain, start], &bucket);
            match stored {
                Some(_) => to_add.extend(jobs),
                None => jobs.iter().for_each(|(key, sums)| self.write_job_sums(grain, *key, sums)),
            }
        }
        for changes in to_add.chunks(256) {
            let keys = changes.iter().map(|(key, _)| (grain, *key));
            let stored = self.read.rows::<Box<JobSums>>(Table::JobSums, keys)?;
            for ((key, change), mut stored) in changes.iter().zip(stored) {
                stored.iter_mut().for_each(|sums| sums.post(change, 1));
                self.write_job_sums(grain, *key, stored.as_ref().unwrap_or(change));
            }
        }
        Ok(())
    }

    fn write_job_sums(&mut self, grain: Grain, key: (Block, JobId), sums: &JobSums) {
        let row = (!sums.is_zero()).then_some(sums);
        self.changes.set_row(Table::JobSums, key![grain, key], row);
    }
}

/// Adds up the changes by the buckets of `grain`, and puts them in order.
fn gather_by(grain: Grain, changes: &mut Vec<JobChange>) {
    let mut starts: Map<Block, Block> = Map::default();
    for ((block, _), _) in changes.iter_mut() {
        *block = *starts.entry(*block).or_insert_with(|| holding(grain, *block).1);
    }
    changes.sort_unstable_by_key(|(key, _)| *key);
    changes.dedup_by(|(key, sums), (kept_key, kept)| {
        let is_same = key == kept_key;
        if is_same {
            kept.post(sums, 1);
        }
        is_same
    });
}
