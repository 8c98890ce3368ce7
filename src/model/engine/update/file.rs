//! Posts the spans that changed, and writes the segments that they leave and join.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;

use super::HostUpdate;
use super::working_set::{Held, State};
use crate::model::engine::codec::{pack, pack_further, pack_lightly, to_row};
use crate::model::engine::host::{Host, ShortSegment};
use crate::model::engine::host_rows::{Change, HostRow};
use crate::model::engine::ids::{Block, Hour, RunId};
use crate::model::engine::loose::{self, LooseSegment};
use crate::model::engine::run_times::RunTimes;
use crate::model::engine::segment::{self, LooseId, SegmentId};

/// About what a host's open spans take, which change with most commits.
const FEW_LOOSE_BYTES: usize = 2048;

/// The segments to write, each with the runs whose parts change.
type Changed = BTreeMap<SegmentId, Vec<RunId>>;

/// For each hour, the number of the loose segment that is being filled, and its spans.
#[derive(Default)]
struct Filling(BTreeMap<Hour, (u32, usize)>);

impl Filling {
    /// Takes a place on the hour's first segment that has room.
    fn take_place(&mut self, host: &Host, hour: Hour) -> LooseId {
        let stored =
            |number| host.loose.get(&LooseId { hour, number }).map_or(0, |it| it.spans.len());
        let (number, spans) = self.0.entry(hour).or_insert_with(|| (0, stored(0)));
        while *spans >= loose::MOST_SPANS {
            (*number, *spans) = (*number + 1, stored(*number + 1));
        }
        *spans += 1;
        LooseId { hour, number: *number }
    }
}

impl HostUpdate<'_> {
    pub(super) fn file(&mut self) -> Result<()> {
        let (mut changed, mut filling) = (Changed::new(), Filling::default());
        for place in 0..self.working.held.len() {
            if self.working.held[place].state != State::Filed {
                self.file_span(place, &mut changed, &mut filling)?;
            }
        }
        changed.keys().try_for_each(|segment| self.working.open(*segment))?;

        let held = std::mem::take(&mut self.working.held);
        let mut segments: BTreeMap<SegmentId, Vec<&Held>> =
            changed.keys().map(|segment| (*segment, Vec::new())).collect();
        for facts in &held {
            if let Some(segment) = facts.segment.and_then(|segment| segments.get_mut(&segment)) {
                segment.push(facts);
            }
        }
        for ((id, spans), runs) in segments.into_iter().zip(changed.into_values()) {
            self.write_run_times(id, &spans, runs);
            let packed = (!spans.is_empty()).then(|| {
                let plain = segment::encode(spans.iter().map(|held| &held.facts));
                let stays = match id {
                    SegmentId::Loose(_) => plain.len() > FEW_LOOSE_BYTES,
                    SegmentId::Short(block) => self.filling != Some(block),
                };
                if stays { pack(&plain) } else { pack_lightly(&plain) }
            });
            self.put(HostRow::Segment(id), packed.clone());
            match id {
                SegmentId::Loose(id) => self.remember_loose(id, &spans, packed),
                SegmentId::Short(block) => self.remember_short(block, &spans, packed)?,
            }
        }
        self.working.held = held;
        self.pack_filled_segments();
        Ok(())
    }

    fn pack_filled_segments(&mut self) {
        let Host { id: host, short, .. } = &mut *self.working.host;
        for (block, segment) in short.iter_mut().filter(|(block, _)| self.filling != Some(**block))
        {
            if let Some(packed) = segment.packed.as_deref().and_then(pack_further) {
                let row = HostRow::Segment(SegmentId::Short(*block));
                self.out.changes.push(Change { host: *host, row, value: Some(packed.clone()) });
                segment.packed = Some(packed);
            }
        }
    }

    fn file_span(
        &mut self,
        place: usize,
        changed: &mut Changed,
        filling: &mut Filling,
    ) -> Result<()> {
        let (host, held) = (&self.working.host, &mut self.working.held[place]);
        let mut put = |row, value| self.out.changes.push(Change { host: host.id, row, value });
        let (facts, was_on) = (&mut held.facts, held.segment);
        let short = facts.short_block().filter(|block| !host.head.is_frozen_at(block.start()));
        held.segment = match (short, was_on) {
            _ if held.state == State::Gone => None,
            (Some(block), _) => Some(SegmentId::Short(block)),
            (_, Some(SegmentId::Loose(id))) if id.hour == facts.loose_hour() => was_on,
            _ => Some(SegmentId::Loose(filling.take_place(host, facts.loose_hour()))),
        };
        let is_short = |segment| matches!(segment, Some(SegmentId::Short(_)));
        if facts.is_worker() && (is_short(was_on) || is_short(held.segment)) {
            let end = facts.end_for_its_tasks().filter(|_| is_short(held.segment));
            put(HostRow::WorkerEnd(held.fingerprint), end.map(|end| to_row(&end)));
        }
        for segment in was_on.into_iter().chain(held.segment) {
            let runs = changed.entry(segment).or_default();
            if let Err(place) = runs.binary_search(&facts.run) {
                runs.insert(place, facts.run);
            }
        }
        if held.state != State::Lifted {
            return Ok(());
        }
        self.out.postings.post_span(facts, 1);
        if is_short(held.segment) {
            return Ok(());
        }
        while let Some(row) = facts.shed_row() {
            let rows = facts.shed.as_ref().map_or(0, |shed| shed.rows);
            put(HostRow::Reports(held.fingerprint, rows), Some(pack(&to_row(&row))));
        }
        // Retention drops a loose span with the last of its hours, so it must have one.
        let last = facts.known_times().1;
        if !host.head.is_frozen_at(last) && !host.head.hours.contains(&Hour::of(last).0) {
            self.change_hour(Hour::of(last))?;
        }
        Ok(())
    }

    fn write_run_times(&mut self, segment: SegmentId, spans: &[&Held], runs: Vec<RunId>) {
        let mut all_times: Vec<Option<RunTimes>> = vec![None; runs.len()];
        for Held { facts, .. } in spans {
            if let Ok(place) = runs.binary_search(&facts.run) {
                all_times[place].get_or_insert_default().add(facts);
            }
        }
        for (run, mut run_times) in runs.into_iter().zip(all_times) {
            run_times.iter_mut().for_each(|run_times| run_times.tries.sort_unstable());
            let row = run_times.as_ref().map(to_row);
            self.out.run_times.push((run, self.working.host.id, segment, row));
        }
    }

    fn remember_loose(&mut self, id: LooseId, spans: &[&Held], packed: Option<Vec<u8>>) {
        let spans: Vec<_> = spans.iter().map(|held| (&held.facts, held.fingerprint)).collect();
        self.working.host.replace_loose(id, packed.map(|packed| LooseSegment::new(packed, &spans)));
    }

    fn remember_short(
        &mut self,
        block: Block,
        spans: &[&Held],
        packed: Option<Vec<u8>>,
    ) -> Result<()> {
        if packed.is_none() {
            self.working.host.short.remove(&block);
        } else {
            let on_it = spans.iter().map(|held| held.fingerprint.0 as u32).collect();
            self.working.host.short.insert(block, ShortSegment { packed, spans: Arc::new(on_it) });
        }
        if !self.working.host.head.is_frozen_at(block.start()) {
            let starts = spans.iter().filter_map(|held| held.facts.start.as_ref());
            let row = &mut self.change_hour(block.hour())?.blocks[block.place_in_hour()];
            row.earliest_start = starts.map(|start| start.ts).min();
        }
        Ok(())
    }
}
