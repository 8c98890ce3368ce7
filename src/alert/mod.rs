//! Finds step changes and tells Alertmanager.

mod assess;
mod detector;
mod history;
mod job;
mod monitor;
mod page;
mod sender;
mod settings;
#[cfg(test)]
mod tests;
mod tracker;

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::RwLock;
use tokio::sync::watch;

pub use assess::{Name, assess};
pub use history::History;
pub use job::{Alert, Job};
pub use settings::{Settings, parse_url};
pub use tracker::View;

use crate::daemon::App;
use crate::engine::JobId;
use crate::ledger::Snapshot;

/// The alerts that are being paged.
pub type Paged = BTreeSet<(JobId, Name)>;

/// What the monitor has found, for the daemon's other parts.
#[derive(Default)]
pub struct State {
    view: RwLock<Arc<View>>,
    paged: RwLock<Option<Arc<Paged>>>,
    pages: watch::Sender<Arc<[page::Page]>>,
}

impl State {
    pub fn view(&self) -> Arc<View> {
        self.view.read().clone()
    }

    /// It stands still while the sources are behind, and is None until they first catch up.
    pub fn paged(&self) -> Option<Arc<Paged>> {
        self.paged.read().clone()
    }
}

pub fn start(app: &Arc<App>) -> Result<()> {
    for address in app.config.alerts.alertmanagers.iter().collect::<BTreeSet<_>>() {
        let peer = sender::Peer::new(address)?;
        app.spawn("alertmanager", peer.serve(app.alerts.pages.subscribe(), app.shutdown.clone()));
    }
    let shared = app.clone();
    app.spawn_thread("alerts", move || monitor::run(&shared))
}

/// Every alert that would have fired by the ledger's horizon, oldest first.
pub fn replay(snapshot: &Snapshot<'_>, settings: &Settings) -> Result<Vec<Alert>> {
    let mut tracker = tracker::Tracker::default();
    tracker.refresh(snapshot, settings, None)?;
    let mut alerts = Vec::new();
    for (job, _) in tracker.view().jobs {
        alerts.extend(job.raised.iter().map(|raised| job.alert(raised, snapshot.horizon())));
    }
    alerts.sort_by_key(|alert| alert.fired_at);
    Ok(alerts)
}
