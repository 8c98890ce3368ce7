//! The routes about jobs and their alerts.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use serde::{Deserialize, Serialize};

use super::runs::cursor;
use super::{ApiError, LARGEST_PAGE, Page, Path, Query, Routes, Viewer};
use crate::alert::{Alert, Job, View};
use crate::daemon::App;
use crate::engine::JobId;
use crate::report::costs::Window;
use crate::report::jobs::{self, Cursor, JobSummary, Jobs, Sample};
use crate::units::Time;

const WAIT_FOR_FIRST_VIEW: Duration = Duration::from_secs(5);

pub fn routes() -> Routes {
    Routes::new()
        .route("/api/v1/jobs", get(list))
        .route("/api/v1/jobs/{id}", get(one))
        .route("/api/v1/alerts", get(alerts))
}

#[derive(Deserialize)]
struct Filter {
    namespace: Option<String>,
    job: Option<String>,
    #[serde(default)]
    window: Window,
    watched: Option<bool>,
    firing: Option<bool>,
}

impl Filter {
    fn check(&self, viewer: &Viewer) -> Result<(), ApiError> {
        self.namespace.iter().try_for_each(|namespace| viewer.require(namespace))
    }

    fn admits(&self, viewer: &Viewer, job: &Job) -> bool {
        viewer.sees(&job.namespace)
            && self.namespace.as_ref().is_none_or(|namespace| *namespace == job.namespace)
            && self.job.as_ref().is_none_or(|name| *name == job.job)
    }
}

/// Part of a list would pass for all of it, so this waits until every job has been read.
async fn whole_view(app: &App) -> Result<Arc<View>, ApiError> {
    let deadline = Instant::now() + WAIT_FOR_FIRST_VIEW;
    while Instant::now() < deadline {
        let view = app.alerts.view();
        if view.is_whole {
            return Ok(view);
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    let message = "jobtab is still reading its jobs' histories; try again in a moment";
    Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, message))
}

#[derive(Serialize)]
struct JobPage {
    currency: String,
    window: Window,
    jobs: Vec<JobSummary>,
    next: Option<String>,
}

async fn list(
    State(app): State<Arc<App>>,
    viewer: Viewer,
    Query(filter): Query<Filter>,
    page: Page,
) -> Result<Json<JobPage>, ApiError> {
    filter.check(&viewer)?;
    let after = cursor(&page, Cursor::parse)?;
    let view = whole_view(&app).await?;
    app.blocking(move |app| {
        let (now, window) = (Time::now(), filter.window);
        let costs = app.costs.jobs(&app.ledger.snapshot()?, window, now)?;
        let wanted = |job: &Job| {
            filter.admits(&viewer, job)
                && filter
                    .watched
                    .is_none_or(|watched| watched == job.why_not_watched(now).is_none())
                && filter.firing.is_none_or(|firing| firing == job.firing(now).next().is_some())
        };
        let (jobs, next) =
            Jobs { view: &view, costs: costs.as_ref(), now }.page(wanted, after, page.limit);
        Ok(Json(JobPage {
            currency: app.config.pricing.currency.to_uppercase(),
            window,
            jobs,
            next,
        }))
    })
    .await
}

#[derive(Serialize)]
struct JobHistory {
    #[serde(flatten)]
    job: JobSummary,
    currency: String,
    window: Window,
    alerts: Vec<Alert>,
    samples: Vec<Sample>,
    next: Option<String>,
}

async fn one(
    State(app): State<Arc<App>>,
    viewer: Viewer,
    Path(id): Path<String>,
    Query(Filter { window, .. }): Query<Filter>,
    page: Page,
) -> Result<Json<JobHistory>, ApiError> {
    let after = cursor(&page, Cursor::parse)?;
    let view = whole_view(&app).await?;
    app.blocking(move |app| {
        let found = JobId::parse(&id).and_then(|id| view.job(id));
        let (job, latest) = found
            .filter(|(job, _)| viewer.sees(&job.namespace))
            .ok_or_else(|| ApiError::not_found("no job has this id; /api/v1/jobs lists them"))?;
        let (snapshot, now) = (app.ledger.snapshot()?, Time::now());
        let costs = app.costs.jobs(&snapshot, window, now)?;
        let (samples, next) =
            jobs::samples(&snapshot, job.id, &app.config.alerts, after, page.limit)?;
        Ok(Json(JobHistory {
            job: Jobs { view: &view, costs: costs.as_ref(), now }.summary(job, *latest),
            currency: app.config.pricing.currency.to_uppercase(),
            window,
            alerts: jobs::alerts([&**job].into_iter(), None, now, None, LARGEST_PAGE).0,
            samples,
            next,
        }))
    })
    .await
}

#[derive(Serialize)]
struct AlertPage {
    currency: String,
    alerts: Vec<Alert>,
    next: Option<String>,
}

async fn alerts(
    State(app): State<Arc<App>>,
    viewer: Viewer,
    Query(filter): Query<Filter>,
    page: Page,
) -> Result<Json<AlertPage>, ApiError> {
    filter.check(&viewer)?;
    let after = cursor(&page, Cursor::parse)?;
    let view = whole_view(&app).await?;
    app.blocking(move |app| {
        let wanted =
            view.jobs.iter().map(|(job, _)| &**job).filter(|job| filter.admits(&viewer, job));
        let (alerts, next) = jobs::alerts(wanted, filter.firing, Time::now(), after, page.limit);
        Ok(Json(AlertPage { currency: app.config.pricing.currency.to_uppercase(), alerts, next }))
    })
    .await
}
