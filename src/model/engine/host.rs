//! What the cache holds of one host. All of it can be read again from the ledger.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use rangemap::RangeSet;
use serde::{Deserialize, Serialize};

use super::codec::{Damaged, from_row, unpack};
use super::host_rows::{HostRow, HostRows};
use super::ids::{Block, Fingerprint, HostId, Hour, RunId};
use super::loose::LooseSegment;
use super::posted::HourRow;
use super::run::Fate;
use super::segment::{self, LooseId, SegmentId};
use super::span::Span;
use super::timeline::{History, Timeline};
use super::{Map, Set};
use crate::model::pricing::Description;
use crate::model::units::Time;

/// The host's own row.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    /// The commit that last changed the host. A cached host with another one is stale.
    pub version: u64,
    pub name: String,
    /// How far its events or the horizon have come.
    pub settled_through: Time,
    /// The time billed since a `host_up` that nothing follows.
    pub(super) up_tail: Option<Range<Time>>,
    /// How far each run's running spans are billed, in order of run. An old batch does not move
    /// this to `settled_through`, or a backfill would bill each start up to today.
    pub(super) billed_to: Vec<(RunId, Time)>,
    /// Blocks whose posted bills are out of date.
    #[serde(with = "ranges")]
    pub(super) dirty: RangeSet<i32>,
    /// The hours that have a row.
    #[serde(with = "ranges")]
    pub(super) hours: RangeSet<i32>,
    /// The hours whose facts retention has dropped.
    #[serde(with = "ranges")]
    pub(super) frozen: RangeSet<i32>,
    /// By the clock. No row of `hours` was last written before this.
    pub oldest_write: Option<Time>,
    pub last_write: Time,
}

mod ranges {
    use rangemap::RangeSet;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(set: &RangeSet<i32>, out: S) -> Result<S::Ok, S::Error> {
        set.iter().collect::<Vec<_>>().serialize(out)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<RangeSet<i32>, D::Error> {
        let ranges = Vec::<std::ops::Range<i32>>::deserialize(input)?;
        Ok(ranges.into_iter().filter(|range| !range.is_empty()).collect())
    }
}

impl Head {
    pub(super) fn billed_to(&self, run: RunId) -> Option<Time> {
        let place = self.billed_to.binary_search_by_key(&run, |(run, _)| *run).ok()?;
        Some(self.billed_to[place].1)
    }

    /// How far all that still runs or is up has been billed.
    pub fn billed_through(&self) -> Option<Time> {
        let spans = self.billed_to.iter().map(|(_, time)| *time);
        spans.chain(self.up_tail.as_ref().map(|up| up.end)).min()
    }

    pub fn is_frozen_at(&self, ts: Time) -> bool {
        self.frozen.contains(&Hour::of(ts).0)
    }

    /// The hours whose facts are kept, in order.
    pub fn hours(&self) -> impl Iterator<Item = Hour> + '_ {
        self.hours.iter().cloned().flatten().map(Hour)
    }

    pub fn is_frozen_within(&self, first: Time, last: Time) -> bool {
        self.frozen.overlaps(&(Hour::of(first).0..Hour::of(last).0 + 1))
    }

    pub fn has_dirty_blocks(&self) -> bool {
        !self.dirty.is_empty()
    }

    /// Whether a later horizon, or more work, would change what it has billed.
    pub fn is_unsettled(&self) -> bool {
        self.has_dirty_blocks() || self.is_at_work()
    }

    /// Whether it is up, or something runs on it.
    pub(super) fn is_at_work(&self) -> bool {
        self.up_tail.is_some() || !self.billed_to.is_empty()
    }
}

/// A segment of short spans. Its bytes are dropped early, since ordinary input only has to learn
/// that a span is not on it.
pub(super) struct ShortSegment {
    pub packed: Option<Vec<u8>>,
    /// The low halves of the fingerprints. A false match only opens the segment in vain.
    pub spans: Arc<Set<u32>>,
}

pub struct Host {
    pub id: HostId,
    pub head: Head,
    pub(super) timeline: Timeline,
    pub(super) loose: BTreeMap<LooseId, LooseSegment>,
    pub(super) loose_spans: Map<Fingerprint, LooseId>,
    pub(super) short: BTreeMap<Block, ShortSegment>,
    pub(super) hours: BTreeMap<Hour, HourRow>,
    /// The hours for which `short` has every segment that there is.
    pub(super) indexed_hours: RangeSet<i32>,
    /// The hour whose row was last written as it is, because more was expected in it.
    pub(super) uncompressed_hour: Option<Hour>,
}

pub(super) fn read_history(id: HostId, host_rows: &dyn HostRows) -> Result<History> {
    let Some(packed) = host_rows.get(id, HostRow::History)? else { return Ok(History::default()) };
    Ok(from_row(&unpack(&packed)?)?)
}

impl Host {
    pub fn load(id: HostId, max_silence_ms: i64, host_rows: &dyn HostRows) -> Result<Host> {
        let mut host = Host {
            id,
            head: Head::default(),
            timeline: Timeline::default(),
            loose: BTreeMap::new(),
            loose_spans: Map::default(),
            short: BTreeMap::new(),
            hours: BTreeMap::new(),
            indexed_hours: RangeSet::new(),
            uncompressed_hour: None,
        };
        let Some(head) = host_rows.get(id, HostRow::Head)? else { return Ok(host) };
        host.head = from_row(&head)?;
        host.timeline = read_history(id, host_rows)?.timeline(max_silence_ms);
        for (segment, packed) in host_rows.loose_segments(id)? {
            let mut spans = Vec::new();
            segment::decode(&packed, |facts| spans.push(facts))?;
            let spans: Vec<_> = spans.iter().map(|facts| (facts, facts.fingerprint())).collect();
            host.replace_loose(segment, Some(LooseSegment::new(packed, &spans)));
        }
        Ok(host)
    }

    pub fn is_new(&self) -> bool {
        self.head.version == 0
    }

    pub fn loose_spans(&self) -> usize {
        self.loose_spans.len()
    }

    pub fn has_loose(&self, facts: Fingerprint) -> bool {
        self.loose_spans.contains_key(&facts)
    }

    /// The runs that have spans without a stop here, each with the fate applied to them.
    pub fn applied_fates(&self) -> impl Iterator<Item = (RunId, Fate)> + '_ {
        self.loose.values().flat_map(|segment| segment.waiting.iter().copied())
    }

    pub fn has_loose_start(&self, facts: Fingerprint) -> bool {
        let segment = self.loose_spans.get(&facts).and_then(|id| self.loose.get(id));
        segment.is_some_and(|segment| !segment.without_start.contains(&facts))
    }

    pub fn description_at(&self, time: Time) -> Option<&Description> {
        self.timeline.description_at(time)
    }

    pub(super) fn replace_loose(&mut self, id: LooseId, segment: Option<LooseSegment>) {
        for facts in self.loose.remove(&id).into_iter().flat_map(|old| old.spans) {
            // One that has moved may already be listed under its new segment.
            if self.loose_spans.get(&facts) == Some(&id) {
                self.loose_spans.remove(&facts);
            }
        }
        if let Some(segment) = segment {
            self.loose_spans.extend(segment.spans.iter().map(|facts| (*facts, id)));
            self.loose.insert(id, segment);
        }
    }

    pub fn spans_on(&self, segment: SegmentId, host_rows: &dyn HostRows) -> Result<Vec<Span>> {
        let packed = host_rows.get(self.id, HostRow::Segment(segment))?;
        let mut spans = Vec::new();
        segment::decode(&packed.ok_or(Damaged("a segment of spans"))?, |facts| {
            spans.extend(facts.span(|run| self.head.billed_to(run)));
        })?;
        Ok(spans)
    }

    /// None if the hour has no row.
    pub(super) fn hour(
        &mut self,
        hour: Hour,
        host_rows: &dyn HostRows,
    ) -> Result<Option<&mut HourRow>> {
        if !self.hours.contains_key(&hour) && self.head.hours.contains(&hour.0) {
            let packed =
                host_rows.get(self.id, HostRow::Hour(hour))?.ok_or(Damaged("a host's hour"))?;
            self.hours.insert(hour, from_row(&unpack(&packed)?)?);
        }
        Ok(self.hours.get_mut(&hour))
    }

    pub(super) fn earliest_start(
        &mut self,
        segment: Block,
        host_rows: &dyn HostRows,
    ) -> Result<Option<Time>> {
        let row = self.hour(segment.hour(), host_rows)?;
        Ok(row.and_then(|row| row.blocks[segment.place_in_hour()].earliest_start))
    }

    pub(super) fn read_short(&self, block: Block, host_rows: &dyn HostRows) -> Result<Vec<u8>> {
        let packed = host_rows.get(self.id, HostRow::Segment(SegmentId::Short(block)))?;
        Ok(packed.ok_or(Damaged("a segment of spans"))?)
    }

    /// Learns which spans are on the short segments of `hour`.
    pub(super) fn index(&mut self, hour: Hour, host_rows: &dyn HostRows) -> Result<()> {
        if self.indexed_hours.contains(&hour.0) {
            return Ok(());
        }
        for block in hour.blocks().map(Block) {
            if !self.short.contains_key(&block) && self.earliest_start(block, host_rows)?.is_some()
            {
                let mut spans = Set::default();
                segment::decode(&self.read_short(block, host_rows)?, |facts| {
                    spans.insert(facts.fingerprint().0 as u32);
                })?;
                self.short.insert(block, ShortSegment { packed: None, spans: Arc::new(spans) });
            }
        }
        self.indexed_hours.insert(hour.0..hour.0 + 1);
        Ok(())
    }

    /// Keeps what the next events are likely to need, if they come near `time`.
    pub(super) fn keep_near(&mut self, time: Time) {
        let (block, hour) = (Block::of(time), Hour::of(time));
        let indexed = hour.0 - 2..hour.0 + 3;
        self.short.retain(|at, segment| {
            segment.packed.take_if(|_| !(block.0 - 1..=block.0).contains(&at.0));
            indexed.contains(&at.hour().0)
        });
        self.indexed_hours.remove(i32::MIN..indexed.start);
        self.indexed_hours.remove(indexed.end..i32::MAX);
        self.hours.retain(|at, _| (Block(block.0 - 1).hour()..=hour).contains(at));
    }

    /// Roughly what it takes of the cache's budget.
    pub fn weight_bytes(&self) -> usize {
        let head = &self.head;
        let ranges = head.dirty.len() + head.hours.len() + head.frozen.len();
        let loose = self.loose.values().map(LooseSegment::weight_bytes);
        let short = self.short.values().map(|segment| {
            160 + segment.packed.as_ref().map_or(0, Vec::len) + segment.spans.capacity() * 6
        });
        let blocks = self.hours.values().flat_map(|hour| &hour.blocks);
        // The constant stands for the first node of each map.
        6000 + head.name.len()
            + head.billed_to.len() * 24
            + ranges * 16
            + self.timeline.weight_bytes()
            + self.loose_spans.capacity() * 18
            + loose.chain(short).chain(blocks.map(|block| 64 + block.bill.len())).sum::<usize>()
    }
}
