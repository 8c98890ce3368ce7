//! The routes that look after the ledger.

use super::Routes;

pub fn routes() -> Routes {
    Routes::new()
}
