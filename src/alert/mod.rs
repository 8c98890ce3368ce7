//! Finds step changes and tells Alertmanager.
