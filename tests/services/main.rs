//! jobtab against real services on loopback. `tests/services/run` fetches them and runs this.

pub mod harness;
#[path = "../support/mod.rs"]
pub mod support;

mod alerts;
mod buckets;
mod costs_csv;
mod deploy;
mod kafka;
mod kubernetes;
mod pages;
mod prometheus_rules;
mod spark;
