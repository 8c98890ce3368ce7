//! The routes that look after the ledger.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{delete, get};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_util::io::ReaderStream;

use super::{Admin, ApiError, Path, Routes};
use crate::daemon::App;
use crate::engine::RunId;
use crate::intake::Intake;
use crate::ledger::{Ledger, Unforgettable};
use crate::report::run::RunSummary;
use crate::units::{Money, Time};

pub fn routes() -> Routes {
    Routes::new()
        .route("/api/v1/digest", get(digest))
        .route("/api/v1/backup", get(backup))
        .route("/api/v1/runs/{id}", delete(delete_run))
}

async fn digest(_: Admin, State(app): State<Arc<App>>) -> Result<Json<Value>, ApiError> {
    let digest = app.blocking(|app| app.ledger.snapshot()?.digest()).await?;
    Ok(Json(json!({ "digest": digest })))
}

async fn backup(_: Admin, State(app): State<Arc<App>>) -> Result<impl IntoResponse, ApiError> {
    let file = app.blocking(|app| app.ledger.backup_file(&app.config.ledger.data_dir)).await?;
    let length = file.metadata().map_err(anyhow::Error::new)?.len().to_string();
    let headers = [
        (header::CONTENT_TYPE, "application/vnd.sqlite3".to_owned()),
        (header::CONTENT_LENGTH, length),
    ];
    let stream = ReaderStream::with_capacity(tokio::fs::File::from_std(file), 256 << 10);
    Ok((headers, Body::from_stream(stream)))
}

#[derive(Serialize, Deserialize)]
pub struct Forgotten {
    pub namespace: String,
    pub job: String,
    pub run: String,
    pub cost: Money,
}

/// None if there is no such run.
pub fn forget(ledger: &Ledger, intake: &Intake, id: RunId) -> anyhow::Result<Option<Forgotten>> {
    let snapshot = ledger.snapshot()?;
    let Some((job, row)) = snapshot.job(id.job)?.zip(snapshot.run(id)?) else { return Ok(None) };
    let RunSummary { namespace, job, run, cost, .. } = RunSummary::new(&snapshot, id, &job, &row);
    drop(snapshot);
    intake.call(move |writer, horizon| writer.forget(id, horizon, Time::now()))?;
    Ok(Some(Forgotten { namespace, job, run, cost }))
}

async fn delete_run(
    _: Admin,
    State(app): State<Arc<App>>,
    Path(id): Path<String>,
) -> Result<Json<Forgotten>, ApiError> {
    let missing = || ApiError::not_found("there is no such run; /api/v1/runs lists their ids");
    let id = RunId::parse(&id).ok_or_else(missing)?;
    match app.blocking(move |app| forget(&app.ledger, &app.intake, id)).await {
        Ok(forgotten) => forgotten.map(Json).ok_or_else(missing),
        Err(error) if error.is::<Unforgettable>() => {
            Err(ApiError::new(StatusCode::CONFLICT, error.to_string()))
        }
        Err(error) => Err(error.into()),
    }
}
