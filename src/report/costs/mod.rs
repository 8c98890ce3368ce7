//! Cost by namespace and department.

#[derive(Default, serde::Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Departments {}
