//! One commit's work on one host: merge its events, end its spans, settle its dirty blocks.

mod expire;
mod file;
mod resolve;
mod settle;
mod working_set;

use std::ops::Range;

use anyhow::Result;
use rangemap::RangeSet;

pub use self::settle::Inspection;
use self::working_set::WorkingSet;
use super::batch::HostEvents;
use super::codec::{pack, pack_lightly, to_row};
use super::host::{Host, read_history};
use super::host_rows::{Change, HostRow, HostRows};
use super::ids::{Block, HostId, Hour, RunId};
use super::postings::Postings;
use super::run::Fate;
use super::run_times::RunTimes;
use super::segment::SegmentId;
use super::settings::{Tariff, TariffId};
use super::{Map, Set};
use crate::model::units::Time;

/// What is the same for all hosts in a commit.
pub struct Context<'a> {
    pub host_rows: &'a dyn HostRows,
    /// Of each run that the commit has events for, or whose deadline has come.
    pub fates: &'a Map<RunId, Fate>,
    pub tariffs: &'a [std::sync::Arc<Tariff>],
    pub tariff: TariffId,
    /// Some tariff bills what was used, so a report of use can change a bill.
    pub bills_use: bool,
    pub max_silence_ms: i64,
    pub horizon: Time,
    pub clock: Time,
    pub commit: u64,
    /// A host settles this many blocks, and more for its events. The rest waits.
    pub blocks_per_host: usize,
    /// Leave dirty what lies after a host's events. In an old file, each start without its stop
    /// reaches to a later end that is already known, and the next commit would take that back.
    pub defers_later_blocks: bool,
}

/// Why a host is updated. With nothing set, it follows its runs' fates and settles what is dirty.
#[derive(Default)]
pub struct HostWork<'a> {
    pub events: Vec<HostEvents<'a>>,
    /// Bill on to the horizon, and not just as far as the host's events have come.
    pub advance: bool,
    /// Take this run's spans off these segments.
    pub forget: Option<(RunId, Vec<SegmentId>)>,
    /// Settle the blocks from here on again, with today's tariff.
    pub reprice_since: Option<Time>,
    /// Drop the facts that were last written before this.
    pub expire_before: Option<Time>,
}

/// What updates leave for the ledger to write.
#[derive(Default)]
pub struct HostChanges {
    pub changes: Vec<Change>,
    pub postings: Postings,
    /// What segments now hold of runs, encoded. None where one no longer holds any of it.
    pub run_times: Vec<(RunId, HostId, SegmentId, Option<Vec<u8>>)>,
    /// What must be kept of the spans that retention dropped.
    pub archived: Map<RunId, RunTimes>,
    /// The change in the number of hosts that have dirty blocks.
    pub unbilled_hosts: i64,
}

struct HostUpdate<'a> {
    working: WorkingSet<'a>,
    context: &'a Context<'a>,
    out: &'a mut HostChanges,
    changed_hours: Set<Hour>,
    /// Blocks to mark dirty. Most marks touch the one before, so they are joined here first.
    dirty_stretch: Range<i32>,
    downs_changed: bool,
    /// A billed span left its stage, whose cost must not outlast its attempts.
    stage_changed: bool,
    /// The block that the next events are expected in. Its rows are compressed only after that.
    filling: Option<Block>,
}

impl Host {
    /// After an error, or if the changes are not committed, the host must be dropped.
    pub fn update(
        &mut self,
        work: &HostWork<'_>,
        context: &Context<'_>,
        out: &mut HostChanges,
    ) -> Result<()> {
        let (head_before, changes_before) = (self.head.clone(), out.changes.len());
        let events: usize = work.events.iter().map(|events| events.host.events as usize).sum();
        let latest = work.events.iter().map(|events| events.host.latest).max();
        let reach = match work.advance {
            true => Some(context.horizon),
            false => latest.map(|latest| latest.min(context.horizon)),
        };
        let mut update = HostUpdate {
            working: WorkingSet::new(self, context.host_rows, events / 2),
            context,
            out,
            changed_hours: Set::default(),
            dirty_stretch: 0..0,
            downs_changed: false,
            stage_changed: false,
            filling: None,
        };
        update.merge_host_events(work, reach)?;
        work.events.iter().for_each(HostEvents::prefetch);
        for events in &work.events {
            events.records().try_for_each(|record| update.merge(record))?;
        }
        if let Some((run, segments)) = &work.forget {
            update.forget(*run, segments)?;
        }
        update.resolve()?;
        update.mark_moved_spans(reach);
        update.filling = reach.filter(|_| update.working.host.head.is_at_work()).map(Block::of);
        if let Some(since) = work.reprice_since {
            update.reprice(since)?;
        }
        if let Some(cutoff) = work.expire_before {
            update.expire(cutoff)?;
        }
        update.file()?;
        let may_defer = context.defers_later_blocks && !update.stage_changed;
        let last = latest.filter(|_| may_defer).map(Block::of);
        update.settle(context.blocks_per_host + events / 4, last)?;
        update.write_hours();

        out.unbilled_hosts +=
            i64::from(self.head.has_dirty_blocks()) - i64::from(head_before.has_dirty_blocks());
        if out.changes.len() > changes_before || self.head != head_before {
            (self.head.version, self.head.last_write) = (context.commit, context.clock);
            let mut put = |row, value| out.changes.push(Change { host: self.id, row, value });
            put(HostRow::Head, Some(to_row(&self.head)));
            if self.head.is_unsettled() != head_before.is_unsettled() {
                put(HostRow::Unsettled, self.head.is_unsettled().then(Vec::new));
            }
        }
        self.keep_near(latest.unwrap_or(self.head.settled_through));
        Ok(())
    }
}

impl HostUpdate<'_> {
    fn put(&mut self, row: HostRow, value: Option<Vec<u8>>) {
        self.out.changes.push(Change { host: self.working.host.id, row, value });
    }

    fn mark_dirty(&mut self, time: Range<Time>) {
        let (blocks, stretch) = (Block::covering(&time), &mut self.dirty_stretch);
        if blocks.is_empty() {
            return;
        }
        if blocks.start <= stretch.end && stretch.start <= blocks.end {
            *stretch = blocks.start.min(stretch.start)..blocks.end.max(stretch.end);
        } else {
            self.flush_dirty();
            self.dirty_stretch = blocks;
        }
    }

    fn flush_dirty(&mut self) {
        let stretch = std::mem::replace(&mut self.dirty_stretch, 0..0);
        if !stretch.is_empty() {
            self.working.host.head.dirty.insert(stretch);
        }
    }

    /// The parts of the time from `from` to `to` in which the host may have something to bill.
    /// Time up that cost nothing has no row.
    fn active_within(&self, from: Time, to: Option<Time>) -> Vec<Range<Time>> {
        let hours = self.working.host.head.hours.iter();
        let stored = hours.map(|hours| Hour(hours.start).start()..Hour(hours.end).start());
        let active = self.time_up().into_iter().chain(stored);
        active
            .map(|time| time.start.max(from)..to.map_or(time.end, |to| to.min(time.end)))
            .collect()
    }

    fn time_up(&self) -> RangeSet<Time> {
        let host = &self.working.host;
        let all = host.timeline.up_before_tail().iter().chain(&host.head.up_tail);
        all.filter(|time| !time.is_empty()).cloned().collect()
    }

    fn merge_host_events(&mut self, work: &HostWork<'_>, reach: Option<Time>) -> Result<()> {
        let was_up = self.time_up();
        if let Some(events) = work.events.first().filter(|_| self.working.host.is_new()) {
            self.working.host.head.name = events.host.name.to_string();
        }
        let mut events = work.events.iter().flat_map(HostEvents::host_events).peekable();
        if events.peek().is_some() {
            let mut history = match self.working.host.is_new() {
                true => Default::default(),
                false => read_history(self.working.host.id, self.context.host_rows)?,
            };
            if events.fold(false, |is_news, event| history.merge(event) | is_news) {
                self.put(HostRow::History, Some(pack(&to_row(&history))));
                let timeline = history.timeline(self.context.max_silence_ms);
                self.downs_changed = timeline.downs != self.working.host.timeline.downs;
                for (from, to) in timeline.described_otherwise(&self.working.host.timeline) {
                    self.active_within(from, to).into_iter().for_each(|time| self.mark_dirty(time));
                }
                self.working.host.timeline = timeline;
            }
        }

        let Host { head, timeline, .. } = &mut *self.working.host;
        head.settled_through = head.settled_through.max(reach.unwrap_or_default());
        head.up_tail = timeline.tail(head.settled_through, self.context.max_silence_ms);
        let is_up = self.time_up();
        for (one, other) in [(&was_up, &is_up), (&is_up, &was_up)] {
            one.iter().flat_map(|time| other.gaps(time)).for_each(|time| self.mark_dirty(time));
        }
        Ok(())
    }

    fn reprice(&mut self, since: Time) -> Result<()> {
        let (context, since) = (self.context, Block::of(since).start());
        let active: RangeSet<i32> = self
            .active_within(since, None)
            .iter()
            .map(Block::covering)
            .filter(|blocks| !blocks.is_empty())
            .collect();
        for block in active.into_iter().flatten().map(Block) {
            if let Some(row) = self.working.host.hour(block.hour(), context.host_rows)? {
                let tariff = &mut row.blocks[block.place_in_hour()].tariff;
                if *tariff == Some(context.tariff) {
                    continue;
                }
                self.changed_hours.extend(tariff.take().map(|_| block.hour()));
            }
            self.mark_dirty(block.start()..block.end());
        }
        Ok(())
    }

    /// The hour's row, made if need be, which will be written.
    fn change_hour(&mut self, hour: Hour) -> Result<&mut super::posted::HourRow> {
        let host = &mut *self.working.host;
        if host.hour(hour, self.context.host_rows)?.is_none() {
            host.head.hours.insert(hour.0..hour.0 + 1);
        }
        self.changed_hours.insert(hour);
        Ok(host.hours.entry(hour).or_default())
    }

    fn write_hours(&mut self) {
        let filling = self.filling.map(Block::hour);
        let filled = self.working.host.uncompressed_hour.take_if(|hour| filling != Some(*hour));
        let changed = std::mem::take(&mut self.changed_hours);
        for hour in changed.iter().copied().chain(filled.filter(|hour| !changed.contains(hour))) {
            let host = &mut *self.working.host;
            let Some(row) = host.hours.get_mut(&hour) else { continue };
            if changed.contains(&hour) {
                row.written = self.context.clock;
                host.head.oldest_write.get_or_insert(row.written);
            }
            let packed = if filling == Some(hour) {
                host.uncompressed_hour = filling;
                pack_lightly(&to_row(row))
            } else {
                pack(&to_row(row))
            };
            self.put(HostRow::Hour(hour), Some(packed));
        }
    }
}
