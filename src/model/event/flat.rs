//! A short cut for the usual event: a flat object without escapes. serde_json reads all others,
//! and words every error.

use std::borrow::Cow;

use wide::u8x16;

use super::field::Field;
use super::scalar::Scalar;

const EACH_BYTE: u64 = u64::MAX / 0xff;
/// Any number of this many digits fits in a `u64`.
const SAFE_DIGITS: usize = 19;

/// Takes an object's entries. The two usual kinds of value have ways of their own, on which they
/// stay in registers.
pub trait Entries<'a> {
    fn text(&mut self, field: Field, text: &'a str);
    fn whole(&mut self, field: Field, number: u64);
    fn other(&mut self, key: &'a str, value: Scalar<'a>);
}

/// Gives the length of the object that `json` starts with. None, perhaps after giving some entries,
/// if it starts with any other text.
#[inline]
pub fn read<'a>(json: &'a str, entries: &mut impl Entries<'a>) -> Option<usize> {
    let bytes = json.as_bytes();
    let mut at = after(bytes, 0, b'{')?;
    loop {
        let start = after(bytes, at, b'"')?;
        at = match Field::with_colon_at(&bytes[start..]) {
            Some((field, length)) => known_entry(json, start + length, field, entries),
            None => None,
        }
        .or_else(|| other_entry(json, start, entries))?;
        match after(bytes, at, b',') {
            Some(next) => at = next,
            None => return after(bytes, at, b'}'),
        }
    }
}

#[inline(always)]
fn known_entry<'a>(
    json: &'a str,
    after_colon: usize,
    field: Field,
    entries: &mut impl Entries<'a>,
) -> Option<usize> {
    let bytes = json.as_bytes();
    if let Some(start) = after(bytes, after_colon, b'"') {
        let (text, end) = string(json, start)?;
        entries.text(field, text);
        return Some(end);
    }
    let (number, end) = whole_number(bytes, skip_spaces(bytes, after_colon))?;
    entries.whole(field, number);
    Some(end)
}

#[inline(never)]
fn other_entry<'a>(json: &'a str, start: usize, entries: &mut impl Entries<'a>) -> Option<usize> {
    let (bytes, (key, end)) = (json.as_bytes(), string(json, start)?);
    let at = skip_spaces(bytes, after(bytes, end, b':')?);
    let (value, end) = match *bytes.get(at)? {
        b'"' => string(json, at + 1).map(|(text, end)| (Scalar::Text(Cow::Borrowed(text)), end))?,
        _ => other_scalar(json, at)?,
    };
    entries.other(key, value);
    Some(end)
}

#[inline]
fn skip_spaces(bytes: &[u8], mut at: usize) -> usize {
    while bytes.get(at) == Some(&b' ') {
        at += 1;
    }
    at
}

#[inline]
fn after(bytes: &[u8], at: usize, mark: u8) -> Option<usize> {
    if bytes.get(at) == Some(&mark) {
        return Some(at + 1);
    }
    let at = skip_spaces(bytes, at);
    (bytes.get(at) == Some(&mark)).then_some(at + 1)
}

/// The text from `start` to the next quote, and the place after that quote.
#[inline(always)]
fn string(json: &str, start: usize) -> Option<(&str, usize)> {
    let (bytes, mut at) = (json.as_bytes(), start);
    let is_end = |byte: u8| matches!(byte, b'"' | b'\\' | ..0x20);
    loop {
        let Some(some) = bytes.get(at..)?.first_chunk::<16>() else {
            at += bytes[at..].iter().position(|byte| is_end(*byte))?;
            break;
        };
        let some = u8x16::from_array(*some);
        let equal = |byte| some.simd_eq(u8x16::splat(byte));
        let controls = some.min(u8x16::splat(0x1f)).simd_eq(some);
        let ends = (equal(b'"') | equal(b'\\') | controls).to_bitmask();
        if ends != 0 {
            at += ends.trailing_zeros() as usize;
            break;
        }
        at += 16;
    }
    (bytes[at] == b'"').then_some((json.get(start..at)?, at + 1))
}

#[inline(always)]
fn whole_number(bytes: &[u8], start: usize) -> Option<(u64, usize)> {
    const POWERS: [u64; 9] =
        [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
    let (mut number, mut at) = (0u64, start);
    // Two words at a time, since a branch on a number's length is as good as random.
    if let Some(some) = bytes.get(at..)?.first_chunk::<16>() {
        let digits = u128::from_le_bytes(*some) ^ (u128::MAX / 0xff * u128::from(b'0'));
        let [(first, count), (second, more)] =
            [digits as u64, (digits >> 64) as u64].map(leading_digits);
        let (second, more) = std::hint::select_unpredictable(count == 8, (second, more), (0, 0));
        (number, at) = (first * POWERS[more] + second, at + count + more);
    }
    while let digit @ b'0'..=b'9' = *bytes.get(at)? {
        number = number.wrapping_mul(10).wrapping_add((digit - b'0').into());
        at += 1;
    }
    let is_plain =
        at - start == 1 || (2..=SAFE_DIGITS).contains(&(at - start)) && bytes[start] != b'0';
    (is_plain && matches!(bytes[at], b',' | b'}' | b' ')).then_some((number, at))
}

/// The number that the first bytes of `word` spell, while they are under ten, and their count.
#[inline(always)]
fn leading_digits(word: u64) -> (u64, usize) {
    let others = (word.wrapping_add(EACH_BYTE * 0x76) | word) & (EACH_BYTE << 7);
    let count = others.trailing_zeros() / 8;
    let digits = word.unbounded_shl(64 - count * 8);
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    (fours.wrapping_mul(10_000 << 32 | 1) >> 32, count as usize)
}

/// A number, a boolean or null.
fn other_scalar(json: &str, start: usize) -> Option<(Scalar<'_>, usize)> {
    let rest = json.get(start..).filter(|rest| !rest.starts_with(['{', '[']))?;
    let length = rest.bytes().position(|byte| matches!(byte, b',' | b'}' | ..0x20))?;
    Some((serde_json::from_str(&rest[..length]).ok()?, start + length))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use serde::Deserialize;
    use serde_json::{Map, Value};

    use super::*;

    #[derive(Default)]
    struct Shown(BTreeMap<String, String>);

    impl<'a> Entries<'a> for Shown {
        fn text(&mut self, field: Field, text: &'a str) {
            self.other(field.name(), Scalar::Text(text.into()));
        }

        fn whole(&mut self, field: Field, number: u64) {
            self.other(field.name(), Scalar::Whole(number));
        }

        fn other(&mut self, key: &'a str, value: Scalar<'a>) {
            self.0.insert(key.to_owned(), format!("{value:?}"));
        }
    }

    fn entries(json: &str) -> Option<BTreeMap<String, String>> {
        let mut shown = Shown::default();
        (read(json, &mut shown)? == json.len()).then_some(shown.0)
    }

    #[test]
    fn whole_numbers_of_every_length_are_read_wherever_they_stand() {
        let digits = "1234567890987654321";
        for (length, room) in itertools::iproduct!(1..=digits.len(), 0..20) {
            let text = format!("{},{}", &digits[..length], "7".repeat(room));
            let expected = (digits[..length].parse().unwrap(), length);
            assert_eq!(whole_number(text.as_bytes(), 0), Some(expected));
        }
    }

    #[test]
    fn compact_and_spaced_events_take_the_short_cut() {
        let compact = r#"{"job":"größe","ts":1772445600000,"cpus":0.5,"attempt":0,"stage":null}"#;
        assert_eq!(entries(compact).unwrap()["ts"], "Whole(1772445600000)");
        assert_eq!(entries(&compact.replace(':', ": ").replace(',', ", ")), entries(compact));
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(4000))]

        #[test]
        fn what_it_reads_serde_json_reads_alike(
            json in r#"\{( ?"(ts|job|input_bytes|[a-cé]{0,9})" ?: ?("[a-z ,}é]{0,40}"|[0-9]{1,21}|-?[0-9](\.[0-9])?(e1)?|true|null|\[1\]) ?,){0,3}"z":1\}"#,
            damage in prop::option::of((0..99usize, r#"[\\"{},:0. \t\n\x00a]?"#, 0..2usize)),
        ) {
            let mut json = json;
            if let Some((place, text, removed)) = damage {
                let start = json.floor_char_boundary(place % json.len());
                json.replace_range(start..json.ceil_char_boundary(start + removed), &text);
            }
            if let Some(found) = entries(&json) {
                let expected: Map<String, Value> = serde_json::from_str(&json)?;
                let shown = |value: &Value| format!("{:?}", Scalar::deserialize(value).unwrap());
                prop_assert_eq!(found, expected.iter().map(|(key, value)| (key.clone(), shown(value))).collect());
            }
        }
    }
}
