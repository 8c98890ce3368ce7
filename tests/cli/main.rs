//! The real binary, with no service installed.

#[path = "../support/mod.rs"]
pub mod support;

mod alerts;
mod costs;
mod import;
mod prices;
mod runs;
mod upkeep;
