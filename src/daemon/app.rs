//! What the daemon's parts share.

use std::sync::Arc;

use anyhow::Context;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};

use super::Shutdown;
use crate::alert;
use crate::config::Config;
use crate::intake::{Intake, Pace};
use crate::ledger::Ledger;

/// Each holds a snapshot and builds an answer in memory.
const MOST_READERS: usize = 4;

pub struct App {
    pub config: Config,
    pub ledger: Ledger,
    pub intake: Intake,
    pub costs: crate::report::costs::Cache,
    pub alerts: alert::State,
    pub shutdown: Shutdown,
    /// Where links to the daemon go, such as `http://127.0.0.1:9877`.
    pub url: String,
    pub(super) readers: Arc<Semaphore>,
    /// Each part's name, and a channel that closes when it ends.
    pub(super) parts: Mutex<Vec<(&'static str, oneshot::Receiver<()>)>>,
}

impl App {
    pub(super) fn start(config: Config, ledger: Ledger, url: String) -> anyhow::Result<App> {
        Ok(App {
            costs: Default::default(),
            intake: Intake::start(&ledger, Pace::Live)?,
            config,
            ledger,
            alerts: Default::default(),
            shutdown: Shutdown::default(),
            url,
            readers: Arc::new(Semaphore::new(MOST_READERS)),
            parts: Mutex::default(),
        })
    }

    /// Runs a part on a thread. It should return soon after shutdown is requested.
    pub fn spawn_thread(
        &self,
        name: &'static str,
        part: impl FnOnce() + Send + 'static,
    ) -> anyhow::Result<()> {
        let running = self.enrol(name);
        let thread = std::thread::Builder::new().name(name.to_owned()).spawn(move || {
            part();
            drop(running);
        });
        thread.map(drop).with_context(|| format!("cannot start the {name} thread"))
    }

    /// Runs a part as a task. It should return soon after shutdown is requested.
    pub fn spawn(&self, name: &'static str, part: impl Future<Output = ()> + Send + 'static) {
        let running = self.enrol(name);
        tokio::spawn(async move {
            part.await;
            drop(running);
        });
    }

    fn enrol(&self, name: &'static str) -> oneshot::Sender<()> {
        let (running, ended) = oneshot::channel();
        self.parts.lock().push((name, ended));
        running
    }

    /// Runs blocking work, such as reading the ledger, off the async workers and a few at a time.
    pub async fn blocking<T, E>(
        self: &Arc<Self>,
        work: impl FnOnce(&App) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E>
    where
        T: Send + 'static,
        E: From<anyhow::Error> + Send + 'static,
    {
        let turn = self.readers.clone().acquire_owned().await.context("the daemon is stopping")?;
        let app = self.clone();
        // The turn goes with the work, which carries on even if the caller hangs up.
        let done = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            work(&app)
        });
        done.await.context("the work was interrupted")?
    }
}
