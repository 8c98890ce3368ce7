//! One JSON value, and its reading as a name, word, number or time.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::de::{
    Deserialize, DeserializeOwned, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor,
};

use super::{Capacity, ChargeKind, Kind, Status};
use crate::model::units::Time;

/// What is wrong with a value, worded to follow the field's name and the value.
pub type Fault = Cow<'static, str>;

const NOT_A_NUMBER: Fault = Cow::Borrowed("is not a number; give digits alone, without a unit");
const NOT_A_TIME: Fault =
    Cow::Borrowed("is not a time; write 2026-03-02T10:00:00Z, or give a Unix time");

#[derive(Debug)]
pub enum Scalar<'a> {
    Null,
    Flag(bool),
    Whole(u64),
    /// Any other number, which may have lost digits.
    Rounded(f64),
    /// A number as it was written.
    Digits(&'a str),
    Text(Cow<'a, str>),
    /// An object or an array, as it was written. The quick reading leaves that empty.
    Nested(&'a str),
    /// A string with half of a surrogate pair.
    BrokenText,
}

impl<'a> Scalar<'a> {
    /// Reads a value without losing a digit. `json` is known to be well formed.
    pub fn exact(json: &'a str) -> Scalar<'a> {
        match json.as_bytes().first() {
            Some(b'-' | b'0'..=b'9') => Scalar::Digits(json),
            Some(b'{' | b'[') => Scalar::Nested(json),
            _ => serde_json::from_str(json).unwrap_or(Scalar::BrokenText),
        }
    }

    fn text(&self) -> Option<&str> {
        match self {
            Scalar::Digits(digits) => Some(digits),
            Scalar::Text(text) => Some(text.trim()),
            _ => None,
        }
    }

    #[inline]
    pub fn name(&mut self) -> Result<Cow<'a, str>, Fault> {
        match self {
            Scalar::Text(text) => Ok(std::mem::take(text)),
            Scalar::Digits(digits) => Ok(Cow::Borrowed(digits)),
            Scalar::Whole(number) => Ok(Cow::Owned(number.to_string())),
            Scalar::BrokenText => Err("is not valid Unicode; correct its \\u escapes".into()),
            _ => Err("is not a name; give a string".into()),
        }
    }

    pub fn string(&mut self) -> Result<String, Fault> {
        self.name().map(Cow::into_owned)
    }

    fn nested<T: DeserializeOwned>(&self) -> Option<T> {
        let Scalar::Nested(json) = self else { return None };
        serde_json::from_str(json).ok()
    }

    pub fn names(&self) -> Result<Vec<String>, Fault> {
        self.nested().ok_or(r#"is not a list of names; write it like ["a","b"]"#.into())
    }

    pub fn labels(&self) -> Result<BTreeMap<String, String>, Fault> {
        self.nested().ok_or(r#"is not an object of strings; write it like {"team":"ads"}"#.into())
    }

    pub fn flag(&self) -> Result<bool, Fault> {
        let is = |words: [&str; 2]| {
            self.text().is_some_and(|text| words.iter().any(|word| word.eq_ignore_ascii_case(text)))
        };
        match self {
            Scalar::Flag(flag) => Ok(*flag),
            _ if is(["true", "1"]) => Ok(true),
            _ if is(["false", "0"]) => Ok(false),
            _ => Err("is not a boolean; give true or false".into()),
        }
    }

    #[inline]
    pub fn word<W: Word>(&self) -> Result<W, Fault> {
        if let Scalar::Text(text) = self
            && let Some(word) = spelt(text)
        {
            return Ok(word);
        }
        self.loose_word()
    }

    fn loose_word<W: Word>(&self) -> Result<W, Fault> {
        let text = self.text().unwrap_or_default();
        let fold = |byte: u8| if byte == b'-' { b'_' } else { byte.to_ascii_lowercase() };
        let mut known = W::SPELLINGS.iter().chain(W::ALIASES);
        let found = known.find(|(spelling, _)| spelling.bytes().eq(text.bytes().map(fold)));
        found
            .map(|(_, word)| *word)
            .ok_or_else(|| format!("is unknown; use one of {}", spellings::<W>().join(", ")).into())
    }

    pub fn float(&self) -> Result<f64, Fault> {
        let number = match self {
            Scalar::Whole(number) => Some(*number as f64),
            Scalar::Rounded(number) => Some(*number),
            _ => self.text().and_then(|text| text.parse().ok()),
        };
        // Adding zero turns -0 into 0, so that equal events have equal content.
        number.map(|number| number + 0.0).ok_or(NOT_A_NUMBER)
    }

    /// The value in units of 10^-`decimals`, to the nearest, and `u64::MAX` if it is more.
    #[inline]
    pub fn count(&self, decimals: u32) -> Result<u64, Fault> {
        const EXACT_BELOW: f64 = (1u64 << 50) as f64;
        let scale = 10u64.pow(decimals);
        match self {
            Scalar::Whole(number) => Ok(number.saturating_mul(scale)),
            Scalar::Rounded(number) if (0.0..EXACT_BELOW).contains(&(number * scale as f64)) => {
                Ok((number * scale as f64).round() as u64)
            }
            _ => self.written_count(decimals),
        }
    }

    fn written_count(&self, decimals: u32) -> Result<u64, Fault> {
        let rounded = self.float()?;
        if rounded < 0.0 {
            return Err("is negative; give 0 or more, or leave it out if it is unknown".into());
        }
        if !rounded.is_finite() {
            return Err("is not finite; give a number, or leave it out if it is unknown".into());
        }
        let tenths = self.text().and_then(|text| shifted(text, decimals as i32 + 1));
        Ok(u64::try_from(tenths.ok_or(NOT_A_NUMBER)?.saturating_add(5) / 10).unwrap_or(u64::MAX))
    }

    pub fn attempt(&self) -> Result<u32, Fault> {
        let number = self.float()?;
        if number.fract() != 0.0 || !(0.0..=f64::from(u32::MAX)).contains(&number) {
            return Err("is not a whole number from 1 to 4294967295".into());
        }
        Ok(number as u32)
    }

    #[inline]
    pub fn time(&self) -> Result<Time, Fault> {
        match self {
            Scalar::Whole(number) => Ok(unix_time(*number)),
            _ => self.text().ok_or(NOT_A_TIME).and_then(written_time),
        }
    }
}

#[inline]
pub fn unix_time(number: u64) -> Time {
    Time(match shift_to_millis(u128::from(number)) {
        3 => number * 1000,
        0 => number,
        -3 => number / 1000,
        _ => number / 1_000_000,
    } as i64)
}

fn written_time(text: &str) -> Result<Time, Fault> {
    if let Some(whole) = shifted(text, 0) {
        let millis = shifted(text, shift_to_millis(whole)).and_then(|ms| i64::try_from(ms).ok());
        let sign = if text.starts_with('-') { -1 } else { 1 };
        return millis.map(|millis| Time(sign * millis)).ok_or(NOT_A_TIME);
    }
    text.parse().map_err(|_| match text.parse::<jiff::civil::DateTime>() {
        Ok(_) if text.contains(':') => "has no offset; add Z or +01:00".into(),
        _ => NOT_A_TIME,
    })
}

/// The power of ten that turns a Unix time of this size into milliseconds.
fn shift_to_millis(unix_time: u128) -> i32 {
    match unix_time {
        0..100_000_000_000 => 3,
        100_000_000_000..100_000_000_000_000 => 0,
        100_000_000_000_000..100_000_000_000_000_000 => -3,
        _ => -6,
    }
}

/// The size of the decimal `text` times 10^`shift`, cut to a whole number. A float would lose
/// the last digits of a nanosecond time, and could round 0.123 s down to 122 ms.
fn shifted(text: &str, shift: i32) -> Option<u128> {
    let text = text.strip_prefix(['-', '+']).unwrap_or(text);
    let digits_end = text.bytes().position(|byte| !byte.is_ascii_digit() && byte != b'.');
    let (mantissa, exponent) = text.split_at(digits_end.unwrap_or(text.len()));
    let exponent: i32 = match exponent {
        "" => 0,
        _ => exponent.strip_prefix(['e', 'E'])?.parse().ok()?,
    };
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    if whole.len() + fraction.len() == 0 || fraction.contains('.') {
        return None;
    }
    let kept = whole.len() as i64 + i64::from(exponent) + i64::from(shift);
    let padding = std::iter::repeat_n(b'0', u128::MAX.ilog10() as usize + 1);
    let digits = whole.bytes().chain(fraction.bytes()).chain(padding).take(kept.max(0) as usize);
    Some(digits.fold(0u128, |n, digit| n.saturating_mul(10).saturating_add((digit - b'0').into())))
}

/// A field with a fixed set of values.
pub trait Word: Copy + PartialEq + 'static {
    const SPELLINGS: &[(&str, Self)];
    const ALIASES: &[(&str, Self)] = &[];
}

/// The word that is spelt exactly so.
#[inline]
pub fn spelt<W: Word>(text: &str) -> Option<W> {
    W::SPELLINGS.iter().find(|(spelling, _)| *spelling == text).map(|(_, word)| *word)
}

pub fn spellings<W: Word>() -> Vec<&'static str> {
    W::SPELLINGS.iter().map(|(spelling, _)| *spelling).collect()
}

pub fn word_for<W: Word>(word: W) -> &'static str {
    W::SPELLINGS.iter().find(|(_, known)| *known == word).map_or("", |(spelling, _)| spelling)
}

impl Word for Kind {
    const SPELLINGS: &[(&str, Kind)] = &[
        ("task_start", Kind::TaskStart),
        ("task_stop", Kind::TaskStop),
        ("counters", Kind::Counters),
        ("worker_start", Kind::WorkerStart),
        ("worker_stop", Kind::WorkerStop),
        ("run_start", Kind::RunStart),
        ("run_end", Kind::RunEnd),
        ("host_info", Kind::HostInfo),
        ("host_up", Kind::HostUp),
        ("host_down", Kind::HostDown),
        ("outputs_deleted", Kind::OutputsDeleted),
        ("dataset_read", Kind::DatasetRead),
        ("caveat", Kind::Caveat),
        ("peak", Kind::Peak),
        ("failure", Kind::Failure),
        ("estimate", Kind::Estimate),
        ("same_run", Kind::SameRun),
        ("charge", Kind::Charge),
        ("heartbeat", Kind::Heartbeat),
    ];
}

impl Word for Status {
    const SPELLINGS: &[(&str, Status)] = &[
        ("succeeded", Status::Succeeded),
        ("failed", Status::Failed),
        ("aborted", Status::Aborted),
    ];
    const ALIASES: &[(&str, Status)] = &[
        ("success", Status::Succeeded),
        ("completed", Status::Succeeded),
        ("killed", Status::Aborted),
        ("cancelled", Status::Aborted),
        ("canceled", Status::Aborted),
    ];
}

impl Word for Capacity {
    const SPELLINGS: &[(&str, Capacity)] =
        &[("on_demand", Capacity::OnDemand), ("spot", Capacity::Spot)];
}

impl Word for ChargeKind {
    const SPELLINGS: &[(&str, ChargeKind)] = &[
        ("volume", ChargeKind::Volume),
        ("load_balancer", ChargeKind::LoadBalancer),
        ("network", ChargeKind::Network),
        ("shared", ChargeKind::Shared),
        ("external", ChargeKind::External),
    ];
}

/// The value as an error quotes it: escaped, and cut short.
impl fmt::Display for Scalar<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Scalar::Null => out.write_str("null"),
            Scalar::Flag(flag) => flag.fmt(out),
            Scalar::Whole(number) => number.fmt(out),
            Scalar::Rounded(number) => write!(out, "{number:?}"),
            Scalar::Digits(digits) => out.write_str(&excerpt(digits)),
            Scalar::Text(text) => write!(out, "{:?}", excerpt(text)),
            Scalar::Nested(_) => out.write_str("(an object or array)"),
            Scalar::BrokenText => out.write_str("(a string)"),
        }
    }
}

pub fn excerpt(text: &str) -> Cow<'_, str> {
    const LONGEST: usize = 60;
    match text.char_indices().nth(LONGEST) {
        Some((end, _)) => Cow::Owned(format!("{}…", &text[..end])),
        None => Cow::Borrowed(text),
    }
}

impl<'de> Deserialize<'de> for Scalar<'de> {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(AnyValue)
    }
}

struct AnyValue;

impl<'de> Visitor<'de> for AnyValue {
    type Value = Scalar<'de>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Scalar::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Self::Value, E> {
        Ok(Scalar::Flag(flag))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Self::Value, E> {
        Ok(Scalar::Whole(number))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Self::Value, E> {
        Ok(Scalar::Rounded(number as f64))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Self::Value, E> {
        Ok(Scalar::Rounded(number))
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(Scalar::Text(Cow::Borrowed(text)))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Scalar::Text(Cow::Owned(text.to_owned())))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        IgnoredAny.visit_seq(items).map(|_| Scalar::Nested(""))
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<Self::Value, A::Error> {
        IgnoredAny.visit_map(entries).map(|_| Scalar::Nested(""))
    }
}
