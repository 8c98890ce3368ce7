//! What a commit adds to the sums, and what a sender's facts add beside money.

use std::ops::Range;

use super::Map;
use super::ids::{Block, Day, JobId, RunId, StageId};
use super::sender::{Outcome, Sender};
use super::sums::{DaySums, HostCosts, JobSums, RunSums, StageSums, Sum, Volumes};
use crate::event::{Counter, Counters};
use crate::units::{Money, Splitter, Time};

#[derive(Default)]
pub struct StageChange {
    pub sums: StageSums,
    pub durations_added_ms: Vec<u64>,
    pub durations_removed_ms: Vec<u64>,
}

#[derive(Default)]
pub struct Postings {
    pub totals: HostCosts,
    pub runs: Map<RunId, RunSums>,
    pub stages: Map<(RunId, StageId), StageChange>,
    pub days: Map<(RunId, Day), DaySums>,
    pub jobs: Map<(JobId, Block), JobSums>,
    /// Senders are gathered here first, so that each costs one look-up and not three.
    tallies: Map<TallyKey, Tally>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct TallyKey {
    run: RunId,
    stage: Option<StageId>,
    is_worker: bool,
    day: Day,
}

#[derive(Default)]
struct Tally {
    stage: StageChange,
    running_spans: i128,
    lost_spans: i128,
}

/// All that an attempt reports if its stop says failed or aborted.
const READ_COUNTERS: u16 = 1 << Counter::InputBytes as u16
    | 1 << Counter::ShuffleBytes as u16
    | 1 << Counter::SpillBytes as u16;

/// Spreads `amount` evenly over `time`, or puts it all at the start if that is an instant.
pub fn spread(time: Range<Time>, amount: i128, mut each: impl FnMut(Block, i128)) {
    let blocks = Block::covering(&time);
    if blocks.len() <= 1 {
        return each(Block::of(time.start), amount);
    }
    let mut splitter = Splitter::new(Money(amount), (time.end - time.start).into());
    for block in blocks.map(Block) {
        let inside_ms = time.end.min(block.end()) - time.start.max(block.start());
        each(block, splitter.take(inside_ms.into()).0);
    }
}

impl StageChange {
    pub fn is_nothing(&self) -> bool {
        self.sums.is_zero() && self.durations_added_ms == self.durations_removed_ms
    }

    fn absorb(&mut self, mut other: StageChange) {
        self.sums.post(&other.sums, 1);
        self.durations_added_ms.append(&mut other.durations_added_ms);
        self.durations_removed_ms.append(&mut other.durations_removed_ms);
    }
}

impl Postings {
    /// Adds `other`, and books its senders to their runs, stages and days.
    pub fn absorb(&mut self, other: Postings) {
        fn add_all<K: Eq + std::hash::Hash, S: Sum>(mine: &mut Map<K, S>, theirs: Map<K, S>) {
            if mine.is_empty() {
                return *mine = theirs;
            }
            theirs.into_iter().for_each(|(key, sums)| mine.entry(key).or_default().post(&sums, 1));
        }
        self.totals.post(&other.totals, 1);
        add_all(&mut self.runs, other.runs);
        add_all(&mut self.days, other.days);
        add_all(&mut self.jobs, other.jobs);
        for (key, change) in other.stages {
            self.stages.entry(key).or_default().absorb(change);
        }
        other.tallies.into_iter().for_each(|(key, tally)| self.book(key, tally));
    }

    fn book(&mut self, key: TallyKey, tally: Tally) {
        let sums = &tally.stage.sums;
        let run = self.runs.entry(key.run).or_default();
        let day = self.days.entry((key.run, key.day)).or_default();
        let (run_volumes, day_volumes) = match key.is_worker {
            true => (&mut run.worker_volumes, &mut day.worker_volumes),
            false => (&mut run.task_volumes, &mut day.task_volumes),
        };
        run_volumes.post(&sums.volumes, 1);
        day_volumes.post(&sums.volumes.values, 1);
        run.wasted_input_bytes += sums.wasted_input_bytes;
        day.wasted_input_bytes += sums.wasted_input_bytes;
        run.running_spans += tally.running_spans;
        run.lost_spans += tally.lost_spans;
        if let Some(stage) = key.stage {
            self.stages.entry((key.run, stage)).or_default().absorb(tally.stage);
        }
    }

    /// Posts a sender's counts, counters and use, or with a `sign` of -1 takes them back.
    pub(super) fn post_sender(&mut self, sender: &Sender, sign: i8) {
        let is_worker = sender.is_worker();
        let stage = sender.start.as_ref().filter(|_| !is_worker).map(|start| start.stage);
        let key = |ts| TallyKey { run: sender.run, stage, is_worker, day: Day::of(ts) };
        let one = i128::from(sign);

        if let (Some(start), Some((end, outcome))) = (&sender.start, sender.end()) {
            let tally = self.tallies.entry(key(start.ts)).or_default();
            tally.stage.sums.attempts += one;
            match outcome {
                Outcome::Succeeded => {}
                Outcome::Failed | Outcome::Aborted => tally.stage.sums.wasted_attempts += one,
                Outcome::Lost => tally.lost_spans += one,
                Outcome::Running => tally.running_spans += one,
            }
            if sender.stop.is_some() && !is_worker {
                let durations = match sign {
                    1 => &mut tally.stage.durations_added_ms,
                    _ => &mut tally.stage.durations_removed_ms,
                };
                durations.push((end - start.ts) as u64);
            }
        }

        let wasted = sender.stopped_wasted();
        let counted = if wasted { READ_COUNTERS } else { Volumes::MASK };
        let mut highest = Counters::default();
        let mut given = 0;
        let shed = sender.shed.iter().map(|shed| (shed.through, &shed.highest));
        for (ts, counters) in shed.chain(sender.reports_in_order()) {
            given |= counters.given();
            if counters.given() & counted == 0 {
                continue;
            }
            let sums = &mut self.tallies.entry(key(ts)).or_default().stage.sums;
            for counter in Counter::in_mask(counters.given() & counted) {
                let (value, before) = (counters.get(counter).unwrap_or(0), highest.get(counter));
                let rise = i128::from(value.saturating_sub(before.unwrap_or(0)));
                highest.set(counter, value.max(before.unwrap_or(0)));
                sums.volumes.values[counter as usize].post(&rise, sign);
                sums.volumes.reporters[counter as usize].post(&before.is_none().into(), sign);
                if wasted && counter == Counter::InputBytes {
                    sums.wasted_input_bytes.post(&rise, sign);
                }
            }
        }

        for gauge in [Counter::CpuUsedMicros, Counter::MemoryUsedBytes] {
            if given & 1 << gauge as u16 != 0 {
                self.post_use(sender, gauge, sign);
            }
        }
    }

    fn post_use(&mut self, sender: &Sender, gauge: Counter, sign: i8) {
        let Some(start) = &sender.start else { return };
        let column = usize::from(gauge == Counter::MemoryUsedBytes);
        let mut book = |(block, used): (Block, i128)| {
            let sums = self.jobs.entry((sender.run.job, block)).or_default();
            let level = match sender.is_worker() {
                true => &mut sums.used_by_workers,
                false => &mut sums.used_by_tasks,
            };
            level[column].post(&used, sign);
        };
        let shed = sender.shed.as_ref().and_then(|shed| shed.last_use[column]);
        let (mut since, mut before) = shed.unwrap_or((start.ts, 0));
        let mut pending = None;
        for (at, value) in sender.use_points(gauge) {
            let used = match gauge {
                Counter::CpuUsedMicros => i128::from(value.saturating_sub(before)),
                _ => i128::from(value) * i128::from(at - since),
            };
            spread(since..at, used, |block, part| match &mut pending {
                Some((same, sum)) if *same == block => *sum += part,
                _ => pending.replace((block, part)).into_iter().for_each(&mut book),
            });
            (since, before) = (at, value);
        }
        pending.into_iter().for_each(book);
    }
}
