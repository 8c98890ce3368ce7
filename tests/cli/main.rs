//! The real binary, with no service installed.

mod alerts;
mod costs;
mod import;
mod runs;
mod upkeep;
