//! A store as it will be once some changes are in it.

use std::ops::Deref;

use anyhow::Result;
use itertools::{EitherOrBoth, Itertools};

use super::{Read, Rows, Scan, SortedChanges, Table};
use crate::ledger::keys::Key;

pub struct Overlay<Store, Changes>(pub Store, pub Changes);

impl<Store, Changes> Read for Overlay<Store, Changes>
where
    Store: Deref<Target: Read> + Send + Sync,
    Changes: Deref<Target = SortedChanges> + Send + Sync,
{
    fn get_many(&self, table: Table, keys: &[Key]) -> Result<Vec<Option<Vec<u8>>>> {
        let known = keys.iter().map(|key| Some(self.1.get(table, key)?.map(Vec::from))).collect();
        super::fill_in(&*self.0, table, keys, known)
    }

    fn scan(&self, table: Table, scan: &Scan) -> Result<Rows> {
        let mut changes = self.1.between(table, &scan.from, &scan.to);
        // Each deletion may hide one of the stored rows that would have come first.
        let deletions = changes.iter().filter(|(_, value)| value.is_none()).count() as u32;
        let most = scan.most.saturating_add(deletions);
        let stored = self.0.scan(table, &Scan { most, ..scan.clone() })?;
        if scan.backwards {
            changes.reverse();
        }
        let merged = stored.into_iter().merge_join_by(changes, |stored, change| {
            let order = stored.0.as_slice().cmp(change.0);
            if scan.backwards { order.reverse() } else { order }
        });
        let rows = merged.filter_map(|row| match row {
            EitherOrBoth::Left(stored) => Some(stored),
            EitherOrBoth::Right((key, value)) | EitherOrBoth::Both(_, (key, value)) => {
                Some((key.to_vec(), value?.to_vec()))
            }
        });
        Ok(rows.take(scan.most as usize).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ledger::store::{Changes, Sqlite, Store};

    #[test]
    fn changes_read_as_they_will_once_they_are_stored() {
        let (folder, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
        let (store, table) = (Sqlite::open(folder.path(), false).unwrap(), Table::Positions);
        // Some differ only after the bytes that sorting takes as a number, or only in length.
        let key = |number: u8| [vec![0; usize::from(number % 3) * 9], vec![number / 3]].concat();
        let keys: Vec<Key> = (0..30).map(key).collect();
        let mut expected = std::collections::BTreeMap::new();
        for _ in 0..40 {
            let mut all = SortedChanges::default();
            for _ in 0..3 {
                let mut changes = Changes::default();
                for _ in 0..8 {
                    let value = rng.bool().then(|| vec![rng.u8(..); rng.usize(..3)]);
                    let key = key(rng.u8(..30));
                    expected.insert(key.clone(), value.clone());
                    changes.set(table, key, value);
                }
                all.add(changes.into_sorted());
            }
            let range = Scan::between(key(rng.u8(..30)), key(rng.u8(..30)));
            let scans = [range.clone().first(3), range.clone().last(3), range];
            let answers = |read: &dyn Read| {
                (
                    read.get_many(table, &keys).unwrap(),
                    scans.each_ref().map(|scan| read.scan(table, scan).unwrap()),
                )
            };
            let foreseen = answers(&Overlay(store.read().unwrap(), &all));
            let write = store.write().unwrap();
            write.send(&all).unwrap();
            write.commit(Changes::default()).unwrap();
            assert_eq!(foreseen, answers(&*store.read().unwrap()));
            let last_set = keys.iter().map(|key| expected.get(key).cloned().flatten());
            assert_eq!(foreseen.0, last_set.collect_vec());
        }
    }
}
