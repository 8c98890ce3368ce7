//! The thread that watches the ledger, and decides what is being paged.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::job::Raised;
use super::page::Page;
use super::tracker::Tracker;
use super::{Name, Paged};
use crate::daemon::App;
use crate::engine::JobId;
use crate::units::Time;

const POLL: Duration = Duration::from_millis(100);
/// A snapshot is held no longer than this, and what has been read by then is shown.
const SLICE: Duration = Duration::from_millis(500);
/// Under constant ingest the monitor takes about a tenth of a core.
const REST_PER_WORK: u32 = 9;
const LONGEST_REST: Duration = Duration::from_secs(1);
const LONGEST_REST_WHILE_BEHIND: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Monitor {
    tracker: Tracker,
    pages: BTreeMap<(JobId, Name), (Raised, Page)>,
    /// Until when the pages hold, unless the ledger changes.
    pages_hold_until: Option<Time>,
}

pub fn run(app: &App) {
    let mut monitor = Monitor::default();
    let mut last_fault = None;
    loop {
        let started = Instant::now();
        let fault = monitor.look(app).err().map(|error| format!("{error:#}"));
        if let Some(cause) = fault.as_ref().filter(|_| fault != last_fault) {
            tracing::error!("cannot work out the alerts, and will keep trying: {cause}");
        }
        let rest = match (&fault, app.alerts.view().is_whole, app.intake.caught_up()) {
            (Some(_), ..) => LONGEST_REST,
            (None, false, true) => Duration::ZERO,
            (None, _, true) => (started.elapsed() * REST_PER_WORK).clamp(POLL, LONGEST_REST),
            (None, _, false) => {
                (started.elapsed() * REST_PER_WORK).clamp(POLL, LONGEST_REST_WHILE_BEHIND)
            }
        };
        last_fault = fault;
        let was_behind = !app.intake.caught_up();
        let wake_at = Instant::now() + rest;
        let rests = || Instant::now() < wake_at && !(was_behind && app.intake.caught_up());
        while rests() && app.shutdown.sleep(POLL) {}
        if app.shutdown.is_requested() {
            return;
        }
    }
}

impl Monitor {
    fn look(&mut self, app: &App) -> Result<()> {
        // Asked on both sides of the snapshot, so that it cannot fall in the middle of a backlog.
        let was_caught_up = app.intake.caught_up();
        let snapshot = app.ledger.snapshot()?;
        let is_caught_up = was_caught_up && app.intake.caught_up();
        if !self.tracker.is_up_to(&snapshot) {
            self.pages_hold_until = None;
            self.tracker.refresh(&snapshot, &app.config.alerts, Some(Instant::now() + SLICE))?;
            *app.alerts.view.write() = Arc::new(self.tracker.view());
        }
        // The clock and not the horizon, which is still old when a daemon starts on imported logs.
        let now = Time::now();
        let view = app.alerts.view();
        if !is_caught_up || !view.is_whole || self.pages_hold_until.is_some_and(|until| now < until)
        {
            return Ok(());
        }

        let mut pages = BTreeMap::new();
        for (job, _) in view.jobs.iter().filter(|(job, _)| self.tracker.is_current(job.id)) {
            for raised in job.firing(now) {
                let key = (job.id, raised.finding.name);
                let page = match self.pages.get(&key).filter(|(known, _)| known == raised) {
                    Some((_, page)) => page.clone(),
                    None => Page::write(&snapshot, job, raised, &app.config, &app.url)?,
                };
                pages.insert(key, (raised.clone(), page));
            }
        }
        // A job that has yet to be read may show the middle of a backlog, so its pages stand.
        let waiting = self.pages.iter().filter(|((job, _), _)| !self.tracker.is_current(*job));
        pages.extend(waiting.map(|(key, page)| (*key, page.clone())));

        let ends = pages.values().map(|(raised, _)| raised.finding.ends_at);
        self.pages_hold_until = Some(ends.min().unwrap_or(Time(i64::MAX)));
        if pages != self.pages || app.alerts.paged().is_none() {
            for (_, (_, page)) in pages.iter().filter(|(key, _)| !self.pages.contains_key(key)) {
                tracing::info!("firing: {:?}", page.summary());
            }
            let keys: Paged = pages.keys().copied().collect();
            *app.alerts.paged.write() = Some(Arc::new(keys));
            app.alerts.pages.send_replace(pages.values().map(|(_, page)| page.clone()).collect());
            self.pages = pages;
        }
        Ok(())
    }
}
