//! What Prometheus scrapes.

/// The `[metrics]` section.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    pub max_jobs: usize,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings { max_jobs: 5000 }
    }
}

#[derive(Default)]
pub struct State {}

pub fn start(_app: &std::sync::Arc<crate::daemon::App>) -> anyhow::Result<()> {
    Ok(())
}

pub fn render(_app: &crate::daemon::App, _viewer: &crate::http::Viewer) -> anyhow::Result<String> {
    Ok(String::new())
}
