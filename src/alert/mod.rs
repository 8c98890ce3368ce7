//! Finds step changes and tells Alertmanager.

mod detector;
mod page;
mod sender;
mod settings;

pub use settings::{Settings, parse_url};

#[derive(Default)]
pub struct State {}

pub fn start(_app: &std::sync::Arc<crate::daemon::App>) -> anyhow::Result<()> {
    Ok(())
}
