//! The real binary, with no service installed.

#[path = "../support/mod.rs"]
pub mod support;

mod alerts;
mod compare;
mod costs;
mod import;
mod metrics;
mod prices;
mod runs;
mod upkeep;
