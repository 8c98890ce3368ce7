//! Reads logs of any format, from any store, into an outbox.

mod events;
mod nextflow;
mod spark;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::deliver::{Destination, Draft, Observer, Outbox, Sealed};
use super::files::{self, Bucket, Content, Disk, Entry, Listing, Log, Meter, Store, Zip};
use super::format::{self, Format};
use super::run::Hints;
use crate::event::Event;
use crate::units::Time;

const BATCH_EVENTS: usize = 16_000;
/// How much of a file's start has to be the same for reading to go on where it stopped.
const FINGERPRINT_BYTES: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Nothing is kept, so nothing has to agree with a later reading.
    Report,
    Import,
    /// Files may still be growing.
    Follow,
}

/// How far a log has been read. Any mismatch means reading it again, which does no harm.
#[derive(Default, Serialize, Deserialize)]
pub struct Place {
    /// The application has ended.
    pub finished: bool,
    /// When to read it again even though it has not changed.
    pub due: Option<Time>,
    part: usize,
    /// The length and hash of the start of that part's text.
    fingerprint: (usize, u64),
    offset: u64,
    line: u64,
    spark: super::spark::Reader,
    /// The latest time of the Spark reader's events.
    latest: Time,
}

pub enum Failure {
    /// The log is at fault, and will be until it changes.
    Broken(String),
    /// The disk or the network is, so another try may work.
    Unreadable(String),
    /// Nothing more can be sent, from any log.
    Undelivered(anyhow::Error),
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Failure {
        Failure::Undelivered(error)
    }
}

pub struct Importer {
    pub outbox: Outbox,
    observer: Arc<dyn Observer>,
    hints: Hints,
    rules: super::spark::Settings,
    purpose: Purpose,
    /// How many files were recognised, and how many of them were traces.
    logs: u64,
    traces: u64,
    unended: spark::Unended,
}

/// One file of a log, opened.
struct Source<'a> {
    name: String,
    content: Content<'a>,
    meter: Rc<Meter>,
    /// The stored bytes that the observer has been told of.
    reported: u64,
    observer: Arc<dyn Observer>,
}

impl Importer {
    pub fn new(
        destination: Arc<dyn Destination>,
        observer: Arc<dyn Observer>,
        hints: Hints,
        rules: &super::spark::Settings,
        purpose: Purpose,
    ) -> Importer {
        let outbox = Outbox::new(destination, observer.clone());
        let (rules, unended) = (rules.clone(), spark::Unended::default());
        Importer { outbox, observer, hints, rules, purpose, logs: 0, traces: 0, unended }
    }

    /// Reads each path once. A bad one is reported and stops no other.
    pub fn read_paths(&mut self, paths: &[PathBuf]) -> anyhow::Result<()> {
        // Files that a shell pattern listed may be the parts of one log.
        let (mut loose, mut folders) = (Vec::new(), Vec::new());
        for path in paths {
            match files::list(path) {
                Ok((store, listing)) => {
                    self.observer.expect_bytes(listing.entries.iter().map(|it| it.size).sum());
                    if Bucket::is_address(path) || path.is_dir() {
                        folders.push((path, store, listing));
                    } else {
                        loose.extend(listing.entries);
                    }
                }
                Err(error) => self.observer.problem(&format!("{}: {error:#}", path.display())),
            }
        }
        self.read_all(&mut Disk, loose, None)?;
        for (path, mut store, listing) in folders {
            self.read_listing(store.as_mut(), listing, &path.display().to_string(), None)?;
        }
        self.close_unended()
    }

    fn read_listing(
        &mut self,
        store: &mut dyn Store,
        listing: Listing,
        name: &str,
        archive: Option<&Rc<Meter>>,
    ) -> anyhow::Result<()> {
        listing.problems.iter().for_each(|problem| self.observer.problem(problem));
        let before = self.logs;
        self.read_all(store, listing.entries, archive)?;
        if self.logs == before && self.purpose != Purpose::Follow {
            self.observer
                .problem(&format!("{name}: no events, Spark logs or Nextflow traces in it"));
        }
        Ok(())
    }

    fn read_all(
        &mut self,
        store: &mut dyn Store,
        entries: Vec<Entry>,
        archive: Option<&Rc<Meter>>,
    ) -> anyhow::Result<()> {
        for log in files::group(entries) {
            match self.read_in(store, &log, &mut Place::default(), archive) {
                Ok(()) => {}
                Err(Failure::Broken(problem) | Failure::Unreadable(problem)) => {
                    self.observer.problem(&problem)
                }
                Err(Failure::Undelivered(error)) => return Err(error),
            }
        }
        Ok(())
    }

    /// Reads `log` from `place` on, and moves `place` to its end.
    pub fn read_log(
        &mut self,
        store: &mut dyn Store,
        log: &Log,
        place: &mut Place,
    ) -> Result<(), Failure> {
        self.read_in(store, log, place, None)
    }

    fn read_in(
        &mut self,
        store: &mut dyn Store,
        log: &Log,
        place: &mut Place,
        archive: Option<&Rc<Meter>>,
    ) -> Result<(), Failure> {
        if !self.can_resume(store, log, place)? {
            *place = Place::default();
        }
        place.due = None;
        let mut is_spark = false;
        while let Some(entry) = log.parts.get(place.part) {
            let seekable = store.seekable(entry);
            let mut source = self.open(store, entry, archive)?;
            let format = source.format(entry)?;
            place.fingerprint = source.fingerprint(FINGERPRINT_BYTES, entry)?;
            if place.offset > 0 && source.content.is_plain {
                let (name, meter) = (source.name.clone(), source.meter.clone());
                drop(source);
                let stored = store.open(entry, place.offset).map_err(|it| unreadable(&name, it))?;
                source = self.source(name, Content::plain(stored, &meter), meter);
            } else {
                source.skip(place.offset)?;
            }
            self.logs += u64::from(format.is_some_and(|format| format != Format::Zip));
            is_spark |= format == Some(Format::Spark);
            let is_last = place.part + 1 == log.parts.len();
            match format {
                Some(Format::Spark) => self.read_spark(&mut source, log, place)?,
                Some(Format::Events) => self.read_events(&mut source, entry, place)?,
                Some(Format::Trace) => self.read_trace(&mut source, entry, place)?,
                Some(Format::Weblog) => self.read_weblog(&mut source)?,
                Some(Format::Zip) if archive.is_none() => {
                    self.read_zip(&mut source, entry, seekable)?
                }
                None if entry.asked_for => {
                    self.observer.note(&format!("{}: it is empty", source.name))
                }
                // A part that has just been begun is no stray.
                None if entry.size == 0 && log.parts.len() > 1 => {}
                Some(Format::Zip) | None => self.observer.stray(&source.name),
            }
            if archive.is_none() {
                self.observer.read_bytes(entry.size.saturating_sub(source.reported));
            }
            if is_last {
                break;
            }
            (place.part, place.offset, place.line) = (place.part + 1, 0, 0);
        }
        if is_spark { self.end_spark(&store.name(&log.key), log, place) } else { Ok(()) }
    }

    fn can_resume(&self, store: &mut dyn Store, log: &Log, place: &Place) -> Result<bool, Failure> {
        let Some(entry) = log.parts.get(place.part).filter(|_| place.fingerprint.0 > 0) else {
            return Ok(false);
        };
        let mut source = self.open(store, entry, None)?;
        let has_shrunk = source.content.is_plain && entry.size < place.offset;
        Ok(!has_shrunk && source.fingerprint(place.fingerprint.0, entry)? == place.fingerprint)
    }

    fn open<'a>(
        &self,
        store: &'a mut dyn Store,
        entry: &Entry,
        archive: Option<&Rc<Meter>>,
    ) -> Result<Source<'a>, Failure> {
        let (name, meter) = (store.name(&entry.path), archive.cloned().unwrap_or_default());
        let stored = store.open(entry, 0).map_err(|error| unreadable(&name, error))?;
        let content = Content::unpack(stored, &meter).map_err(|it| failure(&name, &meter, it))?;
        Ok(self.source(name, content, meter))
    }

    fn source<'a>(&self, name: String, content: Content<'a>, meter: Rc<Meter>) -> Source<'a> {
        Source { name, content, meter, reported: 0, observer: self.observer.clone() }
    }

    fn read_zip(
        &mut self,
        source: &mut Source,
        entry: &Entry,
        seekable: Option<std::fs::File>,
    ) -> Result<(), Failure> {
        let file = match seekable.filter(|_| source.content.is_plain) {
            Some(file) => Ok(file),
            // A zip's index is at its end.
            None => {
                tempfile::tempfile().and_then(|mut copy| io::copy(source, &mut copy).map(|_| copy))
            }
        };
        let file = file.map_err(|error| source.failure(error))?;
        let meter = Rc::new(Meter::for_archive(entry.size.max(source.meter.stored_bytes())));
        let (mut zip, listing) = Zip::open(file, &source.name, entry.modified)
            .map_err(|error| Failure::Broken(format!("{}: {error:#}", source.name)))?;
        let before = self.logs;
        // Its members are complete, whatever else is still growing.
        let purpose = self.purpose;
        if purpose == Purpose::Follow {
            self.purpose = Purpose::Import;
        }
        let read = if entry.asked_for {
            self.read_listing(&mut zip, listing, &source.name, Some(&meter))
        } else {
            self.read_all(&mut zip, listing.entries, Some(&meter))
        };
        self.purpose = purpose;
        if self.logs == before && !entry.asked_for {
            self.observer.stray(&source.name);
        }
        Ok(read?)
    }

    fn send(&self, batch: Sealed) -> anyhow::Result<()> {
        anyhow::ensure!(!self.observer.wants_to_stop(), "stopped");
        self.outbox.send(batch)
    }

    fn writer(&self, origin: &str) -> Writer<'_> {
        let draft = self.outbox.draft(origin);
        Writer { importer: self, origin: origin.to_owned(), draft, now: Time::now() }
    }
}

/// Checks an adapter's events, and sends them a batch at a time.
struct Writer<'a> {
    importer: &'a Importer,
    origin: String,
    draft: Draft,
    now: Time,
}

impl Writer<'_> {
    fn write(&mut self, event: &Event, line: u64) -> anyhow::Result<()> {
        if event.ts > self.now {
            self.now = Time::now();
        }
        match event.check(self.now) {
            Ok(()) => self.draft.push(event, line),
            Err(reason) => self.draft.refuse(line, &reason, &serde_json::to_vec(event)?),
        }
        self.send_if_full()
    }

    /// Other engines' lines may hold secrets, so only the cause is kept.
    fn refuse(&mut self, line: u64, reason: &str) -> anyhow::Result<()> {
        self.draft.refuse(line, reason, b"");
        self.send_if_full()
    }

    fn send_if_full(&mut self) -> anyhow::Result<()> {
        if self.draft.len < BATCH_EVENTS {
            return Ok(());
        }
        let next = self.importer.outbox.draft(&self.origin);
        self.importer.send(std::mem::replace(&mut self.draft, next).seal())
    }

    fn finish(self) -> anyhow::Result<()> {
        if self.draft.len == 0 { Ok(()) } else { self.importer.send(self.draft.seal()) }
    }
}

impl Source<'_> {
    /// None for a stray or empty file.
    fn format(&mut self, entry: &Entry) -> Result<Option<Format>, Failure> {
        let head = match self.content.peek_until(|head| Format::of(head).is_some()) {
            Ok(head) => head,
            Err(error) => return Err(self.failure(error)),
        };
        match Format::of(head) {
            None if entry.asked_for && !(format::text(head).is_empty() && head.len() < 4096) => {
                let assumed = Format::assumed(head).map(Some);
                assumed.map_err(|cause| Failure::Broken(format!("{}: {cause}", self.name)))
            }
            format => Ok(format),
        }
    }

    fn fingerprint(&mut self, length: usize, entry: &Entry) -> Result<(usize, u64), Failure> {
        let is_pipe = entry.size == 0;
        match self.content.peek_until(|head| is_pipe || head.len() >= length) {
            Ok(head) => {
                let start = &head[..head.len().min(length)];
                Ok((start.len(), xxhash_rust::xxh3::xxh3_64(start)))
            }
            Err(error) => Err(self.failure(error)),
        }
    }

    fn skip(&mut self, bytes: u64) -> Result<(), Failure> {
        let skipped = io::copy(&mut self.by_ref().take(bytes), &mut io::sink());
        skipped.map(drop).map_err(|error| self.failure(error))
    }

    fn failure(&self, error: io::Error) -> Failure {
        failure(&self.name, &self.meter, error)
    }
}

impl Read for Source<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.content.read(out)?;
        let stored = self.meter.stored_bytes();
        self.observer.read_bytes(stored - std::mem::replace(&mut self.reported, stored));
        Ok(count)
    }
}

fn failure(name: &str, meter: &Meter, error: io::Error) -> Failure {
    if meter.source_failed() {
        unreadable(name, error)
    } else {
        Failure::Broken(format!("{name}: {error}"))
    }
}

fn unreadable(name: &str, error: io::Error) -> Failure {
    Failure::Unreadable(format!("{name}: {error}"))
}

fn is_standard_input(path: &Path) -> bool {
    path == Path::new(files::STANDARD_INPUT)
}
