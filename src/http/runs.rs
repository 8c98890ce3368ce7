//! The routes about runs.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, post};
use serde::Deserialize;

use super::{Admin, ApiError, Page, Path, Query, Routes, Viewer};
use crate::daemon::App;
use crate::engine::RunId;
use crate::event::{Event, Kind};
use crate::intake::{Parcel, Source};
use crate::ledger::Snapshot;
use crate::report::compare::{Comparison, Side};
use crate::report::insight::slots::{SlotCursor, SlotPage};
use crate::report::insight::{Depth, Insight};
use crate::report::jobs::usual_baseline;
use crate::report::run::RunSummary;
use crate::report::runs::{RunFilter, RunPage, parse_cursor};

pub fn routes() -> Routes {
    Routes::new()
        .route("/api/v1/runs", get(list))
        .route("/api/v1/runs/{id}", get(one))
        .route("/api/v1/runs/{id}/slots", get(slots))
        .route("/api/v1/runs/{id}/compare", get(compare))
        .route("/api/v1/runs/{id}/exclude", post(exclude))
}

pub fn cursor<T>(page: &Page, parse: fn(&str) -> Option<T>) -> Result<Option<T>, ApiError> {
    let wrong = || ApiError::bad_request("this is no cursor; pass the next of the previous answer");
    page.cursor.as_deref().map(|text| parse(text).ok_or_else(wrong)).transpose()
}

fn no_such_run() -> ApiError {
    ApiError::not_found("no run has this id; /api/v1/runs lists them")
}

/// A run that the viewer may not see does not exist for them.
fn visible(snapshot: &Snapshot<'_>, viewer: &Viewer, id: &str) -> Result<RunId, ApiError> {
    let id = RunId::parse(id).ok_or_else(no_such_run)?;
    let job = snapshot.job(id.job)?.filter(|job| viewer.sees(&job.namespace));
    job.and(snapshot.run(id)?).map(|_| id).ok_or_else(no_such_run)
}

#[derive(Deserialize)]
struct Filter {
    namespace: Option<String>,
    job: Option<String>,
    run: Option<String>,
}

async fn list(
    State(app): State<Arc<App>>,
    viewer: Viewer,
    Query(asked): Query<Filter>,
    page: Page,
) -> Result<Json<RunPage>, ApiError> {
    asked.namespace.iter().try_for_each(|namespace| viewer.require(namespace))?;
    let before = cursor(&page, parse_cursor)?;
    app.blocking(move |app| {
        let permitted = || viewer.namespaces().map(|all| all.iter().map(String::as_str).collect());
        let filter = RunFilter {
            namespaces: asked.namespace.as_deref().map(|one| vec![one]).or_else(permitted),
            job: asked.job.as_deref(),
            run: asked.run.as_deref(),
        };
        Ok(Json(filter.page(&app.ledger.snapshot()?, before, page.limit)?))
    })
    .await
}

async fn one(
    State(app): State<Arc<App>>,
    viewer: Viewer,
    Path(id): Path<String>,
) -> Result<Json<Insight>, ApiError> {
    app.blocking(move |app| {
        let snapshot = app.ledger.snapshot()?;
        let id = visible(&snapshot, &viewer, &id)?;
        Insight::read(&snapshot, id, &app.config, Depth::Timeline)?
            .map(Json)
            .ok_or_else(no_such_run)
    })
    .await
}

async fn slots(
    State(app): State<Arc<App>>,
    viewer: Viewer,
    Path(id): Path<String>,
    page: Page,
) -> Result<Json<SlotPage>, ApiError> {
    let after = cursor(&page, SlotCursor::parse)?;
    app.blocking(move |app| {
        let snapshot = app.ledger.snapshot()?;
        let id = visible(&snapshot, &viewer, &id)?;
        Ok(Json(SlotPage::read(&snapshot, id, &|name| viewer.sees(name), after, page.limit)?))
    })
    .await
}

#[derive(Deserialize)]
struct Against {
    baseline: Option<String>,
}

async fn compare(
    State(app): State<Arc<App>>,
    viewer: Viewer,
    Path(id): Path<String>,
    Query(against): Query<Against>,
) -> Result<Json<Comparison>, ApiError> {
    app.blocking(move |app| {
        let snapshot = app.ledger.snapshot()?;
        let run = visible(&snapshot, &viewer, &id)?;
        let baseline = match &against.baseline {
            Some(id) => visible(&snapshot, &viewer, id)?,
            None => usual_baseline(&snapshot, run, &app.config.alerts)?.ok_or_else(|| {
                ApiError::not_found("its job has no earlier run that succeeded; name a baseline")
            })?,
        };
        let read = |id| Side::read(&snapshot, id, &app.config)?.ok_or_else(no_such_run);
        Ok(Json(Comparison::new(read(baseline)?, read(run)?, &app.config)))
    })
    .await
}

/// Marks the run as a backfill. The event lies at its start, so that none of its figures moves.
async fn exclude(
    State(app): State<Arc<App>>,
    _: Admin,
    Path(id): Path<String>,
) -> Result<Json<RunSummary>, ApiError> {
    let summary = move |app: &App| -> Result<RunSummary, ApiError> {
        let (snapshot, id) = (app.ledger.snapshot()?, RunId::parse(&id).ok_or_else(no_such_run)?);
        let (job, row) = snapshot.job(id.job)?.zip(snapshot.run(id)?).ok_or_else(no_such_run)?;
        Ok(RunSummary::new(&snapshot, id, &job, &row))
    };
    let run = app.blocking(summary.clone()).await?;
    let mut mark = Event {
        namespace: Some(run.namespace.into()),
        job: Some(run.job.into()),
        run: Some(run.run.into()),
        ..Event::new(Kind::RunStart, run.started_at)
    };
    mark.rare_mut().backfill = Some(true);
    let mut parcel = Parcel::new(Source::Http, "exclude");
    parcel.push(&mark, 1);
    if let Some(refusal) = super::events::commit(&app, parcel).await?.refused.pop() {
        return Err(ApiError::new(StatusCode::CONFLICT, refusal.reason));
    }
    app.blocking(summary).await.map(Json)
}
