//! The spans that an update has at hand: those of the segments it opened, and new ones.

use std::sync::Arc;

use anyhow::Result;
use compact_str::CompactString;

use super::HostUpdate;
use crate::model::engine::batch::Record;
use crate::model::engine::host::{Head, Host};
use crate::model::engine::host_rows::{HostRow, HostRows};
use crate::model::engine::ids::{Block, Fingerprint, Hour, RunId};
use crate::model::engine::loose::{LooseSegment, Running};
use crate::model::engine::segment::{self, LooseId, SegmentId};
use crate::model::engine::span::{SHORT_MS, Span, SpanFacts};
use crate::model::engine::usage::last_shed_row;
use crate::model::engine::{Map, Set};
use crate::model::units::Time;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    /// As it is on its segment.
    Filed,
    /// Being changed: what it had posted has been taken back.
    Lifted,
    /// To another segment, unchanged.
    Moving,
    Gone,
}

pub struct Held {
    pub facts: SpanFacts,
    pub fingerprint: Fingerprint,
    pub segment: Option<SegmentId>,
    pub state: State,
    /// The span as it was billed when the span was lifted.
    pub billed: Option<Box<Span>>,
}

pub struct WorkingSet<'a> {
    pub host: &'a mut Host,
    host_rows: &'a dyn HostRows,
    pub held: Vec<Held>,
    places: Map<Fingerprint, usize>,
    opened: Set<SegmentId>,
    /// The unopened short segments on which an event in the block `near` could find its span.
    nearby: Vec<(Block, Arc<Set<u32>>)>,
    near: Option<Block>,
}

impl<'a> WorkingSet<'a> {
    pub fn new(host: &'a mut Host, host_rows: &'a dyn HostRows, expected: usize) -> WorkingSet<'a> {
        let room = expected + expected / 2 + 16;
        WorkingSet {
            host,
            host_rows,
            held: Vec::with_capacity(room),
            places: Map::with_capacity_and_hasher(room, Default::default()),
            opened: Set::default(),
            nearby: Vec::new(),
            near: None,
        }
    }

    /// Takes the segment's spans in hand, if there is such a segment and it is not yet open.
    pub fn open(&mut self, id: SegmentId) -> Result<()> {
        if !self.opened.insert(id) {
            return Ok(());
        }
        let fetched;
        let packed = match id {
            SegmentId::Loose(id) => match self.host.loose.get(&id) {
                Some(segment) => &segment.packed,
                None => return Ok(()),
            },
            SegmentId::Short(block) => {
                self.nearby.retain(|(nearby, _)| *nearby != block);
                if self.host.earliest_start(block, self.host_rows)?.is_none() {
                    return Ok(());
                }
                match self.host.short.get(&block).and_then(|segment| segment.packed.as_ref()) {
                    Some(packed) => packed,
                    None => {
                        fetched = self.host.read_short(block, self.host_rows)?;
                        &fetched
                    }
                }
            }
        };
        Ok(segment::decode(packed, |facts| {
            let fingerprint = facts.fingerprint();
            self.places.entry(fingerprint).or_insert(self.held.len());
            let (segment, state) = (Some(id), State::Filed);
            self.held.push(Held { facts, fingerprint, segment, state, billed: None });
        })?)
    }

    pub fn open_loose(&mut self, wanted: impl Fn(&Head, &LooseSegment) -> bool) -> Result<()> {
        let segments = self.host.loose.iter().filter(|(_, it)| wanted(&self.host.head, it));
        let ids: Vec<LooseId> = segments.map(|(id, _)| *id).collect();
        ids.into_iter().try_for_each(|id| self.open(SegmentId::Loose(id)))
    }

    /// The running spans that are not at hand.
    pub fn unopened_running(&self) -> impl Iterator<Item = &Running> {
        let segments = self.host.loose.iter();
        let unopened = segments.filter(|(id, _)| !self.opened.contains(&SegmentId::Loose(**id)));
        unopened.filter_map(|(_, segment)| segment.running.as_deref())
    }

    /// Looks among the spans at hand and the loose ones.
    pub fn find_loose(&mut self, fingerprint: Fingerprint) -> Result<Option<usize>> {
        if let Some(place) = self.places.get(&fingerprint) {
            return Ok(Some(*place));
        }
        let Some(id) = self.host.loose_spans.get(&fingerprint) else { return Ok(None) };
        self.open(SegmentId::Loose(*id))?;
        Ok(self.places.get(&fingerprint).copied())
    }

    fn find(&mut self, fingerprint: Fingerprint, near: Time) -> Result<Option<usize>> {
        if let Some(place) = self.find_loose(fingerprint)? {
            return Ok(Some(place));
        }
        self.look_around(Block::of(near))?;
        let low_half = fingerprint.0 as u32;
        while let Some((block, _)) = self.nearby.iter().find(|(_, on)| on.contains(&low_half)) {
            self.open(SegmentId::Short(*block))?;
            if let Some(place) = self.places.get(&fingerprint) {
                return Ok(Some(*place));
            }
        }
        Ok(None)
    }

    fn look_around(&mut self, block: Block) -> Result<()> {
        if self.near == Some(block) {
            return Ok(());
        }
        // A rival may lie an hour off, and a start's stop an hour after that.
        let first = Block::of(block.start() - SHORT_MS);
        let last = Block::of(block.end() + 2 * SHORT_MS);
        for hour in (first.hour().0..=last.hour().0).map(Hour) {
            self.host.index(hour, self.host_rows)?;
        }
        let segments = self.host.short.range(first..=last);
        let unopened =
            segments.filter(|(block, _)| !self.opened.contains(&SegmentId::Short(**block)));
        self.nearby.clear();
        self.nearby.extend(unopened.map(|(block, segment)| (*block, segment.spans.clone())));
        self.near = Some(block);
        Ok(())
    }
}

impl HostUpdate<'_> {
    /// Takes back what the span has posted, so that it may be changed.
    pub(super) fn lift(&mut self, place: usize) {
        let WorkingSet { held, host, .. } = &mut self.working;
        let held = &mut held[place];
        if held.state == State::Filed {
            held.state = State::Lifted;
            held.billed = held.facts.span(|run| host.head.billed_to(run)).map(Box::new);
            self.out.postings.post_span(&held.facts, -1);
        }
    }

    /// Brings back the latest row of a lifted span's shed reports.
    fn restore(&mut self, place: usize) -> Result<()> {
        let held = &mut self.working.held[place];
        let rows = held.facts.shed.as_ref().map_or(0, |shed| shed.rows);
        let row = HostRow::Reports(held.fingerprint, rows);
        let reports =
            last_shed_row(self.working.host.id, &held.facts, &self.context.host_rows.into())?;
        // What those reports posted is taken back with them.
        self.out.postings.post_span(&held.facts, 1);
        held.facts.restore(reports);
        self.out.postings.post_span(&held.facts, -1);
        self.put(row, None);
        Ok(())
    }

    #[inline]
    pub(super) fn merge(&mut self, record: Record<'_>) -> Result<()> {
        let Record { run, name, attempt, fact, .. } = record;
        let fingerprint = Fingerprint::of(run.id, name, attempt);
        let Some(place) = self.working.find(fingerprint, fact.ts())? else {
            self.working.places.insert(fingerprint, self.working.held.len());
            let facts = SpanFacts::new(run.id, CompactString::from_utf8_lossy(name), attempt);
            let held =
                Held { facts, fingerprint, segment: None, state: State::Lifted, billed: None };
            self.working.held.push_mut(held).facts.merge(fact);
            return Ok(());
        };
        if !self.working.held[place].facts.is_news(&fact) {
            return Ok(());
        }
        self.lift(place);
        while self.working.held[place].facts.needs_shed_reports(&fact) {
            self.restore(place)?;
        }
        if self.context.bills_use {
            let changed = self.working.held[place].facts.use_changed_by(&fact);
            changed.into_iter().flatten().for_each(|time| self.mark_dirty(time));
        }
        self.working.held[place].facts.merge(fact);
        Ok(())
    }

    pub(super) fn forget(&mut self, run: RunId, segments: &[SegmentId]) -> Result<()> {
        segments.iter().try_for_each(|segment| self.working.open(*segment))?;
        for place in 0..self.working.held.len() {
            if self.working.held[place].facts.run == run {
                self.lift(place);
                while self.working.held[place].facts.shed.is_some() {
                    self.restore(place)?;
                }
                self.working.held[place].state = State::Gone;
            }
        }
        Ok(())
    }
}
