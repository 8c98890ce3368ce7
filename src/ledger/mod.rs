//! Keeps facts, sums and positions, in one transaction.

#[derive(Default, serde::Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Retention {}

#[derive(Default, serde::Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Limits {}

#[derive(Clone)]
pub struct Ledger {}
