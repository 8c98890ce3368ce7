//! Varints, and the packing of stored rows.

use std::cell::RefCell;

use serde::Serialize;
use serde::de::DeserializeOwned;
use zstd::bulk::{Compressor, Decompressor};

use crate::model::event::{Counter, Counters};

/// Stored bytes that this program cannot have written.
#[derive(Debug, thiserror::Error)]
#[error("the ledger is damaged: {0} cannot be read; restore the ledger from a backup")]
pub struct Damaged(pub &'static str);

/// Postcard's own writers each want the buffer for themselves, or go through `io::Write`.
struct Appending<'a>(&'a mut Vec<u8>);

impl postcard::ser_flavors::Flavor for Appending<'_> {
    type Output = ();

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        match bytes {
            [byte] => self.0.push(*byte),
            _ => self.0.extend_from_slice(bytes),
        }
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

/// Gives its length.
pub fn append_row<T: Serialize>(value: &T, out: &mut Vec<u8>) -> usize {
    let start = out.len();
    postcard::serialize_with_flavor(value, Appending(out)).expect("rows are plain data");
    out.len() - start
}

pub fn to_row<T: Serialize>(value: &T) -> Vec<u8> {
    let mut row = Vec::with_capacity(128);
    append_row(value, &mut row);
    row
}

pub fn from_row<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Damaged> {
    postcard::from_bytes(bytes).map_err(|_| Damaged(std::any::type_name::<T>()))
}

const PLAIN: u8 = 0;
const ZSTD: u8 = 1;
/// Below this, a frame's own bytes cost more than it saves.
const WORTH_COMPRESSING_BYTES: usize = 512;

thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> =
        RefCell::new(Compressor::new(1).expect("level 1 exists"));
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

pub fn pack(plain: &[u8]) -> Vec<u8> {
    if plain.len() < WORTH_COMPRESSING_BYTES {
        return pack_lightly(plain);
    }
    let frame = COMPRESSOR.with_borrow_mut(|compressor| compressor.compress(plain));
    [&[ZSTD], frame.expect("the output has room").as_slice()].concat()
}

/// For a row that will soon be written again.
pub fn pack_lightly(plain: &[u8]) -> Vec<u8> {
    [&[PLAIN], plain].concat()
}

/// None if the row is as small as `pack` would make it.
pub fn pack_further(packed: &[u8]) -> Option<Vec<u8>> {
    packed.strip_prefix(&[PLAIN]).filter(|plain| plain.len() >= WORTH_COMPRESSING_BYTES).map(pack)
}

pub fn unpack(packed: &[u8]) -> Result<Vec<u8>, Damaged> {
    let plain = match packed.split_first() {
        Some((&PLAIN, plain)) => Some(plain.to_vec()),
        Some((&ZSTD, frame)) => zstd::zstd_safe::get_frame_content_size(frame)
            .ok()
            .flatten()
            .and_then(|size| u32::try_from(size).ok())
            .and_then(|size| {
                DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress(frame, size as usize).ok())
            }),
        _ => None,
    };
    plain.ok_or(Damaged("a compressed row"))
}

pub trait Put {
    fn varint(&mut self, value: u64);
    fn fixed(&mut self, value: u64);
    fn text(&mut self, bytes: &[u8]);

    fn signed(&mut self, value: i64) {
        self.varint(((value << 1) ^ (value >> 63)) as u64);
    }

    /// An even varint, or a 1 and then the two halves of a value that is too large for that.
    #[inline]
    fn wide(&mut self, value: i128) {
        match i64::try_from(value) {
            Ok(small) if small.unsigned_abs() < 1 << 61 => {
                self.varint((((small << 1) ^ (small >> 63)) as u64) << 1)
            }
            _ => {
                self.varint(1);
                self.fixed(value as u64);
                self.signed((value >> 64) as i64);
            }
        }
    }

    fn counters(&mut self, counters: &Counters) {
        self.varint(counters.given().into());
        counters.iter().for_each(|(_, value)| self.varint(value));
    }
}

/// The bit of each byte that says that another follows.
const MORE_BITS: u64 = 0x8080_8080_8080_8080;

#[cold]
fn put_longest(out: &mut Vec<u8>, first_bytes: u64, value: u64) {
    out.fixed(first_bytes | MORE_BITS);
    out.varint(value >> 56);
}

impl Put for Vec<u8> {
    #[inline]
    fn varint(&mut self, value: u64) {
        if value < 0x80 {
            return self.push(value as u8);
        }
        // Lengths are as good as random, so the bits are spread without a branch on them.
        let mut word = (value & 0x0fff_ffff) | (value << 4 & 0x0fff_ffff_0000_0000);
        word = (word & 0x0000_3fff_0000_3fff) | (word << 2 & 0x3fff_0000_3fff_0000);
        word = (word & 0x007f_007f_007f_007f) | (word << 1 & 0x7f00_7f00_7f00_7f00);
        let length = value.ilog2() as usize / 7 + 1;
        if length > 8 {
            return put_longest(self, word, value);
        }
        let end = self.len() + length;
        self.fixed(word | (MORE_BITS >> (8 * (9 - length))));
        self.truncate(end);
    }

    #[inline]
    fn fixed(&mut self, value: u64) {
        self.extend_from_slice(&value.to_le_bytes());
    }

    #[inline]
    fn text(&mut self, bytes: &[u8]) {
        self.varint(bytes.len() as u64);
        self.extend_from_slice(bytes);
    }
}

/// Gives zeroes past the end and remembers that it did, so that callers check only once.
#[derive(Clone, Default)]
pub struct Cursor<'a> {
    rest: &'a [u8],
    overran: bool,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8]) -> Cursor<'a> {
        Cursor { rest: bytes, overran: false }
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    /// Whether exactly the bytes that were there have been read.
    pub fn is_spent(&self) -> bool {
        self.rest.is_empty() && !self.overran
    }

    #[inline]
    pub fn byte(&mut self) -> u8 {
        let byte = self.rest.split_off_first();
        self.overran |= byte.is_none();
        byte.copied().unwrap_or(0)
    }

    #[inline(always)]
    pub fn varint(&mut self) -> u64 {
        let word = self.rest.first_chunk().map_or(MORE_BITS, |word| u64::from_le_bytes(*word));
        if word & 0x80 == 0 {
            self.rest = &self.rest[1..];
            return word & 0x7f;
        }
        let ends = !word & MORE_BITS;
        if ends == 0 {
            return self.varint_by_the_byte();
        }
        self.rest = &self.rest[ends.trailing_zeros() as usize / 8 + 1..];
        let mut value = word & (ends ^ (ends - 1));
        value = (value & 0x007f_007f_007f_007f) | (value & 0x7f00_7f00_7f00_7f00) >> 1;
        value = (value & 0x0000_3fff_0000_3fff) | (value & 0x3fff_0000_3fff_0000) >> 2;
        (value & 0x0fff_ffff) | (value & 0x0fff_ffff_0000_0000) >> 4
    }

    #[inline(never)]
    fn varint_by_the_byte(&mut self) -> u64 {
        let mut value = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = self.byte();
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
        }
        value
    }

    #[inline]
    pub fn signed(&mut self) -> i64 {
        let zigzag = self.varint();
        (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)
    }

    #[inline]
    pub fn wide(&mut self) -> i128 {
        match self.varint() {
            1 => i128::from(self.fixed()) | i128::from(self.signed()) << 64,
            even => ((even >> 2) as i64 ^ -((even >> 1 & 1) as i64)).into(),
        }
    }

    #[inline]
    pub fn fixed(&mut self) -> u64 {
        self.take(8).try_into().map_or(0, u64::from_le_bytes)
    }

    #[inline]
    pub fn take(&mut self, length: usize) -> &'a [u8] {
        let bytes = self.rest.split_off(..length);
        self.overran |= bytes.is_none();
        bytes.unwrap_or_default()
    }

    #[inline]
    pub fn text(&mut self) -> &'a [u8] {
        let length = self.varint() as usize;
        self.take(length)
    }

    /// The number of items that follow, each of at least a byte.
    pub fn count(&mut self) -> usize {
        let count = self.varint() as usize;
        self.overran |= count > self.rest.len();
        count.min(self.rest.len())
    }

    #[inline]
    pub fn counters(&mut self) -> Counters {
        let mut counters = Counters::default();
        for counter in Counter::in_mask(self.varint() as u16) {
            counters.set(counter, self.varint());
        }
        counters
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn varints_of_every_length_are_those_of_leb128_and_read_back() {
        for (bits, low) in itertools::iproduct!(0..64, [0, 1, u64::MAX, 0x1234_5678_9abc_def0]) {
            let value = 1u64 << bits | low & ((1 << bits) - 1);
            let mut bytes = Vec::new();
            bytes.varint(value);
            assert_eq!(bytes, to_row(&value));
            assert_eq!(Cursor::new(&bytes).varint(), value);
            bytes.fixed(u64::MAX);
            let mut cursor = Cursor::new(&bytes);
            assert_eq!(
                (cursor.varint(), cursor.fixed(), cursor.is_spent()),
                (value, u64::MAX, true)
            );
        }
    }
}
