//! Takes Nextflow's weblog.

use super::Routes;

pub fn routes() -> Routes {
    Routes::new()
}

#[derive(Default)]
pub struct State {}
