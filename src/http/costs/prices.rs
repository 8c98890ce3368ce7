//! The routes that show prices and correct history with them.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::routing::{get, post};
use serde::Deserialize;

use crate::daemon::App;
use crate::http::{Admin, ApiError, Page, Query, Routes, Viewer};
use crate::report::costs::parse_time;
use crate::report::costs::prices::{PriceList, Question};
use crate::report::costs::reprice::Repricing;
use crate::units::Time;

pub fn routes() -> Routes {
    Routes::new().route("/api/v1/prices", get(prices)).route("/api/v1/reprice", post(reprice))
}

async fn prices(
    State(app): State<Arc<App>>,
    viewer: Viewer,
    page: Page,
    Query(question): Query<Question>,
) -> Result<Json<PriceList>, ApiError> {
    if viewer.namespaces().is_some() {
        let cause = "hosts belong to no namespace; use a token that may read everything";
        return Err(ApiError::forbidden(cause));
    }
    let now = Time::now();
    if let Some(list) = question.about_type(&app.ledger.options().tariff.prices, now) {
        return Ok(Json(list));
    }
    app.blocking(move |app| {
        let snapshot = app.ledger.snapshot()?;
        Ok(Json(question.about_hosts(&snapshot, page.cursor.as_deref(), page.limit, now)?))
    })
    .await
}

/// A misspelt `dry_run` must not pass for a real one.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RepriceParameters {
    since: String,
    #[serde(default)]
    dry_run: bool,
}

async fn reprice(
    State(app): State<Arc<App>>,
    _: Admin,
    Query(asked): Query<RepriceParameters>,
) -> Result<Json<Repricing>, ApiError> {
    let since = parse_time(&asked.since).map_err(ApiError::bad_request)?;
    app.blocking(move |app| {
        app.intake.settle()?;
        let moved = Repricing::preview(&app.ledger, since, asked.dry_run)?;
        if !asked.dry_run {
            app.intake.call(move |writer, _| writer.reprice(since))?;
            app.intake.settle()?;
            tracing::info!("repriced from {} on: {} hosts moved", moved.since, moved.hosts_moved);
        }
        Ok(Json(moved))
    })
    .await
}
