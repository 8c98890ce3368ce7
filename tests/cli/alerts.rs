//! Step changes and their alerts.
