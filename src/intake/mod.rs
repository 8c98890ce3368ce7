//! Queues events and commits them in groups.

#[derive(Clone)]
pub struct Intake {}
