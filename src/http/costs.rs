//! The routes about namespaces and departments.

use super::Routes;

pub fn routes() -> Routes {
    Routes::new()
}
