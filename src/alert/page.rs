//! What a firing alert says to the person it wakes.

use std::collections::BTreeMap;

use crate::units::Time;

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Page {
    pub labels: Labels,
    pub annotations: Labels,
    /// The time of the sample that fired it, so it is the same after a restart.
    pub starts_at: Time,
    pub link: String,
}
