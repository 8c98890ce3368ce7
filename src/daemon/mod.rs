//! Starts and stops the daemon's parts.

mod app;
mod shutdown;

use std::sync::Arc;

pub use app::App;
pub use shutdown::Shutdown;

use crate::{alert, follow, kafka, metrics};

/// Each hook returns at once, leaving its work to [`App::spawn`] or [`App::spawn_thread`].
fn start_parts(app: &Arc<App>) -> anyhow::Result<()> {
    metrics::start(app)?;
    kafka::start(app)?;
    follow::start(app)?;
    alert::start(app)
}
