//! Turns events into ledger changes. No clock, socket or SQL.
//!
//! An event only merges a fact and marks time dirty. Money is then worked out for each dirty
//! block by one pure function, and posted as new minus what was posted before.

mod batch;
mod cache;
mod charge;
mod codec;
mod host;
mod ids;
mod page;
mod part;
mod postings;
mod receipt;
mod run;
mod sender;
mod settings;
mod shelf;
mod slot;
mod spread;
mod sums;
mod timeline;
mod visit;

pub use batch::{Batch, BatchBuilder};
pub use cache::Hosts;
pub use charge::Charge;
pub use codec::{Damaged, from_row, to_row};
pub use host::{Head, Host};
pub use ids::{Block, Day, Fingerprint, HostId, Hour, JobId, RunId, StageId};
pub use page::PageId;
pub use part::{Part, StageTimes, Try};
pub use postings::{Postings, StageChange};
pub use run::{Fate, Note, RunFacts};
pub use sender::{Role, Span};
#[cfg(test)]
pub use settings::ShareBy;
pub use settings::{Settings, Tariff, TariffId};
pub use shelf::{Shelf, Shelved};
pub use slot::SlotBill;
pub use spread::Spread;
pub use sums::{AttemptCosts, DaySums, HostCosts, JobSums, RunSums, StageSums, Sum, Volumes};
pub use visit::{Context, Errand, Inspection, Visited};

pub type Map<K, V> = foldhash::HashMap<K, V>;
pub type Set<K> = foldhash::HashSet<K>;
