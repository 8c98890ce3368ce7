//! Files of jobtab's own events, decoded on all cores and sent in order.

use std::collections::VecDeque;

use super::{Failure, Importer, Place, Purpose, Source, is_standard_input};
use crate::adapters::deliver::{Draft, Sealed};
use crate::adapters::files::Entry;
use crate::event::{Chunk, Chunks, Position};
use crate::units::Time;

/// Each is 4 MiB of text.
const CHUNKS_IN_FLIGHT: usize = 4;

impl Importer {
    pub(super) fn read_events(
        &self,
        source: &mut Source,
        entry: &Entry,
        place: &mut Place,
    ) -> Result<(), Failure> {
        let name = source.name.clone();
        let is_live_pipe = self.purpose == Purpose::Follow && is_standard_input(&entry.path);
        let mut chunks = Chunks::new(&mut *source);
        if is_live_pipe {
            chunks = chunks.eager();
        } else if self.purpose == Purpose::Follow {
            chunks = chunks.growing_from(Position { offset: place.offset, line: place.line + 1 });
        }
        let in_turn = is_live_pipe || !self.outbox.destination().holds_until_sent();
        let most_waiting = if in_turn { 0 } else { CHUNKS_IN_FLIGHT - 1 };
        let mut decoding = VecDeque::new();
        let mut read_error = None;
        for chunk in chunks {
            let Ok(chunk) = chunk.map_err(|error| read_error = Some(error)) else { break };
            (place.offset, place.line) = (chunk.end.offset, chunk.end.line - 1);
            let (done, decoded) = crossbeam_channel::bounded(1);
            let draft = self.outbox.draft(&name);
            rayon::spawn_fifo(move || _ = done.send(decode(chunk, draft)));
            decoding.push_back(decoded);
            for decoded in decoding.drain(..decoding.len().saturating_sub(most_waiting)) {
                self.send(decoded.recv().map_err(anyhow::Error::from)?)?;
            }
        }
        for decoded in decoding {
            self.send(decoded.recv().map_err(anyhow::Error::from)?)?;
        }
        match read_error {
            Some(error) => Err(source.failure(error)),
            None if source.content.was_cut_short() && self.purpose != Purpose::Follow => {
                Err(Failure::Broken(format!("{name}: the compressed data is cut off")))
            }
            None => Ok(()),
        }
    }
}

fn decode(chunk: Chunk, mut draft: Draft) -> Sealed {
    chunk.decode(Time::now(), |line, found| match found {
        Ok(event) => draft.push(event, line),
        Err(refusal) => draft.refuse(line, &refusal.reason, refusal.bytes),
    });
    draft.seal()
}
