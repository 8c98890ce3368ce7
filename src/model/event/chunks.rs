//! Cuts a stream of any length into chunks that can be decoded apart, in bounded memory.

use std::io::{self, Read};

use crossbeam_channel::{Receiver, Sender};
use memchr::{memchr, memchr_iter, memmem};

use super::decode::{IS_UTF16, Part, decode_part, is_utf16};
use super::split::{LOOKAHEAD, Shape, Splitter};
use super::{Event, Refusal};
use crate::model::units::Time;

const CHUNK_BYTES: usize = 4 << 20;
const EAGER_READ_BYTES: usize = 64 << 10;
/// A line that goes on for longer is taken to have no end.
const LONGEST_SKIP_BYTES: u64 = 1 << 30;

/// A place between two events of a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Position {
    pub offset: u64,
    /// Counts from 1.
    pub line: u64,
}

impl Default for Position {
    fn default() -> Position {
        Position { offset: 0, line: 1 }
    }
}

pub struct Chunk {
    bytes: Vec<u8>,
    part: Part,
    /// Where the next chunk begins.
    pub end: Position,
    spares: Sender<Vec<u8>>,
}

/// Its buffer is used again, since the system clears each page of a new one.
impl Drop for Chunk {
    fn drop(&mut self) {
        _ = self.spares.send(std::mem::take(&mut self.bytes));
    }
}

impl Chunk {
    /// Like [`super::decode`], with lines counted from the start of the stream.
    pub fn decode<'a>(&'a self, now: Time, each: impl FnMut(u64, Result<&Event<'a>, Refusal<'a>>)) {
        decode_part(&self.bytes, self.part, now, each);
    }
}

/// If reading fails, the events before the failure come first, then the error, then nothing.
pub struct Chunks<R> {
    reader: R,
    buffer: Vec<u8>,
    /// Of the buffer's first byte.
    start: Position,
    in_array: bool,
    /// The offset at which the line under way was refused as too long.
    skipping_from: Option<u64>,
    is_growing: bool,
    is_eager: bool,
    has_ended: bool,
    failure: Option<io::Error>,
    spares: (Sender<Vec<u8>>, Receiver<Vec<u8>>),
}

impl<R: Read> Chunks<R> {
    pub fn new(reader: R) -> Chunks<R> {
        Chunks {
            reader,
            buffer: Vec::new(),
            start: Position::default(),
            in_array: false,
            skipping_from: None,
            is_growing: false,
            is_eager: false,
            has_ended: false,
            failure: None,
            spares: crossbeam_channel::unbounded(),
        }
    }

    /// For a file that is still being written, with the reader at `start`. An unfinished last
    /// event is left for the next time, and not refused.
    pub fn growing_from(self, start: Position) -> Chunks<R> {
        Chunks { start, is_growing: true, ..self }
    }

    /// Gives events as soon as they have been read, for a pipe that may then stay quiet.
    pub fn eager(self) -> Chunks<R> {
        Chunks { is_eager: true, ..self }
    }

    /// True if the reader may have more.
    fn fill(&mut self) -> io::Result<bool> {
        let (wanted, mut count) = (if self.is_eager { EAGER_READ_BYTES } else { CHUNK_BYTES }, 0);
        let kept = self.buffer.len();
        if let Ok(mut spare) = self.spares.1.try_recv() {
            spare.resize(kept + wanted, 0);
            spare[..kept].copy_from_slice(&self.buffer);
            self.buffer = spare;
        } else {
            // With room for the start of an event, so that it need not grow when used again.
            self.buffer.reserve_exact(wanted + wanted / 64);
            self.buffer.resize(kept + wanted, 0);
        }
        let has_more = loop {
            match self.reader.read(&mut self.buffer[kept + count..]) {
                Ok(0) => break Ok(false),
                Ok(length) => count += length,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => break Err(error),
            }
            if self.is_eager || count == wanted {
                break Ok(true);
            }
        };
        self.buffer.truncate(kept + count);
        has_more
    }

    fn skip_refused_line(&mut self, from: u64) {
        let newline = memchr(b'\n', &self.buffer);
        let skipped = self.buffer.drain(..newline.unwrap_or(self.buffer.len())).len();
        self.start.offset += skipped as u64;
        if newline.is_some() {
            self.skipping_from = None;
        } else if self.start.offset - from > LONGEST_SKIP_BYTES {
            let cause =
                format!("line {} has not ended after 1 GiB; check the input", self.start.line);
            (self.has_ended, self.failure) = (true, Some(io::Error::other(cause)));
        }
    }

    /// How much of the buffer no further input can change, and whether an array is open there.
    fn settled(&self) -> (usize, bool) {
        let may_have_array = self.in_array
            || !self.buffer.trim_ascii_start().starts_with(b"{")
            || memmem::find(&self.buffer, b"\n[").is_some();
        let mut splitter = Splitter::new(&self.buffer, 0, self.in_array);
        if !may_have_array {
            splitter.at = memmem::rfind(&self.buffer, b"\n{").unwrap_or(0);
        }
        while splitter.skip_to_piece() {
            let before = (splitter.at, splitter.in_array);
            let piece = splitter.take_piece();
            // A growing file's last event may never get its newline.
            if piece.is_tentative && !(self.has_ended && piece.shape == Shape::Closed) {
                return before;
            }
        }
        // What follows a bracket tells whether it opens an array.
        let end = self.buffer.iter().rposition(|byte| !matches!(byte, b' ' | b'\t' | b'\r'));
        match end.filter(|end| self.buffer[*end] == b'[') {
            Some(bracket) => (bracket, false),
            None => (self.buffer.len(), splitter.in_array),
        }
    }

    fn cut(&mut self, length: usize, in_array: bool, is_last: bool) -> Chunk {
        let rest = self.buffer[length..].to_vec();
        let bytes = std::mem::replace(&mut self.buffer, rest);
        let part = Part { length, first_line: self.start.line, in_array: self.in_array, is_last };
        self.start.offset += length as u64;
        self.start.line += memchr_iter(b'\n', &bytes[..length]).count() as u64;
        self.in_array = in_array;
        Chunk { bytes, part, end: self.start, spares: self.spares.0.clone() }
    }
}

impl<R: Read> Iterator for Chunks<R> {
    type Item = io::Result<Chunk>;

    fn next(&mut self) -> Option<io::Result<Chunk>> {
        while !self.has_ended {
            match self.fill() {
                Ok(has_more) => self.has_ended = !has_more,
                Err(error) => (self.has_ended, self.failure) = (true, Some(error)),
            }
            if self.start.offset == 0 && is_utf16(&self.buffer) {
                self.has_ended = true;
                return Some(Err(io::Error::new(io::ErrorKind::InvalidData, IS_UTF16)));
            }
            if let Some(from) = self.skipping_from {
                self.skip_refused_line(from);
            }
            if self.has_ended && !self.is_growing && self.failure.is_none() {
                let has_anything = !self.buffer.is_empty() || self.in_array;
                return has_anything.then(|| Ok(self.cut(self.buffer.len(), false, true)));
            }
            let (settled, in_array) = self.settled();
            if self.buffer.len() - settled > LOOKAHEAD {
                let end = self.start.offset + self.buffer.len() as u64;
                self.skipping_from = (!self.buffer.ends_with(b"\n")).then_some(end);
                return Some(Ok(self.cut(self.buffer.len(), false, false)));
            }
            if settled > 0 {
                return Some(Ok(self.cut(settled, in_array, false)));
            }
        }
        self.failure.take().map(Err)
    }
}
