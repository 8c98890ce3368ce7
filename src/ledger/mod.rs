//! Keeps facts, sums and positions, in one transaction.

mod backup;
mod commit;
mod digest;
mod host_rows;
pub mod intake;
mod journal;
pub mod keys;
mod parcel;
mod renames;
mod rows;
mod same_work;
mod settings;
pub mod sharing;
mod shutdown;
mod snapshot;
pub mod store;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;

pub use self::commit::{Horizon, Sweep, Unforgettable, Writer};
pub use self::keys::Grain;
pub use self::parcel::{Parcel, Reject, SealedParcel, Source};
pub use self::renames::{JobName, Renames};
pub use self::rows::{DayRow, JobRow, RunRow, StageRow, StoredReject};
pub use self::settings::{Limits, Options, Retention};
pub use self::sharing::is_outage;
pub use self::shutdown::Shutdown;
pub use self::snapshot::{RunCursor, RunScope, Snapshot};
use self::store::{Read, Sqlite, Store};
use crate::model::engine::{Tariff, TariffId};

/// A handle to one ledger. Its calls block.
#[derive(Clone)]
pub struct Ledger(Arc<Shared>);

struct Shared {
    store: Box<dyn Store>,
    options: Options,
    id: u64,
    /// The tariff for blocks that have none yet.
    tariff: TariffId,
    /// Those that the ledger has used, which never change once stored.
    tariffs: Mutex<Vec<Arc<Tariff>>>,
    /// Commits that are durable, and that the store may still lack.
    journaled: Mutex<Option<commit::Journaled>>,
    /// Removed when the last handle goes. It comes after `store`, which must close first.
    _scratch: Option<tempfile::TempDir>,
}

impl Ledger {
    /// Opens or makes the ledger in `folder`, and keeps other processes from writing to it.
    pub fn open(folder: &Path, options: Options) -> Result<Ledger> {
        Ledger::on(Box::new(Sqlite::open(folder, true)?), options, None)
    }

    /// Likewise, but a mistyped folder does not become a new ledger.
    pub fn open_existing(folder: &Path, options: Options) -> Result<Ledger> {
        Sqlite::expect_in(folder)?;
        Ledger::open(folder, options)
    }

    /// A ledger that is removed afterwards.
    pub fn temporary(options: Options) -> Result<Ledger> {
        let folder = tempfile::Builder::new().prefix("jobtab-").tempdir();
        let folder = folder.context("cannot make a temporary folder; set TMPDIR to one")?;
        Ledger::on(Box::new(Sqlite::open(folder.path(), false)?), options, Some(folder))
    }

    /// For reading only, beside any daemon that has it open.
    pub fn inspect(folder: &Path, options: Options) -> Result<Ledger> {
        let (store, scratch) = Sqlite::open_to_read(folder)?;
        let meta = rows::Meta::read(&*store.read()?)?;
        let ids = (meta.id, meta.tariffs.saturating_sub(1));
        let ledger = Ledger::new(Box::new(store), options, ids, scratch);
        ledger.read_journal()?;
        Ok(ledger)
    }

    pub fn on(
        store: Box<dyn Store>,
        options: Options,
        scratch: Option<tempfile::TempDir>,
    ) -> Result<Ledger> {
        let ids = settings::register(&*store, &options.tariff)?;
        let ledger = Ledger::new(store, options, ids, scratch);
        ledger.recover()?;
        Ok(ledger)
    }

    pub fn new(
        store: Box<dyn Store>,
        options: Options,
        (id, tariff): (u64, TariffId),
        scratch: Option<tempfile::TempDir>,
    ) -> Ledger {
        let (tariffs, journaled) = Default::default();
        Ledger(Arc::new(Shared {
            store,
            options,
            id,
            tariff,
            tariffs,
            journaled,
            _scratch: scratch,
        }))
    }

    #[cfg(test)]
    pub fn store(&self) -> &dyn Store {
        &*self.0.store
    }

    /// Made at random with the ledger.
    pub fn id(&self) -> u64 {
        self.0.id
    }

    /// Whether other instances write to it too.
    pub fn is_shared(&self) -> bool {
        self.0.store.is_shared()
    }

    pub fn options(&self) -> &Options {
        &self.0.options
    }

    /// The ledger as of its last commit. Hold it briefly: it keeps the write-ahead log growing.
    pub fn snapshot(&self) -> Result<Snapshot<'_>> {
        Snapshot::new(self, self.read()?)
    }

    fn tariffs(&self, read: &dyn Read, count: u32) -> Result<Vec<Arc<Tariff>>> {
        let mut known = self.0.tariffs.lock();
        for id in known.len() as u32..count {
            known.push(Arc::new(settings::stored_tariff(read, id)?));
        }
        Ok(known.clone())
    }
}
