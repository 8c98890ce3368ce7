//! What a commit adds to the sums, and what a span's facts add beside money.

use std::collections::hash_map::Entry;
use std::hash::Hash;

use itertools::Itertools;

use super::Map;
use super::ids::{Block, Day, JobId, RunId, StageId};
use super::span::{Outcome, SpanFacts};
use super::spread::{Column, Spread};
use super::sums::{DaySums, HostCosts, JobSums, RunSums, StageSums, Sum, Volumes};
use crate::model::event::{Counter, Counters};

#[derive(Default)]
pub struct StageChange {
    pub sums: StageSums,
    pub durations_added_ms: Vec<u64>,
    pub durations_removed_ms: Vec<u64>,
}

/// The sums are hundreds of bytes each, and boxed so that growing or merging a map moves none.
#[derive(Default)]
pub struct Postings {
    pub totals: HostCosts,
    pub runs: Map<RunId, Box<RunSums>>,
    pub stages: Map<(RunId, StageId), Box<StageChange>>,
    pub days: Map<(RunId, Day), Box<DaySums>>,
    pub jobs: Map<(JobId, Block), Box<JobSums>>,
    /// Those too long to have been posted to `jobs` at once.
    pub spreads: Vec<Spread>,
    /// Spans are gathered here first, so that each costs one look-up and not three.
    tallies: Tallies,
}

#[derive(Default)]
struct Tallies {
    all: Vec<(TallyKey, Box<Tally>)>,
    places: Map<TallyKey, usize>,
    /// The place of the one that was asked for last. A span mostly has only one.
    last: usize,
}

impl Tallies {
    #[inline]
    fn of(&mut self, key: TallyKey) -> &mut Tally {
        if self.all.get(self.last).is_none_or(|(last, _)| *last != key) {
            self.last = *self.places.entry(key).or_insert_with(|| {
                self.all.push((key, Box::default()));
                self.all.len() - 1
            });
        }
        &mut self.all[self.last].1
    }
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
    used_cpu: i128,
}

const MOST_BLOCKS_AT_ONCE: usize = 7;

/// All that an attempt reports if its stop says failed or aborted.
const READ_COUNTERS: u16 = 1 << Counter::InputBytes as u16
    | 1 << Counter::ShuffleBytes as u16
    | 1 << Counter::SpillBytes as u16;

impl StageChange {
    pub fn is_nothing(&self) -> bool {
        self.sums.is_zero() && self.durations_added_ms == self.durations_removed_ms
    }

    fn absorb(&mut self, other: &mut StageChange) {
        self.sums.post(&other.sums, 1);
        self.durations_added_ms.append(&mut other.durations_added_ms);
        self.durations_removed_ms.append(&mut other.durations_removed_ms);
    }
}

fn add_all<K: Eq + Hash, S>(
    mine: &mut Map<K, Box<S>>,
    theirs: Map<K, Box<S>>,
    add: impl Fn(&mut S, &mut S),
) {
    if mine.is_empty() {
        return *mine = theirs;
    }
    for (key, mut sums) in theirs {
        match mine.entry(key) {
            Entry::Occupied(known) => add(known.into_mut(), &mut sums),
            Entry::Vacant(place) => drop(place.insert(sums)),
        }
    }
}

impl Postings {
    /// Adds `other`, and books its spans to their runs, stages and days.
    pub fn absorb(&mut self, other: Postings) {
        self.totals.post(&other.totals, 1);
        add_all(&mut self.runs, other.runs, |mine, theirs| mine.post(theirs, 1));
        add_all(&mut self.days, other.days, |mine, theirs| mine.post(theirs, 1));
        add_all(&mut self.jobs, other.jobs, |mine, theirs| mine.post(theirs, 1));
        add_all(&mut self.stages, other.stages, StageChange::absorb);
        self.spreads.extend(other.spreads);
        other.tallies.all.into_iter().for_each(|(key, mut tally)| self.book(key, &mut tally));
    }

    pub(super) fn spread(&mut self, mut spread: Spread) {
        match spread.blocks_left() {
            blocks @ ..=MOST_BLOCKS_AT_ONCE => spread.post(blocks, &mut self.jobs),
            _ => self.spreads.push(spread),
        }
    }

    fn book(&mut self, key: TallyKey, tally: &mut Tally) {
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
        run.used_cpu[usize::from(key.is_worker)] += tally.used_cpu;
        if let Some(stage) = key.stage {
            self.stages.entry((key.run, stage)).or_default().absorb(&mut tally.stage);
        }
    }

    /// Posts a span's counts, counters and use, or with a `sign` of -1 takes them back.
    pub(super) fn post_span(&mut self, facts: &SpanFacts, sign: i8) {
        let is_worker = facts.is_worker();
        let stage = facts.start.as_ref().filter(|_| !is_worker).map(|start| start.stage);
        let key = |ts| TallyKey { run: facts.run, stage, is_worker, day: Day::of(ts) };
        let one = i128::from(sign);

        if let (Some(start), Some((end, outcome))) = (&facts.start, facts.end()) {
            let tally = self.tallies.of(key(start.ts));
            tally.stage.sums.attempts += one;
            match outcome {
                Outcome::Succeeded => {}
                Outcome::Failed | Outcome::Aborted => tally.stage.sums.wasted_attempts += one,
                Outcome::Lost => tally.lost_spans += one,
                Outcome::Running => tally.running_spans += one,
            }
            if facts.stop.is_some() && !is_worker {
                let durations = match sign {
                    1 => &mut tally.stage.durations_added_ms,
                    _ => &mut tally.stage.durations_removed_ms,
                };
                durations.push((end - start.ts) as u64);
            }
        }

        let wasted = facts.stopped_wasted();
        let counted = if wasted { READ_COUNTERS } else { Volumes::MASK };
        let mut highest = Counters::default();
        let mut given = 0;
        let shed = facts.shed.iter().map(|shed| (shed.through, &shed.highest));
        for (ts, counters) in shed.chain(facts.reports_in_order()) {
            given |= counters.given();
            if counters.given() & counted == 0 {
                continue;
            }
            let sums = &mut self.tallies.of(key(ts)).stage.sums;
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

        let Some(start) = &facts.start else { return };
        let is_given = |gauge: Counter| given & 1 << gauge as u16 != 0;
        if is_given(Counter::CpuUsedMicros) {
            let used = self.post_use(facts, Counter::CpuUsedMicros, sign);
            self.tallies.of(key(start.ts)).used_cpu.post(&used, sign);
        }
        if is_given(Counter::MemoryUsedBytes) {
            self.post_use(facts, Counter::MemoryUsedBytes, sign);
        }
    }

    /// Gives the amount.
    fn post_use(&mut self, facts: &SpanFacts, gauge: Counter, sign: i8) -> i128 {
        let is_memory = gauge == Counter::MemoryUsedBytes;
        let column = Column::Used { by_worker: facts.is_worker(), is_memory };
        // Most reports share a block with their neighbours, and are posted together.
        let joined =
            facts.use_stretches(gauge).coalesce(|(one, used), (next, more)| {
                match Block::of(one.start) == Block::of(next.end) {
                    true => Ok((one.start..next.end, used + more)),
                    false => Err(((one, used), (next, more))),
                }
            });
        let mut all = 0;
        for (time, used) in joined.filter(|(_, used)| *used != 0) {
            all += used;
            self.spread(Spread::new(facts.run.job, column, time, used, sign));
        }
        all
    }
}
