//! The routes about jobs and their alerts.

use super::Routes;

pub fn routes() -> Routes {
    Routes::new()
}
