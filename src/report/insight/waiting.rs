//! When a run's stages were really running, and what its idle workers cost meanwhile.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;
use rangemap::RangeSet;

use super::{DRIVER_STAGE, Interval};
use crate::engine::{Map, Role, RunId, StageId};
use crate::ledger::Snapshot;
use crate::report::trace::Footprint;
use crate::units::{MINUTE_MS, Money, Splitter, Time};

/// Host-blocks: a thousand hosts for a day and a half.
const LARGEST_FOOTPRINT: usize = 200_000;
/// A stage's gaps are closed where they are smaller than this part of it.
const FINEST_GAP: i64 = 500;

#[derive(Default)]
struct Minute {
    idle_cost: Money,
    nested_cpu_time: i128,
}

pub struct Activity {
    stages: BTreeMap<StageId, RangeSet<Time>>,
    minutes: BTreeMap<Time, Minute>,
}

#[derive(Default)]
pub struct Waiting {
    stages: Map<StageId, Money>,
    pub between_stages: Money,
}

impl Waiting {
    pub fn of(&self, stage: &str) -> Money {
        self.stages.get(&StageId::of(stage)).copied().unwrap_or_default()
    }
}

impl Activity {
    /// None if retention has dropped some of the run's facts, or there are too many.
    pub fn read(snapshot: &Snapshot<'_>, run: RunId) -> Result<Option<Activity>> {
        let mut footprint = Footprint::read(snapshot, run)?;
        let size: usize = footprint.blocks.values().map(|blocks| blocks.len()).sum();
        if !footprint.is_whole || size > LARGEST_FOOTPRINT {
            return Ok(None);
        }
        let mut minutes: BTreeMap<Time, Minute> = BTreeMap::new();
        let mut stages: BTreeMap<StageId, RangeSet<Time>> = BTreeMap::new();
        footprint.walk(
            snapshot,
            |slot| {
                let minute = minutes.entry(slot.minute).or_default();
                for share in slot.bill.runs.iter().filter(|share| share.run == run) {
                    minute.idle_cost += share.holders.idle_worker_cost;
                    minute.nested_cpu_time +=
                        share.stages.iter().map(|(_, costs)| costs.nested_cpu_time).sum::<i128>();
                }
            },
            |span| {
                if span.role != Role::Worker && span.start < span.end {
                    stages.entry(span.stage).or_default().insert(span.start..span.end);
                }
            },
        )?;
        Ok(footprint.is_whole.then_some(Activity { stages, minutes }))
    }

    pub fn intervals(&self, stage: &str) -> Option<Vec<Interval>> {
        let running = self.stages.get(&StageId::of(stage))?;
        let finest_ms = (running.last()?.end - running.first()?.start) / FINEST_GAP;
        let intervals = running.iter().map(|range| Interval { start: range.start, end: range.end });
        let close_gap = |a: Interval, b: Interval| {
            if b.start - a.end <= finest_ms {
                Ok(Interval { end: b.end, ..a })
            } else {
                Err((a, b))
            }
        };
        Some(intervals.coalesce(close_gap).collect())
    }

    /// Gives each minute's part of `idle_cost` to the stages that ran in it, by how long each did.
    pub fn waiting(&self, idle_cost: Money) -> Waiting {
        let mut running_ms: Map<Time, Vec<(StageId, i64)>> = Map::default();
        for (stage, running) in
            self.stages.iter().filter(|(id, _)| **id != StageId::of(DRIVER_STAGE))
        {
            for range in running.iter() {
                for (minute, _) in self.minutes.range(range.start.floor(MINUTE_MS)..range.end) {
                    let ms = range.end.min(*minute + MINUTE_MS) - range.start.max(*minute);
                    match running_ms.entry(*minute).or_default() {
                        stages if stages.last().is_none_or(|(last, _)| last != stage) => {
                            stages.push((*stage, ms))
                        }
                        stages => {
                            stages.last_mut().into_iter().for_each(|(_, so_far)| *so_far += ms)
                        }
                    }
                }
            }
        }

        // Pods look idle in their slots while tasks run nested inside them, so that part comes off.
        let in_pods =
            self.minutes.values().map(|minute| minute.idle_cost).sum::<Money>() - idle_cost;
        let mut busy = Splitter::new(
            in_pods,
            self.minutes.values().map(|minute| minute.nested_cpu_time).sum(),
        );
        let idle =
            |minute: &Minute| (minute.idle_cost - busy.take(minute.nested_cpu_time)).0.max(0);
        let weights: Vec<i128> = self.minutes.values().map(idle).collect();

        let mut by_minute = Splitter::new(idle_cost, weights.iter().sum());
        let mut waiting = Waiting { stages: Map::default(), between_stages: idle_cost };
        for (minute, weight) in self.minutes.keys().zip(weights) {
            let stages = running_ms.remove(minute).unwrap_or_default();
            let all_ms = stages.iter().map(|(_, ms)| i128::from(*ms)).sum();
            let mut by_stage = Splitter::new(by_minute.take(weight), all_ms);
            for (stage, ms) in stages {
                let part = by_stage.take(ms.into());
                *waiting.stages.entry(stage).or_default() += part;
                waiting.between_stages -= part;
            }
        }
        waiting
    }
}
