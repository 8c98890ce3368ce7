//! Turns events into ledger changes. No clock, socket or SQL.

#[derive(Default, serde::Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {}
