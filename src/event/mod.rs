//! Events: their one in-memory form, and reading and checking them.

mod check;
mod chunks;
mod decode;
mod field;
mod model;
mod object;
mod scalar;
mod split;
#[cfg(test)]
mod tests;

pub use check::{LONGEST_NAME, LONGEST_TEXT};
pub use chunks::{Chunk, Chunks, Position};
pub use decode::{LARGEST_EVENT, Refusal, decode};
pub use model::*;
