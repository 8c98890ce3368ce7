//! How sums are stored: a mask of the figures that are not zero, and then those.

use std::cell::RefCell;

use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serializer};

use super::codec::{Cursor, Put};
use super::sums::Sum;

thread_local! {
    static FIGURES: RefCell<Vec<u8>> = RefCell::default();
}

pub fn serialize<T: Sum, S: Serializer>(sums: &T, out: S) -> Result<S::Ok, S::Error> {
    const { assert!(T::FIGURES <= u64::BITS as usize) };
    FIGURES.with_borrow_mut(|bytes| {
        // The mask comes first and is known last, so room is left for the longest.
        const ROOM: usize = 10;
        let (mut mask, mut bit) = (0, 1u64);
        bytes.clear();
        bytes.resize(ROOM, 0);
        sums.figures(&mut |figure| {
            if figure != 0 {
                mask |= bit;
                bytes.wide(figure);
            }
            bit <<= 1;
        });
        let end = bytes.len();
        bytes.varint(mask);
        let start = ROOM - (bytes.len() - end);
        bytes.copy_within(end.., start);
        out.serialize_bytes(&bytes[start..end])
    })
}

pub fn deserialize<'de, T: Sum, D: Deserializer<'de>>(input: D) -> Result<T, D::Error> {
    let (mut input, mut sums) = (Cursor::new(<&[u8]>::deserialize(input)?), T::default());
    let mut mask = input.varint();
    sums.figures_mut(&mut |figure| {
        if mask & 1 != 0 {
            *figure = input.wide();
        }
        mask >>= 1;
    });
    (input.is_spent() && mask == 0).then_some(sums).ok_or_else(|| D::Error::custom("bad sums"))
}

/// Sums as format 1 stored them: each figure in turn, up to `MOST`.
pub struct Dense<T, const MOST: usize = { usize::MAX }>(pub T);

impl<'de, T: Sum, const MOST: usize> Deserialize<'de> for Dense<T, MOST> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let mut figures = input.deserialize_tuple(T::FIGURES.min(MOST), Figures)?.into_iter();
        let mut sums = T::default();
        sums.figures_mut(&mut |figure| *figure = figures.next().unwrap_or(0));
        Ok(Dense(sums))
    }
}

struct Figures;

impl<'de> Visitor<'de> for Figures {
    type Value = Vec<i128>;

    fn expecting(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("figures")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut figures: A) -> Result<Vec<i128>, A::Error> {
        std::iter::from_fn(|| figures.next_element().transpose()).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::model::engine::{RunSums, Sum, from_row, to_row};

    proptest! {
        #[test]
        fn figures_of_any_size_read_back(seed: u64) {
            let (mut sums, mut rng) = (RunSums::default(), fastrand::Rng::with_seed(seed));
            sums.figures_mut(&mut |it| *it = i128::from(rng.bool()) * (rng.i128(..) >> rng.u32(..128)));
            prop_assert_eq!(from_row::<RunSums>(&to_row(&sums))?, sums);
        }
    }
}
