//! Figures derived from the ledger on reading.

pub mod compare;
pub mod costs;
pub mod insight;
pub mod jobs;
pub mod run;
pub mod runs;
pub mod stage;
pub mod trace;
