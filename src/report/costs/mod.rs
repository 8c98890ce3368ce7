//! Cost by namespace and department.
