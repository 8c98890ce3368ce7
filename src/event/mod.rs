//! Events: their one in-memory form, and reading and checking them.

mod model;

pub use model::*;
