//! Feeds the lines of a Spark log's parts to its reader.

use std::collections::HashMap;

use super::{Failure, Importer, Place, Purpose, Source};
use crate::adapters::files::Log;
use crate::adapters::lines::{Line, Lines};
use crate::adapters::spark::{Found, Reader};
use crate::adapters::unquoted;
use crate::event::Event;
use crate::units::Time;

/// A SQL plan can take tens of megabytes.
const LONGEST_LINE_BYTES: u64 = 128 << 20;
const MOST_UNENDED: usize = 100_000;
const COMPACTED: &str = "Spark compacted this log, which drops the jobs that had finished. Their \
    tasks and counters may be missing, and their executors look idle.";

/// For a report on several logs. Left alone, the executors of one that has no end would be billed
/// up to the last event of any other.
#[derive(Default)]
pub struct Unended {
    /// By run: its latest time in any copy of its log, and the stops that this copy lacks.
    runs: HashMap<String, (Time, Vec<Event<'static>>)>,
}

impl Importer {
    pub(super) fn read_spark(
        &self,
        source: &mut Source,
        log: &Log,
        place: &mut Place,
    ) -> Result<(), Failure> {
        let name = source.name.clone();
        let mut writer = self.writer(&name);
        let mut lines = Lines::new(&mut *source, LONGEST_LINE_BYTES);
        (lines.offset, lines.number) = (place.offset, place.line);
        let mut found = Found::default();
        let read = loop {
            let number = lines.number + 1;
            let mut take = |text: &[u8]| match text.trim_ascii() {
                b"" => Ok(()),
                text => place.spark.read_line(text, &self.hints, &self.rules, &mut found),
            };
            match lines.next() {
                Err(error) => break Err(error),
                Ok(None) => break Ok(()),
                Ok(Some(Line::TooLong)) => {
                    writer.refuse(number, "the line is over 128 MiB long")?
                }
                Ok(Some(Line::Whole(text))) => {
                    if let Err(error) = take(text) {
                        let cause = format!("not a Spark event: {}", unquoted(&error));
                        writer.refuse(number, &cause)?;
                    }
                }
                Ok(Some(Line::Last(text))) => {
                    let is_whole = serde_json::from_slice::<serde::de::IgnoredAny>(text).is_ok();
                    if !is_whole || take(text).is_err() {
                        if self.purpose != Purpose::Follow {
                            self.observer
                                .note(&format!("{name}:{number}: the last line is cut off"));
                        }
                        break Ok(());
                    }
                    // Its newline is still to come.
                    lines.number -= 1;
                }
            }
            (place.offset, place.line) = (lines.offset, lines.number);
            for note in found.notes.drain(..) {
                self.observer.note(&format!("{name}: {note}"));
            }
            for event in found.events.drain(..) {
                place.latest = place.latest.max(event.ts);
                writer.write(&event, number)?;
            }
        };
        if let Some(caveat) = place.spark.caveat(COMPACTED).filter(|_| log.compacted) {
            writer.write(&caveat, 1)?;
        }
        writer.finish()?;
        read.map_err(|error| source.failure(error))
    }

    /// Called once all of a log's parts have been read.
    pub(super) fn end_spark(
        &mut self,
        name: &str,
        log: &Log,
        place: &mut Place,
    ) -> Result<(), Failure> {
        let latest = place.latest;
        let Some(run) = place.spark.run().map(str::to_owned) else {
            if place.finished {
                place.spark = Reader::default();
                return Ok(());
            }
            // What comes before the start is not stored, so it has to be read again.
            *place = Place::default();
            let is_new =
                log.parts.iter().any(|it| it.path.extension().is_some_and(|it| it == "inprogress"));
            if self.purpose == Purpose::Follow || is_new {
                return Ok(());
            }
            return Err(Failure::Broken(format!(
                "{name}: no application starts in this Spark log; if it is a later part of a rolled \
                 log, name the whole folder"
            )));
        };
        let runs = &mut self.unended.runs;
        if self.purpose == Purpose::Report
            && runs.len() < MOST_UNENDED
            && runs.get(&run).is_none_or(|known| known.0 <= latest)
        {
            runs.insert(run, (latest, place.spark.stops_at(latest)));
        }
        place.finished = place.spark.has_ended();
        if place.finished {
            place.spark = Reader::default();
        }
        Ok(())
    }

    pub(super) fn close_unended(&self) -> anyhow::Result<()> {
        let runs = self.unended.runs.values();
        let horizon = runs.clone().map(|(latest, _)| *latest).max();
        let mut writer = self.writer("logs without an end");
        for (_, stops) in runs.filter(|(latest, _)| Some(*latest) < horizon) {
            stops.iter().try_for_each(|stop| writer.write(stop, 1))?;
        }
        writer.finish()
    }
}
