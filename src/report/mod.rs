//! Figures derived from the ledger on reading.

pub mod costs;
pub mod run;
