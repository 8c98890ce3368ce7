//! Watches folders and buckets for new and growing logs.

#[derive(Default, serde::Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {}

pub fn start(_app: &std::sync::Arc<crate::daemon::App>) -> anyhow::Result<()> {
    Ok(())
}
