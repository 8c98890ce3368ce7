//! Finds where each event begins and ends, by brackets and lines alone.
//!
//! One rule keeps damage local: a `{` in a line's first column always begins a new event.

use std::ops::Range;

use memchr::{memchr, memchr_iter, memchr3};

/// How far past an event's start its end is looked for. Beyond that its whole line is refused.
pub const LOOKAHEAD: usize = 1 << 20;
pub const DEEPEST_NESTING: usize = 32;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Its brackets match.
    Closed,
    TooDeep,
    Broken,
}

/// What should be one event.
pub struct Piece {
    pub range: Range<usize>,
    pub shape: Shape,
    /// More input could make it something else.
    pub is_tentative: bool,
}

pub struct Splitter<'a> {
    bytes: &'a [u8],
    pub at: usize,
    pub line: u64,
    pub in_array: bool,
    looked_at_end: bool,
}

impl<'a> Splitter<'a> {
    pub fn new(bytes: &'a [u8], line: u64, in_array: bool) -> Splitter<'a> {
        Splitter { bytes, at: 0, line, in_array, looked_at_end: false }
    }

    /// Moves to the start of the next piece. False if there is none.
    #[inline(always)]
    pub fn skip_to_piece(&mut self) -> bool {
        while let Some(byte) = self.bytes.get(self.at) {
            match byte {
                b'{' => return true,
                b'\n' => self.line += 1,
                // The last two are DOS's end of file, and the separator of RFC 7464.
                b' ' | b'\t' | b'\r' | b',' | 0x1a | 0x1e => {}
                b']' => self.in_array = false,
                b'[' if self.opens_array() => self.in_array = true,
                // Files that were joined have one in the middle.
                _ if self.bytes[self.at..].starts_with(BYTE_ORDER_MARK) => self.at += 2,
                _ => return true,
            }
            self.at += 1;
        }
        false
    }

    /// Tells an array of events from a stray line such as `[INFO] started`.
    fn opens_array(&self) -> bool {
        let next = self.bytes.get(self.after_blanks(self.at + 1));
        matches!(next, None | Some(b'{' | b']' | b'\n'))
    }

    /// Takes the piece that starts here.
    pub fn take_piece(&mut self) -> Piece {
        self.looked_at_end = false;
        let start = self.at;
        let closed = match self.bytes[start] {
            b'{' => self.end_of_value(),
            _ if self.in_array => self.end_of_value(),
            _ => Err(Shape::Broken),
        };
        let (end, shape) = match closed.and_then(|end| self.followed_properly(end)) {
            Ok(end) => (end, Shape::Closed),
            Err(shape) => {
                // The damage may hide the array's end, and is reported once.
                self.in_array = false;
                (self.end_of_damage(), shape)
            }
        };
        self.line += memchr_iter(b'\n', &self.bytes[start..end]).count() as u64;
        self.at = end;
        Piece { range: start..end, shape, is_tentative: self.looked_at_end }
    }

    fn end_of_value(&mut self) -> Result<usize, Shape> {
        let bytes = &self.bytes[..self.bytes.len().min(self.at + LOOKAHEAD)];
        let (mut at, mut depth) = (self.at, 0);
        while let Some(byte) = bytes.get(at) {
            match byte {
                b'"' => match end_of_string(bytes, at) {
                    Some(end) if bytes[end] == b'"' => at = end,
                    Some(_) => return Err(Shape::Broken),
                    None => break,
                },
                b'{' | b'[' if depth == DEEPEST_NESTING => return Err(Shape::TooDeep),
                b'{' | b'[' => depth += 1,
                b',' | b']' | b'\n' if depth == 0 => return Ok(at),
                b'}' if depth == 0 => return Err(Shape::Broken),
                b'}' | b']' if depth == 1 => return Ok(at + 1),
                b'}' | b']' => depth -= 1,
                b'\n' if bytes.get(at + 1) == Some(&b'{') => return Err(Shape::Broken),
                _ => {}
            }
            at += 1;
        }
        self.looked_at_end |= bytes.len() == self.bytes.len();
        Err(Shape::Broken)
    }

    /// Stray text after a closing brace means that the line is not what it seemed.
    fn followed_properly(&mut self, end: usize) -> Result<usize, Shape> {
        let next = self.bytes.get(self.after_blanks(end));
        self.looked_at_end |= next.is_none();
        match next {
            None | Some(b'\n' | b',' | b']' | b'{' | b'[' | 0x1a | 0x1e | 0xef) => Ok(end),
            Some(_) => Err(Shape::Broken),
        }
    }

    /// The end of this line, or of the last line that goes on with its fields.
    fn end_of_damage(&mut self) -> usize {
        let mut end = self.end_of_line(self.at);
        let first_line = self.bytes[self.at..end].trim_ascii_end();
        if !matches!(first_line, [b'{'] | [b'{', .., b',']) {
            return end;
        }
        while end < self.bytes.len() && end - self.at < LOOKAHEAD {
            let text = self.after_blanks(end + 1);
            match self.bytes.get(text) {
                Some(b'}') => return text + 1,
                Some(b'{') => break,
                Some(b'"') => {}
                Some(_) if text > end + 1 => {}
                Some(_) => break,
                None => {
                    self.looked_at_end = true;
                    break;
                }
            }
            end = self.end_of_line(text);
        }
        end
    }

    fn end_of_line(&mut self, from: usize) -> usize {
        let newline = memchr(b'\n', &self.bytes[from..]);
        self.looked_at_end |= newline.is_none();
        newline.map_or(self.bytes.len(), |length| from + length)
    }

    fn after_blanks(&self, from: usize) -> usize {
        let is_blank = |byte: &&u8| matches!(byte, b' ' | b'\t' | b'\r');
        from + self.bytes[from..].iter().take_while(is_blank).count()
    }
}

/// Where the string that opens at `quote` meets its closing quote, or the end of its line.
fn end_of_string(bytes: &[u8], quote: usize) -> Option<usize> {
    let mut at = quote + 1;
    loop {
        at += memchr3(b'"', b'\\', b'\n', bytes.get(at..)?)?;
        match bytes[at..] {
            [b'\\', b'\n', ..] => return Some(at + 1),
            [b'\\', ..] => at += 2,
            _ => return Some(at),
        }
    }
}
