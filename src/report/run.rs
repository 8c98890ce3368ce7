//! A run's report.

#[derive(Default, serde::Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct StorageRates {}
