//! Finds step changes and tells Alertmanager.

#[derive(Default, serde::Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {}

#[derive(Default)]
pub struct State {}

pub fn start(_app: &std::sync::Arc<crate::daemon::App>) -> anyhow::Result<()> {
    Ok(())
}
