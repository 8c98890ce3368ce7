//! Figures derived from the ledger on reading.

pub mod costs;
pub mod run;
pub mod runs;
pub mod stage;
pub mod trace;
