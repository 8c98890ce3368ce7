//! What supervisors and Prometheus ask for.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use axum::routing::get;
use serde_json::{Value, json};

use super::{ApiError, Routes, Viewer};
use crate::daemon::App;
use crate::metrics;

pub fn probes() -> Routes {
    let alive = || async { Json(json!({ "status": "ok" })) };
    Routes::new().route("/healthz", get(alive)).route("/readyz", get(ready))
}

pub fn metrics_route() -> Routes {
    Routes::new().route("/metrics", get(scrape))
}

async fn ready(State(app): State<Arc<App>>) -> Result<Json<Value>, ApiError> {
    if app.shutdown.is_requested() {
        return Err(ApiError::unavailable("it is stopping"));
    }
    app.intake.health().map_err(ApiError::unavailable)?;
    // An idle instance commits too seldom to notice that its database is away.
    if app.ledger.is_shared() {
        let checked = app.blocking(|app| app.ledger.check_shared()).await;
        checked.map_err(|error| ApiError::unavailable(format!("{error:#}")))?;
    }
    Ok(Json(json!({ "status": "ready" })))
}

async fn scrape(
    State(app): State<Arc<App>>,
    viewer: Viewer,
) -> Result<impl IntoResponse, ApiError> {
    let text = app.blocking(move |app| metrics::render(app, &viewer)).await?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}
