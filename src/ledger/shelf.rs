//! Where the engine's rows lie in the store.

use anyhow::Result;

use super::keys::{self, Key, PartPlace, key};
use super::store::{Read, Scan, Table};
use crate::engine::{HostId, Hour, PageId, Shelf, Shelved};

/// Rows of the present lead with their time, so that a commit touches few of the store's pages.
pub fn place_of(host: HostId, row: Shelved) -> (Table, Key) {
    match row {
        Shelved::Head => (Table::Hosts, key![host]),
        Shelved::History => (Table::HostHistories, key![host]),
        Shelved::Unsettled => (Table::UnsettledHosts, key![host]),
        Shelved::Hour(hour) => (Table::Receipts, key![hour, host]),
        Shelved::Page(PageId::Short(block)) => (Table::ShortSpans, key![block, host]),
        Shelved::Page(PageId::Loose(hour)) => (Table::LooseSpans, key![host, hour]),
        Shelved::Reports(sender, row) => (Table::Reports, key![host, sender, row]),
        Shelved::WorkerEnd(worker) => (Table::WorkerEnds, key![host, worker]),
        Shelved::Part(run, page) => (Table::RunParts, key![run, PartPlace::Page(host, page)]),
    }
}

pub struct StoreShelf<'a>(pub &'a dyn Read);

impl Shelf for StoreShelf<'_> {
    fn get(&self, host: HostId, row: Shelved) -> Result<Option<Vec<u8>>> {
        let (table, key) = place_of(host, row);
        self.0.get(table, &key)
    }

    fn loose_pages(&self, host: HostId) -> Result<Vec<(Hour, Vec<u8>)>> {
        let rows = self.0.scan(Table::LooseSpans, &Scan::under(key![host]))?;
        rows.into_iter()
            .map(|(key, page)| Ok((keys::parse::<(HostId, _)>(&key)?.1, page)))
            .collect()
    }
}
