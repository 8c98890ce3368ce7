//! Events in the compact form in which they wait for a commit, sorted by host.

use std::borrow::Cow;
use std::ops::Range;

use compact_str::CompactString;

use super::charge::Charge;
use super::codec::{Cursor, Put};
use super::ids::{Block, Day, Fingerprint, HostId, JobId, RunId, StageId};
use super::note::Note;
use super::resource::HostResource;
use super::run::{RunEnd, RunFacts};
use super::span::{Fact, Report, Start, Stop};
use super::timeline::{HostEvent, Power};
use super::{Map, Set};
use crate::model::event::{
    self, Counters, DEFAULT_NAMESPACE, Event, Kind, NO_STAGE, Refusal, Status,
};
use crate::model::pricing::Description;
use crate::model::units::{Money, Time};

#[derive(Clone, Debug)]
pub struct RunName {
    pub namespace: CompactString,
    pub job: CompactString,
    pub run: CompactString,
}

pub struct BatchRun {
    pub id: RunId,
    pub name: RunName,
    pub facts: RunFacts,
}

pub struct BatchHost {
    pub id: HostId,
    pub name: CompactString,
    pub earliest: Time,
    pub latest: Time,
    pub events: u32,
    records: Range<u32>,
    host_events: Vec<HostEvent>,
}

#[derive(Default)]
pub struct Batch {
    pub events: usize,
    pub latest: Option<Time>,
    pub observed: Set<Block>,
    pub runs: Vec<BatchRun>,
    pub stages: Map<(RunId, StageId), CompactString>,
    pub hosts: Vec<BatchHost>,
    /// The largest totals that runs gave for themselves, by the day of the report.
    pub run_days: Map<(RunId, Day), Counters>,
    pub notes: Vec<(RunId, Note)>,
    pub resources: Vec<HostResource>,
    /// Each with its namespace and job.
    pub charges: Vec<(Charge, CompactString, CompactString)>,
    /// The line and the time of the first of `records`, from which all count theirs.
    origin: (u64, Time),
    /// The events of spans.
    records: Vec<u8>,
    /// All other events, as JSON Lines, in case the batch has to be taken apart.
    others: Vec<u8>,
    lines_of_others: Vec<u64>,
}

#[derive(Default)]
pub struct BatchBuilder {
    batch: Batch,
    run_places: Map<RunId, u32>,
    /// By the low half of the id, which is unique enough within a batch and keeps the map small.
    host_places: Map<u64, u32>,
    /// Each record's host, length and time, in order of arrival.
    arrivals: Vec<(u32, u32, Time)>,
    last_observed: Option<Block>,
}

const START: u8 = 0;
const REPORT: u8 = 1;
/// A stop's tag is this plus its status.
const STOP: u8 = 2;
const ONE_CORE: u64 = 1_000_000;

pub(super) fn micros(amount: f64) -> u64 {
    // A sliver of a core still holds something.
    ((amount * 1e6).round() as u64).max(u64::from(amount > 0.0))
}

fn text<'a>(name: &'a Option<Cow<'_, str>>) -> &'a str {
    name.as_deref().unwrap_or_default()
}

impl BatchHost {
    fn count(&mut self, ts: Time) {
        (self.earliest, self.latest) = (self.earliest.min(ts), self.latest.max(ts));
        self.events += 1;
    }
}

impl BatchBuilder {
    pub fn len(&self) -> usize {
        self.batch.events
    }

    /// Takes an event that has passed `Event::check`.
    pub fn push(&mut self, event: &Event<'_>, line: u64) {
        self.batch.events += 1;
        self.batch.latest = self.batch.latest.max(Some(event.ts));
        let block = Block::of(event.ts);
        if self.last_observed.replace(block) != Some(block) {
            self.batch.observed.insert(block);
        }
        if let Some((name, attempt)) = event.span() {
            return self.push_span(event, name, attempt, line);
        }
        serde_json::to_writer(&mut self.batch.others, event).expect("events are plain data");
        self.batch.others.push(b'\n');
        self.batch.lines_of_others.push(line);
        match event.kind {
            Kind::HostInfo | Kind::HostUp | Kind::HostDown => self.push_host(event),
            Kind::Charge => self.push_charge(event),
            Kind::Heartbeat => {}
            _ => self.push_run(event),
        }
    }

    fn run_place(&mut self, event: &Event<'_>) -> usize {
        let id = event.run_id();
        *self.run_places.entry(id).or_insert_with(|| {
            let name = RunName {
                namespace: event.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE).into(),
                job: text(&event.job).into(),
                run: text(&event.run).into(),
            };
            self.batch.runs.push(BatchRun { id, name, facts: RunFacts::default() });
            self.batch.runs.len() as u32 - 1
        }) as usize
    }

    fn host_place(&mut self, event: &Event<'_>) -> usize {
        let id = HostId::of(text(&event.host));
        *self.host_places.entry(id.0 as u64).or_insert_with(|| {
            self.batch.hosts.push(BatchHost {
                id,
                name: text(&event.host).into(),
                earliest: event.ts,
                latest: event.ts,
                events: 0,
                records: 0..0,
                host_events: Vec::new(),
            });
            self.batch.hosts.len() as u32 - 1
        }) as usize
    }

    fn push_span(&mut self, event: &Event<'_>, name: &str, attempt: u32, line: u64) {
        let (run, host) = (self.run_place(event), self.host_place(event));
        let Batch { records: out, runs, stages, origin, .. } = &mut self.batch;
        if out.is_empty() {
            *origin = (line, event.ts);
        }
        let submitted = event.submitted_at.filter(|_| event.kind == Kind::TaskStart);
        let submitted = submitted.map_or(event.ts, |submitted| submitted.min(event.ts));
        runs[run].facts.hear(submitted, event.ts);

        let from = out.len();
        out.varint(run as u64);
        out.signed(line.wrapping_sub(origin.0) as i64);
        out.varint(attempt.into());
        out.signed(event.ts - origin.1);
        out.text(name.as_bytes());
        match event.kind {
            Kind::TaskStart | Kind::WorkerStart => {
                out.push(START);
                out.varint(event.cpus.map_or(0, |cpus| micros(cpus) ^ ONE_CORE));
                out.varint(event.memory_bytes.unwrap_or(0));
                out.varint(event.gpus.map_or(0, micros));
                if event.kind == Kind::TaskStart {
                    let name = event.stage.as_deref().unwrap_or(NO_STAGE);
                    let stage = StageId::of(name);
                    stages.entry((runs[run].id, stage)).or_insert_with(|| name.into());
                    out.fixed(stage.0);
                    out.varint((event.ts - submitted) as u64);
                    out.text(text(&event.worker).as_bytes());
                }
            }
            kind => {
                let status = event.status.filter(|_| kind == Kind::TaskStop);
                let stop = STOP + status.unwrap_or(Status::Succeeded) as u8;
                out.push(if kind == Kind::Counters { REPORT } else { stop });
                out.counters(&event.counters);
            }
        }
        self.arrivals.push((host as u32, (out.len() - from) as u32, event.ts));
    }

    fn push_host(&mut self, event: &Event<'_>) {
        let (power, description) = match event.kind {
            Kind::HostDown => (Some(Power::Down), None),
            kind => ((kind == Kind::HostUp).then_some(Power::Up), Description::of(event)),
        };
        let place = self.host_place(event);
        let host = &mut self.batch.hosts[place];
        host.count(event.ts);
        host.host_events.push(HostEvent { ts: event.ts, power, description });
        self.batch.resources.extend(event.rare().resource_id.as_deref().map(|id| HostResource {
            host: text(&event.host).to_owned(),
            resource_id: id.to_owned(),
            since: event.ts,
        }));
    }

    fn push_run(&mut self, event: &Event<'_>) {
        let (place, rare, ts) = (self.run_place(event), event.rare(), event.ts);
        let BatchRun { id, facts: known, .. } = &mut self.batch.runs[place];
        let mut facts = RunFacts { heard: Some((ts, ts)), ..RunFacts::default() };
        let is_set = |flag: Option<bool>| flag.unwrap_or(false);
        match event.kind {
            Kind::RunStart => {
                facts.version = rare.version.as_ref().map(|version| (ts, version.to_string()));
                facts.resumed = is_set(rare.resumed);
                facts.backfill = is_set(rare.backfill);
                facts.continuous = is_set(rare.continuous);
            }
            Kind::RunEnd => {
                let status = event.status.unwrap_or(Status::Succeeded);
                let (counters_doubtful, counters) =
                    (is_set(rare.counters_doubtful), event.counters);
                facts.end = Some(Box::new(RunEnd { ts, status, counters_doubtful, counters }));
            }
            Kind::Counters => {
                facts.doubted = is_set(rare.counters_doubtful);
                facts.own_counters = Some(Box::new(event.counters));
                let day = self.batch.run_days.entry((*id, Day::of(ts))).or_default();
                day.raise_to(&event.counters);
            }
            Kind::OutputsDeleted => (facts.heard, facts.outputs_deleted) = (None, true),
            _ => facts.heard = None,
        }
        known.merge(&facts);
        self.batch.notes.extend(Note::all_of(event).into_iter().map(|note| (*id, note)));
    }

    fn push_charge(&mut self, event: &Event<'_>) {
        let rare = event.rare();
        let (namespace, job) = event.charged_to();
        let names_a_run = event.run.is_some() && !job.is_empty();
        let run = names_a_run.then(|| self.run_place(event)).map(|place| self.batch.runs[place].id);
        let charge = Charge {
            ts: event.ts,
            until: rare.until.map_or(event.ts, |until| until.max(event.ts)),
            kind: rare.charge_kind.unwrap_or(crate::model::event::ChargeKind::External),
            amount: Money::from_units(rare.amount.unwrap_or(0.0)),
            job: JobId::of(namespace, job),
            run,
            id: text(&rare.id).into(),
        };
        self.batch.charges.push((charge, namespace.into(), job.into()));
    }

    /// Puts each host's records together, while they are still in this core's cache.
    pub fn finish(self) -> Batch {
        let mut batch = self.batch;
        for &(host, length, ts) in &self.arrivals {
            let host = &mut batch.hosts[host as usize];
            host.count(ts);
            host.records.end += length;
        }
        let mut next = 0;
        for host in &mut batch.hosts {
            let length = host.records.end;
            host.records = next..next;
            next += length;
        }
        let mut sorted = vec![0; batch.records.len()];
        let mut rest = batch.records.as_slice();
        for (host, length, _) in self.arrivals {
            let end = &mut batch.hosts[host as usize].records.end;
            let (record, later) = rest.split_at(length as usize);
            sorted[*end as usize..][..record.len()].copy_from_slice(record);
            (*end, rest) = (*end + length, later);
        }
        Batch { records: sorted, ..batch }
    }
}

impl Event<'_> {
    /// The name and attempt (0 for a worker) of the span that it is about.
    pub fn span(&self) -> Option<(&str, u32)> {
        let task = || self.task.as_deref().map(|task| (task, self.attempt.unwrap_or(1).max(1)));
        let worker = || self.worker.as_deref().map(|worker| (worker, 0));
        match self.kind {
            Kind::TaskStart | Kind::TaskStop => task(),
            Kind::WorkerStart | Kind::WorkerStop => worker(),
            Kind::Counters => task().or_else(worker),
            _ => None,
        }
    }

    pub fn run_id(&self) -> RunId {
        let namespace = self.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE);
        RunId::of(JobId::of(namespace, text(&self.job)), text(&self.run))
    }

    /// The namespace and job that a charge goes to. The job may be empty.
    pub fn charged_to(&self) -> (&str, &str) {
        match self.namespace.as_deref() {
            Some(namespace) => (namespace, text(&self.job)),
            None if self.job.is_some() && self.run.is_some() => {
                (DEFAULT_NAMESPACE, text(&self.job))
            }
            None => (JobId::UNMOUNTED_NAMESPACE, ""),
        }
    }
}

/// One host's share of a batch.
#[derive(Clone, Copy)]
pub struct HostEvents<'a> {
    batch: &'a Batch,
    pub host: &'a BatchHost,
}

pub(super) struct Record<'a> {
    pub run: &'a BatchRun,
    pub name: &'a [u8],
    pub attempt: u32,
    pub fact: Fact,
    line: u64,
    worker: &'a [u8],
}

impl<'a> HostEvents<'a> {
    pub(super) fn host_events(&self) -> &'a [HostEvent] {
        &self.host.host_events
    }

    fn bytes(&self) -> &'a [u8] {
        &self.batch.records[self.host.records.start as usize..self.host.records.end as usize]
    }

    /// Has the processor fetch its records side by side, and not each when it is wanted.
    pub(super) fn prefetch(&self) {
        std::hint::black_box(self.bytes().iter().step_by(64).fold(0, |all, byte| all | byte));
    }

    pub(super) fn records(&self) -> impl Iterator<Item = Record<'a>> + use<'a> {
        let mut input = Cursor::new(self.bytes());
        let batch = self.batch;
        std::iter::from_fn(move || (!input.is_empty()).then(|| read_record(&mut input, batch)))
    }
}

#[inline(always)]
fn read_record<'a>(input: &mut Cursor<'a>, batch: &'a Batch) -> Record<'a> {
    let run = &batch.runs[input.varint() as usize];
    let (line, attempt) =
        (batch.origin.0.wrapping_add_signed(input.signed()), input.varint() as u32);
    let (ts, name) = (batch.origin.1 + input.signed(), input.text());
    let mut worker: &[u8] = &[];
    let fact = match input.byte() {
        START => {
            let size = [input.varint() ^ ONE_CORE, input.varint(), input.varint()];
            let mut start = Start { ts, submitted: ts, stage: StageId(0), worker: None, size };
            if attempt > 0 {
                start.stage = StageId(input.fixed());
                start.submitted = ts - input.varint() as i64;
                worker = input.text();
                start.worker = (!worker.is_empty()).then(|| Fingerprint::of(run.id, worker, 0));
            }
            Fact::Start(start)
        }
        REPORT => Fact::Report(Report { ts, counters: input.counters() }),
        tag => {
            let status = Status::ALL[usize::from(tag - STOP)];
            Fact::Stop(Stop { ts, status, counters: input.counters() })
        }
    };
    Record { run, name, attempt, fact, line, worker }
}

impl Batch {
    pub fn by_host(&self) -> impl Iterator<Item = HostEvents<'_>> {
        self.hosts.iter().map(|host| HostEvents { batch: self, host })
    }

    /// Roughly the memory that it holds.
    pub fn weight_bytes(&self) -> usize {
        self.records.len()
            + self.hosts.len() * size_of::<BatchHost>()
            + self.runs.len() * size_of::<BatchRun>()
            + self.stages.len() * 64
            + self.notes.len() * 256
            + self.charges.len() * 1024
            + self.others.len()
    }

    /// Its events again, with their lines, in no particular order.
    pub fn for_each_event(&self, mut each: impl FnMut(u64, Result<&Event<'_>, Refusal<'_>>)) {
        // They have been held against the clock already.
        event::decode(&self.others, Time(i64::MAX / 2), |place, found| {
            each(self.lines_of_others[place as usize - 1], found)
        });
        for events in self.by_host() {
            for record in events.records() {
                each(record.line, Ok(&self.event_of(events.host, &record)));
            }
        }
    }

    fn event_of<'a>(&'a self, host: &'a BatchHost, record: &Record<'a>) -> Event<'a> {
        let named = |name: &'a CompactString| Some(Cow::Borrowed(name.as_str()));
        let RunName { namespace, job, run } = &record.run.name;
        let mut event = Event::new(Kind::Counters, record.fact.ts());
        (event.namespace, event.job, event.run) = (named(namespace), named(job), named(run));
        event.host = named(&host.name);
        let (name, is_worker) = (Some(String::from_utf8_lossy(record.name)), record.attempt == 0);
        match is_worker {
            true => event.worker = name,
            false => (event.task, event.attempt) = (name, Some(record.attempt)),
        }
        match &record.fact {
            Fact::Start(start) => {
                event.kind = if is_worker { Kind::WorkerStart } else { Kind::TaskStart };
                event.cpus = Some(start.size[0] as f64 / 1e6);
                event.memory_bytes = Some(start.size[1]);
                event.gpus = Some(start.size[2] as f64 / 1e6);
                if !is_worker {
                    event.stage = self.stages.get(&(record.run.id, start.stage)).and_then(named);
                    event.submitted_at = Some(start.submitted);
                    event.worker = start.worker.map(|_| String::from_utf8_lossy(record.worker));
                }
            }
            Fact::Stop(stop) => {
                event.kind = if is_worker { Kind::WorkerStop } else { Kind::TaskStop };
                event.status = Some(stop.status).filter(|_| !is_worker);
                event.counters = stop.counters;
            }
            Fact::Report(report) => event.counters = report.counters,
        }
        event
    }
}
