//! The routes about runs.

use super::Routes;

pub fn routes() -> Routes {
    Routes::new()
}
