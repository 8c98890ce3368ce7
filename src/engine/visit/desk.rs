//! The senders that a visit has at hand: those of the pages it opened, and new ones.

use std::sync::Arc;

use anyhow::Result;
use compact_str::CompactString;

use super::Visit;
use crate::engine::batch::Record;
use crate::engine::codec::{Damaged, from_row, unpack};
use crate::engine::host::Host;
use crate::engine::ids::{Block, Fingerprint, Hour, RunId};
use crate::engine::page::{self, PageId};
use crate::engine::sender::{SHORT_MS, Sender, Span};
use crate::engine::shelf::{Shelf, Shelved};
use crate::engine::{Map, Set};
use crate::units::Time;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    /// As it is on its page.
    Filed,
    /// Being changed: what it had posted has been taken back.
    Lifted,
    /// To another page, unchanged.
    Moving,
    Gone,
}

pub struct Held {
    pub sender: Sender,
    pub fingerprint: Fingerprint,
    pub page: Option<PageId>,
    pub state: State,
    /// The span as it was billed when the sender was lifted.
    pub billed: Option<Box<Span>>,
}

pub struct Desk<'a> {
    pub host: &'a mut Host,
    shelf: &'a dyn Shelf,
    pub held: Vec<Held>,
    places: Map<Fingerprint, usize>,
    opened: Set<PageId>,
    /// The unopened short pages on which an event in the block `near` could find its sender.
    nearby: Vec<(Block, Arc<Set<u32>>)>,
    near: Option<Block>,
}

impl<'a> Desk<'a> {
    pub fn new(host: &'a mut Host, shelf: &'a dyn Shelf, expected: usize) -> Desk<'a> {
        let room = expected + expected / 2 + 16;
        Desk {
            host,
            shelf,
            held: Vec::with_capacity(room),
            places: Map::with_capacity_and_hasher(room, Default::default()),
            opened: Set::default(),
            nearby: Vec::new(),
            near: None,
        }
    }

    /// Takes the page's senders in hand, if there is such a page and it is not yet open.
    pub fn open(&mut self, id: PageId) -> Result<()> {
        if !self.opened.insert(id) {
            return Ok(());
        }
        let fetched;
        let packed = match id {
            PageId::Loose(hour) => match self.host.loose.get(&hour) {
                Some(page) => &page.packed,
                None => return Ok(()),
            },
            PageId::Short(block) => {
                self.nearby.retain(|(nearby, _)| *nearby != block);
                if self.host.earliest_start(block, self.shelf)?.is_none() {
                    return Ok(());
                }
                match self.host.short.get(&block).and_then(|page| page.packed.as_ref()) {
                    Some(packed) => packed,
                    None => {
                        fetched = self.host.read_short(block, self.shelf)?;
                        &fetched
                    }
                }
            }
        };
        Ok(page::decode(packed, |sender| {
            let fingerprint = sender.fingerprint();
            self.places.entry(fingerprint).or_insert(self.held.len());
            let (page, state) = (Some(id), State::Filed);
            self.held.push(Held { sender, fingerprint, page, state, billed: None });
        })?)
    }

    pub fn open_loose(
        &mut self,
        wanted: impl Fn(&crate::engine::host::LoosePage) -> bool,
    ) -> Result<()> {
        let pages = self.host.loose.iter().filter(|(_, page)| wanted(page));
        let hours: Vec<Hour> = pages.map(|(hour, _)| *hour).collect();
        hours.into_iter().try_for_each(|hour| self.open(PageId::Loose(hour)))
    }

    /// Looks among the senders at hand and the loose ones.
    pub fn find_loose(&mut self, fingerprint: Fingerprint) -> Result<Option<usize>> {
        if let Some(place) = self.places.get(&fingerprint) {
            return Ok(Some(*place));
        }
        let Some(hour) = self.host.loose_senders.get(&fingerprint) else { return Ok(None) };
        self.open(PageId::Loose(*hour))?;
        Ok(self.places.get(&fingerprint).copied())
    }

    fn find(&mut self, fingerprint: Fingerprint, near: Time) -> Result<Option<usize>> {
        if let Some(place) = self.find_loose(fingerprint)? {
            return Ok(Some(place));
        }
        self.look_around(Block::of(near))?;
        let low_half = fingerprint.0 as u32;
        while let Some((block, _)) = self.nearby.iter().find(|(_, on)| on.contains(&low_half)) {
            self.open(PageId::Short(*block))?;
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
            self.host.index(hour, self.shelf)?;
        }
        let pages = self.host.short.range(first..=last);
        let unopened = pages.filter(|(block, _)| !self.opened.contains(&PageId::Short(**block)));
        self.nearby.clear();
        self.nearby.extend(unopened.map(|(block, page)| (*block, page.senders.clone())));
        self.near = Some(block);
        Ok(())
    }
}

impl Visit<'_> {
    /// Takes back what the sender has posted, so that it may be changed.
    pub(super) fn lift(&mut self, place: usize) {
        let Desk { held, host, .. } = &mut self.desk;
        let held = &mut held[place];
        if held.state == State::Filed {
            held.state = State::Lifted;
            held.billed = held.sender.span(|run| host.head.billed_to(run)).map(Box::new);
            self.out.postings.post_sender(&held.sender, -1);
        }
    }

    /// Brings back the latest row of a lifted sender's shed reports.
    fn restore(&mut self, place: usize) -> Result<()> {
        let held = &mut self.desk.held[place];
        let rows = held.sender.shed.as_ref().map_or(0, |shed| shed.rows);
        let row = Shelved::Reports(held.fingerprint, rows);
        let packed = self.context.shelf.get(self.desk.host.id, row)?;
        let reports = from_row(&unpack(&packed.ok_or(Damaged("a sender's reports"))?)?)?;
        // What those reports posted is taken back with them.
        self.out.postings.post_sender(&held.sender, 1);
        held.sender.restore(reports);
        self.out.postings.post_sender(&held.sender, -1);
        self.put(row, None);
        Ok(())
    }

    #[inline]
    pub(super) fn merge(&mut self, record: Record<'_>) -> Result<()> {
        let Record { run, name, attempt, fact, .. } = record;
        let fingerprint = Fingerprint::of(run.id, name, attempt);
        let Some(place) = self.desk.find(fingerprint, fact.ts())? else {
            let mut sender = Sender::new(run.id, CompactString::from_utf8_lossy(name), attempt);
            sender.merge(fact);
            self.desk.places.insert(fingerprint, self.desk.held.len());
            let (page, state) = (None, State::Lifted);
            self.desk.held.push(Held { sender, fingerprint, page, state, billed: None });
            return Ok(());
        };
        if !self.desk.held[place].sender.is_news(&fact) {
            return Ok(());
        }
        self.lift(place);
        while self.desk.held[place].sender.needs_shed_reports(&fact) {
            self.restore(place)?;
        }
        self.desk.held[place].sender.merge(fact);
        Ok(())
    }

    pub(super) fn forget(&mut self, run: RunId, pages: &[PageId]) -> Result<()> {
        pages.iter().try_for_each(|page| self.desk.open(*page))?;
        for place in 0..self.desk.held.len() {
            if self.desk.held[place].sender.run == run {
                self.lift(place);
                while self.desk.held[place].sender.shed.is_some() {
                    self.restore(place)?;
                }
                self.desk.held[place].state = State::Gone;
            }
        }
        Ok(())
    }
}
