//! Turns the bytes of a message, body or chunk into checked events and refusals.

use std::ops::Range;

use serde_json::error::Category;

use super::Event;
use super::object::Draft;
use super::split::{DEEPEST_NESTING, Piece, Shape, Splitter};
use crate::model::units::Time;

const LARGEST_EVENT: usize = 64 * 1024;
pub(super) const IS_UTF16: &str = "the text is UTF-16; save it as UTF-8";

#[derive(Debug)]
pub struct Refusal<'a> {
    pub reason: String,
    /// What was refused. Of something over the size limit, as much as shows that it is.
    pub bytes: &'a [u8],
}

/// Calls `each` for everything in `bytes`, in order, with the line on which it starts.
pub fn decode<'a>(
    bytes: &'a [u8],
    now: Time,
    mut each: impl FnMut(u64, Result<&Event<'a>, Refusal<'a>>),
) {
    if is_utf16(bytes) {
        return each(1, Err(Refusal::new(IS_UTF16.to_owned(), bytes)));
    }
    let whole = Part { length: bytes.len(), first_line: 1, in_array: false, is_last: true };
    decode_part(bytes, whole, now, each);
}

pub(super) fn is_utf16(start: &[u8]) -> bool {
    matches!(start, [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b'{' | b'[', 0, _, 0, ..])
}

/// Where some bytes lie in their input.
#[derive(Clone, Copy)]
pub(super) struct Part {
    /// Bytes beyond it are the next part's, and only help to tell where a piece of this one ends.
    pub length: usize,
    pub first_line: u64,
    pub in_array: bool,
    pub is_last: bool,
}

pub(super) fn decode_part<'a>(
    bytes: &'a [u8],
    part: Part,
    now: Time,
    mut each: impl FnMut(u64, Result<&Event<'a>, Refusal<'a>>),
) {
    let input = Input { bytes, text: simdutf8::basic::from_utf8(&bytes[..part.length]).ok() };
    let mut splitter = Splitter::new(bytes, part.first_line, part.in_array);
    let mut draft = Draft::default();
    // Arrays and pretty-printed objects would pay for a failed guess at every event.
    let mut expects_lines = true;
    while splitter.skip_to_piece() && splitter.at < part.length {
        let line = splitter.line;
        let (range, read) =
            if expects_lines && let Some(range) = input.flat_line(splitter.at, &mut draft) {
                splitter.at = range.end;
                (range, Ok(()))
            } else {
                let piece = splitter.take_piece();
                let ends_line = matches!(bytes.get(piece.range.end), Some(b'\n' | b'\r'));
                expects_lines = ends_line && splitter.line == line;
                (piece.range.clone(), read_piece(&input, piece, &mut draft))
            };
        let event = read.and_then(|()| draft.finish(now));
        each(line, event.map_err(|reason| Refusal::new(reason, &bytes[range])));
    }
    if splitter.in_array && part.is_last {
        let reason = "the array has no closing ]; the input was cut short, so send it again whole";
        each(splitter.line, Err(Refusal::new(reason.to_owned(), b"")));
    }
}

impl<'a> Refusal<'a> {
    fn new(reason: String, bytes: &'a [u8]) -> Refusal<'a> {
        Refusal { reason, bytes: bytes[..bytes.len().min(LARGEST_EVENT + 1)].trim_ascii_end() }
    }
}

struct Input<'a> {
    bytes: &'a [u8],
    /// The same bytes, if all of them are UTF-8: one check of the whole is the quickest.
    text: Option<&'a str>,
}

impl<'a> Input<'a> {
    /// Reads the line from `start` on, if it is one flat object, as in JSON Lines.
    #[inline]
    fn flat_line(&self, start: usize, draft: &mut Draft<'a>) -> Option<Range<usize>> {
        let length = draft.read_flat(self.text?.get(start..)?)?;
        let ends_line =
            matches!(self.bytes[start + length..], [] | [b'\n', ..] | [b'\r', b'\n', ..]);
        (ends_line && length <= LARGEST_EVENT).then_some(start..start + length)
    }

    #[inline]
    fn text(&self, range: Range<usize>) -> Option<&'a str> {
        match self.text {
            Some(text) => text.get(range),
            None => str::from_utf8(&self.bytes[range]).ok(),
        }
    }
}

fn read_piece<'a>(input: &Input<'a>, piece: Piece, draft: &mut Draft<'a>) -> Result<(), String> {
    if input.bytes[piece.range.clone()].trim_ascii_end().len() > LARGEST_EVENT {
        return Err("the event is over the limit of 64 KiB; shorten it, or end each event with a \
                    newline"
            .to_owned());
    }
    if piece.shape == Shape::TooDeep {
        return Err(format!(
            "the event is nested over {DEEPEST_NESTING} deep; send its fields as one flat object"
        ));
    }
    let json = input.text(piece.range).ok_or("not JSON: the text is not UTF-8; convert it")?;
    if !json.starts_with('{') {
        return Err(r#"not a JSON object; send events such as {"type":...,"ts":...}"#.to_owned());
    }
    if draft.read_quickly(json) {
        return Ok(());
    }
    draft.read_exactly(json).map_err(|error| describe(&error, json))
}

fn describe(error: &serde_json::Error, json: &str) -> String {
    if error.classify() == Category::Eof {
        return "not JSON: the object is cut short; send it again whole".to_owned();
    }
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    let place = match error.line() {
        1 => format!("at byte {} of the event", error.column()),
        line => format!("in line {line} of the event"),
    };
    let advice = if json.contains("NaN") || json.contains("Infinity") {
        "JSON has no NaN or Infinity, so leave out a figure that is not finite"
    } else {
        "write it with a JSON library"
    };
    format!("not JSON: {cause} {place}; {advice}")
}
