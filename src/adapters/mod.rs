//! Turns files, and other engines' logs, into events.

pub mod spark;
