//! The HTTP routes.

mod access;
mod costs;
mod error;
mod extract;
mod jobs;
mod runs;
mod upkeep;
pub mod weblog;

use std::net::IpAddr;
use std::sync::Arc;

use serde::Deserialize;

pub use access::{Admin, Sender, Viewer};
pub use error::ApiError;
pub use extract::{LARGEST_PAGE, Page, Path, Query};

use crate::daemon::App;

pub type Routes = axum::Router<Arc<App>>;

/// The `[server]` section.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    pub listen: String,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings { listen: "127.0.0.1:9877".to_owned() }
    }
}

fn routes() -> Routes {
    Routes::new()
        .merge(runs::routes())
        .merge(jobs::routes())
        .merge(costs::routes())
        .merge(weblog::routes())
        .merge(upkeep::routes())
}

/// Whether `host`, as in a URL and without a port, can only mean this machine.
pub fn is_loopback_name(host: &str) -> bool {
    let address = host.trim_start_matches('[').trim_end_matches(']').parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}
