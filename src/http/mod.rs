//! The HTTP routes.

pub mod access;
mod connections;
mod costs;
mod describe;
mod error;
mod events;
mod extract;
mod health;
mod jobs;
pub mod rejects;
mod runs;
mod server;
pub mod upkeep;
mod upload;
pub mod weblog;

use std::net::IpAddr;
use std::sync::Arc;

use axum::http::{HeaderValue, Method, StatusCode, Uri, header};
use axum::response::Response;
use axum::{Extension, Router, middleware};

pub use access::{Admin, Sender, Viewer};
pub use error::ApiError;
pub use extract::{LARGEST_PAGE, Page, Path, Query};
pub use server::{Endpoint, Settings};

use crate::daemon::App;

pub type Routes = Router<Arc<App>>;

fn router(app: Arc<App>, gate: access::Gate) -> Router {
    Routes::new()
        .merge(events::routes())
        .merge(rejects::routes())
        .merge(runs::routes())
        .merge(jobs::routes())
        .merge(costs::routes())
        .merge(crate::pages::routes())
        .merge(weblog::routes())
        .merge(upkeep::routes())
        .merge(describe::routes())
        .merge(health::metrics_route())
        .fallback(unknown_route)
        .method_not_allowed_fallback(wrong_method)
        .layer(middleware::from_fn_with_state(Arc::new(gate), access::admit))
        // Only what is added below the gate is open to anyone.
        .merge(health::probes().method_not_allowed_fallback(wrong_method))
        .layer(Extension(upload::Budget::default()))
        .layer(middleware::map_response(forbid_sniffing))
        .with_state(app)
}

async fn unknown_route(uri: Uri) -> ApiError {
    ApiError::not_found(format!(
        "there is no route {}; try /api/v1/runs, /api/v1/jobs, /api/v1/alerts or /metrics",
        uri.path()
    ))
}

async fn wrong_method(method: Method, uri: Uri) -> ApiError {
    let message = format!("{} does not take {method}; see the Allow header", uri.path());
    ApiError::new(StatusCode::METHOD_NOT_ALLOWED, message)
}

/// Answers quote names that anyone chose, which a browser must never take for a page.
async fn forbid_sniffing(mut response: Response) -> Response {
    let nosniff = HeaderValue::from_static("nosniff");
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, nosniff);
    response
}

/// Whether `host`, as in a URL and without a port, can only mean this machine.
pub fn is_loopback_name(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost") || as_address(host).is_some_and(|ip| ip.is_loopback())
}

fn as_address(host: &str) -> Option<IpAddr> {
    host.trim_start_matches('[').trim_end_matches(']').parse().ok()
}
