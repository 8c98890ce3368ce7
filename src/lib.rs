//! The jobtab daemon. This library exists for the tests and benchmarks: it is not an API.

mod adapters;
mod alert;
#[doc(hidden)]
pub mod bench;
#[doc(hidden)]
pub mod cli;
mod config;
mod daemon;
mod demo;
mod engine;
mod event;
mod follow;
mod http;
mod intake;
mod kafka;
mod kubernetes;
mod ledger;
mod metrics;
mod pages;
mod pricing;
mod report;
mod text;
mod units;
