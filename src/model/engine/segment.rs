//! A segment: some spans of one host, as columns of varints.

use compact_str::CompactString;

use super::Map;
use super::codec::{Cursor, Damaged, Put, from_row, to_row, unpack};
use super::ids::{Block, Fingerprint, Hour, JobId, RunId, StageId};
use super::span::{Report, SpanFacts, Start, Stop};
use super::sums::PerResource;
use crate::model::event::{Counter, Counters, Status};
use crate::model::units::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SegmentId {
    /// Spans that are incomplete or long, by the hour of their start. An event at any time can
    /// be about one of them, so the cache knows them all.
    Loose(LooseId),
    /// All others, by the block of their end. An event finds its span near its own time.
    Short(Block),
}

/// Which of an hour's segments a span is on depends on when it arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LooseId {
    pub hour: Hour,
    pub number: u32,
}

/// What many spans of a segment have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Shape {
    run: RunId,
    start: Option<(StageId, Option<Fingerprint>, PerResource<u64>)>,
}

/// The low two bits are 0 without a stop, or else its place in `Status::ALL` plus one.
const STOP_BITS: u8 = 0b11;
const QUEUED: u8 = 1 << 2;
const HAS_REPORTS: u8 = 1 << 3;
const HAS_CUT_OR_SHED: u8 = 1 << 4;
const NOT_FIRST_ATTEMPT: u8 = 1 << 5;

#[derive(Default)]
struct Columns<T> {
    shapes: T,
    /// Small, repetitive numbers.
    marks: T,
    names: T,
    times: T,
    counters: T,
    rare: T,
}

impl<T> Columns<T> {
    fn each(&mut self) -> [&mut T; 6] {
        let Columns { shapes, marks, names, times, counters, rare } = self;
        [shapes, marks, names, times, counters, rare]
    }
}

impl Shape {
    fn write(&self, out: &mut Vec<u8>) {
        out.fixed(self.run.job.0);
        out.fixed(self.run.run);
        let Some((stage, worker, size)) = self.start else { return out.push(0) };
        out.push(1 + u8::from(worker.is_some()));
        worker.into_iter().for_each(|worker| out.fixed(worker.0));
        size.into_iter().for_each(|amount| out.varint(amount));
        out.fixed(stage.0);
    }

    fn read(input: &mut Cursor<'_>) -> Shape {
        let run = RunId { job: JobId(input.fixed()), run: input.fixed() };
        let kind = input.byte();
        let start = (kind > 0).then(|| {
            let worker = (kind == 2).then(|| Fingerprint(input.fixed()));
            let size = [input.varint(), input.varint(), input.varint()];
            (StageId(input.fixed()), worker, size)
        });
        Shape { run, start }
    }
}

/// The result is yet to be packed.
pub fn encode<'a>(spans: impl ExactSizeIterator<Item = &'a SpanFacts>) -> Vec<u8> {
    let count = spans.len();
    let mut out = Columns::<Vec<u8>>::default();
    out.each().into_iter().for_each(|column| column.reserve(count * 8));
    let mut shapes: Map<Shape, usize> = Map::default();
    // Each name is written as its difference from the one before it of the same shape.
    let mut last_names: Vec<&[u8]> = Vec::new();
    let mut clock = Time(0);
    for facts in spans {
        let start = facts.start.as_ref().map(|start| (start.stage, start.worker, start.size));
        let shape = *shapes.entry(Shape { run: facts.run, start }).or_insert_with_key(|shape| {
            shape.write(&mut out.shapes);
            last_names.push(&[]);
            last_names.len() - 1
        });
        let queued = facts.start.as_ref().filter(|start| start.submitted != start.ts);
        let flag = |bit: u8, set: bool| if set { bit } else { 0 };
        let flags = facts.stop.as_ref().map_or(0, |stop| stop.status as u8 + 1)
            | flag(QUEUED, queued.is_some())
            | flag(HAS_REPORTS, !facts.reports.is_empty())
            | flag(HAS_CUT_OR_SHED, facts.cut.is_some() || facts.shed.is_some())
            | flag(NOT_FIRST_ATTEMPT, facts.attempt != 1);
        out.marks.varint(shape as u64);
        out.marks.push(flags);
        if flags & NOT_FIRST_ATTEMPT != 0 {
            out.marks.varint(facts.attempt.into());
        }

        let name = facts.name.as_bytes();
        let before = std::mem::replace(&mut last_names[shape], name);
        let shared = name.iter().zip(before).take_while(|(new, old)| new == old).count();
        out.names.varint(shared as u64);
        out.names.text(&name[shared..]);

        if let Some(start) = &facts.start {
            out.times.signed(start.ts - std::mem::replace(&mut clock, start.ts));
        }
        queued.into_iter().for_each(|start| out.times.signed(start.ts - start.submitted));
        if let Some(stop) = &facts.stop {
            out.times.signed(stop.ts - clock);
            out.marks.varint(stop.counters.given().into());
            stop.counters.iter().for_each(|(_, value)| out.counters.varint(value));
        }
        if flags & HAS_REPORTS != 0 {
            write_reports(&facts.reports, clock, &mut out);
        }
        if flags & HAS_CUT_OR_SHED != 0 {
            out.rare.text(&to_row(&(facts.cut, &facts.shed)));
        }
    }
    let mut plain = Vec::with_capacity(out.each().iter().map(|column| column.len() + 4).sum());
    plain.varint(count as u64);
    out.each().into_iter().for_each(|column| plain.text(column));
    plain
}

/// Counters are cumulative, so each is written as its change since the report before.
fn write_reports(reports: &[Report], mut clock: Time, out: &mut Columns<Vec<u8>>) {
    out.marks.varint(reports.len() as u64);
    let mut before = Counters::default();
    for report in reports {
        out.times.signed(report.ts - std::mem::replace(&mut clock, report.ts));
        out.marks.varint(report.counters.given().into());
        for (counter, value) in report.counters.iter() {
            out.counters.signed(value.wrapping_sub(before.get(counter).unwrap_or(0)) as i64);
            before.set(counter, value);
        }
    }
}

fn read_reports(mut clock: Time, input: &mut Columns<Cursor<'_>>) -> Vec<Report> {
    let mut before = Counters::default();
    let reports = (0..input.marks.count()).map(|_| {
        clock = Time(clock.0.wrapping_add(input.times.signed()));
        let mut counters = Counters::default();
        for counter in Counter::in_mask(input.marks.varint() as u16) {
            let value =
                before.get(counter).unwrap_or(0).wrapping_add_signed(input.counters.signed());
            counters.set(counter, value);
            before.set(counter, value);
        }
        Report { ts: clock, counters }
    });
    reports.collect()
}

pub fn decode(packed: &[u8], mut each: impl FnMut(SpanFacts)) -> Result<(), Damaged> {
    const DAMAGED: Damaged = Damaged("a segment of spans");
    let plain = unpack(packed)?;
    let mut whole = Cursor::new(&plain);
    let count = whole.count();
    let mut input = Columns::<Cursor<'_>>::default();
    input.each().into_iter().for_each(|column| *column = Cursor::new(whole.text()));
    let mut shapes: Vec<(Shape, Vec<u8>)> = Vec::new();
    let mut clock = Time(0);
    for _ in 0..count {
        let place = input.marks.varint() as usize;
        if place == shapes.len() {
            shapes.push((Shape::read(&mut input.shapes), Vec::new()));
        }
        let (shape, name) = shapes.get_mut(place).ok_or(DAMAGED)?;
        let flags = input.marks.byte();
        let attempt = if flags & NOT_FIRST_ATTEMPT != 0 { input.marks.varint() as u32 } else { 1 };
        name.truncate(input.names.varint() as usize);
        name.extend_from_slice(input.names.text());
        let name = CompactString::from_utf8(&name).map_err(|_| DAMAGED)?;

        let mut facts = SpanFacts::new(shape.run, name, attempt);
        facts.start = shape.start.map(|(stage, worker, size)| {
            clock = Time(clock.0.wrapping_add(input.times.signed()));
            let queued_ms = if flags & QUEUED != 0 { input.times.signed() } else { 0 };
            Start {
                ts: clock,
                submitted: Time(clock.0.wrapping_sub(queued_ms)),
                stage,
                worker,
                size,
            }
        });
        if let Some(status) = (flags & STOP_BITS).checked_sub(1) {
            let ts = Time(clock.0.wrapping_add(input.times.signed()));
            let mut counters = Counters::default();
            for counter in Counter::in_mask(input.marks.varint() as u16) {
                counters.set(counter, input.counters.varint());
            }
            facts.stop = Some(Stop { ts, status: Status::ALL[usize::from(status)], counters });
        }
        if flags & HAS_REPORTS != 0 {
            facts.reports = read_reports(clock, &mut input);
        }
        if flags & HAS_CUT_OR_SHED != 0 {
            (facts.cut, facts.shed) = from_row(input.rare.text())?;
        }
        each(facts);
    }
    let is_whole = whole.is_spent() && input.each().iter().all(|column| column.is_spent());
    is_whole.then_some(()).ok_or(DAMAGED)
}
