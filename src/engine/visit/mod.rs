//! One commit's work on one host: merge its events, end its spans, settle its dirty blocks.

mod desk;
mod expire;
mod file;
mod resolve;
mod settle;

use std::ops::Range;

use anyhow::Result;
use rangemap::RangeSet;

use self::desk::Desk;
pub use self::settle::Inspection;
use super::batch::HostEvents;
use super::codec::{pack, to_row};
use super::host::{Host, read_history};
use super::ids::{Block, Hour, RunId};
use super::page::PageId;
use super::part::Part;
use super::postings::Postings;
use super::run::Fate;
use super::settings::{Tariff, TariffId};
use super::shelf::{Change, Shelf, Shelved};
use super::{Map, Set};
use crate::units::Time;

/// What is the same for all hosts in a commit.
pub struct Context<'a> {
    pub shelf: &'a dyn Shelf,
    /// Of each run that the commit has events for, or whose deadline has come.
    pub fates: &'a Map<RunId, Fate>,
    pub tariffs: &'a [std::sync::Arc<Tariff>],
    pub tariff: TariffId,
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

/// Why a host is visited. With nothing set, it follows its runs' fates and settles what is dirty.
#[derive(Default)]
pub struct Errand<'a> {
    pub events: Vec<HostEvents<'a>>,
    /// Bill on to the horizon, and not just as far as the host's events have come.
    pub advance: bool,
    /// Take this run's senders off these pages.
    pub forget: Option<(RunId, Vec<PageId>)>,
    /// Settle the blocks from here on again, with today's tariff.
    pub reprice_since: Option<Time>,
    /// Drop the facts that were last written before this.
    pub expire_before: Option<Time>,
}

/// What visits leave for the ledger to write.
#[derive(Default)]
pub struct Visited {
    pub changes: Vec<Change>,
    pub postings: Postings,
    /// What must be kept of the senders that retention dropped.
    pub archived: Map<RunId, Part>,
}

struct Visit<'a> {
    desk: Desk<'a>,
    context: &'a Context<'a>,
    out: &'a mut Visited,
    changed_hours: Set<Hour>,
    /// Blocks to mark dirty. Most marks touch the one before, so they are joined here first.
    dirty_stretch: Range<i32>,
    downs_changed: bool,
    /// A billed span left its stage, whose cost must not outlast its attempts.
    stage_changed: bool,
}

impl Host {
    /// After an error, or if the changes are not committed, the host must be dropped.
    pub fn visit(
        &mut self,
        errand: &Errand<'_>,
        context: &Context<'_>,
        out: &mut Visited,
    ) -> Result<()> {
        let (head_before, changes_before) = (self.head.clone(), out.changes.len());
        let events: usize = errand.events.iter().map(|events| events.host.events as usize).sum();
        let latest = errand.events.iter().map(|events| events.host.latest).max();
        let reach = match errand.advance {
            true => Some(context.horizon),
            false => latest.map(|latest| latest.min(context.horizon)),
        };
        let mut visit = Visit {
            desk: Desk::new(self, context.shelf, events / 2),
            context,
            out,
            changed_hours: Set::default(),
            dirty_stretch: 0..0,
            downs_changed: false,
            stage_changed: false,
        };
        visit.merge_host_events(errand, reach)?;
        for events in &errand.events {
            events.records().try_for_each(|record| visit.merge(record))?;
        }
        if let Some((run, pages)) = &errand.forget {
            visit.forget(*run, pages)?;
        }
        visit.resolve()?;
        visit.mark_moved_spans(reach);
        if let Some(since) = errand.reprice_since {
            visit.reprice(since)?;
        }
        if let Some(cutoff) = errand.expire_before {
            visit.expire(cutoff)?;
        }
        visit.file()?;
        let may_defer = context.defers_later_blocks && !visit.stage_changed;
        let last = latest.filter(|_| may_defer).map(Block::of);
        visit.settle(context.blocks_per_host + events / 4, last)?;
        visit.write_hours();

        if out.changes.len() > changes_before || self.head != head_before {
            (self.head.version, self.head.last_write) = (context.commit, context.clock);
            let mut put = |row, value| out.changes.push(Change { host: self.id, row, value });
            put(Shelved::Head, Some(to_row(&self.head)));
            if self.head.is_unsettled() != head_before.is_unsettled() {
                put(Shelved::Unsettled, self.head.is_unsettled().then(Vec::new));
            }
        }
        self.keep_near(latest.unwrap_or(self.head.settled_through));
        Ok(())
    }
}

impl Visit<'_> {
    fn put(&mut self, row: Shelved, value: Option<Vec<u8>>) {
        self.out.changes.push(Change { host: self.desk.host.id, row, value });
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
            self.desk.host.head.dirty.insert(stretch);
        }
    }

    /// The parts of the time from `from` to `to` in which the host may have something to bill.
    /// Time up that cost nothing has no row.
    fn active_within(&self, from: Time, to: Option<Time>) -> Vec<Range<Time>> {
        let hours = self.desk.host.head.hours.iter();
        let stored = hours.map(|hours| Hour(hours.start).start()..Hour(hours.end).start());
        let active = self.time_up().into_iter().chain(stored);
        active
            .map(|time| time.start.max(from)..to.map_or(time.end, |to| to.min(time.end)))
            .collect()
    }

    fn time_up(&self) -> RangeSet<Time> {
        let host = &self.desk.host;
        let all = host.timeline.up_before_tail().iter().chain(&host.head.up_tail);
        all.filter(|time| !time.is_empty()).cloned().collect()
    }

    fn merge_host_events(&mut self, errand: &Errand<'_>, reach: Option<Time>) -> Result<()> {
        let was_up = self.time_up();
        if let Some(events) = errand.events.first().filter(|_| self.desk.host.is_new()) {
            self.desk.host.head.name = events.host.name.to_string();
        }
        let mut events = errand.events.iter().flat_map(HostEvents::host_events).peekable();
        if events.peek().is_some() {
            let mut history = match self.desk.host.is_new() {
                true => Default::default(),
                false => read_history(self.desk.host.id, self.context.shelf)?,
            };
            if events.fold(false, |is_news, event| history.merge(event) | is_news) {
                self.put(Shelved::History, Some(pack(&to_row(&history))));
                let timeline = history.timeline(self.context.max_silence_ms);
                self.downs_changed = timeline.downs != self.desk.host.timeline.downs;
                for (from, to) in timeline.described_otherwise(&self.desk.host.timeline) {
                    self.active_within(from, to).into_iter().for_each(|time| self.mark_dirty(time));
                }
                self.desk.host.timeline = timeline;
            }
        }

        let Host { head, timeline, .. } = &mut *self.desk.host;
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
            if let Some(row) = self.desk.host.hour(block.hour(), context.shelf)? {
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
    fn change_hour(&mut self, hour: Hour) -> Result<&mut super::receipt::HourRow> {
        let host = &mut *self.desk.host;
        if host.hour(hour, self.context.shelf)?.is_none() {
            host.head.hours.insert(hour.0..hour.0 + 1);
        }
        self.changed_hours.insert(hour);
        Ok(host.hours.entry(hour).or_default())
    }

    fn write_hours(&mut self) {
        for hour in std::mem::take(&mut self.changed_hours) {
            let host = &mut *self.desk.host;
            let Some(row) = host.hours.get_mut(&hour) else { continue };
            row.written = self.context.clock;
            host.head.oldest_write.get_or_insert(row.written);
            let packed = pack(&to_row(row));
            self.put(Shelved::Hour(hour), Some(packed));
        }
    }
}
