//! What a host costs an hour, and where that figure comes from.

#[derive(Default, serde::Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {}
