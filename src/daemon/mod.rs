//! Starts and stops the daemon's parts.

mod app;
mod shutdown;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, timeout_at};

pub use app::App;
pub use shutdown::Shutdown;

use crate::config::{Config, Storage};
use crate::http::Endpoint;
use crate::ledger::{self, Ledger, Options};
use crate::{alert, follow, kafka, metrics};

/// From the signal until the sources and requests have ended...
const PARTS_DEADLINE: Duration = Duration::from_secs(5);
/// ...and until the last commit. Supervisors commonly allow 10 s.
const COMMIT_DEADLINE: Duration = Duration::from_secs(9);
/// Its number on Linux, macOS and the BSDs.
const SIGXFSZ: i32 = 25;

/// Finds what would keep the daemon from starting, without touching the ledger or a service.
pub fn check(config: &Config) -> anyhow::Result<(Endpoint, Options)> {
    config.kafka.check()?;
    config.ledger.database_url.as_deref().map(Ledger::check_url).transpose()?;
    config.kubernetes.check()?;
    for address in &config.alerts.alertmanagers {
        alert::parse_url(address).map_err(anyhow::Error::msg).context("--alertmanager")?;
    }
    Ok((Endpoint::new(config)?, Options::of(config)?))
}

/// Runs the daemon until SIGTERM or Ctrl-C. `on_start` is called once it listens.
pub fn run(
    config: Config,
    on_start: impl FnOnce(&Arc<App>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Runtime::new().context("cannot start the daemon's threads")?;
    let ended = runtime.block_on(live(config, on_start));
    // Dropping the runtime would wait, without a deadline, for reads that nobody wants any more.
    runtime.shutdown_background();
    ended
}

async fn live(
    config: Config,
    on_start: impl FnOnce(&Arc<App>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    // Caught, it leaves a failed write that can be tried again, and not a dead process.
    let _file_too_large = signal(SignalKind::from_raw(SIGXFSZ))?;
    let (endpoint, options) = check(&config)?;
    let mut signalled = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    let ledger = tokio::select! {
        ledger = open_ledger(&config.ledger, options) => ledger?,
        () = signalled() => return Ok(()),
    };
    let server = endpoint.bind().await?;
    let app = Arc::new(App::start(config, ledger, server.endpoint.link_url())?);
    let started = start_parts(&app);
    tokio::select! {
        // If this fails, so will a scrape, which says why.
        _ = app.blocking(metrics::warm) => {}
        () = signalled() => app.shutdown.request(),
    }
    let started = started.and_then(|()| {
        let endpoint = &server.endpoint;
        tracing::info!("listening on {} ({})", endpoint.url(), endpoint.describe_access());
        app.spawn("http", server.run(app.clone()));
        on_start(&app)
    });
    if started.is_ok() {
        tokio::select! {
            () = signalled() => {}
            () = app.shutdown.requested() => {}
        }
        tracing::info!("stopping");
    }
    started.and(stop(&app).await)
}

/// Waits for a database that is away.
async fn open_ledger(storage: &Storage, options: Options) -> anyhow::Result<Ledger> {
    let Some(url) = &storage.database_url else { return Ledger::open(&storage.data_dir, options) };
    let mut last_cause = String::new();
    loop {
        let (url, options) = (url.clone(), options.clone());
        match tokio::task::spawn_blocking(move || Ledger::open_shared(&url, options)).await? {
            Err(error) if ledger::is_outage(&error) => {
                if std::mem::replace(&mut last_cause, error.to_string()) != last_cause {
                    tracing::warn!("{error}; waiting for it");
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            opened => return opened,
        }
    }
}

/// Each hook returns at once, leaving its work to [`App::spawn`] or [`App::spawn_thread`].
fn start_parts(app: &Arc<App>) -> anyhow::Result<()> {
    kafka::start(app)?;
    follow::start(app)?;
    alert::start(app)
}

async fn stop(app: &App) -> anyhow::Result<()> {
    let began = Instant::now();
    app.shutdown.request();
    let parts = std::mem::take(&mut *app.parts.lock());
    for (name, ended) in parts {
        if timeout_at(began + PARTS_DEADLINE, ended).await.is_err() {
            tracing::warn!("{name} did not stop in time, and is left behind");
        }
    }
    let intake = app.intake.clone();
    let closed = tokio::task::spawn_blocking(move || intake.finish());
    let unfinished = "the last commit did not finish; what it held was not acknowledged, and its \
                      sources will send it again";
    timeout_at(began + COMMIT_DEADLINE, closed).await.ok().context(unfinished)??
}
