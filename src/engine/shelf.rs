//! The rows that the engine keeps about a host, and how it asks for them.

use anyhow::Result;

use super::ids::{Fingerprint, HostId, Hour, RunId};
use super::page::PageId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shelved {
    Head,
    History,
    Hour(Hour),
    Page(PageId),
    /// A row of a sender's early reports, counted from 1.
    Reports(Fingerprint, u32),
    /// The end of a worker that is on a short page, for its tasks that have no stop.
    WorkerEnd(Fingerprint),
    Part(RunId, PageId),
    /// There while the host has time still to be billed.
    Unsettled,
}

/// A row to write, or without a value to delete.
pub struct Change {
    pub host: HostId,
    pub row: Shelved,
    pub value: Option<Vec<u8>>,
}

/// The committed rows. The engine asks only for what its cache lacks.
pub trait Shelf: Sync {
    fn get(&self, host: HostId, row: Shelved) -> Result<Option<Vec<u8>>>;
    fn loose_pages(&self, host: HostId) -> Result<Vec<(Hour, Vec<u8>)>>;
}
