//! Rows to write and delete, packed to take little more than their own bytes.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use serde::Serialize;

use super::{Rows, Table};
use crate::ledger::keys::Key;
use crate::model::engine::append_row;

/// A key, and its value unless it is to be deleted.
pub type Change<'a> = (&'a [u8], Option<&'a [u8]>);

#[derive(Clone, Copy)]
struct Place {
    /// The key's first bytes. Most keys differ in these, which compare far quicker as a number.
    leading: u64,
    buffer: u32,
    start: u32,
    key_bytes: u32,
    /// `DELETED` for a deletion.
    value_bytes: u32,
}

const DELETED: u32 = u32::MAX;
/// Rows lie in many small buffers, so that growing or joining changes copies none.
const BUFFER_BYTES: usize = 48 << 10;
const USUAL_ROW_BYTES: usize = 512;

impl Place {
    fn weight_bytes(&self) -> usize {
        let value_bytes = if self.value_bytes == DELETED { 0 } else { self.value_bytes };
        size_of::<Place>() + (self.key_bytes + value_bytes) as usize
    }
}

fn leading<const BYTES: usize>(key: &[u8]) -> [u8; BYTES] {
    let padded = || std::array::from_fn(|place| key.get(place).copied().unwrap_or(0));
    key.first_chunk().copied().unwrap_or_else(padded)
}

/// One table's.
#[derive(Clone, Default)]
pub struct TableChanges {
    full: Vec<Arc<Vec<u8>>>,
    filling: Vec<u8>,
    places: Vec<Place>,
}

impl TableChanges {
    fn at(&self, place: &Place) -> Change<'_> {
        let buffer = self.full.get(place.buffer as usize).map_or(&self.filling, |full| full);
        let (key, rest) = buffer[place.start as usize..].split_at(place.key_bytes as usize);
        (key, (place.value_bytes != DELETED).then(|| &rest[..place.value_bytes as usize]))
    }

    fn close_buffer(&mut self) {
        if !self.places.is_empty() {
            self.full.push(Arc::new(std::mem::take(&mut self.filling)));
        }
    }

    fn push(&mut self, (key, value): Change<'_>) {
        let needed = key.len() + value.map_or(USUAL_ROW_BYTES, <[u8]>::len);
        if self.filling.len() + needed > BUFFER_BYTES {
            self.close_buffer();
            self.filling.reserve_exact(needed.max(BUFFER_BYTES));
        }
        self.places.push(Place {
            leading: u64::from_be_bytes(leading(key)),
            buffer: self.full.len() as u32,
            start: self.filling.len() as u32,
            key_bytes: key.len() as u32,
            value_bytes: value.map_or(DELETED, |value| value.len() as u32),
        });
        self.filling.extend_from_slice(key);
        self.filling.extend_from_slice(value.unwrap_or_default());
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Change<'_>> {
        self.places.iter().map(|place| self.at(place))
    }

    /// Takes over the buffers of `later`, and gives its places among them.
    fn adopt(&mut self, later: TableChanges) -> Vec<Place> {
        self.close_buffer();
        let TableChanges { full, filling, mut places } = later;
        places.iter_mut().for_each(|place| place.buffer += self.full.len() as u32);
        self.full.extend(full);
        self.filling = filling;
        places
    }

    /// Keeps the last for each key.
    fn sort(&mut self) {
        let leading = |(key, _): Change<'_>| u128::from_be_bytes(leading(key));
        let mut order = self.iter().map(leading).zip(0u32..).collect_vec();
        let key = |number: &u32| self.at(&self.places[*number as usize]).0;
        order.sort_unstable_by(|(a, one), (b, other)| {
            a.cmp(b).then_with(|| (key(one), other).cmp(&(key(other), one)))
        });
        order.dedup_by(|(a, one), (b, other)| a == b && key(one) == key(other));
        self.places = order.into_iter().map(|(_, number)| self.places[number as usize]).collect();
    }

    fn first_from(&self, key: &[u8]) -> usize {
        let leading = u64::from_be_bytes(leading(key));
        self.places.partition_point(|place| {
            place.leading.cmp(&leading).then_with(|| self.at(place).0.cmp(key)).is_lt()
        })
    }

    /// Lets go of the rows that were replaced, if they weigh a third as much as the rest.
    fn compact(&mut self) {
        let needed: usize = self.places.iter().map(Place::weight_bytes).sum();
        if self.weight_bytes() > needed + needed / 3 {
            let mut compact = TableChanges::default();
            compact.places.reserve_exact(self.places.len());
            self.iter().for_each(|change| compact.push(change));
            *self = compact;
        }
    }

    fn weight_bytes(&self) -> usize {
        let full = self.full.iter().map(|buffer| buffer.len()).sum::<usize>();
        full + self.filling.len() + size_of_val(&*self.places)
    }
}

/// Of several for one key, the last counts.
#[derive(Default)]
pub struct Changes(BTreeMap<Table, TableChanges>);

impl Changes {
    pub fn of(table: Table, rows: Rows) -> Changes {
        let mut changes = Changes::default();
        rows.into_iter().for_each(|(key, value)| changes.put(table, key, value));
        changes
    }

    pub fn set(&mut self, table: Table, key: Key, value: Option<Vec<u8>>) {
        self.0.entry(table).or_default().push((&key, value.as_deref()));
    }

    pub fn put(&mut self, table: Table, key: Key, value: Vec<u8>) {
        self.set(table, key, Some(value));
    }

    pub fn put_row(&mut self, table: Table, key: Key, row: &impl Serialize) {
        self.set_row(table, key, Some(row));
    }

    pub fn set_row(&mut self, table: Table, key: Key, row: Option<&impl Serialize>) {
        let changes = self.0.entry(table).or_default();
        changes.push((&key, None));
        if let (Some(row), Some(place)) = (row, changes.places.last_mut()) {
            place.value_bytes = append_row(row, &mut changes.filling) as u32;
        }
    }

    pub fn delete(&mut self, table: Table, key: Key) {
        self.set(table, key, None);
    }

    pub fn append(&mut self, later: Changes) {
        for (table, theirs) in later.0 {
            let mine = self.0.entry(table).or_default();
            let places = mine.adopt(theirs);
            mine.places.extend(places);
        }
    }

    pub fn len(&self) -> usize {
        self.0.values().map(|changes| changes.places.len()).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn into_sorted(mut self) -> SortedChanges {
        self.0.values_mut().for_each(TableChanges::sort);
        SortedChanges(self.0)
    }
}

/// In order of table and key, one for each key.
#[derive(Clone, Default)]
pub struct SortedChanges(BTreeMap<Table, TableChanges>);

impl SortedChanges {
    pub fn tables(&self) -> impl Iterator<Item = (Table, &TableChanges)> {
        self.0.iter().map(|(table, changes)| (*table, changes))
    }

    pub fn weight_bytes(&self) -> usize {
        self.0.values().map(TableChanges::weight_bytes).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn count(&self, table: Table) -> usize {
        self.0.get(&table).map_or(0, |rows| rows.places.len())
    }

    /// None if it says nothing about the key.
    pub fn get(&self, table: Table, key: &[u8]) -> Option<Option<&[u8]>> {
        let changes = self.0.get(&table)?;
        let (found, value) = changes.at(changes.places.get(changes.first_from(key))?);
        (found == key).then_some(value)
    }

    pub fn between(&self, table: Table, from: &[u8], to: &[u8]) -> Vec<Change<'_>> {
        let Some(changes) = self.0.get(&table) else { return Vec::new() };
        let onwards = changes.places[changes.first_from(from)..].iter();
        onwards.map(|place| changes.at(place)).take_while(|(key, _)| *key < to).collect()
    }

    pub fn add(&mut self, later: SortedChanges) {
        for (table, theirs) in later.0 {
            let mine = self.0.entry(table).or_default();
            let new = mine.adopt(theirs);
            let mut merged = Vec::with_capacity(mine.places.len() + new.len());
            let both = mine.places.iter().merge_join_by(&new, |a, b| {
                a.leading.cmp(&b.leading).then_with(|| mine.at(a).0.cmp(mine.at(b).0))
            });
            merged.extend(both.map(|place| *place.into_right()));
            mine.places = merged;
            mine.compact();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_that_were_replaced_stop_weighing() {
        let round = |value: u8| {
            let mut table = TableChanges::default();
            for key in 0..=u8::MAX {
                table.push((&[key], (key != value).then_some(&[value; 400])));
            }
            SortedChanges([(Table::Runs, table)].into())
        };
        let mut held = round(0);
        (1..=20).for_each(|value| held.add(round(value)));

        let last = round(20);
        assert!(held.0[&Table::Runs].iter().eq(last.0[&Table::Runs].iter()));
        assert!(held.weight_bytes() < 2 * last.weight_bytes());
    }
}
