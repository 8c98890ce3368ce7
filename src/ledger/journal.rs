//! A file of the latest posts' events, which makes them durable ahead of their rows.
//!
//! The least commit rewrites a dozen pages of the store, and a line here part of one. So a stream
//! of posts is billed at once but stored together, and a start after a crash bills it again.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::rows::Meta;
use super::{Parcel, SealedParcel, Source};
use crate::model::event;
use crate::model::units::Time;

const CHECKSUM_DIGITS: usize = 16;

/// A line is its checksum and then this.
#[derive(Serialize, Deserialize)]
struct Entry<Events> {
    /// The ledger's id, and the version of the store that lacks the events. Any later one has them.
    after: (u64, u64),
    clock: Time,
    events: Events,
}

fn checksum(json: &[u8]) -> String {
    format!("{:0CHECKSUM_DIGITS$x}", xxh3_64(json))
}

pub struct Journal {
    path: PathBuf,
    /// Open while it has lines of this process.
    file: Option<File>,
}

impl Journal {
    pub fn at(path: PathBuf) -> Journal {
        Journal { path, file: None }
    }

    /// Durable when it returns. After an error, `clear` must come before the next.
    pub fn append(&mut self, after: (u64, u64), clock: Time, all: &[SealedParcel]) -> Result<()> {
        let mut events = Vec::new();
        for parcel in all {
            parcel.batch.for_each_event(|_, found| {
                events.extend(found.ok().map(serde_json::value::to_raw_value));
            });
        }
        let events: Vec<_> = events.into_iter().collect::<Result<_, _>>()?;
        let json = serde_json::to_string(&Entry { after, clock, events })?;
        let written = self.write(&format!("{}{json}\n", checksum(json.as_bytes())));
        written.with_context(|| {
            format!("{}: check that the disk has space and can be written", self.path.display())
        })
    }

    fn write(&mut self, line: &str) -> std::io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => {
                let file = File::create(&self.path)?;
                File::open(self.path.with_file_name("."))?.sync_all()?;
                self.file.insert(file)
            }
        };
        file.write_all(line.as_bytes())?;
        file.sync_data()
    }

    /// For when the store has all of it. Lines that stay behind do no harm.
    pub fn clear(&mut self) {
        if self.file.take().is_some() {
            _ = fs::remove_file(&self.path);
        }
    }

    /// The events that a store with this first row lacks, and when the last of them came.
    pub fn missing_from(path: &Path, meta: &Meta) -> Result<Option<(SealedParcel, Time)>> {
        let lines = match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            lines => lines.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let (mut parcel, mut latest) = (Parcel::new(Source::Http, Source::Http.label()), None);
        for (line, number) in lines.split_inclusive(|byte| *byte == b'\n').zip(1..) {
            // A crash may leave the last, which was never acknowledged, short or with blank pages.
            let is_whole = |line: &&[u8]| !line.windows(2).any(|bytes| bytes == [0, 0]);
            let Some(line) = line.strip_suffix(b"\n").filter(is_whole) else { break };
            let (sum, json) = line.split_at_checked(CHECKSUM_DIGITS).unwrap_or_default();
            ensure!(
                sum == checksum(json).as_bytes(),
                "{}:{number}: the latest posts are damaged; remove this file, and send again what \
                 was posted in the last seconds before jobtab stopped",
                path.display()
            );
            let entry: Entry<&serde_json::value::RawValue> = serde_json::from_slice(json)?;
            if entry.after == (meta.id, meta.version) {
                latest = Some(entry.clock);
                // They have been held against the clock already.
                event::decode(entry.events.get().as_bytes(), Time(i64::MAX / 2), |_, found| {
                    found.into_iter().for_each(|event| parcel.push(event, number));
                });
            }
        }
        Ok(latest.map(|clock| (parcel.seal(), clock)))
    }
}
