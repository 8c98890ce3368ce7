//! Reads events from Kafka, and writes them to it.

mod log;
mod producer;
mod settings;

pub use producer::Producer;
pub use settings::Settings;

#[derive(Default)]
pub struct State {}

pub fn start(_app: &std::sync::Arc<crate::daemon::App>) -> anyhow::Result<()> {
    Ok(())
}
