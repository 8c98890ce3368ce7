//! Costs by namespace and department.
