//! Posts the senders that changed, and writes the pages that they leave and join.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;

use super::Visit;
use super::desk::{Held, State};
use crate::engine::codec::{pack, to_row};
use crate::engine::host::{LoosePage, ShortPage};
use crate::engine::ids::{Block, Hour, RunId};
use crate::engine::page::{self, PageId};
use crate::engine::part::Part;
use crate::engine::shelf::{Change, Shelved};

/// The pages to write, each with the runs whose parts change.
type Changed = BTreeMap<PageId, Vec<RunId>>;

impl Visit<'_> {
    pub(super) fn file(&mut self) -> Result<()> {
        let mut changed = Changed::new();
        for place in 0..self.desk.held.len() {
            if self.desk.held[place].state != State::Filed {
                self.file_sender(place, &mut changed)?;
            }
        }
        changed.keys().try_for_each(|page| self.desk.open(*page))?;

        let held = std::mem::take(&mut self.desk.held);
        let mut pages: BTreeMap<PageId, Vec<&Held>> =
            changed.keys().map(|page| (*page, Vec::new())).collect();
        for sender in &held {
            if let Some(page) = sender.page.and_then(|page| pages.get_mut(&page)) {
                page.push(sender);
            }
        }
        for ((id, senders), runs) in pages.into_iter().zip(changed.into_values()) {
            self.write_parts(id, &senders, runs);
            let packed = (!senders.is_empty())
                .then(|| page::encode(senders.iter().map(|held| &held.sender)));
            self.put(Shelved::Page(id), packed.clone());
            match id {
                PageId::Loose(hour) => self.remember_loose(hour, &senders, packed),
                PageId::Short(block) => self.remember_short(block, &senders, packed)?,
            }
        }
        self.desk.held = held;
        Ok(())
    }

    fn file_sender(&mut self, place: usize, changed: &mut Changed) -> Result<()> {
        let (host, held) = (&self.desk.host, &mut self.desk.held[place]);
        let mut put = |row, value| self.out.changes.push(Change { host: host.id, row, value });
        let (sender, was_on) = (&mut held.sender, held.page);
        held.page = match sender.page() {
            _ if held.state == State::Gone => None,
            PageId::Short(block) if host.head.is_frozen_at(block.start()) => {
                Some(sender.loose_page())
            }
            page => Some(page),
        };
        let is_short = |page| matches!(page, Some(PageId::Short(_)));
        if sender.is_worker() && (is_short(was_on) || is_short(held.page)) {
            let end = sender.end_for_its_tasks().filter(|_| is_short(held.page));
            put(Shelved::WorkerEnd(held.fingerprint), end.map(|end| to_row(&end)));
        }
        for page in was_on.into_iter().chain(held.page) {
            let runs = changed.entry(page).or_default();
            if let Err(place) = runs.binary_search(&sender.run) {
                runs.insert(place, sender.run);
            }
        }
        if held.state != State::Lifted {
            return Ok(());
        }
        self.out.postings.post_sender(sender, 1);
        if is_short(held.page) {
            return Ok(());
        }
        while let Some(row) = sender.shed_row() {
            let rows = sender.shed.as_ref().map_or(0, |shed| shed.rows);
            put(Shelved::Reports(held.fingerprint, rows), Some(pack(&to_row(&row))));
        }
        // Retention drops a loose sender with the last of its hours, so it must have one.
        let last = sender.known_times().1;
        if !host.head.is_frozen_at(last) && !host.head.hours.contains(&Hour::of(last).0) {
            self.change_hour(Hour::of(last))?;
        }
        Ok(())
    }

    fn write_parts(&mut self, page: PageId, senders: &[&Held], runs: Vec<RunId>) {
        let mut parts: Vec<Option<Part>> = vec![None; runs.len()];
        for Held { sender, .. } in senders {
            if let Ok(place) = runs.binary_search(&sender.run) {
                parts[place].get_or_insert_default().add(sender);
            }
        }
        for (run, mut part) in runs.into_iter().zip(parts) {
            part.iter_mut().for_each(|part| part.tries.sort_unstable());
            self.put(Shelved::Part(run, page), part.map(|part| to_row(&part)));
        }
    }

    fn remember_loose(&mut self, hour: Hour, senders: &[&Held], packed: Option<Vec<u8>>) {
        let page = packed.map(|packed| {
            let mut page = LoosePage { packed, ..LoosePage::default() };
            senders.iter().for_each(|held| page.add(&held.sender, held.fingerprint));
            page
        });
        self.desk.host.replace_loose(hour, page);
    }

    fn remember_short(
        &mut self,
        block: Block,
        senders: &[&Held],
        packed: Option<Vec<u8>>,
    ) -> Result<()> {
        if packed.is_none() {
            self.desk.host.short.remove(&block);
        } else {
            let on_it = senders.iter().map(|held| held.fingerprint.0 as u32).collect();
            self.desk.host.short.insert(block, ShortPage { packed, senders: Arc::new(on_it) });
        }
        if !self.desk.host.head.is_frozen_at(block.start()) {
            let starts = senders.iter().filter_map(|held| held.sender.start.as_ref());
            let row = &mut self.change_hour(block.hour())?.blocks[block.place_in_hour()];
            row.earliest_start = starts.map(|start| start.ts).min();
        }
        Ok(())
    }
}
